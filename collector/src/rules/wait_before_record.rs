use super::engine::{Detector, FinishedCall, Options, Stateless};
use super::findings::{Findings, Rule, Severity};
use super::support::observed::{self, finding, with_access};
use crate::model::{Conflict, Fact};

pub static RULE: Rule = Rule {
    id: "wait-before-record",
    severity: Severity::Warning,
    summary: "A stream waits for an event that is not yet recorded, and then shares a pointer with the stream that records it",
    explanation: "\
cudaStreamWaitEvent waits for the record that the event holds at that moment, not for one that comes later. A wait on an \
event that was never recorded therefore does nothing. That alone is legal, and common in the first iteration of a loop. Here the two \
streams went on to use the same pointer with nothing else to order them.",
    help: "call cudaStreamWaitEvent after the cudaEventRecord that it is meant to wait for",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(judge))
}

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    observed::report(&RULE, finished, findings, |observation| {
        let Fact::WaitBeforeRecord { record, conflict } = &observation.fact else { return None };
        let Conflict { object, earlier, later } = &**conflict;
        Some(((), move || {
            let statement = format!(
                "a stream waits for an event that is not yet recorded, so nothing orders two streams that share {}",
                object.describe()
            );
            let finding =
                finding(&RULE, observation, statement, "waits for nothing").related("recorded later, here", *record);
            with_access(with_access(finding, "one stream uses it here", earlier), "and the other here", later)
        }))
    })
}
