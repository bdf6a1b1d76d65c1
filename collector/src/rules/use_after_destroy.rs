use super::engine::{Detector, FinishedCall, Options, Stateless};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::support::evidence::{DeadUse, dead_uses};
use super::support::observed::report_dead;
use crate::model::{Cause, Class};
use cutrace_wire::api::Kind;

pub static RULE: Rule = Rule {
    id: "use-after-destroy",
    severity: Severity::Error,
    summary: "A handle is used or destroyed after its own destruction",
    explanation: "\
An event, stream, graph, module, array, texture, pool or context is passed to CUDA after it was destroyed, or a kernel \
after its module was unloaded. Most handles are pointers into the driver's heap, so the call may return an error, act \
on another object or crash. An object that owns a handle and is copied by value is a common cause. A child graph that was \
moved into a parent is destroyed with that parent.

Destroying a stream or an event that still has work pending is legal, and so is destroying a graph after instantiating it.",
    help: "destroy a handle once, after its last use",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(judge))
}

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    let FinishedCall { tree, view, .. } = finished;
    let is_handle = |dead: &DeadUse<'_>| matches!(dead.object.class, Class::Handle(kind) if kind != Kind::Physical);
    let Some(DeadUse { object, release, .. }) = dead_uses(tree, view).find(is_handle) else {
        return report_dead(&RULE, finished, findings, |object, release| {
            matches!(object.class, Class::Handle(_)) && release.cause != Cause::Reset
        });
    };
    let (verb, label) = match release.cause {
        Cause::Unloaded if object.class == Class::Handle(Kind::Graph) => {
            ("destroyed", "destroyed with its parent graph here")
        }
        Cause::Unloaded => ("unloaded", "unloaded here"),
        _ => ("destroyed", "destroyed here"),
    };
    findings.report(Key::of(&RULE, tree, release.site.stack), || {
        Finding::new(&RULE, tree, format!("on {} that {} had already {verb}", object.describe(), release.site.api.name))
            .created(object)
            .related(label, release.site)
    });
    true
}
