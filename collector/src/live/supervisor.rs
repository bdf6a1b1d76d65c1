//! What the collector does about a run while it goes on: it reports hangs, bad values and mismatched collectives, and answers `cutrace status`.

use super::watchdog::Watchdog;
use crate::analysis::Analysis;
use crate::event::batch::Probe;
use crate::event::{ProcessId, Time};
use crate::report::status::RunStatus;
use crate::report::{Policy, Report, final_severity};
use crate::rules::{self, Finding, FindingId, Severity};
use crossbeam_channel::{Receiver, Sender};
use rustc_hash::FxHashMap;
use std::io::Write;
use std::time::Duration;

const WATCHDOG_INTERVAL: Duration = Duration::from_millis(100);
const ANSWER_INTERVAL: Duration = Duration::from_millis(20);

/// Where the answer to one `cutrace status` goes.
pub type StatusRequest = Sender<Vec<u8>>;

/// Shared by the thread that probes the processes and the one that has the model.
pub struct Supervisor<'a> {
    pub policy: &'a Policy,
    pub program_pid: u32,
    pub is_for_pytest: bool,
    pub hang_timeout: Option<Duration>,
    pub status_requests: Receiver<StatusRequest>,
    /// Gets the processes of each hang that the policy does not drop.
    pub hung: Sender<Vec<ProcessId>>,
}

/// How many times the supervisor has looked and found each mismatch.
#[derive(Default)]
pub struct Mismatches(FxHashMap<FindingId, u64>);

impl Supervisor<'_> {
    pub fn watchdog(&self) -> Option<Watchdog> {
        self.hang_timeout.map(|timeout| Watchdog::new(timeout.as_nanos().try_into().unwrap_or(Time::MAX)))
    }

    pub fn wants_probes(&self, since_last: Duration) -> bool {
        self.hang_timeout.is_some() && since_last >= WATCHDOG_INTERVAL
            || since_last >= ANSWER_INTERVAL && !self.status_requests.is_empty()
    }

    /// Prints the findings that `is_wanted` and that have at least `severity` under the policy. Returns their processes.
    fn announce(
        &self,
        analysis: &mut Analysis,
        severity: Severity,
        is_wanted: impl Fn(&Finding) -> bool,
    ) -> Vec<ProcessId> {
        analysis.results_so_far(|run| {
            let is_grave =
                |it: &Finding| final_severity(it, &run.catalog, self.policy).is_some_and(|it| it <= severity);
            run.findings.retain(|finding| is_wanted(finding) && is_grave(finding));
            if !run.findings.all().is_empty() {
                let report = Report::new(std::slice::from_ref(run), self.policy);
                let _ = anstream::stderr().write_all(report.render_findings().as_bytes());
            }
            run.findings.all().iter().flat_map(|finding| &finding.processes).copied().collect()
        })
    }

    /// Prints the hangs that began `now`.
    pub fn announce_hangs(&self, now: Time, analysis: &mut Analysis) {
        let hung = self
            .announce(analysis, Severity::Error, |finding| finding.rule.id == rules::HANG.id && finding.latest == now);
        if !hung.is_empty() {
            let _ = self.hung.try_send(hung);
        }
    }

    /// A job with a mismatch may never end. Each is printed at the second look, when slower ranks have arrived too.
    pub fn announce_mismatches(&self, known: &mut Mismatches, analysis: &mut Analysis) {
        let mut due = Vec::new();
        for id in analysis.mismatches() {
            let looks = known.0.entry(id).or_default();
            *looks += 1;
            if *looks == 2 {
                due.push(id);
            }
        }
        if !due.is_empty() {
            self.announce(analysis, Severity::Error, |finding| due.contains(&finding.id));
        }
    }

    /// A job may go on for hours with NaNs. `seen` counts the findings that were there at the last look.
    pub fn announce_bad_values(&self, seen: &mut usize, analysis: &mut Analysis) {
        let new = analysis.findings().iter().skip(std::mem::replace(seen, analysis.findings().len()));
        let due = Vec::from_iter(new.filter(|it| it.rule.id == rules::NON_FINITE.id).map(|finding| finding.id));
        if !due.is_empty() && !self.is_for_pytest {
            self.announce(analysis, Severity::Warning, |finding| due.contains(&finding.id));
        }
    }

    pub fn answer_status_requests(&self, now: Time, probes: &[Probe], analysis: &mut Analysis) {
        for request in self.status_requests.try_iter() {
            let states = analysis.states(probes);
            let status =
                analysis.results_so_far(|results| RunStatus::new(self.program_pid, now, &states, results, self.policy));
            let _ = request.send(serde_json::to_vec(&status).unwrap_or_default());
        }
    }
}
