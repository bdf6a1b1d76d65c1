use super::engine::{Detector, FinishedCall, Graded, Options, Stateless};
use super::findings::{Finding, Findings, Rule, Severity};
use super::support::observed::{self, action, finding, with_access};
use crate::frameworks::{self, Fix};
use crate::model::{Class, Fact, Reuse};
use cutrace_wire::api::{Memory, Role};

pub static RULE: Rule = Rule {
    id: "unordered-free",
    severity: Severity::Error,
    summary: "Stream-ordered memory or a pool's block is used on a stream that is not ordered after its allocation and before its free",
    explanation: "\
Memory from cudaMallocAsync exists only between its allocation and its free, in the order of their streams. Another stream \
may use it only after waiting for the allocation, and the free must wait for that use. Otherwise the pool can hand the memory \
to someone else while the use is still running. cudaFree does not wait for users of stream-ordered memory, and destroying a \
stream does not wait for the allocations on it. Freeing such memory when nothing has used it is a note.

A framework's pool hands a dropped block out again at once, for the stream that it was allocated on. So the finding is at the \
drop when another stream could still use the block, and its bytes then go to work that is not ordered after that use. \
record_stream prevents this, and so does a wait before the next use. The finding is at the new work instead when that work \
uses a fresh block on another stream, while the block's own stream may still be working on the old contents.",
    help: "record an event after the earlier call, and make the later call's stream wait for it",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(judge))
}

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    let is_reuse = observed::report(&RULE, finished, findings, |observation| {
        let Fact::ReusedWhileInUse(reuse) = &observation.fact else { return None };
        Some((reuse.user.site.stack, move || describe_reuse(observation, reuse)))
    });
    is_reuse || judge_stream_ordered(finished, findings)
}

fn describe_reuse(observation: &Graded, reuse: &Reuse) -> Finding {
    let Reuse { dropped, user, successor, later } = reuse;
    let framework_help = |fix| dropped.block.and_then(|block| frameworks::of_pool(block.pool).help(fix));
    if user.is_on_pool_stream {
        let statement = format!(
            "{} {} on a stream that has not waited for its allocation, while {} the same bytes",
            action(later),
            successor.describe(),
            action(user)
        );
        let finding = finding(&RULE, observation, statement, "does not wait").created(successor);
        let finding = with_access(finding, "may still be running, on what had the bytes before", user);
        return finding.with_help(framework_help(Fix::Wait));
    }
    let statement = format!(
        "{} is dropped while {} it on another stream, and its bytes are used again without waiting",
        dropped.describe(),
        action(user)
    );
    let finding = finding(&RULE, observation, statement, "dropped here").created(dropped);
    with_access(with_access(finding, "may still be running", user), "gets the same bytes", later)
        .with_help(framework_help(Fix::KeepForStream))
}

fn judge_stream_ordered(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    observed::report(&RULE, finished, findings, |observation| {
        let (object, user) = match &observation.fact {
            Fact::UsedBeforeAllocation { object } => (object, None),
            Fact::ReleasedWhileInUse { object, user } if matches!(object.class, Class::Memory(_)) => {
                (object, Some(user))
            }
            _ => return None,
        };
        Some((object.created_by.stack, move || match user {
            Some(user) => {
                let statement = format!(
                    "{} frees {} without waiting for a stream on which {} it",
                    observation.site.api.name,
                    object.describe(),
                    action(user)
                );
                with_access(finding(&RULE, observation, statement, "freed here").created(object), "used here", user)
            }
            None => {
                let is_free = observation.site.api.has(Role::Free(Memory::StreamOrdered));
                let (verb, label) = if is_free { ("frees", "freed here") } else { ("uses", "used here") };
                let statement = format!(
                    "{} {verb} {} on a stream that has not waited for its allocation",
                    observation.site.api.name,
                    object.describe()
                );
                finding(&RULE, observation, statement, label).created(object)
            }
        }))
    })
}
