use super::observed::{self, action, finding, with_touch};
use super::{Findings, Rule, Severity, Stateless};
use crate::model::{Class, Fact, Nest, Scene};

pub static RULE: Rule = Rule {
    id: "unordered-free",
    severity: Severity::Error,
    summary: "Stream-ordered memory is used on a stream that is not ordered after its allocation and before its free",
    explanation: "\
Memory from cudaMallocAsync exists only between its allocation and its free, in the order of their streams. Another stream \
may use it only after waiting for the allocation, and the free must wait for that use. Otherwise the pool can hand the memory \
to someone else while the use is still running. cudaFree does not wait for users of stream-ordered memory.",
    help: "record an event after the earlier call, and make the later call's stream wait for it",
    check: |_| Box::new(Stateless(judge)),
};

fn judge(nest: &Nest, _: Scene<'_>, findings: &mut Findings) -> Option<()> {
    observed::report(&RULE, nest, findings, |observation| {
        let (object, user) = match &observation.fact {
            Fact::UsedBeforeAllocation { object } => (object, None),
            Fact::ReleasedWhileInUse { object, user } if matches!(object.class, Class::Memory(_)) => {
                (object, Some(user))
            }
            _ => return None,
        };
        Some((object.birth.stack, move || match user {
            Some(user) => {
                let statement = format!(
                    "{} frees {} without waiting for a stream on which {} it",
                    observation.site.api.name,
                    object.describe(),
                    action(user)
                );
                with_touch(finding(&RULE, observation, statement, "freed here").created(object), "used here", user)
            }
            None => {
                let statement = format!(
                    "{} uses {} on a stream that has not waited for its allocation",
                    observation.site.api.name,
                    object.describe()
                );
                finding(&RULE, observation, statement, "used here").created(object)
            }
        }))
    })
}
