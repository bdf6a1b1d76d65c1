use super::observed::{self, action, finding, with_touch};
use super::{Findings, Rule, Severity, Stateless};
use crate::model::{Fact, Nest, Scene};

pub static RULE: Rule = Rule {
    id: "stream-race",
    severity: Severity::Warning,
    summary: "Unordered work on two streams, or in two branches of a graph, conflicts",
    explanation: "\
Nothing orders the two: no event, no wait on the host, and no rule of the default streams. They conflict if they are copies \
or memsets that overlap, or if one writes a whole allocation and the other is a kernel that is given it. A stream that was made \
with cudaStreamNonBlocking does not wait for the default stream, and cudaMemset returns before it has run.

Two reads never conflict. What a kernel touches is not known, so these are notes: two kernels that are given the same pointer, \
a kernel against a copy that only reads, and anything against a synchronous upload from pageable memory that has returned. So is \
a conflict after a host callback, or after a wait on a memory value, an IPC event or an external semaphore.",
    help: "record an event after the earlier call, and make the later call's stream wait for it",
    check: |_| Box::new(Stateless(judge)),
};

fn judge(nest: &Nest, _: Scene<'_>, findings: &mut Findings) -> Option<()> {
    observed::report(&RULE, nest, findings, |observation| {
        let Fact::Race { object, earlier, later } = &observation.fact else { return None };
        Some((earlier.site.stack, move || {
            let statement = format!(
                "{} {} while {} it, and nothing orders the two",
                action(later),
                object.describe(),
                action(earlier)
            );
            let finding = finding(&RULE, observation, statement, "does not wait").created(object);
            with_touch(with_touch(finding, "may still be running", earlier), "in another branch", later)
        }))
    })
}
