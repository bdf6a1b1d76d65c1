use super::engine::{Detector, FinishedCall, Options, Stateless};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::support::evidence::{is_teardown, reads_last_error};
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
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(judge))
}

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    let FinishedCall { tree, view, .. } = finished;
    if tree.status() != Some(Status::DEINITIALIZED) {
        return false;
    }
    if is_teardown(tree) || reads_last_error(tree) {
        return true;
    }
    let executable = view.catalog.process(view.id).map(|process| &process.executable);
    let from_library = view.catalog.caller(tree.site.stack).map(|module| &module.path) != executable;
    let key = Key::of(&RULE, tree, ()).severity(RULE.severity.unless(from_library || tree.site.api.probe));
    findings.report(key, || {
        let finding = Finding::new(&RULE, tree, "after CUDA had shut down");
        tree.root()
            .uses
            .iter()
            .filter_map(|argument| argument.object.map(|id| view.object(id)))
            .take(1)
            .fold(finding, Finding::created)
    });
    true
}
