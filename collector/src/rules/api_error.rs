use super::engine::{Detector, FinishedCall, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::support::evidence::reads_last_error;
use super::support::holders::{holders, with_holders};
use super::support::retries::Attempt;
use crate::event::{Ending, Time, status_name};
use crate::model::{CallTree, DeviceReport, ProcessView, Stray};
use crate::text::Phrase;
use cutrace_wire::api::{Effect, Kind, Memory, Role};
use cutrace_wire::message::CallInfo;
use cutrace_wire::status::Status;
use rustc_hash::{FxHashMap, FxHashSet};

pub static RULE: Rule = Rule {
    id: "api-error",
    severity: Severity::Warning,
    summary: "A call fails, and no other rule explains why",
    explanation: "\
The finding gives the error's name and, where the driver keeps a log, what the driver logged about it. An error that every later \
call repeats, such as a missing driver, is reported once, at the first call that returned it.

Failures that programs expect are notes: work that is not ready, peer access that is already enabled, a question that may well fail, \
such as cuPointerGetAttribute, a failure inside one of NVIDIA's libraries, and a refusal for lack of memory or support that the \
program follows with a retry that succeeds. A pool's own failed allocation is a note too, since out-of-memory reports that.

A later allocation on the same thread is a retry if it stores its result in the same variable. If its result goes elsewhere, it \
must come from the same line, and either ask for less or follow a cudaGetLastError. The refusal stays a warning if the \
program did not read the error, and a null pointer later reaches a copy, a memset or a kernel that faults.

A device allocation that fails for lack of memory lists the lines that hold the most.",
    help: "",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(ApiError::default())
}

/// These statuses answer a question, and do not say that anything went wrong.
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
const RETRIED: &str = "a retry succeeded";
const DEVICE_ALLOCATIONS: [Role; 3] =
    [Role::Alloc(Memory::Device), Role::Alloc(Memory::StreamOrdered), Role::New(Kind::Physical)];

#[derive(Default)]
struct ApiError {
    /// The errors that some call has returned, which `cudaGetLastError` only repeats.
    returned: FxHashSet<Status>,
    /// The finding for each error that every later call repeats.
    lasting: FxHashMap<Status, Key>,
    /// Refusals that become notes if a retry succeeds.
    refusals: Vec<Refusal>,
    /// When the latest launch was made that faulted with a null pointer.
    null_launch: Option<Time>,
}

struct Refusal {
    attempt: Attempt,
    key: Key,
    finding: Finding,
    /// Whether its thread's next call asked for the last error. `None` until that call.
    is_noticed: Option<bool>,
}

impl Refusal {
    fn report_as_note(self, why: &str, findings: &mut Findings) {
        findings
            .report_many(self.key.severity(Severity::Note), self.finding.count, || self.finding.variant(why).note(why));
    }
}

impl ApiError {
    fn report_waiting(&mut self, findings: &mut Findings) {
        for refusal in self.refusals.drain(..) {
            if refusal.attempt.seems_retried {
                refusal.report_as_note(RETRIED, findings);
            } else {
                findings.report_many(refusal.key, refusal.finding.count, || refusal.finding);
            }
        }
    }

    fn follow_success(&mut self, attempt: &Attempt, findings: &mut Findings) {
        let retried =
            self.refusals.extract_if(.., |it| it.attempt.follow_success(attempt, it.is_noticed == Some(true)));
        retried.for_each(|refusal| refusal.report_as_note(RETRIED, findings));
    }

    /// The program has used a null pointer, which is what a failed allocation leaves behind.
    fn follow_null_pointer(&mut self, findings: &mut Findings) {
        if let Some(at) = self.refusals.iter().rposition(|refusal| refusal.is_noticed != Some(true)) {
            let Refusal { key, finding, .. } = self.refusals.remove(at);
            findings.report_many(key, finding.count, || finding.note("the program then used a null pointer"));
        }
    }
}

impl Detector for ApiError {
    fn needs_routine_calls(&self, _: ProcessView<'_>) -> bool {
        self.refusals.iter().any(|refusal| !refusal.attempt.seems_retried)
    }

    fn follow(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) {
        let tree = finished.tree;
        for refusal in self.refusals.iter_mut().filter(|refusal| refusal.attempt.thread == tree.site.thread) {
            refusal.is_noticed.get_or_insert(reads_last_error(tree));
        }
        match tree.status() {
            Some(Status::SUCCESS) if tree.site.api.effect == Effect::ResetPrimary => self.lasting.clear(),
            Some(Status::SUCCESS) if self.refusals.is_empty() => {}
            Some(Status::SUCCESS) => self.follow_success(&Attempt::of(tree, finished.view), findings),
            Some(_) if reads_last_error(tree) => {}
            Some(status) => {
                self.returned.insert(status);
                if tree.fault().is_none() && transfers_null(tree) {
                    self.follow_null_pointer(findings);
                }
            }
            None => {}
        }
    }

    fn judge(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
        let FinishedCall { tree, view, .. } = finished;
        let Some(status) = tree.status().filter(|status| !status.is_ok()) else { return false };
        if reads_last_error(tree) && self.returned.contains(&status) {
            return false;
        }
        let expected = tree.site.api.probe || ANSWERS.contains(&status) || view.catalog.is_from_nvidia(tree.site.stack);
        let mut key = Key::of(&RULE, tree, status).severity(RULE.severity.unless(expected));
        if status.means_no_gpu() && !expected {
            key = *self.lasting.entry(status).or_insert(key);
        } else if WORTH_RETRYING.contains(&status) && !expected {
            match self.refusals.iter_mut().find(|refusal| refusal.key == key) {
                Some(refusal) => {
                    refusal.finding.count += 1;
                    (refusal.attempt, refusal.is_noticed) = (Attempt::of(tree, view), None);
                }
                None => {
                    let (attempt, finding) = (Attempt::of(tree, view), describe(tree, status, view));
                    self.refusals.push(Refusal { attempt, key, finding, is_noticed: None });
                }
            }
            return true;
        }
        // The report merges a library's expected failures from all its lines. The variant keeps apart those for which
        // the driver has logged different reasons.
        findings.report(key, || describe(tree, status, view).variant(tree.driver_log().filter(|_| expected)));
        true
    }

    fn device_report(&mut self, report: &DeviceReport, view: ProcessView<'_>, findings: &mut Findings) {
        match report {
            DeviceReport::Refused { site, refusal } => {
                let is_from_that_pool = |it: &mut Refusal| {
                    it.attempt.thread == site.thread
                        && view.catalog.framework(it.finding.site.stack).and_then(|it| it.pool) == Some(refusal.pool)
                };
                for failed in self.refusals.extract_if(.., is_from_that_pool) {
                    failed.report_as_note("the pool then refused its request", findings);
                }
            }
            DeviceReport::Fault(fault) => {
                // A fault is reported again whenever more is known of it, but it is evidence against one refusal only.
                if let Some(suspect) = fault.suspects.iter().find(|it| it.stray == Some(Stray::Null))
                    && self.null_launch.replace(suspect.site.time) != Some(suspect.site.time)
                {
                    self.follow_null_pointer(findings);
                }
            }
            _ => {}
        }
    }

    fn test_phase_ended(&mut self, _: bool, _: ProcessView<'_>, findings: &mut Findings) {
        self.report_waiting(findings);
    }

    fn process_ended(&mut self, _: Ending, _: ProcessView<'_>, findings: &mut Findings) {
        self.report_waiting(findings);
    }
}

/// Whether the call is a copy or a memset to or from address 0.
fn transfers_null(tree: &CallTree) -> bool {
    tree.root().fields().any(|(field, value)| value == 0 && matches!(field.role, Role::Src(_) | Role::Dst(_)))
}

fn describe(tree: &CallTree, status: Status, view: ProcessView<'_>) -> Finding {
    let mut finding = Finding::new(&RULE, tree, format!("returned {}", status_name(tree.site.api.layer, status)));
    finding.label = Phrase::default();
    finding = finding.variant(status).with_driver_log(tree);
    if status == Status::OUT_OF_MEMORY && DEVICE_ALLOCATIONS.iter().any(|role| tree.site.api.has(*role)) {
        let device = tree.calls.iter().rev().find_map(|call| view.process.device_of(call.context));
        finding = with_holders(finding, &holders(device.unwrap_or(0), view));
    }
    if tree.calls.iter().any(|call| call.info.contains(&CallInfo::RefusedByGuard)) {
        finding = finding.note("memory that is allocated under --guard cannot be shared with another process; run this program without --guard");
    }
    finding
}
