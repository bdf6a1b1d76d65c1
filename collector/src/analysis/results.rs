//! All that is known of one run in the end.

use super::job::{Job, Omissions, add_absent_ranks, add_mismatches};
use super::totals::Totals;
use crate::event::rundown::SavedNotice;
use crate::event::{Catalog, ProcessId, Time};
use crate::model::NvtxRanges;
use crate::rules::{Findings, Severity, Whereabouts};

pub struct Results {
    pub catalog: Catalog,
    pub ranges: NvtxRanges,
    pub findings: Findings,
    pub totals: Totals,
    /// Why the trace file does not hold the whole run.
    pub incomplete: Option<String>,
    pub kept: Option<KeptPart>,
    /// What the comparison of the ranks left out. Only the first run has this, for the whole job.
    pub uncompared: Omissions,
}

/// What is left in a trace whose start `--keep` has dropped.
pub struct KeptPart {
    pub from: Time,
    /// The notices of the whole run, and not only of this part.
    pub notices: Vec<SavedNotice>,
    /// Some of what was alive at `from` did not fit.
    pub lacks_objects: bool,
    /// This many errors and warnings did not fit in the trace.
    pub missing_findings: u64,
}

/// Adds what only a comparison of the ranks shows. `job` must have followed all of `runs`.
pub fn compare_ranks(job: &Job, runs: &mut [Results]) {
    // A finding that `--keep` has saved lacks the time at which it was found, so the end of its run stands for that.
    let kept_until = Vec::from_iter(runs.iter().map(|run| run.kept.as_ref().map(|_| run.totals.duration)));
    let (mut findings, ends): (Vec<_>, Vec<_>) =
        runs.iter_mut().map(|run| (&mut run.findings, (&run.catalog, &run.totals))).unzip();
    add_mismatches(job, &mut findings);
    for (run, findings) in findings.into_iter().enumerate().filter(|_| job.has_several_runs) {
        // A hang already has the ranks of its own run, which were added when it was found.
        let locate = |other: usize, process| (other != run).then(|| last_whereabouts(process, ends[other]));
        for hang in findings.all_mut().iter_mut().filter(|finding| finding.severity == Severity::Error) {
            let found_at = ends[run].0.session.start_unix_ns.saturating_add(kept_until[run].unwrap_or(hang.latest));
            add_absent_ranks(job, hang, run, found_at, locate);
        }
    }
    if let Some(first) = runs.first_mut() {
        first.uncompared = job.uncompared();
    }
}

fn last_whereabouts(process: ProcessId, (catalog, totals): (&Catalog, &Totals)) -> Whereabouts {
    let sites = totals.interrupted.iter().map(|(site, _)| *site);
    totals
        .whereabouts(process, sites.filter(|site| catalog.thread(site.thread).is_some_and(|it| it.process == process)))
}
