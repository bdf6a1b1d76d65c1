use super::finding::Key;
use super::{Check, Finding, Findings, Rule, Severity};
use crate::model::{Fact, Nest, Scene};
use cutrace_wire::api::{Effect, Kind, Role};
use cutrace_wire::status::Status;

pub static RULE: Rule = Rule {
    id: "capture-violation",
    severity: Severity::Error,
    summary: "A call is illegal during stream capture",
    explanation: "\
While a stream is being captured, its work is only written down. So nothing may wait for it or ask about it, use the legacy \
default stream, or, in the global and thread-local modes, allocate or free with the synchronous calls. Every stream that \
joined the capture must be joined back before it ends, on the thread that began it.

The first illegal call spoils the capture. The failures that follow from that are counted as its repeats.",
    help: "move the call out of the capture, or ask cudaStreamIsCapturing first",
    check: |_| Box::new(CaptureViolation::default()),
};

#[derive(Default)]
struct CaptureViolation {
    /// The finding that spoiled the latest capture.
    cause: Option<Key>,
}

impl Check for CaptureViolation {
    fn follow(&mut self, nest: &Nest, _: &mut Findings) {
        if nest.site.api.effect == Effect::BeginCapture && nest.root().succeeded() {
            self.cause = None;
        }
    }

    fn judge(&mut self, nest: &Nest, _: Scene<'_>, findings: &mut Findings) -> Option<()> {
        let status = nest.status().filter(|status| !status.is_ok())?;
        let api = nest.site.api;
        // A library reports the driver's refusal under a code of its own.
        let inner = || {
            nest.calls
                .iter()
                .filter(|call| api.layer.is_library() && !call.api.probe)
                .find_map(|call| call.status().filter(|status| status.is_about_capture()))
        };
        let refusal = Some(status).filter(|status| status.is_about_capture()).or_else(inner);
        if let Some(cause) = self.cause {
            let is_graph = |role| {
                matches!(role, Role::Use(Kind::Graph | Kind::GraphExec) | Role::Destroy(Kind::Graph | Kind::GraphExec))
            };
            let has_no_graph =
                nest.root().fields().any(|(field, _)| is_graph(field.role) && nest.root().object(field.role).is_none());
            if has_no_graph || refusal == Some(Status::CAPTURE_INVALIDATED) {
                return findings.get(cause).map(|first| first.count += 1);
            }
        }
        refusal.filter(|_| !api.probe && !matches!(api.effect, Effect::ClearError | Effect::PeekError))?;
        let key = *self.cause.insert(Key::of(&RULE, nest, ()));
        findings.report(key, || {
            let predicate = if api.effect == Effect::EndCapture {
                "could not end the capture"
            } else {
                "is not allowed during this stream capture"
            };
            let begins = nest.observations().filter_map(|observation| {
                if let Fact::InCapture { begin } = observation.fact { Some(begin) } else { None }
            });
            begins.take(1).fold(Finding::new(&RULE, nest, predicate).with_driver_log(nest), |finding, begin| {
                finding.related("the capture began here", begin)
            })
        })
    }
}
