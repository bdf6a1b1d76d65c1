//! The report's content, with its stacks resolved. Serialized, it is what `--json` writes.

use super::deep_coverage::DeepCoverage;
use super::guard_coverage::GuardCoverage;
use super::kernel_coverage::KernelCoverage;
use super::notice::Notice;
use super::notices::{about_collectives, notices};
use super::race_coverage::RaceSummary;
use super::range_coverage::RangeCoverage;
use super::value_coverage::ValueCoverage;
use super::watch_coverage::WatchCoverage;
use crate::analysis::Results;
use crate::event::finding::RelatedKind;
use crate::event::{Ending, Platform, ProcessId};
use crate::model::CallSite;
use crate::report::finish::{Finding, Place, Policy, Related, finish};
use crate::report::suppressions::Entry;
use crate::rules;
use cutrace_wire::checks::{self, CheckId};
use rustc_hash::FxHashSet;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Serialize)]
pub struct Report {
    version: u32,
    pub summary: Summary,
    platform: Platform,
    pub findings: Vec<Finding>,
    /// The calls that were cut off by the end of their process.
    pub interrupted: Vec<Interrupted>,
    pub processes: Vec<Process>,
    pub notices: Vec<Notice>,
    /// The opt-in checks that some run had.
    #[serde(skip)]
    pub checks: BTreeSet<CheckId>,
    /// The traced program and its arguments. Only a live run knows them.
    #[serde(skip)]
    pub command: Vec<String>,
    /// `pytest --cutrace` has started the run.
    #[serde(skip)]
    pub is_from_pytest: bool,
}

#[derive(Default, Serialize)]
pub struct Summary {
    /// No notice says that something went unchecked.
    pub complete: bool,
    pub calls: u64,
    pub launches: u64,
    pub dropped: u64,
    pub errors: u64,
    pub warnings: u64,
    pub notes: u64,
    /// Findings that `--allow` or a suppression has removed.
    pub suppressed: u64,
    pub alive_at_exit: rules::Leftovers,
    pub guard: Option<GuardCoverage>,
    pub kernels: Option<KernelCoverage>,
    pub races: Option<RaceSummary>,
    pub verify: Option<WatchCoverage>,
    pub values: Option<ValueCoverage>,
    pub deep: Option<DeepCoverage>,
    pub capture_range: Option<RangeCoverage>,
}

#[derive(Serialize)]
pub struct Interrupted {
    #[serde(flatten)]
    pub at: Related,
    /// A finding is about this call.
    #[serde(skip)]
    pub explained: bool,
    #[serde(skip)]
    pub rank: Option<u32>,
}

#[derive(Serialize)]
pub struct Process {
    pub pid: u32,
    pub host: String,
    pub rank: Option<u32>,
    pub executable: String,
    pub exit_code: Option<u32>,
    pub signal: Option<String>,
    /// It made no call, and is listed only because it ran tests, a signal killed it or it outlived the run.
    #[serde(skip)]
    pub is_bystander: bool,
}

impl Process {
    pub fn new(run: &Results, id: ProcessId, ending: Ending) -> Option<Self> {
        let process = run.catalog.process(id)?;
        let (exit_code, signal) = match ending {
            Ending::Exited(code) => (Some(code), None),
            Ending::Killed(signal) => (None, Some(signal.to_string())),
            _ => (None, None),
        };
        // A trace that lacks its start does not say which processes made calls there.
        let has_no_calls = run.kept.is_none() && run.totals.activity.get(&id).is_none_or(|it| it.calls == 0);
        Some(Self {
            pid: process.pid,
            host: run.catalog.host.clone(),
            rank: run.catalog.rank(id),
            executable: process.executable.clone(),
            exit_code,
            signal,
            is_bystander: has_no_calls
                && (matches!(ending, Ending::Killed(_) | Ending::Untraced) || run.catalog.tests.is_runner(id)),
        })
    }

    /// Such as `rank 1 (process 7, ./app)`, or `process 7 (./app)`.
    pub fn title(&self) -> String {
        match self.rank {
            Some(rank) => format!("rank {rank} (process {}, {})", self.pid, self.executable),
            None => format!("process {} ({})", self.pid, self.executable),
        }
    }
}

impl Report {
    pub fn new(runs: &[Results], policy: &Policy) -> Self {
        let mut report = Self {
            version: 1,
            summary: Summary::default(),
            platform: Platform::default(),
            findings: Vec::new(),
            interrupted: Vec::new(),
            processes: Vec::new(),
            notices: Vec::new(),
            checks: BTreeSet::new(),
            command: Vec::new(),
            is_from_pytest: false,
        };
        let finished = finish(runs, policy);
        for (at, run) in runs.iter().enumerate() {
            report.add(run, |site| finished.explained_calls.contains(&(at, site.thread, site.time)));
        }
        report.notices.extend(about_collectives(runs));
        let mut seen = FxHashSet::default();
        report.notices.retain(|notice| seen.insert(notice.clone()));
        let complete = report.notices.iter().all(|notice| !notice.makes_incomplete);
        let ([errors, warnings, notes], suppressed) = (finished.counts, finished.suppressed);
        report.summary = Summary { complete, errors, warnings, notes, suppressed, ..report.summary };
        report.findings = finished.findings;
        report
    }

    /// The entries of a suppression file that would drop every finding whose place is known.
    pub fn suppressions(&self) -> impl Iterator<Item = Entry> {
        self.findings.iter().flat_map(|finding| {
            let leads = finding.place.stack.lead().into_iter().chain(&finding.other_leads);
            leads.filter_map(|lead| Entry::for_finding(finding.rule, lead))
        })
    }

    fn add(&mut self, run: &Results, is_explained: impl Fn(CallSite) -> bool) {
        let Results { catalog, findings, totals, .. } = run;
        self.platform.add(&catalog.platform);
        if catalog.session.has(CheckId::Guard) {
            self.summary.guard.get_or_insert_default().add(run);
        }
        if catalog.session.has(CheckId::Kernels) {
            let kernels = self.summary.kernels.get_or_insert_default();
            totals.kernels.iter().for_each(|(coverage, launches)| kernels.add(*coverage, *launches));
        }
        // `--keep` saves the counts above for the whole run. Those below would be of the kept part only, and would mislead.
        if catalog.session.has(CheckId::Verify) && run.kept.is_none() {
            self.summary.verify.get_or_insert_default().add(&totals.watches);
        }
        if catalog.session.has(CheckId::Races) && run.kept.is_none() {
            self.summary.races.get_or_insert_default().add(&totals.races);
        }
        if catalog.session.has(CheckId::Values) && run.kept.is_none() {
            self.summary.values.get_or_insert_default().add(&totals.values);
        }
        if catalog.session.is_deep() {
            self.summary.deep = Some(DeepCoverage::of(&catalog.session));
        }
        if let Some(range) = catalog.session.capture_range() {
            let coverage = self.summary.capture_range.get_or_insert_with(|| RangeCoverage::new(range));
            if run.kept.is_none() {
                coverage.add(run);
            }
        }
        self.checks.extend(checks::ALL.into_iter().filter(|check| catalog.session.has(*check)));
        self.summary.calls += totals.calls;
        self.summary.launches += totals.launches;
        self.summary.dropped = self.summary.dropped.saturating_add(totals.dropped);
        self.summary.alive_at_exit.add(findings.leftovers);
        self.interrupted.extend(totals.interrupted.iter().map(|&(site, outcome)| Interrupted {
            at: Related {
                kind: RelatedKind::Plain,
                label: outcome.describe(site.api.layer).into(),
                place: Place::new(run, site),
            },
            explained: is_explained(site),
            rank: catalog.thread(site.thread).and_then(|thread| catalog.rank(thread.process)),
        }));
        self.processes.extend(totals.endings.iter().filter_map(|&(id, ending)| Process::new(run, id, ending)));
        self.notices.extend(notices(run));
    }
}
