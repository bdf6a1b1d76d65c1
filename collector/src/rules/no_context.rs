use super::engine::{Detector, FinishedCall, Options, Stateless};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use cutrace_wire::api::Layer;
use cutrace_wire::status::Status;

pub static RULE: Rule = Rule {
    id: "no-context",
    severity: Severity::Error,
    summary: "A driver call fails because its thread has no current context",
    explanation: "\
The current context belongs to a thread. The runtime sets it by itself and the driver API does not, so a driver call \
fails on a new thread, before the first context is made, and after the context is popped or destroyed.

Asking whether there is a context, as cuCtxGetDevice does, is no mistake.",
    help: "call cuCtxSetCurrent or cudaSetDevice on this thread first",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(judge))
}

fn judge(finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
    let FinishedCall { tree, view, .. } = finished;
    let (api, root) = (tree.site.api, tree.root());
    let lacks_context =
        root.status() == Some(Status::INVALID_CONTEXT) && api.layer == Layer::Driver && root.context == 0;
    if !lacks_context || api.probe || api.query || view.catalog.is_from_nvidia(tree.site.stack) {
        return false;
    }
    findings.report(Key::of(&RULE, tree, ()), || {
        let elsewhere = view.process.initialized.filter(|site| site.thread != tree.site.thread);
        Finding::new(&RULE, tree, "on a thread that has no current context")
            .related_all("another thread initialized CUDA here", elsewhere)
    });
    true
}
