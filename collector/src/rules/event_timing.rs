use super::engine::{Detector, FinishedCall, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use crate::event::Ending;
use crate::model::{Fact, ProcessView, Seq};
use cutrace_wire::api::{Effect, Kind, Role};
use cutrace_wire::status::Status;
use std::collections::BTreeMap;

pub static RULE: Rule = Rule {
    id: "event-timing",
    severity: Severity::Error,
    summary: "cudaEventElapsedTime is given an event that was never recorded, has timing disabled or has not finished",
    explanation: "\
The call fails and leaves its result untouched, so the program prints a stale or zero time. Both events must be created \
without cudaEventDisableTiming, recorded, and finished.

An unfinished event is a warning. It is only a note if the program asks again before the next record, since it is then polling.",
    help: "record both events, and call cudaEventSynchronize on the later one first",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(EventTiming::default())
}

/// The flag `cudaEventDisableTiming`.
const TIMING_DISABLED: u32 = 2;

#[derive(Default)]
struct EventTiming {
    /// For each unfinished event, a finding that waits to see whether the program asks again.
    waiting: BTreeMap<Seq, (Key, Finding)>,
}

impl EventTiming {
    fn report_waiting(&mut self, findings: &mut Findings) {
        for (key, finding) in std::mem::take(&mut self.waiting).into_values() {
            findings.report(key.severity(Severity::Warning), || finding);
        }
    }
}

impl Detector for EventTiming {
    fn needs_routine_calls(&self, _: ProcessView<'_>) -> bool {
        !self.waiting.is_empty()
    }

    fn follow(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) {
        let tree = finished.tree;
        let severity = match tree.site.api.effect {
            _ if self.waiting.is_empty() => return,
            Effect::ElapsedTime => Severity::Note,
            Effect::RecordEvent => Severity::Warning,
            _ if tree.site.api.has(Role::Destroy(Kind::Event)) => Severity::Warning,
            _ => return,
        };
        let events = tree.root().uses.iter().filter_map(|found| found.object).map(|id| finished.view.object(id));
        for (key, finding) in events.filter_map(|event| self.waiting.remove(&event.created_seq)) {
            findings.report(key.severity(severity), || finding);
        }
    }

    fn judge(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
        let tree = finished.tree;
        let mut events = finished.observations.iter().filter_map(|observation| match &observation.fact {
            Fact::Untimed { event, last_record, is_finished } => Some((event, *last_record, *is_finished)),
            _ => None,
        });
        if tree.status() == Some(Status::NOT_READY) {
            let Some((event, Some(record), _)) = events.rfind(|(.., is_finished)| !is_finished) else { return false };
            let finding =
                Finding::new(&RULE, tree, "on an event that has not finished").related("recorded here", record);
            self.waiting.insert(event.created_seq, (Key::of(&RULE, tree, ()), finding));
            return true;
        }
        let unusable = events.find(|(event, record, _)| record.is_none() || event.flags & TIMING_DISABLED != 0);
        let Some((event, ..)) = unusable.filter(|_| tree.status().is_some() && tree.went_wrong()) else { return false };
        let why =
            if event.flags & TIMING_DISABLED == 0 { "was never recorded" } else { "was created with timing disabled" };
        findings.report(Key::of(&RULE, tree, ()), || {
            Finding::new(&RULE, tree, format!("on an event that {why}")).created(event)
        });
        true
    }

    fn test_phase_ended(&mut self, _: bool, _: ProcessView<'_>, findings: &mut Findings) {
        self.report_waiting(findings);
    }

    fn process_ended(&mut self, _: Ending, _: ProcessView<'_>, findings: &mut Findings) {
        self.report_waiting(findings);
    }
}
