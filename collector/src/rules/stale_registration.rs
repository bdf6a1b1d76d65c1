use super::evidence::place;
use super::finding::Key;
use super::{Check, Finding, Findings, Rule, Severity};
use crate::event::{Ending, ThreadId};
use crate::model::{Nest, Scene};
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
    check: |_| Box::new(StaleRegistration::default()),
};

/// Each finding waits for its thread's next call, which decides its severity.
#[derive(Default)]
struct StaleRegistration {
    waiting: BTreeMap<ThreadId, (Key, Finding)>,
}

impl Check for StaleRegistration {
    fn follow(&mut self, nest: &Nest, findings: &mut Findings) {
        let api = nest.site.api;
        if (!api.query || api.effect == Effect::ClearError)
            && let Some((key, finding)) = self.waiting.remove(&nest.site.thread)
        {
            findings.report(key.severity(RULE.severity.unless(api.effect == Effect::ClearError)), || finding);
        }
    }

    fn judge(&mut self, nest: &Nest, scene: Scene<'_>, _: &mut Findings) -> Option<()> {
        let (_, argument) = nest.uses().find(|(_, argument)| argument.role == Role::Alloc(Memory::Registered))?;
        let earlier = argument.object.as_deref().filter(|_| !scene.catalog.is_from_nvidia(nest.site.stack))?;
        let overlap = place(argument.value, earlier);
        let finding = Finding::new(&RULE, nest, format!("on a range that overlaps {overlap}")).created(earlier);
        self.waiting.insert(nest.site.thread, (Key::of(&RULE, nest, earlier.birth.stack), finding));
        Some(())
    }

    fn process_ended(&mut self, _: Ending, _: Scene<'_>, findings: &mut Findings) {
        for (key, finding) in std::mem::take(&mut self.waiting).into_values() {
            findings.report(key, || finding);
        }
    }
}
