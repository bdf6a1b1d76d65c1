use super::engine::{Detector, FinishedCall, Options, Stateless};
use super::findings::{Findings, Rule, Severity};
use super::support::observed::{self, finding, with_access};
use crate::model::{Class, Fact};

pub static RULE: Rule = Rule {
    id: "destroyed-in-flight",
    severity: Severity::Warning,
    summary: "A texture or surface object is destroyed before the work that was given it has been waited for",
    explanation: "\
Destroying a texture or surface object does not wait for the device, and the next one that is created gets the same handle. A \
kernel that is still queued then samples the wrong thing.

These objects look like plain integers in a kernel's mangled name, so this is only a note unless the program was compiled \
with -g. When the object is a parameter by itself, and not a struct's member, cutrace must also be able to read the kernel's \
source file. Destroying a busy stream or event is legal.",
    help: "synchronize the stream before destroying the object",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(judge))
}

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    observed::report(&RULE, finished, findings, |observation| {
        let Fact::ReleasedWhileInUse { object, user } = &observation.fact else { return None };
        matches!(object.class, Class::Handle(_)).then_some((user.site.stack, move || {
            let statement = format!(
                "{} destroys {} that a kernel may still be using",
                observation.site.api.name,
                object.describe()
            );
            with_access(
                finding(&RULE, observation, statement, "destroyed here").created(object),
                "launched here, and not waited for",
                user,
            )
        }))
    })
}
