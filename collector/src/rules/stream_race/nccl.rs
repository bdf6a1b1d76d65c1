//! The races that only NCCL has. They are `stream-race` findings with remedies of their own.

use super::RULE;
use crate::model::{Conflict, Fact};
use crate::rules::engine::{Detector, FinishedCall, Options, Stateless};
use crate::rules::findings::Findings;
use crate::rules::support::observed::{self, action, finding};

const END_GROUP: &str = "end the group between the two operations, or give them separate buffers";
const POLL: &str =
    "after ncclInProgress, call ncclCommGetAsyncError until it gives ncclSuccess, and only then use the stream";

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(|finished, findings| in_group(finished, findings) || before_launch(finished, findings)))
}

fn in_group(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    observed::report(&RULE, finished, findings, |observation| {
        let Fact::RaceInGroup(conflict) = &observation.fact else { return None };
        let Conflict { object, earlier, later } = &**conflict;
        Some((earlier.site.stack, move || {
            let (own, other) = (action(later), action(earlier));
            let statement = format!("{own} {} while {other} it in the same NCCL group", object.describe());
            finding(&RULE, observation, statement, "does not wait")
                .created(object)
                .related("runs at the same time", earlier.site)
                .note("the operations of a group progress together, whatever the order of their calls")
                .with_help(Some(END_GROUP))
        }))
    })
}

fn before_launch(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    observed::report(&RULE, finished, findings, |observation| {
        let Fact::BeforeNcclLaunch { operation, returned_by } = observation.fact else { return None };
        Some((operation.stack, move || {
            let (call, queued) = (observation.site.api.name, operation.api.name);
            let statement = format!("{call} depends on {queued}, which NCCL may not have put on its stream yet");
            finding(&RULE, observation, statement, "may come first")
                .related_all("called here", (operation.time != returned_by.time).then_some(operation))
                .related("returned ncclInProgress", returned_by)
                .with_help(Some(POLL))
        }))
    })
}
