use super::engine::{Detector, FinishedCall, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::support::evidence::place;
use crate::event::{Ending, ThreadId};
use crate::model::{ProcessView, Use};
use cutrace_wire::api::{Effect, Memory, Role};
use std::collections::BTreeMap;

pub static RULE: Rule = Rule {
    id: "stale-registration",
    severity: Severity::Warning,
    summary: "Host memory is registered again with no unregister in between",
    explanation: "\
The range overlaps one that is still registered. Usually the earlier buffer was freed without cudaHostUnregister, and \
malloc has handed out its address again. The driver still holds the old pages, so copies through the new buffer can read \
and write the wrong memory.

It is a note when the thread's next call clears the error, since the program then expected it.",
    help: "unregister host memory before freeing it or registering it again",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(StaleRegistration::default())
}

/// Each finding waits for its thread's next call, which decides its severity.
#[derive(Default)]
struct StaleRegistration {
    waiting: BTreeMap<ThreadId, (Key, Finding)>,
}

impl StaleRegistration {
    fn report_waiting(&mut self, findings: &mut Findings) {
        for (key, finding) in std::mem::take(&mut self.waiting).into_values() {
            findings.report(key, || finding);
        }
    }
}

impl Detector for StaleRegistration {
    fn needs_routine_calls(&self, _: ProcessView<'_>) -> bool {
        !self.waiting.is_empty()
    }

    fn follow(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) {
        let tree = finished.tree;
        let api = tree.site.api;
        if (!api.query || api.effect == Effect::ClearError)
            && let Some((key, finding)) = self.waiting.remove(&tree.site.thread)
        {
            findings.report(key.severity(RULE.severity.unless(api.effect == Effect::ClearError)), || finding);
        }
    }

    fn judge(&mut self, finished: FinishedCall<'_>, _: &mut Findings) -> bool {
        let FinishedCall { tree, view, .. } = finished;
        let registered = tree.uses().find(|(_, argument)| argument.role == Role::Alloc(Memory::Registered));
        let Some((_, &Use { value, object: Some(earlier), .. })) = registered else { return false };
        if view.catalog.is_from_nvidia(tree.site.stack) {
            return false;
        }
        let earlier = view.object(earlier);
        let overlap = place(value, earlier);
        let finding = Finding::new(&RULE, tree, format!("on a range that overlaps {overlap}")).created(earlier);
        self.waiting.insert(tree.site.thread, (Key::of(&RULE, tree, earlier.created_by.stack), finding));
        true
    }

    fn test_phase_ended(&mut self, _: bool, _: ProcessView<'_>, findings: &mut Findings) {
        self.report_waiting(findings);
    }

    fn process_ended(&mut self, _: Ending, _: ProcessView<'_>, findings: &mut Findings) {
        self.report_waiting(findings);
    }
}
