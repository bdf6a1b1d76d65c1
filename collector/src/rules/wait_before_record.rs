use super::observed::{self, finding, with_touch};
use super::{Findings, Rule, Severity, Stateless};
use crate::model::{Fact, Nest, Scene};

pub static RULE: Rule = Rule {
    id: "wait-before-record",
    severity: Severity::Warning,
    summary: "A stream waits for an event that is not yet recorded, and then shares a pointer with the stream that records it",
    explanation: "\
cudaStreamWaitEvent waits for the record that the event holds at that moment, not for one that comes later. A wait on an \
event that was never recorded therefore does nothing. That alone is legal, and common in the first lap of a loop. Here the two \
streams went on to use the same pointer with nothing else to order them.",
    help: "call cudaStreamWaitEvent after the cudaEventRecord that it is meant to wait for",
    check: |_| Box::new(Stateless(judge)),
};

fn judge(nest: &Nest, _: Scene<'_>, findings: &mut Findings) -> Option<()> {
    observed::report(&RULE, nest, findings, |observation| {
        let Fact::EmptyWait { record, object, earlier, later } = &observation.fact else { return None };
        Some(((), move || {
            let statement = format!(
                "a wait on an event that is not yet recorded leaves two streams sharing {} unordered",
                object.describe()
            );
            let finding =
                finding(&RULE, observation, statement, "waits for nothing").related("recorded later, here", *record);
            with_touch(with_touch(finding, "one stream uses it here", earlier), "and the other here", later)
        }))
    })
}
