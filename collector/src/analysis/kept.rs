//! Saves a live run's results in its trace, and reads them from a trace whose start `--keep` has dropped.

use super::results::{KeptPart, Results};
use crate::event::rundown::{GuardCount, InterruptedCall, KernelCount, SavedFinding, SavedNotice, SavedSummary};
use crate::event::{Event, Time};
use crate::model::{Outcome, restore_site, save_site};
use crate::rules::{self, Finding, Findings, Leftovers, Severity};
use crate::text;
use std::collections::BTreeMap;

const MAX_INTERRUPTED: usize = 64;
/// A count from a file is capped at this, which no run comes near, so that adding up many traces cannot overflow.
const MAX_COUNT: u64 = 1 << 48;

fn count_beyond_notes(findings: &[Finding]) -> u64 {
    findings.iter().filter(|finding| finding.severity != Severity::Note).count() as u64
}

pub fn save_summary(run: &Results, notices: Vec<SavedNotice>, mismatched: Vec<u64>) -> SavedSummary {
    let (totals, left) = (&run.totals, run.findings.leftovers);
    let interrupted = totals.interrupted.iter().take(MAX_INTERRUPTED).filter_map(|&(site, outcome)| match outcome {
        Outcome::Interrupted(ending) => Some(InterruptedCall { site: save_site(site, &run.ranges), ending }),
        _ => None,
    });
    let guard =
        totals.guard.iter().map(|(&obstacle, &(allocations, bytes))| GuardCount { obstacle, allocations, bytes });
    SavedSummary {
        calls: totals.calls,
        launches: totals.launches,
        dropped: totals.dropped,
        findings: count_beyond_notes(run.findings.all()),
        leftovers: [left.allocations, left.bytes, left.handles],
        guard: guard.collect(),
        kernels: totals.kernels.iter().map(|(&coverage, &launches)| KernelCount { coverage, launches }).collect(),
        interrupted: interrupted.collect(),
        notices,
        mismatched,
    }
}

/// The live run has counted what was `leaked`, but only the objects that the kept part has can be listed.
fn about_unlisted_leaks(leaked: u64, findings: &[Finding]) -> Option<SavedNotice> {
    let listed = findings.iter().filter(|it| it.rule.id == rules::LEAK.id && it.severity != Severity::Note);
    let unlisted = leaked.saturating_sub(listed.map(|finding| finding.count).sum());
    let text = format!(
        "the report lacks {}, whose records --keep has dropped; give --leak-check to `cutrace run` to list all",
        text::counted(unlisted, "leaked object")
    );
    (unlisted > 0).then_some(SavedNotice { text, makes_incomplete: true })
}

/// The latest summary, and the latest version of each finding, that a trace holds.
pub struct SavedResults {
    from: Time,
    lacks_objects: bool,
    pub summary: Option<SavedSummary>,
    findings: BTreeMap<u64, SavedFinding>,
}

impl SavedResults {
    pub fn new(from: Time) -> Self {
        Self { from, lacks_objects: false, summary: None, findings: BTreeMap::new() }
    }

    pub fn follow(&mut self, event: &Event, is_first_rundown: bool) {
        match event {
            Event::RundownCut => self.lacks_objects |= is_first_rundown,
            Event::Summary(summary) => self.summary = Some((**summary).clone()),
            Event::Finding(finding) => _ = self.findings.insert(finding.id, (**finding).clone()),
            _ => {}
        }
    }

    /// Replaces the results of the kept part with those of the whole run.
    pub fn restore(self, run: &mut Results, options: rules::Options) {
        let Results { ranges, totals, catalog, .. } = run;
        let lists_leaks = options.leak_check && !rules::Options::default().with(&catalog.session.options).leak_check;
        let saved: Vec<_> =
            self.findings.into_values().filter_map(|it| Finding::restore(it, rules::RULES, ranges)).collect();
        // The live run may not have looked for leaks, and cutrace 0.1 saved a fault only once the process had ended.
        let is_news = |found: &&Finding| {
            let has = |is_wanted: &dyn Fn(&Finding) -> bool| {
                saved.iter().any(|it| it.rule.id == found.rule.id && is_wanted(it))
            };
            found.rule.id == rules::LEAK.id && lists_leaks
                || found.rule.id == rules::KERNEL_FAULT.id && !has(&|it| it.site.thread == found.site.thread)
        };
        let news: Vec<_> = run.findings.all().iter().filter(is_news).cloned().collect();
        let mut summary = self.summary.unwrap_or_else(|| SavedSummary {
            notices: vec![SavedNotice {
                text: "the trace ends before the run's totals".into(),
                makes_incomplete: true,
            }],
            ..SavedSummary::default()
        });
        let missing_findings = summary.findings.saturating_sub(count_beyond_notes(&saved));
        let capped = |count: u64| count.min(MAX_COUNT);
        let [allocations, bytes, handles] = summary.leftovers.map(capped);
        summary.notices.extend(about_unlisted_leaks(allocations + handles, &news).filter(|_| lists_leaks));
        run.findings = Findings::default();
        run.findings.leftovers =
            if lists_leaks { Leftovers::default() } else { Leftovers { allocations, bytes, handles } };
        run.findings.adopt(saved);
        run.findings.adopt(news);
        (totals.calls, totals.launches, totals.dropped) =
            (capped(summary.calls), capped(summary.launches), summary.dropped);
        totals.guard = summary.guard.iter().map(|it| (it.obstacle, (capped(it.allocations), it.bytes))).collect();
        totals.kernels = summary.kernels.iter().map(|it| (it.coverage, capped(it.launches))).collect();
        totals.interrupted = summary
            .interrupted
            .iter()
            .map(|it| (restore_site(&it.site, ranges), Outcome::Interrupted(it.ending)))
            .collect();
        run.kept = Some(KeptPart {
            from: self.from,
            notices: summary.notices,
            lacks_objects: self.lacks_objects,
            missing_findings,
        });
    }
}
