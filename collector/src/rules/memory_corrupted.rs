use super::engine::{Detector, FinishedCall, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use crate::model::{CallSite, Corruption, DeviceReport, Object, ProcessView};
use crate::text::{bytes, counted, number};
use cutrace_wire::api::Effect;
use std::collections::VecDeque;
use std::ops::Range;

pub static RULE: Rule = Rule {
    id: "memory-corrupted",
    severity: Severity::Error,
    summary: "With --verify or --guard: memory has changed that nothing should have written",
    explanation: "\
With --verify, an allocation whose address has reached no kernel, upload, variable, texture or other process can hold only what \
copies and memsets put there, and it read back as something else. The finding gives the first bad range, the last time that it \
was correct, and the calls since. If no kernel ran in between, the program is not the cause: the driver or the card is. If one \
did, this is a warning, and that kernel has probably written outside its own memory.

It is a note when a kernel may have found the address somewhere that cutrace cannot see, or when transfers have raced.

With --guard, something has written into the padding just before or after an allocation, where it does not fault. That is seen \
when the allocation is freed, its context ends or the program exits.",
    help: "",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(MemoryCorrupted::default())
}

const REMEMBERED_CALLS: usize = 1 << 14;
const PLACES_SHOWN: usize = 6;

#[derive(Default)]
struct MemoryCorrupted {
    /// The latest calls that gave the device work.
    recent: VecDeque<CallSite>,
}

impl Detector for MemoryCorrupted {
    fn needs_routine_calls(&self, view: ProcessView<'_>) -> bool {
        view.process.device.verifier.is_some()
    }

    fn follow(&mut self, finished: FinishedCall<'_>, _: &mut Findings) {
        let tree = finished.tree;
        let is_work = |effect| matches!(effect, Effect::Launch | Effect::LaunchGraph | Effect::Copy | Effect::Memset);
        if tree.calls.iter().any(|call| is_work(call.api.effect)) {
            if self.recent.len() == REMEMBERED_CALLS {
                self.recent.pop_front();
            }
            self.recent.push_back(tree.site);
        }
    }

    fn device_report(&mut self, report: &DeviceReport, view: ProcessView<'_>, findings: &mut Findings) {
        match report {
            DeviceReport::ReadBack { site, corruption: Some(corruption), .. } => {
                let severity = if corruption.kernel_ran { Severity::Warning } else { Severity::Error };
                let key = Key::new(&RULE, (site.stack, corruption.object.created_by.stack))
                    .severity(severity.unless(corruption.may_have_unseen_writer));
                // A buffer that has gone bad stays so, whatever runs before it is read again.
                let as_error = Some(key.severity(Severity::Error)).filter(|as_error| findings.get(*as_error).is_some());
                findings.report(as_error.unwrap_or(key), || self.describe(*site, corruption, view));
            }
            DeviceReport::CanaryChanged { site, object, bytes, writers } => {
                findings.report(Key::new(&RULE, object.created_by.stack), || {
                    describe_canary(*site, object, bytes, writers)
                });
            }
            _ => {}
        }
    }
}

impl MemoryCorrupted {
    fn describe(&self, site: CallSite, corruption: &Corruption, view: ProcessView<'_>) -> Finding {
        let Corruption { object, difference, last_right, copied, kernel_ran, may_have_unseen_writer } = corruption;
        let message = format!(
            "{} reads {} whose contents have changed, though no call wrote them",
            site.api.name,
            object.describe()
        );
        let mut finding = Finding::at(&RULE, site, message, "read back here")
            .created(object)
            .related("last known to be correct here", *last_right)
            .related_all("copied into this buffer here", *copied);

        let since: Vec<_> =
            self.recent.iter().filter(|call| last_right.time < call.time && call.time < site.time).collect();
        let mut places: Vec<(CallSite, u64)> = Vec::new();
        for call in since.iter().rev() {
            match places.iter().position(|(known, _)| known.stack == call.stack) {
                Some(at) => places[at].1 += 1,
                None if places.len() < PLACES_SHOWN => places.push((**call, 1)),
                None => {}
            }
        }
        for (site, count) in places.into_iter().rev() {
            finding = finding.related(format!("{} since then", counted(count, "call")), site);
        }

        let [first, end] =
            [difference.first.start, difference.first.end].map(|address| address.saturating_sub(object.address));
        let at_least =
            if self.recent.front().is_some_and(|oldest| oldest.time > last_right.time) { "at least " } else { "" };
        let verdict = match (may_have_unseen_writer, kernel_ran) {
            (true, _) => "something that cutrace cannot see may have written it, or copies may have run out of order",
            (_, true) => {
                "a kernel ran in between, and may have written outside its own memory; --guard finds such a write"
            }
            (_, false) => "no kernel ran in between, so the program is not the cause: suspect the driver or the card",
        };
        finding
            .note(format!(
                "the first bad range is {} at offset {}; {} in all",
                bytes(end.saturating_sub(first)),
                number(first),
                counted(difference.bytes, "wrong byte")
            ))
            .note(format!(
                "it was correct {:.6} s earlier; since then, {at_least}{} gave the device work",
                site.time.saturating_sub(last_right.time) as f64 / 1e9,
                counted(since.len() as u64, "call")
            ))
            .note(verdict)
            .note(view.catalog.platform.to_string())
    }
}

fn describe_canary(site: Option<CallSite>, object: &Object, changed: &Range<i64>, writers: &[CallSite]) -> Finding {
    let side = if changed.start < 0 { "before the start" } else { "past the end" };
    let message = format!("something has written {side} of {}", object.describe());
    // The call with which a runtime tidies up at exit is no place in the program.
    let finding = match site.filter(|site| site.api.effect != Effect::ReleasePrimary) {
        Some(site) => Finding::at(&RULE, site, message, "the damage was found in this call").created(object),
        None => Finding::at(&RULE, object.created_by, message, "allocated here"),
    };
    let finding = finding.variant(side).related_all("given to a kernel here", writers.iter().copied());
    finding.note(format!("the changed bytes are at offsets {} to {}", changed.start, changed.end.saturating_sub(1)))
}
