//! Findings as a trace under `--keep` holds them.

use super::finding::{Finding, FindingId};
use super::rule::{Rule, Severity};
use crate::event::finding::Subject;
use crate::event::rundown::SavedFinding;
use crate::model::{NvtxRanges, restore_site, save_site};

/// A count from a file is capped at this, which no run comes near, so that adding up all counts cannot overflow.
const MAX_COUNT: u64 = 1 << 44;

impl Finding {
    pub fn save(&self, ranges: &NvtxRanges) -> SavedFinding {
        let (finding, site) = (self.clone(), |site| save_site(site, ranges));
        SavedFinding {
            id: finding.id.0 as u64,
            cause: finding.cause.map(|cause| cause.0 as u64),
            rule: finding.rule.id.into(),
            severity: finding.severity.name().into(),
            site: site(finding.site),
            subject: Subject { kernel: finding.subject.kernel, object: finding.subject.object.map(site) },
            variant: finding.variant,
            message: finding.message,
            label: finding.label,
            related: finding.related.into_iter().map(|related| related.map(site)).collect(),
            notes: finding.notes.into_iter().map(|note| note.map(site)).collect(),
            help: finding.help.into(),
            details: finding.details,
            count: finding.count,
            processes: finding.processes.into_iter().collect(),
            ranks: finding.ranks,
        }
    }

    /// Returns `None` if the finding's rule is not among `rules`, or its severity is unknown.
    pub fn restore(saved: SavedFinding, rules: &[&'static Rule], ranges: &mut NvtxRanges) -> Option<Self> {
        let mut severities = [Severity::Error, Severity::Warning, Severity::Note].into_iter();
        let mut site = |site| restore_site(&site, ranges);
        Some(Self {
            id: FindingId(saved.id as usize),
            cause: saved.cause.map(|cause| FindingId(cause as usize)),
            repeat_of: None,
            test_site: None,
            rule: rules.iter().find(|rule| rule.id == saved.rule)?,
            severity: severities.find(|severity| severity.name() == saved.severity)?,
            latest: saved.site.time,
            site: site(saved.site),
            subject: Subject { kernel: saved.subject.kernel, object: saved.subject.object.map(&mut site) },
            variant: saved.variant,
            message: saved.message,
            label: saved.label,
            related: saved.related.into_iter().map(|related| related.map(&mut site)).collect(),
            notes: saved.notes.into_iter().map(|note| note.map(&mut site)).collect(),
            help: saved.help.into(),
            details: saved.details,
            count: saved.count.min(MAX_COUNT),
            processes: saved.processes.into_iter().collect(),
            ranks: saved.ranks,
            released_object: None,
        })
    }
}
