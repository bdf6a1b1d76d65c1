use super::evidence::{DeadUse, dead_uses, place};
use super::finding::Key;
use super::observed::report_dead;
use super::{Finding, Findings, Rule, Severity, Stateless};
use crate::model::{Cause, Class, Nest, Scene};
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

A reset spares stream-ordered memory, memory from cuMemCreate, graphs, pools, libraries and their kernels.",
    help: "destroy what a context owns before the reset, or leave it to the reset",
    check: |_| Box::new(Stateless(judge)),
};

/// How many further lines of the same mistake a finding shows.
const REPEATS_SHOWN: usize = 3;
const AGAIN: &str = "and again here";

fn judge(nest: &Nest, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    let dead = dead_uses(nest, scene).find(|dead| dead.death.cause == Cause::Reset);
    let Some(DeadUse { argument, object, death }) = dead else {
        let through_work = report_dead(&RULE, nest, scene, findings, |_, death| death.cause == Cause::Reset);
        return through_work.or_else(|| judge_context(nest, scene, findings));
    };
    // One reset in the wrong place is one mistake, however many calls come after it.
    let key = Key::new(&RULE, (death.site.stack, nest.site.api.family));
    if let Some(first) = findings.get(key) {
        let shown = first.related.iter().filter(|(label, _)| label == AGAIN).map(|(_, site)| site.stack);
        let shown: Vec<_> = shown.chain([first.site.stack]).collect();
        if shown.len() <= REPEATS_SHOWN && !shown.contains(&nest.site.stack) {
            first.related.push((AGAIN.into(), nest.site));
        }
    }
    findings.report(key, || {
        let (subject, verb) = match object.class {
            Class::Handle(_) => (object.describe(), "destroyed"),
            Class::Memory(_) => (place(argument.value, object), "freed"),
        };
        Finding::new(&RULE, nest, format!("on {subject} that {} had already {verb}", death.site.api.name))
            .created(object)
            .related(format!("{verb} with its context here"), death.site)
    })
}

/// The context itself may still be current on a thread.
fn judge_context(nest: &Nest, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    nest.status().filter(|status| *status == Status::CONTEXT_IS_DESTROYED && !nest.site.api.probe)?;
    let reset = nest.calls.iter().find_map(|call| scene.process.reset_of(call.context))?;
    findings.report(Key::new(&RULE, reset.stack), || {
        Finding::new(&RULE, nest, format!("in a context that {} had already destroyed", reset.api.name))
            .related("the context was destroyed here", reset)
    })
}
