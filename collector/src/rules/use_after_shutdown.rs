use super::evidence::is_teardown;
use super::finding::Key;
use super::{Finding, Findings, Rule, Severity, Stateless};
use crate::model::{Nest, Scene};
use cutrace_wire::api::Effect;
use cutrace_wire::status::Status;

pub static RULE: Rule = Rule {
    id: "use-after-shutdown",
    severity: Severity::Warning,
    summary: "A call fails because the runtime or the driver has shut down",
    explanation: "\
CUDA registers its exit handler at its first use. A global object that was constructed before then is destroyed after \
that handler has run, so the CUDA calls in its destructor fail. So do those of a thread that is still working at exit. \
Code that checks the result then aborts, or prints \"driver shutting down\".

It is a note when the call comes from a shared library, since many libraries expect this and ignore it.",
    help: "release CUDA resources before main returns, or leave them to the end of the process",
    check: |_| Box::new(Stateless(judge)),
};

fn judge(nest: &Nest, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    nest.status().filter(|status| *status == Status::DEINITIALIZED)?;
    if is_teardown(nest) || matches!(nest.site.api.effect, Effect::ClearError | Effect::PeekError) {
        return Some(());
    }
    let executable = scene.catalog.process(scene.id).map(|process| &process.executable);
    let from_library = scene.catalog.caller(nest.site.stack).map(|module| &module.path) != executable;
    let key = Key::of(&RULE, nest, ()).severity(RULE.severity.unless(from_library || nest.site.api.probe));
    findings.report(key, || {
        let finding = Finding::new(&RULE, nest, "after CUDA had shut down");
        nest.root()
            .uses
            .iter()
            .filter_map(|argument| argument.object.as_deref())
            .take(1)
            .fold(finding, Finding::created)
    })
}
