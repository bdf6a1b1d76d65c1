use super::engine::{Detector, Options};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use crate::model::{DeviceReport, ProcessView};

pub static RULE: Rule = Rule {
    id: "host-buffer-changed",
    severity: Severity::Warning,
    summary: "With --verify: the pinned source of an asynchronous copy changed before the copy had run",
    explanation: "\
A copy from pinned memory returns at once, and reads its source only when its stream gets to it. The source was different by \
then, so the device may have received the new bytes, the old ones or a mixture. A staging buffer that is refilled too early is \
the usual cause.

It is silent when work that was queued earlier may write the source: a copy into it, a kernel that has its address, a host \
function or a graph's host node, or a wait on something outside the process. It is a note when one of NVIDIA's libraries made the \
copy, since those use the buffers that they are given as their own workspace.",
    help: "wait for the stream, or for an event recorded after the copy, before reusing the buffer",
};

pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(HostBufferChanged)
}

struct HostBufferChanged;

impl Detector for HostBufferChanged {
    fn device_report(&mut self, report: &DeviceReport, view: ProcessView<'_>, findings: &mut Findings) {
        if let DeviceReport::SourceChanged { site, object, transfers_raced } = report {
            let is_doubtful = *transfers_raced || view.catalog.is_from_nvidia(site.stack);
            findings.report(Key::new(&RULE, site.stack).severity(RULE.severity.unless(is_doubtful)), || {
                let message = format!(
                    "the source of {}, in {}, changed while the copy was pending",
                    site.api.name,
                    object.describe()
                );
                Finding::at(&RULE, *site, message, "queued here").created(object)
            });
        }
    }
}
