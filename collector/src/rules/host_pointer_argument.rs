use super::engine::{Certainty, Detector, FinishedCall, Graded, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::support::observed::{self, finding, subject, with_origin};
use crate::event::Ending;
use crate::model::{AccessRole, DeviceReport, Fact, Origin, Position, ProcessView, signature};
use cutrace_wire::api::{Api, Effect, Kind, Role};
use rustc_hash::FxHashSet;

pub static RULE: Rule = Rule {
    id: "host-pointer-argument",
    severity: Severity::Error,
    summary: "A kernel is given ordinary host memory, or a cuBLAS or cuSPARSE scalar is not where the pointer mode says",
    explanation: "\
The argument, or a member of a struct that is passed by value, points to memory from malloc, new, the stack or a global. \
The kernel faults when it follows that pointer, and a later call reports an illegal memory access. A reference parameter \
is a pointer too.

A kernel that finishes without a fault has not followed the pointer, as with a functor without state that is taken by \
reference. That is a note. If the program never waits for the kernel, a pointer is still an error and a reference is a note.

A struct often holds a host pointer that its kernels never touch, so a member is reported only once the device has faulted. \
It is a note on a device that can read pageable memory. Pinned, registered and managed memory are fine, and so are integers.

cuBLAS and cuSPARSE take alpha, beta and results such as a dot product through pointers. The handle's pointer mode, or that of \
cuBLASLt's descriptor, says whether those lead to the host or to the device, and it stays until it is set again. In device mode, \
a kernel faults on a host address. In host mode, the library crashes on a device address, which is reported if the call \
crashes or fails.",
    help: "pass the device's copy of the data, or allocate it with cudaMallocManaged",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(HostPointerArgument::default())
}

/// Past this many pending launches, the oldest is reported as if the program never waited for it.
const MAX_PENDING: usize = 256;

/// The unfinished launches from one stack, on one stream, that have a host address in one parameter.
struct Pending {
    key: Key,
    parameter: u16,
    is_reference: bool,
    /// Where the latest of these launches is in its stream.
    position: Position,
    finding: Finding,
}

impl Pending {
    fn report(self, findings: &mut Findings) {
        findings.report_many(self.key, self.finding.count, || self.finding);
    }

    fn report_as_note(self, why: &str, findings: &mut Findings) {
        findings.report_many(self.key.severity(Severity::Note), self.finding.count, || self.finding.note(why));
    }
}

#[derive(Default)]
struct HostPointerArgument {
    pending: Vec<Pending>,
    /// The parameters that a launch from the same stack has been seen not to follow.
    unfollowed: FxHashSet<(Key, u16)>,
}

impl HostPointerArgument {
    /// Keeps an observation until its kernel has finished or faulted.
    fn hold(&mut self, observation: &Graded, view: ProcessView<'_>, findings: &mut Findings) {
        let Some(((), build)) = select(observation, view) else { return };
        let Fact::HostPointer { origin: Origin::Work { kernel, role, .. }, position, .. } = observation.fact else {
            return;
        };
        let AccessRole::Argument(word) = role else { return };
        let key = Key::new(&RULE, (observation.site.stack, ())).severity(observation.certainty.severity(&RULE));
        let is_same =
            |it: &&mut Pending| (it.key, it.parameter, it.position.queue) == (key, word.parameter, position.queue);
        if let Some(pending) = self.pending.iter_mut().find(is_same) {
            pending.finding.count += u64::from(pending.position != position);
            pending.position = position;
            return;
        }
        if self.pending.len() == MAX_PENDING {
            let oldest = self.pending.remove(0);
            self.report_unfinished(vec![oldest], false, findings);
        }
        let kernel = kernel.and_then(|kernel| view.catalog.kernel(kernel));
        let is_reference = kernel.is_some_and(|kernel| signature::is_reference(kernel, word.parameter));
        let finding = observed::with_grounds(build(), observation);
        self.pending.push(Pending { key, parameter: word.parameter, is_reference, position, finding });
    }

    fn settle_finished(&mut self, view: ProcessView<'_>, findings: &mut Findings) {
        if view.process.history_lost {
            let why = "records were lost before the kernel was known to have finished";
            self.pending.drain(..).for_each(|pending| pending.report_as_note(why, findings));
        }
        for pending in self.pending.extract_if(.., |pending| view.process.has_finished(pending.position)) {
            self.unfollowed.insert((pending.key, pending.parameter));
            pending.report_as_note("the kernel finished without a fault, so it did not follow this pointer", findings);
        }
    }

    /// Reports launches that will never be seen to finish.
    fn report_unfinished(&self, mut launches: Vec<Pending>, has_faulted: bool, findings: &mut Findings) {
        // Of several arguments of one launch, a pointer is likelier to be followed than a reference.
        launches.sort_by_key(|pending| pending.is_reference);
        let mut reported = FxHashSet::default();
        for pending in launches {
            if self.unfollowed.contains(&(pending.key, pending.parameter)) {
                pending.report_as_note("an earlier launch from here finished without following it", findings);
            } else if pending.is_reference && !has_faulted {
                pending
                    .report_as_note("the kernel may never follow this reference, and nothing waited for it", findings);
            } else if reported.insert((pending.key, pending.position.seq)) {
                pending.report(findings);
            }
        }
    }

    fn report_all_unfinished(&mut self, has_faulted: bool, findings: &mut Findings) {
        let launches = std::mem::take(&mut self.pending);
        self.report_unfinished(launches, has_faulted, findings);
    }
}

impl Detector for HostPointerArgument {
    fn needs_routine_calls(&self, _: ProcessView<'_>) -> bool {
        !self.pending.is_empty()
    }

    fn follow(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) {
        if self.pending.is_empty() {
            return;
        }
        // A reset succeeds whether or not the work before it has faulted.
        let resets = |api: &Api| api.effect == Effect::ResetPrimary || api.has(Role::Destroy(Kind::Context));
        if finished.tree.calls.iter().any(|call| resets(call.api)) {
            self.report_all_unfinished(false, findings);
        } else {
            self.settle_finished(finished.view, findings);
        }
    }

    fn judge(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
        let FinishedCall { tree, view, observations } = finished;
        if observations.is_empty() {
            return false;
        }
        if tree.went_wrong() && observed::report(&RULE, finished, findings, select_device_scalar) {
            return true;
        }
        if view.process.reads_pageable() {
            let sure = observations.iter().filter(|observation| observation.certainty <= Certainty::Likely);
            for (_, build) in sure.filter_map(|observation| select(observation, view)) {
                let key = Key::of(&RULE, tree, ()).severity(Severity::Note);
                findings.report(key, || build().note("this device can read pageable memory, but others cannot"));
            }
            return false;
        }
        let awaits_outcome = |it: &Graded| matches!(it.fact, Fact::HostPointer { .. }) && !it.after_fault;
        for observation in observations.iter().filter(|it| awaits_outcome(it)) {
            self.hold(observation, view, findings);
        }
        observed::report(&RULE, finished, findings, |it| select(it, view).filter(|_| !awaits_outcome(it)))
    }

    fn device_report(&mut self, report: &DeviceReport, view: ProcessView<'_>, findings: &mut Findings) {
        if let DeviceReport::Fault(_) = report {
            self.settle_finished(view, findings);
            self.report_all_unfinished(true, findings);
        }
    }

    fn process_ended(&mut self, _: Ending, view: ProcessView<'_>, findings: &mut Findings) {
        self.settle_finished(view, findings);
        self.report_all_unfinished(false, findings);
    }
}

type Build<'a> = Box<dyn FnOnce() -> Finding + 'a>;

/// The observations of host memory that the device will use.
fn select<'a>(observation: &'a Graded, view: ProcessView<'a>) -> Option<((), Build<'a>)> {
    let build: Build<'a> = match &observation.fact {
        // Most untyped words that look like host addresses are sizes.
        Fact::HostPointer { origin, address, .. }
            if observation.certainty != Certainty::Possible && view.process.variable_at(*address).is_none() =>
        {
            Box::new(move || {
                let statement = subject(origin, view) + " points to ordinary host memory";
                with_origin(finding(&RULE, observation, statement, "launched here"), origin)
                    .note(format!("the pointer is {address:#x}"))
            })
        }
        Fact::HostScalarInDeviceMode { name, address, mode_set_by } => Box::new(move || {
            let function = observation.site.api.name;
            let statement =
                format!("`{name}` of {function} points to ordinary host memory, but the pointer mode is device");
            finding(&RULE, observation, statement, "passed here")
                .variant(name)
                .related("the mode was set here", *mode_set_by)
                .note(format!("the pointer is {address:#x}"))
                .note("set the pointer mode back to host before this call, or keep the scalar in device memory")
        }),
        _ => return None,
    };
    Some(((), build))
}

fn select_device_scalar(observation: &Graded) -> Option<((), impl FnOnce() -> Finding)> {
    let Fact::DeviceScalarInHostMode { name, object, mode_set_by } = &observation.fact else { return None };
    Some(((), move || {
        let function = observation.site.api.name;
        let statement = format!("`{name}` of {function} points to device memory, but the pointer mode is host");
        let finding = finding(&RULE, observation, statement, "passed here").variant(name).created(object);
        match mode_set_by {
            Some(site) => finding.related("the mode was set here", *site),
            None => finding.note("the mode has never been set, and host is the default"),
        }
        .note("set the pointer mode to device before this call, or keep the scalar on the host")
    }))
}
