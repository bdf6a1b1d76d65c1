use super::finding::Key;
use super::{Finding, Findings, Rule, Severity, Stateless};
use crate::model::{Nest, Scene};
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
    check: |_| Box::new(Stateless(judge)),
};

fn judge(nest: &Nest, scene: Scene<'_>, findings: &mut Findings) -> Option<()> {
    let (api, root) = (nest.site.api, nest.root());
    let lacks_context =
        root.status() == Some(Status::INVALID_CONTEXT) && api.layer == Layer::Driver && root.context == 0;
    if !lacks_context || api.probe || api.query || scene.catalog.is_from_nvidia(nest.site.stack) {
        return None;
    }
    findings.report(Key::of(&RULE, nest, ()), || {
        let finding = Finding::new(&RULE, nest, "on a thread that has no current context");
        let elsewhere = scene.process.initialized.filter(|site| site.thread != nest.site.thread).into_iter();
        elsewhere.fold(finding, |finding, site| finding.related("another thread initialized CUDA here", site))
    })
}
