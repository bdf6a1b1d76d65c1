//! What each of XLA's thunks says about its buffers.

use crate::os::sync::with_brief_lock;
use crate::xla::Thunk;
use cutrace_wire::hlo::{Arguments, Array, Instruction, ThunkText};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

#[derive(Default)]
pub struct ThunkPlan {
    name: &'static str,
    /// `None` if its HLO is missing or not understood.
    pub results: Option<Vec<Array>>,
    /// What its kernel is expected to take, unless that is a library's.
    pub arguments: Option<Arguments>,
    /// For each operand, whether it is the result of a thunk that has been scanned. Any other needs a digest of its own.
    pub has_digest: Vec<bool>,
    /// XLA writes its kernel, so arguments that do not fit show that their order has changed.
    pub must_fit: bool,
    /// It is a loop or a branch. Its own kernels only pass a condition on.
    pub is_control_flow: bool,
    /// It is a matrix product of cuBLAS's, which writes all of its first result.
    pub is_product: bool,
    /// Its first result begins as one of its operands.
    pub accumulates: bool,
    is_scanned: AtomicBool,
}

#[derive(Default)]
pub struct ThunkPlans(Mutex<Known>);

#[derive(Default)]
struct Known {
    plans: FxHashMap<Thunk, Arc<ThunkPlan>>,
    /// The module and the name of each thunk whose results get digests.
    scanned: FxHashSet<(u64, &'static str)>,
}

impl ThunkPlans {
    pub fn of(&self, thunk: Thunk) -> Arc<ThunkPlan> {
        with_brief_lock(&self.0, |Known { plans, scanned }| {
            Arc::clone(plans.entry(thunk).or_insert_with(|| Arc::new(plan(thunk, scanned).unwrap_or_default())))
        })
    }

    /// The thunk's arguments have fitted its shapes.
    pub fn note_scanned(&self, thunk: Thunk, plan: &ThunkPlan) {
        if !plan.is_scanned.swap(true, Relaxed) {
            with_brief_lock(&self.0, |known| known.scanned.insert((thunk.module(), plan.name)));
        }
    }
}

fn plan(thunk: Thunk, scanned: &FxHashSet<(u64, &'static str)>) -> Option<ThunkPlan> {
    let instruction = Instruction::parse(thunk.text(ThunkText::Hlo))?;
    Some(ThunkPlan {
        name: instruction.name,
        results: instruction.results(),
        arguments: instruction.arguments(thunk.text(ThunkText::CalledHlo)),
        has_digest: instruction.operands().map(|name| scanned.contains(&(thunk.module(), name))).collect(),
        must_fit: instruction.opcode == "fusion" && instruction.attribute("kind") != Some("kCustom"),
        is_control_flow: ["conditional", "while"].contains(&instruction.opcode),
        is_product: instruction
            .attribute("custom_call_target")
            .is_some_and(|name| name.contains("gemm") || name.contains("matmul")),
        accumulates: instruction.attribute("output_to_operand_aliasing").is_some(),
        is_scanned: AtomicBool::new(false),
    })
}
