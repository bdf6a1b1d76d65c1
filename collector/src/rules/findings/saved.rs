//! Findings as a trace under `--keep` holds them.

use super::details::{FailedAssertion, FaultDetails};
use super::finding::{Finding, FindingId, Hop};
use super::rule::{Rule, Severity};
use crate::event::rundown::{LabelledSite, SavedFinding, SavedHop};
use crate::model::{NvtxRanges, restore_site, save_site};
use cutrace_wire::message::DeviceAssertion;
use std::ops::Range;

/// No run comes near it, and the counts of all findings can be added up.
const MAX_COUNT: u64 = 1 << 44;

impl Finding {
    pub fn save(&self, ranges: &NvtxRanges) -> SavedFinding {
        let (finding, site) = (self.clone(), |site| save_site(site, ranges));
        let FaultDetails { assertion, unlikely_related, unlikely_chains } = *finding.fault.unwrap_or_default();
        let widen = |range: Range<usize>| range.start as u64..range.end as u64;
        let hop = |hop: Hop| SavedHop { before: hop.before, site: hop.site.map(site), after: hop.after };
        SavedFinding {
            id: finding.id.0 as u64,
            cause: finding.cause.map(|cause| cause.0 as u64),
            rule: finding.rule.id.into(),
            severity: finding.severity.name().into(),
            message: finding.message,
            site: site(finding.site),
            label: finding.label,
            related: finding.related.into_iter().map(|(label, at)| LabelledSite { label, site: site(at) }).collect(),
            notes: finding.notes,
            help: finding.help.into(),
            chains: finding.chains.into_iter().map(|chain| chain.into_iter().map(hop).collect()).collect(),
            dump: finding.dump,
            failed_threads: assertion.as_ref().map_or(0, |assertion| assertion.failed_threads),
            assertion: assertion.map(|FailedAssertion { text, file, line, function, block, thread, .. }| {
                DeviceAssertion { file, line, function, block, thread, text }
            }),
            unlikely_related: widen(unlikely_related),
            unlikely_chains: widen(unlikely_chains),
            kernel_access: finding.kernel_access,
            count: finding.count,
            is_listed_last: finding.is_listed_last,
            processes: finding.processes.into_iter().collect(),
            ranks: finding.ranks,
            meeting: finding.meeting,
        }
    }

    /// `None` if it is of none of `rules`.
    pub fn restore(saved: SavedFinding, rules: &[&'static Rule], ranges: &mut NvtxRanges) -> Option<Self> {
        let rule = rules.iter().find(|rule| rule.id == saved.rule)?;
        let severity =
            [Severity::Error, Severity::Warning, Severity::Note].into_iter().find(|it| it.name() == saved.severity)?;
        let mut finding = Self::at(rule, restore_site(&saved.site, ranges), saved.message, saved.label);
        finding.related = saved.related.into_iter().map(|it| (it.label, restore_site(&it.site, ranges))).collect();
        let mut hop = |hop: SavedHop| Hop {
            before: hop.before,
            site: hop.site.map(|site| restore_site(&site, ranges)),
            after: hop.after,
        };
        finding.chains = saved.chains.into_iter().map(|chain| chain.into_iter().map(&mut hop).collect()).collect();
        let within = |range: Range<u64>, length: usize| {
            let end = (range.end as usize).min(length);
            (range.start as usize).min(end)..end
        };
        let failed_threads = saved.failed_threads;
        let fault = FaultDetails {
            assertion: saved.assertion.map(|DeviceAssertion { file, line, function, block, thread, text }| {
                FailedAssertion { text, file, line, function, block, thread, failed_threads }
            }),
            unlikely_related: within(saved.unlikely_related, finding.related.len()),
            unlikely_chains: within(saved.unlikely_chains, finding.chains.len()),
        };
        Some(Self {
            id: FindingId(saved.id as usize),
            cause: saved.cause.map(|cause| FindingId(cause as usize)),
            severity,
            notes: saved.notes,
            help: saved.help.into(),
            dump: saved.dump,
            fault: Some(Box::new(fault)),
            kernel_access: saved.kernel_access,
            count: saved.count.min(MAX_COUNT),
            is_listed_last: saved.is_listed_last,
            processes: saved.processes.into_iter().collect(),
            ranks: saved.ranks,
            meeting: saved.meeting.filter(|meeting| meeting.member.is_possible()),
            ..finding
        })
    }
}
