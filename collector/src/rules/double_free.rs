use super::evidence::{DeadUse, dead_uses};
use super::finding::Key;
use super::{Finding, Findings, Rule, Severity, Stateless};
use crate::model::{Nest, Scene};
use cutrace_wire::api::{Kind, Role};

pub static RULE: Rule = Rule {
    id: "double-free",
    severity: Severity::Error,
    summary: "Memory is freed twice",
    explanation: "\
The pointer had already been freed, unregistered, unmapped or closed, or a cuMemCreate handle is released more often \
than it was retained. CUDA hands a freed address out again at once, so on another run the second call frees someone \
else's memory without any error.

When the address has been allocated again in between, the stale free cannot be told from a correct one. The finding then \
comes at the rightful owner's free, and \"first freed here\" is the line to fix.",
    help: "give the memory one owner, and set the pointer to null when it is freed",
    check: |_| Box::new(Stateless(judge)),
};

fn judge(nest: &Nest, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    let DeadUse { object, death, .. } = dead_uses(nest, scene).find(|DeadUse { argument, object, .. }| {
        matches!(argument.role, Role::Free(_) | Role::Destroy(Kind::Physical)) && argument.value == object.address
    })?;
    findings.report(Key::of(&RULE, nest, death.site.stack), || {
        Finding::new(&RULE, nest, format!("on {} that {} had already freed", object.describe(), death.site.api.name))
            .created(object)
            .related("first freed here", death.site)
    })
}
