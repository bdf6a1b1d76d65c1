//! The lines that follow the findings on a terminal.

use crate::report::document::deep_coverage::DeepCoverage;
use crate::report::document::guard_coverage::{GuardCoverage, allocations_with_bytes};
use crate::report::document::kernel_coverage::KernelCoverage;
use crate::report::document::race_coverage::RaceSummary;
use crate::report::document::range_coverage::RangeCoverage;
use crate::report::document::report::Report;
use crate::report::document::value_coverage::ValueCoverage;
use crate::report::document::watch_coverage::WatchCoverage;
use crate::report::finish::mistakes;
use crate::rules::Severity;
use crate::text::{self, counted};

fn who(rank: Option<u32>, pid: u32) -> String {
    rank.map_or_else(|| format!("process {pid}"), |rank| format!("rank {rank} (process {pid})"))
}

impl Report {
    /// The notices, and what became of the processes and their memory.
    pub fn closing_lines(&self) -> Vec<String> {
        let mut lines: Vec<_> = self.notices.iter().map(|notice| notice.text.clone()).collect();
        lines.extend(
            self.processes
                .iter()
                .filter_map(|process| Some(format!("{} died of {}", process.title(), process.signal.as_ref()?))),
        );
        let (summary, left) = (&self.summary, self.summary.alive_at_exit);
        let memory = allocations_with_bytes(left.allocations, left.bytes);
        let held = [(left.allocations, memory), (left.handles, counted(left.handles, "handle"))];
        let held: Vec<String> = held.into_iter().filter(|(count, _)| *count > 0).map(|(_, text)| text).collect();
        if !held.is_empty() {
            lines.push(format!("never released: {}; --leak-check lists them", held.join(" and ")));
        }
        lines.extend(summary.deep.iter().map(DeepCoverage::line));
        lines.extend(summary.capture_range.iter().filter_map(RangeCoverage::line));
        lines.extend(summary.guard.iter().map(GuardCoverage::line));
        lines.extend(summary.kernels.iter().map(KernelCoverage::line));
        lines.extend(summary.races.iter().flat_map(RaceSummary::lines));
        lines.extend(summary.verify.iter().filter_map(WatchCoverage::line));
        lines.extend(summary.values.iter().map(ValueCoverage::line));
        lines.extend(self.next_step());
        lines
    }

    /// The line that comes last. Whoever reads only this must not take a run for clean that was cut off or unchecked.
    pub fn last_line(&self) -> String {
        let mut parts = Vec::from_iter((self.summary.calls > 0).then(|| self.counts()));
        let cut_off = self.interrupted.first();
        // The process that died first may be why another was stuck in its call.
        let earlier = self.processes.iter().take_while(|it| cut_off.is_none_or(|call| call.at.place.pid != it.pid));
        let mut deaths =
            earlier.filter_map(|it| Some(format!("{} died of {}", who(it.rank, it.pid), it.signal.as_ref()?)));
        parts.extend(deaths.next());
        parts.extend(
            cut_off.map(|call| {
                format!("{} ended while it was in {}", who(call.rank, call.at.place.pid), call.at.place.call)
            }),
        );
        if self.summary.calls == 0 {
            parts.push("the check is incomplete: no call was checked".into());
        } else if !self.summary.complete {
            parts.push("the check is incomplete (see above)".into());
        } else if self.summary.capture_range.is_some() && !self.checks.is_empty() {
            parts.push("only the capture range was checked in full".into());
        }
        parts.join("; ")
    }

    pub fn counts(&self) -> String {
        let (summary, mistakes) = (&self.summary, mistakes(&self.findings));
        let count = |severity| mistakes.iter().filter(|mistake| mistake.severity() == severity).count() as u64;
        let mut counts = vec![counted(count(Severity::Error), "error"), counted(count(Severity::Warning), "warning")];
        let consequences = (self.findings.len() - mistakes.len()) as u64;
        if consequences > 0 {
            counts.push(counted(consequences, "consequence"));
        }
        if summary.notes > 0 {
            let advice = if count(Severity::Note) == 0 { " (see --notes)" } else { "" };
            counts.push(counted(summary.notes, "note") + advice);
        }
        if summary.suppressed > 0 {
            counts.push(format!("{} suppressed", text::number(summary.suppressed)));
        }
        let processes = match self.processes.iter().filter(|process| !process.is_bystander).count() {
            0 | 1 => String::new(),
            count => format!(" from {}", counted(count as u64, "process")),
        };
        let (calls, launches) = (counted(summary.calls, "call"), counted(summary.launches, "launch"));
        format!("{} in {calls} ({launches}){processes}", counts.join(", "))
    }
}
