use super::finding::Key;
use super::{Check, Finding, Findings, Rule, Severity};
use crate::event::Ending;
use crate::model::{Fact, Nest, Scene, Step};
use cutrace_wire::api::{Effect, Kind, Role};
use cutrace_wire::status::Status;
use std::collections::BTreeMap;

pub static RULE: Rule = Rule {
    id: "event-timing",
    severity: Severity::Error,
    summary: "Elapsed time is asked of an event that is unrecorded, has timing disabled or has not finished",
    explanation: "\
The call fails and leaves its result untouched, so the program prints a stale or zero time. Both events must be created \
without cudaEventDisableTiming, recorded, and finished.

An unfinished event is a warning, and only a note if the program asks again before recording it anew, since it is then polling.",
    help: "record both events, and call cudaEventSynchronize on the later one first",
    check: |_| Box::new(EventTiming::default()),
};

const TIMING_DISABLED: u64 = 2;

#[derive(Default)]
struct EventTiming {
    /// For each unfinished event, a finding that waits to see whether the program asks again.
    waiting: BTreeMap<Step, (Key, Finding)>,
}

impl Check for EventTiming {
    fn follow(&mut self, nest: &Nest, findings: &mut Findings) {
        let severity = match nest.site.api.effect {
            _ if self.waiting.is_empty() => return,
            Effect::ElapsedTime => Severity::Note,
            Effect::RecordEvent => Severity::Warning,
            _ if nest.site.api.has(Role::Destroy(Kind::Event)) => Severity::Warning,
            _ => return,
        };
        let events = nest.root().uses.iter().filter_map(|found| found.object.as_ref());
        for (key, finding) in events.filter_map(|event| self.waiting.remove(&event.born)) {
            findings.report(key.severity(severity), || finding);
        }
    }

    fn judge(&mut self, nest: &Nest, _: Scene<'_>, findings: &mut Findings) -> Option<()> {
        let events = || {
            nest.observations().filter_map(|observation| match &observation.fact {
                Fact::Untimed { event, recorded, finished } => Some((event, *recorded, *finished)),
                _ => None,
            })
        };
        if nest.status()? == Status::NOT_READY {
            let (event, recorded, _) = events().filter(|(.., finished)| !finished).last()?;
            let finding =
                Finding::new(&RULE, nest, "on an event that has not finished").related("recorded here", recorded?);
            self.waiting.insert(event.born, (Key::of(&RULE, nest, ()), finding));
            return Some(());
        }
        let (event, ..) = events().find(|(event, recorded, _)| {
            nest.went_wrong() && (recorded.is_none() || event.flags & TIMING_DISABLED != 0)
        })?;
        let why =
            if event.flags & TIMING_DISABLED == 0 { "was never recorded" } else { "was created with timing disabled" };
        findings.report(Key::of(&RULE, nest, ()), || {
            Finding::new(&RULE, nest, format!("on an event that {why}")).created(event)
        })
    }

    fn process_ended(&mut self, _: Ending, _: Scene<'_>, findings: &mut Findings) {
        for (key, finding) in std::mem::take(&mut self.waiting).into_values() {
            findings.report(key.severity(Severity::Warning), || finding);
        }
    }
}
