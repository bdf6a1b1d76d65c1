//! Finds the node of one of XLA's graphs that a timed kernel ran for.
//!
//! CUPTI ties such a kernel to the launch of the whole graph. But its name is nearly always unique in its compiled function.

use super::frames::Stack;
use crate::event::{Catalog, KernelId, ProcessId, StackId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// The stack of each kernel by its name, or none if several lines or operations share it.
type Kernels = FxHashMap<String, Option<StackId>>;

#[derive(Default)]
pub struct GraphKernels {
    by_function: FxHashMap<(ProcessId, Rc<str>), Kernels>,
    added: FxHashSet<(StackId, KernelId)>,
    /// The compiled function of each stack that runs one as a whole.
    functions: FxHashMap<StackId, Option<Rc<str>>>,
}

impl GraphKernels {
    /// Takes note of a call that launches `kernel`, or gives it to a node.
    pub fn add(&mut self, catalog: &Catalog, process: ProcessId, id: Option<StackId>, kernel: KernelId) {
        if !id.is_some_and(|id| self.added.insert((id, kernel))) {
            return;
        }
        let stack = Stack::of(catalog, id);
        let Some(step) = stack.compiled_operation() else { return };
        let kernels = self.by_function.entry((process, step.function.as_str().into())).or_default();
        let known = kernels.entry(catalog.kernel_name(Some(kernel))).or_insert(id);
        let other = Stack::of(catalog, *known);
        let is_same = other
            .compiled_operation()
            .is_some_and(|other| other.operator == step.operator && other.lines.first() == step.lines.first());
        *known = known.filter(|_| is_same);
    }

    /// The stack that best explains the kernel `name`, which a call with the stack `launch` has queued.
    pub fn stack_of(
        &mut self,
        catalog: &Catalog,
        process: ProcessId,
        launch: Option<StackId>,
        name: &str,
    ) -> Option<StackId> {
        let function = self.functions.entry(launch?).or_insert_with(|| {
            let stack = Stack::of(catalog, launch);
            let whole = stack.compiled_operation().filter(|step| step.operator.is_none());
            whole.map(|step| step.function.as_str().into())
        });
        let node = function.clone().and_then(|function| *self.by_function.get(&(process, function))?.get(name)?);
        node.or(launch)
    }
}
