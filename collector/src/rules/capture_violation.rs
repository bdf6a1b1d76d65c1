use super::engine::{Detector, FinishedCall, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::support::evidence::reads_last_error;
use crate::model::{Fact, StaleInput};
use cutrace_wire::api::{Effect, Kind, Role};
use cutrace_wire::status::Status;

pub static RULE: Rule = Rule {
    id: "capture-violation",
    severity: Severity::Error,
    summary: "A call is illegal during stream capture",
    explanation: "\
While a stream is being captured, its work goes into a graph and does not run. So nothing may wait for it or ask about it, use the legacy \
default stream, or, in the global and thread-local modes, allocate or free with the synchronous calls. Every stream that \
joined the capture must be joined back before it ends, on the thread that began it.

The first illegal call invalidates the capture. The later failures that this causes are counted in the same finding.

A launch or a copy that the capturing thread puts on another stream, often the default one, is legal: it runs once, and the \
graph lacks it. That is a warning when captured work reads its result and that result is out of date, because the graph itself \
writes the input, or because the program writes the input again and then launches the graph. Filling a buffer, warming a kernel \
up, and work that the program waits for before it captures the reader are all fine.",
    help: "move the call out of the capture, or ask cudaStreamIsCapturing first",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(CaptureViolation::default())
}

#[derive(Default)]
struct CaptureViolation {
    /// The finding that invalidated the latest capture.
    cause: Option<Key>,
}

impl Detector for CaptureViolation {
    fn follow(&mut self, finished: FinishedCall<'_>, _: &mut Findings) {
        let tree = finished.tree;
        if tree.site.api.effect == Effect::BeginCapture && tree.root().succeeded() {
            self.cause = None;
        }
    }

    fn judge(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
        report_escapes(finished, findings);
        let tree = finished.tree;
        let Some(status) = tree.status().filter(|status| !status.is_ok()) else { return false };
        let api = tree.site.api;
        // A library reports the driver's refusal under a code of its own.
        let inner = || {
            tree.calls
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
                tree.root().fields().any(|(field, _)| is_graph(field.role) && tree.root().object(field.role).is_none());
            if has_no_graph || refusal == Some(Status::CAPTURE_INVALIDATED) {
                let Some(first) = findings.get(cause) else { return false };
                first.count += 1;
                return true;
            }
        }
        if refusal.is_none() || api.probe || reads_last_error(tree) {
            return false;
        }
        let key = *self.cause.insert(Key::of(&RULE, tree, ()));
        findings.report(key, || {
            let predicate = if api.effect == Effect::EndCapture {
                "could not end the capture"
            } else {
                "is not allowed during this stream capture"
            };
            let begin = finished.observations.iter().find_map(|observation| {
                if let Fact::FailedInCapture { begin } = observation.fact { Some(begin) } else { None }
            });
            Finding::new(&RULE, tree, predicate).with_driver_log(tree).related_all("the capture began here", begin)
        });
        true
    }
}

/// Reports work that ran outside a capture whose graph needs it. Those are earlier calls, so they do not explain the
/// call that has just finished.
fn report_escapes(finished: FinishedCall<'_>, findings: &mut Findings) {
    for observation in finished.observations {
        let Fact::EscapedCapture { begin, consumer, input } = observation.fact else { continue };
        let site = observation.site;
        findings.report(Key::new(&RULE, (site.stack, begin.stack)).severity(Severity::Warning), || {
            let message = format!("{} ran outside the stream capture, but the graph reads its result", site.api.name);
            let finding = Finding::at(&RULE, site, message, "queued on a stream that is not being captured")
                .related("the capture began here", begin)
                .related("captured work reads the result here", consumer);
            let finding = match input {
                StaleInput::Captured(writer) => {
                    finding.related("its input is written here, but only in the graph", writer)
                }
                StaleInput::Rewritten(writer) => finding
                    .related("its input is written again here", writer)
                    .related("the graph is launched here, with the old result", finished.tree.site),
            };
            finding.note(
                "it ran once, and launching the graph does not repeat it; give it the stream that is being captured",
            )
        });
    }
}
