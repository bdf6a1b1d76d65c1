use super::engine::{Detector, FinishedCall, Options, Stateless};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::support::evidence::{DeadUse, dead_uses};
use cutrace_wire::api::{Kind, Role};

pub static RULE: Rule = Rule {
    id: "double-free",
    severity: Severity::Error,
    summary: "Memory is freed twice",
    explanation: "\
The pointer had already been freed, unregistered, unmapped or closed, or a cuMemCreate handle is released more often \
than it was retained. CUDA hands a freed address out again at once, so on another run the second call frees someone \
else's memory without any error.

When the address has been allocated again in between, the wrong free looks like a correct one. The finding then \
comes when the new allocation's owner frees it, and \"first freed here\" is the line to fix.",
    help: "give the memory one owner, and set the pointer to null when it is freed",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(judge))
}

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    let FinishedCall { tree, view, .. } = finished;
    let is_freed_again = |DeadUse { argument, object, .. }: &DeadUse<'_>| {
        matches!(argument.role, Role::Free(_) | Role::Destroy(Kind::Physical)) && argument.value == object.address
    };
    let Some(DeadUse { object, release, .. }) = dead_uses(tree, view).find(is_freed_again) else { return false };
    findings.report(Key::of(&RULE, tree, release.site.stack), || {
        Finding::new(&RULE, tree, format!("on {} that {} had already freed", object.describe(), release.site.api.name))
            .after_release_of(object)
            .created(object)
            .related("first freed here", release.site)
    });
    true
}
