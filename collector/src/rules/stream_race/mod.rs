pub(super) mod nccl;

use super::engine::{Detector, FinishedCall, Options, Stateless};
use super::findings::{Findings, Rule, Severity};
use super::support::observed::{self, action, finding, with_access};
use crate::frameworks::{self, Fix};
use crate::model::{Conflict, Fact};

pub static RULE: Rule = Rule {
    id: "stream-race",
    severity: Severity::Warning,
    summary: "Work on two streams, or in two branches of a graph, uses the same memory with nothing to order it",
    explanation: "\
Nothing orders the two: no event, no wait on the host, and no rule of the default streams. They conflict if they are copies \
or memsets that overlap, or if one writes a whole allocation and the other is a kernel that is given it. A stream that was made \
with cudaStreamNonBlocking does not wait for the default stream, and cudaMemset returns before it has run. cudaMemcpy from \
pageable memory returns once its bytes are in a staging buffer, which may be before they have reached the device.

A copy from host memory to host memory has finished when it returns, and so has a copy or a memset without a stream when its \
memory or its context has SYNC_MEMOPS. cudaMemcpyPeer is ordered with all other work on its devices.

Two reads never conflict. cutrace cannot see which bytes a kernel reads or writes, so these are only notes: two kernels that \
are given the same pointer, and a kernel against a copy that only reads. So is a conflict after a host callback, or after a \
wait on a memory value, an IPC event or an external semaphore, and one in a graph whose edges cutrace could not all follow.

NCCL's operations race with each other when one writes a buffer that another in the same group uses. A wait, a record or a \
use of the buffers also races with an operation that returned ncclInProgress, until ncclCommGetAsyncError has given ncclSuccess.

cutrace knows more about a pool's blocks. The first work that is given a fresh block is its writer, and so is an operation that is known to \
have the block as its result. Work on another stream that is given the same address races with it. Different addresses in \
one block, such as two halves or two columns, are a note.",
    help: "record an event after the earlier call, and make the later call's stream wait for it",
};

const STAGED: &str =
    "a copy from pageable memory returns once its bytes are staged, before they have reached the device";
const UPLOAD_ON_STREAM: &str =
    "make an asynchronous copy on the stream that uses the data, or wait for the default stream after the copy";

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(judge))
}

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    observed::report(&RULE, finished, findings, |observation| {
        let Fact::Race(conflict) = &observation.fact else { return None };
        let Conflict { object, earlier, later } = &**conflict;
        Some((earlier.site.stack, move || {
            let statement = format!(
                "{} {} while {} it, and nothing orders the two",
                action(later),
                object.describe(),
                action(earlier)
            );
            let [first, second] = [earlier, later].map(|it| finished.view.catalog.framework(it.site.stack));
            // The user has no stream of such a framework to wait on, so the other framework's fix would be of no use.
            let hides_streams = [first, second].into_iter().flatten().find(|it| it.orders_own_streams);
            let framework = hides_streams.or(object.block.map(|block| frameworks::of_pool(block.pool))).or(second);
            let mut finding = finding(&RULE, observation, statement, "does not wait")
                .created(object)
                .with_help(framework.and_then(|framework| framework.help(Fix::Wait)));
            if earlier.is_staged {
                finding = finding.note(STAGED).with_help(Some(UPLOAD_ON_STREAM));
            }
            with_access(with_access(finding, "may still be running", earlier), "in another branch", later)
        }))
    })
}
