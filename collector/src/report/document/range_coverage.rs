//! How much of a run was inside its capture range.

use crate::analysis::Results;
use crate::text::{counted, number};
use serde::Serialize;

#[derive(Serialize)]
pub struct RangeCoverage {
    /// The value of `--capture-range`.
    pub range: String,
    /// How often it opened, in all processes.
    opened: u64,
    launches_inside: u64,
    launches_outside: u64,
    /// The processes that queued work and never were inside.
    processes_outside: u64,
}

impl RangeCoverage {
    pub fn new(range: &str) -> Self {
        Self { range: range.into(), opened: 0, launches_inside: 0, launches_outside: 0, processes_outside: 0 }
    }

    pub fn add(&mut self, Results { totals, .. }: &Results) {
        let workers = totals.activity.iter().filter(|(_, activity)| activity.last_work.is_some());
        self.opened += totals.captured.all_times().count() as u64;
        self.launches_inside += totals.captured.launches_inside;
        self.launches_outside += totals.captured.launches_outside;
        self.processes_outside += workers.filter(|(id, _)| totals.captured.times(**id).is_empty()).count() as u64;
    }

    /// A range that never opened has a notice instead.
    pub fn line(&self) -> Option<String> {
        let (opened, inside) = (counted(self.opened, "time"), number(self.launches_inside));
        let all = counted(self.launches_inside + self.launches_outside, "launch");
        let others = match self.processes_outside {
            0 => String::new(),
            count => format!(", and never in {}", counted(count, "process")),
        };
        (self.opened > 0).then(|| {
            format!("the capture range opened {opened}{others}; it had {inside} of {all} of kernels and graphs, and the rest got the default checks")
        })
    }
}

/// The notice for a run whose range never opened.
pub fn never_opened(Results { catalog, totals, .. }: &Results) -> Option<String> {
    let range = catalog.session.capture_range().filter(|_| totals.captured.all_times().next().is_none())?;
    Some(match range.strip_prefix("nvtx:") {
        Some(pattern) => format!(
            "the capture range never opened: no CUDA call was made in an NVTX range whose whole name matches `{pattern}`"
        ),
        None => "the capture range never opened: the program did not call cudaProfilerStart".into(),
    })
}
