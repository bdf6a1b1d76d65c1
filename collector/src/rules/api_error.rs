use super::check::{Check, FinishedCall, Options};
use super::finding::{Finding, Findings, Key};
use super::holders::{holders, with_holders};
use super::rule::{Rule, Severity};
use crate::event::{Address, Ending, status_name};
use crate::model::{CallTree, DeviceReport, ProcessView};
use crate::text::file_name;
use cutrace_wire::api::{ApiId, Effect, Kind, Memory, Role};
use cutrace_wire::message::CallInfo;
use cutrace_wire::status::Status;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub static RULE: Rule = Rule {
    id: "api-error",
    severity: Severity::Warning,
    summary: "A call fails, and no other rule explains why",
    explanation: "\
The finding gives the error's name and, where the driver keeps a log, what the driver logged about it. An error that every later \
call repeats, such as a missing driver, is reported once, at the first call that returned it.

Failures that programs expect are notes: work that is not ready, peer access that is already enabled, a question that may well fail, \
such as cuPointerGetAttribute, a failure inside one of NVIDIA's libraries, and a refusal for lack of memory or support that the \
program follows with a retry that succeeds. A later allocation counts as a retry if it is made from the same line, stores its result \
in the same variable, or is at least as large. A pool's own failed allocation is a note too, since out-of-memory reports that.

A device allocation that fails for lack of memory lists the lines that hold the most.",
    help: "",
};

pub fn check(_: Options) -> Box<dyn Check> {
    Box::new(ApiError::default())
}

const ANSWERS: [Status; 4] = [
    Status::NOT_READY,
    Status::PEER_ACCESS_ALREADY_ENABLED,
    Status::PEER_ACCESS_NOT_ENABLED,
    Status::PRIMARY_CONTEXT_ACTIVE,
];
const WORTH_RETRYING: [Status; 5] = [
    Status::OUT_OF_MEMORY,
    Status::NOT_SUPPORTED,
    Status::NOT_PERMITTED,
    Status::BLAS_NOT_SUPPORTED,
    Status::SPARSE_NOT_SUPPORTED,
];
const DEVICE_ALLOCATIONS: [Role; 3] =
    [Role::Alloc(Memory::Device), Role::Alloc(Memory::StreamOrdered), Role::New(Kind::Physical)];

#[derive(Default)]
struct ApiError {
    /// The errors that some call has returned, which `cudaGetLastError` only repeats.
    returned: FxHashSet<Status>,
    /// The finding for each error that every later call repeats.
    lasting: FxHashMap<Status, Key>,
    /// Refusals that become notes if a retry succeeds.
    unretried: Vec<(Attempt, Key, Finding)>,
}

/// What tells whether one call repeats another.
struct Attempt {
    family: ApiId,
    /// The innermost frames, which stand for the line that made the call.
    line: SmallVec<[Address; 2]>,
    /// Where an allocator is to store its result.
    result_slot: Option<u64>,
    /// What an allocator is asked for, if the call's arguments show it.
    bytes: Option<u64>,
}

impl Attempt {
    fn of(tree: &CallTree, view: ProcessView<'_>) -> Self {
        let call = tree.root();
        let allocates = call.api.fields.iter().any(|field| matches!(field.role, Role::Alloc(_) | Role::New(_)));
        let rows = || Some(call.value(Role::Width)?.saturating_mul(call.value(Role::Height)?.max(1)));
        // In a program, the first frame is often the cudaMalloc template of CUDA's header. In a library, it is the
        // allocator that a framework recovers through, by many paths.
        let (caller, process) = (view.catalog.caller(tree.site.stack), view.catalog.process(view.id));
        let is_program = caller.zip(process).is_some_and(|(caller, it)| caller.name() == file_name(&it.executable));
        let frames = if is_program { 2 } else { 1 };
        Self {
            family: call.api.family,
            line: view.catalog.addresses(tree.site.stack).iter().take(frames).copied().collect(),
            result_slot: call.value(Role::ResultSlot).filter(|slot| *slot != 0),
            bytes: call.value(Role::Bytes).or_else(rows).filter(|_| allocates),
        }
    }

    fn retries(&self, failed: &Self) -> bool {
        // This may be another allocator, such as managed memory in place of the device's.
        let fills_same_variable = failed.result_slot.is_some() && self.result_slot == failed.result_slot;
        fills_same_variable || self.family == failed.family && (self.line == failed.line || self.bytes >= failed.bytes)
    }
}

impl Check for ApiError {
    fn needs_routine_calls(&self, _: ProcessView<'_>) -> bool {
        !self.unretried.is_empty()
    }

    fn follow(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) {
        let tree = finished.tree;
        let api = tree.site.api;
        match tree.status() {
            Some(Status::SUCCESS) if api.effect == Effect::ResetPrimary => self.lasting.clear(),
            Some(Status::SUCCESS) if self.unretried.is_empty() => {}
            Some(Status::SUCCESS) => {
                let attempt = Attempt::of(tree, finished.view);
                for (_, key, finding) in self.unretried.extract_if(.., |(failed, ..)| attempt.retries(failed)) {
                    findings
                        .report_many(key.severity(Severity::Note), finding.count, || finding.note("a retry succeeded"));
                }
            }
            Some(status) if !reads_error(tree) => _ = self.returned.insert(status),
            _ => {}
        }
    }

    fn judge(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
        let FinishedCall { tree, view, .. } = finished;
        let Some(status) = tree.status().filter(|status| !status.is_ok()) else { return false };
        if reads_error(tree) && self.returned.contains(&status) {
            return false;
        }
        let expected = tree.site.api.probe || ANSWERS.contains(&status) || view.catalog.is_from_nvidia(tree.site.stack);
        let mut key = Key::of(&RULE, tree, status).severity(RULE.severity.unless(expected));
        if status.means_no_gpu() && !expected {
            key = *self.lasting.entry(status).or_insert(key);
        } else if WORTH_RETRYING.contains(&status) && !expected {
            match self.unretried.iter_mut().find(|(_, waiting, _)| *waiting == key) {
                Some((.., finding)) => finding.count += 1,
                None => self.unretried.push((Attempt::of(tree, view), key, describe(tree, status, view))),
            }
            return true;
        }
        findings.report(key, || describe(tree, status, view));
        true
    }

    fn device_report(&mut self, report: &DeviceReport, view: ProcessView<'_>, findings: &mut Findings) {
        let DeviceReport::Refused { site, refusal } = report else { return };
        let is_pools = |failed: &Finding| {
            failed.site.thread == site.thread && view.catalog.framework(failed.site.stack) == Some(refusal.pool)
        };
        for (_, key, finding) in self.unretried.extract_if(.., |(.., failed)| is_pools(failed)) {
            let count = finding.count;
            findings
                .report_many(key.severity(Severity::Note), count, || finding.note("the pool then refused its request"));
        }
    }

    fn process_ended(&mut self, _: Ending, _: ProcessView<'_>, findings: &mut Findings) {
        for (_, key, finding) in self.unretried.drain(..) {
            findings.report_many(key, finding.count, || finding);
        }
    }
}

fn reads_error(tree: &CallTree) -> bool {
    matches!(tree.site.api.effect, Effect::ClearError | Effect::PeekError)
}

fn describe(tree: &CallTree, status: Status, view: ProcessView<'_>) -> Finding {
    let mut finding = Finding::new(&RULE, tree, format!("returned {}", status_name(tree.site.api.layer, status)));
    finding.label.clear();
    finding = finding.with_driver_log(tree);
    if status == Status::OUT_OF_MEMORY && DEVICE_ALLOCATIONS.iter().any(|role| tree.site.api.has(*role)) {
        let device = tree.calls.iter().rev().find_map(|call| view.process.device_of(call.context));
        finding = with_holders(finding, &holders(device.unwrap_or(0), view));
    }
    if tree.calls.iter().any(|call| call.info == Some(CallInfo::RefusedByGuard)) {
        finding = finding.note("memory that is allocated under --guard cannot be shared with another process; run this program without --guard");
    }
    finding
}
