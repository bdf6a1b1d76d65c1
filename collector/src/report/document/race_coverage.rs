//! How many launches `--races` searched and how closely, and why it left the others.

use super::kernel_coverage::{self, Unchecked};
use crate::analysis::RaceTotals;
use crate::text::number;
use cutrace_wire::race::RaceCoverage;
use serde::Serialize;

/// Each kernel of a graph counts at each of the graph's launches.
#[derive(Default, Serialize)]
pub struct RaceSummary {
    checked: u64,
    /// Of the checked ones, those whose ordering is not modelled.
    watched: u64,
    /// Of the checked ones, those that are a library's own.
    sampled: u64,
    unchecked: Unchecked,
    /// The Sanitizer API did not mark volatile accesses.
    old_sanitizer: bool,
}

impl RaceSummary {
    pub fn add(&mut self, totals: &RaceTotals) {
        self.old_sanitizer |= totals.has_old_sanitizer;
        for (&coverage, launches) in &totals.launches {
            match coverage {
                RaceCoverage::Unchecked(why) => {
                    if let Some(reason) = kernel_coverage::reason(why) {
                        *self.unchecked.entry(reason).or_default() += launches;
                    }
                    continue;
                }
                RaceCoverage::Watched => self.watched += launches,
                RaceCoverage::Sampled => self.sampled += launches,
                RaceCoverage::Modelled => {}
            }
            self.checked += launches;
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let lesser = [
            (self.watched, "only in part, since their ordering is not modelled"),
            (self.sampled, "only in a sample of global memory, since they are a library's own"),
        ];
        let lesser = lesser.iter().filter(|(launches, _)| *launches > 0);
        let how: String = lesser.map(|(launches, how)| format!(", {} of them {how}", number(*launches))).collect();
        let mut lines = vec![kernel_coverage::line("races", self.checked, &how, &self.unchecked)];
        if self.old_sanitizer {
            lines.push(OLD_SANITIZER.into());
        }
        lines
    }
}

const OLD_SANITIZER: &str = "this Sanitizer API does not mark volatile accesses, so --races reported only those that the machine \
                             code shows to be plain; `pip install --upgrade nvidia-cuda-sanitizer-api` has a newer one";
