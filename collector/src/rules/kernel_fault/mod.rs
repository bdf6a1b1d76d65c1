mod cause;
mod failed_allocations;
mod suspects;

use super::engine::{Detector, FinishedCall, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::non_finite;
use super::support::dump_notes::dump_notes;
use super::support::evidence::dim3;
use crate::event::finding::{Details, NoteKind, RelatedKind};
use crate::event::{Ending, status_name};
use crate::model::{DeviceReport, Fault, ProcessView, Suspect};
use crate::text::{Phrase, counted, shorten};
use cause::cause_of;
use cutrace_wire::api::Effect;
use cutrace_wire::checks::CheckId;
use cutrace_wire::message::DeviceAssertion;
use failed_allocations::FailedAllocations;
use suspects::{Ranked, describe_arguments, describe_values, rank, title};

pub static RULE: Rule = Rule {
    id: "kernel-fault",
    severity: Severity::Error,
    summary: "The device reports a fault",
    explanation: "\
A kernel has touched memory that it must not, failed an assertion or trapped. CUDA reports that from some later call, and \
from every call after it, until the context is reset. All of those calls are counted in one finding.

The suspects are the launches that were not known to have finished, grouped by stack, and the finding is at the likeliest. \
First come those that an error or a warning is about, and those with a pointer that leads nowhere. Then come the program's own \
kernels, in CUDA, Triton, CuPy or numba, before those of packages and compilers, and last those of frameworks and NVIDIA. \
Among the rest, a launch comes first if it has a null pointer, has never finished, or has another shape or other numbers than \
when it last did. The finding says why its launch leads, or that nothing tells the first suspects apart. With many suspects, \
the terminal shows three, and --json has the rest.

On Linux, a failed assertion needs no option. The finding gives its text, its file and line, one thread that failed it, and \
how many did. The suspects are then the launches of the kernel that holds the assertion, and the finding is at the earliest. \
If the assertion is in a device function, whose name does not tell the kernel, every unfinished launch stays a suspect.

--pinpoint narrows the suspects to one for each busy stream. --core adds the exception, the block, the thread and, for code \
that was compiled with -lineinfo, the line. --guard makes an overrun or a stale pointer fault at once. --kernels reports the \
access itself, with the allocation that it missed. --values leaves out the launches that have finished, and gives the range \
of each tensor that the first suspect was given, such as its indices.",
    help: "",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(KernelFault::default())
}

/// A finding lists at most `LISTED` suspects, and gives the arguments of the first `DETAILED`.
const LISTED: usize = 64;
const DETAILED: usize = 4;
/// What the terminal shows: this many of a longer list of suspects, and about this many lines of arguments.
const SHOWN_OF_MANY: usize = 3;
const ARGUMENT_LINES_SHOWN: usize = 12;

#[derive(Default)]
struct KernelFault {
    /// The fault that has not been reset. A dump or an assertion's text may yet revise its finding.
    current: Option<Key>,
    faults: u64,
    failed_calls: u64,
    failed_allocations: FailedAllocations,
}

impl KernelFault {
    fn close(&mut self, findings: &mut Findings) {
        let failed_calls = std::mem::take(&mut self.failed_calls).saturating_sub(1);
        if let Some(finding) = self.current.take().and_then(|key| findings.get(key)) {
            self.faults += 1;
            finding.add_notes(
                (failed_calls > 0).then(|| format!("{} failed because of it", counted(failed_calls, "later call"))),
            );
        }
    }
}

impl Detector for KernelFault {
    fn needs_routine_calls(&self, _: ProcessView<'_>) -> bool {
        self.current.is_some() || self.failed_allocations.awaits_retry()
    }

    fn follow(&mut self, finished: FinishedCall<'_>, _: &mut Findings) {
        self.failed_allocations.follow(finished.tree, finished.view);
    }

    fn judge(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
        let FinishedCall { tree, view, .. } = finished;
        let has_faulted = view.process.has_faulted();
        if self.current.is_some() && (!has_faulted || tree.site.api.effect == Effect::ResetPrimary) {
            self.close(findings);
        }
        // A library has its own ways to say that the device is gone.
        let reports_fault =
            tree.fault().is_some() || has_faulted && tree.site.api.layer.is_library() && tree.went_wrong();
        self.failed_calls += u64::from(reports_fault);
        reports_fault
    }

    fn device_report(&mut self, report: &DeviceReport, view: ProcessView<'_>, findings: &mut Findings) {
        let DeviceReport::Fault(fault) = report else { return };
        if let Some(finding) = describe(fault, &rank(fault, view, findings, &self.failed_allocations), view) {
            // Each fault has a finding of its own, which the report merges with its repeats.
            let key = *self.current.insert(Key::new(&RULE, (view.id, self.faults)));
            let mut finding = finding.in_process(view.id);
            let bad_value = fault.bad_value().and_then(|bad| findings.get(non_finite::key(bad, view.catalog)));
            finding.cause = bad_value.map(|finding| finding.id).or_else(|| cause_of(fault, view, findings));
            findings.replace(key, finding);
        }
    }

    fn process_ended(&mut self, _: Ending, _: ProcessView<'_>, findings: &mut Findings) {
        self.close(findings);
    }
}

fn describe(fault: &Fault, ranked: &[Ranked<'_>], view: ProcessView<'_>) -> Option<Finding> {
    let is_named = ranked.len() == 1 && !fault.is_partial;
    let is_kernel_named = is_named || fault.is_kernel_known && !fault.assertions.is_empty();
    let reporter_label = if fault.error.is_some() {
        "the first call to return the error"
    } else {
        "the driver stopped the program in this call"
    };
    let reason = ranked.first_chunk().and_then(|[first, second]| first.likelihood.reason(second.likelihood));
    let mut message = message(fault, if is_kernel_named { ranked } else { &[] }, view);
    let mut finding = match ranked.first() {
        Some(Ranked { suspect, .. }) => {
            let label = match suspect.launches {
                1 if is_named => "launched here".into(),
                several if is_named => format!("one of {} from this line", counted(several, "launch")).into(),
                _ if is_kernel_named => launches("suspect 1, the earliest", suspect, view),
                _ if reason.is_some() => {
                    message = message + ", most likely in " + title(suspect, view);
                    launches("suspect 1, the likeliest", suspect, view)
                }
                _ => launches("suspect 1", suspect, view),
            };
            let reporter = fault.site.filter(|site| site.time != suspect.site.time);
            Finding::at(&RULE, suspect.site, message, label).related_all(reporter_label, reporter)
        }
        None => {
            let label = if fault.site.is_some() { reporter_label } else { "" };
            Finding::at(&RULE, fault.site.or(view.process.initialized)?, message, label)
        }
    };
    list_suspects(&mut finding, ranked, view);
    detail_suspects(&mut finding, ranked, is_named, view);
    if ranked.len() > 1 && !is_kernel_named {
        let equals = ranked.iter().take_while(|other| other.likelihood == ranked[0].likelihood).count() as u64;
        finding.add_notes([match reason {
            Some(reason) => format!("of {}, suspect 1 leads because {reason}", counted(ranked.len() as u64, "suspect")),
            None => {
                format!("nothing tells the first {} apart, so this line may be innocent", counted(equals, "suspect"))
            }
        }]);
    }
    finding.add_notes(assertion_notes(fault));
    finding.add_notes(fault.dump.iter().flat_map(dump_notes));
    finding.add_notes(advice(fault, ranked, is_named, view));
    let (assertion, dump) = (fault.assertions.first().cloned(), fault.dump.clone().map(Box::new));
    let finding = finding.variant((error_name(fault), assertion.as_ref().map(|assertion| &assertion.text)));
    Some(finding.with_details(Details::Fault { assertion, failed_threads: fault.failed_threads, dump }))
}

/// The dump's name for the fault, or else that of the error.
fn error_name(fault: &Fault) -> Option<String> {
    let exception = fault.dump.as_ref().and_then(|dump| dump.exception.clone());
    exception.or_else(|| fault.error.map(|(layer, status)| status_name(layer, status).to_string()))
}

/// The message names the kernel if all of the `culprits` launched the same one.
fn message(fault: &Fault, culprits: &[Ranked<'_>], view: ProcessView<'_>) -> Phrase {
    let mut titles = culprits.iter().map(|culprit| title(culprit.suspect, view));
    let kernel = titles.next().filter(|first| titles.all(|other| other == *first));
    if let Some(assertion) = fault.assertions.first() {
        let place = kernel.map_or("on the device".into(), |kernel| Phrase::from("in ") + kernel);
        return Phrase::from(format!("assertion `{}` failed ", assertion.text.trim_end())) + place;
    }
    let cause = error_name(fault).map(|cause| format!(": {cause}")).unwrap_or_default();
    kernel.unwrap_or("the device".into()) + format!(" faulted{cause}")
}

fn launches(heading: &str, suspect: &Suspect, view: ProcessView<'_>) -> Phrase {
    Phrase::from(format!("{heading}: {} of ", counted(suspect.launches, "launch"))) + title(suspect, view)
}

/// Adds all suspects but the first as related calls.
fn list_suspects(finding: &mut Finding, ranked: &[Ranked<'_>], view: ProcessView<'_>) {
    for (number, Ranked { suspect, .. }) in (1..).zip(ranked).take(LISTED).skip(1) {
        let is_shown = number <= SHOWN_OF_MANY || ranked.len() <= DETAILED;
        let kind = if is_shown { RelatedKind::Plain } else { RelatedKind::Unlikely };
        finding.add_related(kind, launches(&format!("suspect {number}"), suspect, view), suspect.site);
    }
}

/// Adds the arguments and the causes of the likeliest suspects.
fn detail_suspects(finding: &mut Finding, ranked: &[Ranked<'_>], is_named: bool, view: ProcessView<'_>) {
    for (number, Ranked { suspect, causes, .. }) in (1..).zip(ranked).take(DETAILED) {
        let subject = if is_named { String::new() } else { format!("suspect {number}: ") };
        if let [work] = &suspect.works[..] {
            if suspect.site.api.effect == Effect::LaunchGraph {
                finding.add_related(RelatedKind::Plain, "put in the graph here", work.site);
            }
            let mut notes = describe_arguments(&subject, work, view);
            if number > 1 && (ranked.len() > DETAILED || finding.notes.len() + notes.len() > ARGUMENT_LINES_SHOWN) {
                notes.iter_mut().for_each(|note| note.kind = NoteKind::Unlikely);
            }
            finding.notes.extend(notes);
        }
        if let Some(step) = suspect.step.as_ref().filter(|_| number == 1) {
            describe_values(finding, &subject, step);
        }
        finding.related.extend(causes.iter().cloned());
    }
}

fn assertion_notes(fault: &Fault) -> Vec<String> {
    let Some((first, others)) = fault.assertions.split_first() else { return Vec::new() };
    let place = |DeviceAssertion { file, line, function, .. }: &DeviceAssertion| match function.as_str() {
        "" | "unknown" => format!("{file}:{line}"),
        function => format!("{file}:{line}, in {}", shorten(function)),
    };
    let thread = format!("thread {}, block {}", dim3(first.thread), dim3(first.block));
    let threads = match fault.failed_threads {
        1 => format!("it failed in {thread}"),
        several => format!("{} failed, among them {thread}", counted(several, "thread")),
    };
    let others = others.iter().map(|other| format!("`{}` failed too, at {}", other.text.trim_end(), place(other)));
    [format!("the assertion is at {}", place(first)), threads].into_iter().chain(others).collect()
}

fn advice(fault: &Fault, ranked: &[Ranked<'_>], is_named: bool, view: ProcessView<'_>) -> Vec<String> {
    let has = |check| view.catalog.session.has(check);
    let is_explained = !fault.assertions.is_empty() || ranked.iter().any(|suspect| !suspect.causes.is_empty());
    let lines = [
        (
            ranked.is_empty() && !view.process.history_lost,
            "every launch was known to have finished, so a copy or a memset may be the cause",
        ),
        (fault.is_partial, "launches older than these may have been running too"),
        (ranked.len() > LISTED, "there are more suspects than are listed"),
        (!is_named && fault.is_pinpointed && !ranked.is_empty(), "each suspect was running on a stream of its own"),
        (
            ranked.iter().map(|ranked| ranked.suspect.launches).sum::<u64>() > 1 && !has(CheckId::Pinpoint),
            "run with --pinpoint to find out which launch it was",
        ),
        (
            has(CheckId::Guard) && !is_explained,
            "under --guard, an access past the end of an allocation or to freed memory faults",
        ),
        (
            !has(CheckId::Core) && !is_explained,
            "no earlier call explains the fault; run with --core to get the kernel, its thread and its line",
        ),
        (
            !has(CheckId::Kernels) && !is_explained && cause::is_bad_access(fault),
            "run with --kernels to get the access, and the allocation or the tensor that it missed",
        ),
        (
            !has(CheckId::Values) && !fault.assertions.is_empty(),
            "run with --values to get the range of the indices or other values that the kernel was given",
        ),
        (has(CheckId::Core) && fault.dump.is_none(), "the driver wrote no core dump"),
    ];
    lines.into_iter().filter(|(applies, _)| *applies).map(|(_, line)| line.into()).collect()
}
