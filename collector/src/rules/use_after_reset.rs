use super::engine::{Detector, FinishedCall, Options, Stateless};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::support::evidence::{DeadUse, dead_uses, place};
use super::support::observed::report_dead;
use crate::event::finding::RelatedKind;
use crate::model::{CallTree, Cause, Class, ProcessView};
use cutrace_wire::status::Status;

pub static RULE: Rule = Rule {
    id: "use-after-reset",
    severity: Severity::Error,
    summary: "Something that a context owned is used, freed or destroyed after that context is gone",
    explanation: "\
cudaDeviceReset, cuCtxDestroy and the last cuDevicePrimaryCtxRelease destroy everything that the context owns: device, \
pinned and managed memory, registrations, streams, events, arrays, textures and modules. The program's handles still \
hold their old values. Passing one to CUDA may return an error, succeed or crash, and may do something else on the next \
run. A destructor that runs after a reset at the end of main is the usual cause.

A reset does not destroy stream-ordered memory, memory from cuMemCreate, graphs, pools, libraries and their kernels.",
    help: "destroy what a context owns before the reset, or leave it to the reset",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(judge))
}

/// How many further lines of the same mistake a finding shows.
const REPEATS_SHOWN: usize = 3;

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    let FinishedCall { tree, view, .. } = finished;
    let dead = dead_uses(tree, view).find(|dead| dead.release.cause == Cause::Reset);
    let Some(DeadUse { argument, object, release }) = dead else {
        let through_work = report_dead(&RULE, finished, findings, |_, release| release.cause == Cause::Reset);
        return through_work || judge_context(tree, view, findings);
    };
    // One reset in the wrong place is one mistake, however many calls come after it.
    let key = Key::new(&RULE, (release.site.stack, tree.site.api.family));
    if let Some(first) = findings.get(key) {
        let shown = first.related.iter().filter(|it| it.kind == RelatedKind::Repeat).map(|it| it.site.stack);
        let shown: Vec<_> = shown.chain([first.site.stack]).collect();
        if shown.len() <= REPEATS_SHOWN && !shown.contains(&tree.site.stack) {
            first.add_related(RelatedKind::Repeat, "and again here", tree.site);
        }
    }
    findings.report(key, || {
        let (subject, verb) = match object.class {
            Class::Handle(_) => (object.describe(), "destroyed"),
            Class::Memory(_) => (place(argument.value, object), "freed"),
        };
        Finding::new(&RULE, tree, format!("on {subject} that {} had already {verb}", release.site.api.name))
            .created(object)
            .related(format!("{verb} with its context here"), release.site)
    });
    true
}

/// Reports a call that fails because the destroyed context is still current on its thread.
fn judge_context(tree: &CallTree, view: ProcessView<'_>, findings: &mut Findings) -> bool {
    if tree.status() != Some(Status::CONTEXT_IS_DESTROYED) || tree.site.api.probe {
        return false;
    }
    let Some(reset) = tree.calls.iter().find_map(|call| view.process.reset_of(call.context)) else { return false };
    findings.report(Key::new(&RULE, reset.stack), || {
        Finding::new(&RULE, tree, format!("in a context that {} had already destroyed", reset.api.name))
            .related("the context was destroyed here", reset)
    });
    true
}
