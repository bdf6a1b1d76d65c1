use super::evidence::{DeadUse, dead_uses};
use super::finding::Key;
use super::observed::report_dead;
use super::{Finding, Findings, Rule, Severity, Stateless};
use crate::model::{Cause, Class, Nest, Scene};
use cutrace_wire::api::Kind;

pub static RULE: Rule = Rule {
    id: "use-after-destroy",
    severity: Severity::Error,
    summary: "A handle is used or destroyed after its own destruction",
    explanation: "\
An event, stream, graph, module, array, texture, pool or context is passed to CUDA after it was destroyed, or a kernel \
after its module was unloaded. Most handles are pointers into the driver's heap, so the call may return an error, act \
on another object or crash. An object that owns a handle and is copied by value is a common cause.

Destroying a stream or an event that still has work pending is legal, and so is destroying a graph after instantiating it.",
    help: "destroy a handle once, after its last use",
    check: |_| Box::new(Stateless(judge)),
};

fn judge(nest: &Nest, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    let is_handle = |dead: &DeadUse<'_>| matches!(dead.object.class, Class::Handle(kind) if kind != Kind::Physical);
    let Some(DeadUse { object, death, .. }) = dead_uses(nest, scene).find(is_handle) else {
        return report_dead(&RULE, nest, scene, findings, |object, death| {
            matches!(object.class, Class::Handle(_)) && death.cause != Cause::Reset
        });
    };
    let (verb, label) = match death.cause {
        Cause::Unloaded => ("unloaded", "unloaded here"),
        _ => ("destroyed", "destroyed here"),
    };
    findings.report(Key::of(&RULE, nest, death.site.stack), || {
        Finding::new(&RULE, nest, format!("on {} that {} had already {verb}", object.describe(), death.site.api.name))
            .created(object)
            .related(label, death.site)
    })
}
