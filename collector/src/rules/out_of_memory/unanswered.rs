//! A refusal whose effect on the program is not known yet, and the signs that the program has survived it.

use crate::frameworks;
use crate::model::{CallSite, Object, ProcessView};
use crate::rules::findings::{Finding, Findings, Key, Severity};
use crate::rules::support::evidence::python_frames;
use cutrace_wire::pool::Refusal;

pub struct Unanswered {
    pub site: CallSite,
    finding: Finding,
    /// The thread goes on allocating before the program hears of the refusal.
    is_deferred: bool,
    /// The request was the framework's own, as for timing its kernels, and the framework can do without.
    is_internal: bool,
}

impl Unanswered {
    pub fn new(site: CallSite, refusal: &Refusal, finding: Finding, view: ProcessView<'_>) -> Self {
        let framework = frameworks::of_pool(refusal.pool);
        let is_python = || view.process.objects.live_blocks().any(|it| view.catalog.has_python(it.created_by.stack));
        let is_internal = framework.orders_own_streams && !is_from_program(site, view) && is_python();
        Self { site, finding, is_deferred: framework.defers_errors, is_internal }
    }

    pub fn is_survived_by_block(&self, block: &Object, view: ProcessView<'_>) -> bool {
        let by = block.created_by;
        match self {
            Self { is_internal: true, .. } if is_from_program(by, view) => true,
            Self { is_deferred: true, .. } => by.stack == self.site.stack,
            _ => by.thread == self.site.thread,
        }
    }

    /// Whether the host's download of `source` shows that the program has gone on.
    pub fn is_survived_by_result(&self, source: &Object) -> bool {
        (self.is_deferred || self.is_internal) && source.block.is_some() && source.created_by.time > self.site.time
    }

    fn key(&self) -> Key {
        Key::new(self.finding.rule, (self.finding.site.stack, self.site.stack))
    }

    pub fn report_fatal(self, findings: &mut Findings) {
        findings.report(self.key(), || self.finding);
    }

    pub fn report_survived(self, findings: &mut Findings) {
        if !self.is_internal {
            let key = self.key().severity(Severity::Note);
            findings.report(key, || self.finding.note("the program did not fail because of it"));
        }
    }
}

/// Whether a Python program has asked for the block, and neither a compiler nor a thread of the framework's own.
fn is_from_program(site: CallSite, view: ProcessView<'_>) -> bool {
    let frames = python_frames(site, view.catalog);
    !frames.is_empty() && !frames.iter().filter_map(|frame| frame.file.as_deref()).any(frameworks::is_compiler)
}
