use super::observed::{self, finding, with_touch};
use super::{Findings, Rule, Severity, Stateless};
use crate::model::{Class, Fact, Nest, Scene};

pub static RULE: Rule = Rule {
    id: "destroyed-in-flight",
    severity: Severity::Warning,
    summary: "A texture or surface object is destroyed before the work that was given it has been waited for",
    explanation: "\
Destroying a texture or surface object does not wait for the device, and the next one that is created takes its place. A \
kernel that is still queued then samples the wrong thing.

These objects are plain integers in a kernel's mangled name, so this is a note unless the program was compiled with -g and, for \
one that is a parameter by itself, the kernel's source is at hand. \
Destroying a busy stream or event is legal.",
    help: "synchronize the stream before destroying the object",
    check: |_| Box::new(Stateless(judge)),
};

fn judge(nest: &Nest, _: Scene<'_>, findings: &mut Findings) -> Option<()> {
    observed::report(&RULE, nest, findings, |observation| {
        let Fact::ReleasedWhileInUse { object, user } = &observation.fact else { return None };
        matches!(object.class, Class::Handle(_)).then_some((user.site.stack, move || {
            let statement = format!(
                "{} destroys {} that a kernel may still be using",
                observation.site.api.name,
                object.describe()
            );
            with_touch(
                finding(&RULE, observation, statement, "destroyed here").created(object),
                "launched here, and not waited for",
                user,
            )
        }))
    })
}
