//! How many launches `--kernels` checked, and why it left the others.

use crate::text::{counted, number};
use cutrace_wire::kernel_check::LaunchCoverage;
use serde::Serialize;
use std::collections::BTreeMap;

/// Each kernel of a graph counts at each of the graph's launches.
#[derive(Default, Serialize)]
pub struct KernelCoverage {
    checked: u64,
    /// Of the checked ones, those in which some asynchronous, bulk or tensor-map copies were not.
    with_unchecked_copies: u64,
    /// By the reason.
    unchecked: BTreeMap<&'static str, u64>,
}

/// `None` for a launch that was checked.
pub fn reason(coverage: LaunchCoverage) -> Option<&'static str> {
    Some(match coverage {
        LaunchCoverage::Checked | LaunchCoverage::CheckedWithoutBulkCopies => return None,
        LaunchCoverage::NotChosen => "did not match the pattern",
        LaunchCoverage::PastSample => "came after the sample",
        LaunchCoverage::Communication => "belonged to NCCL or NVSHMEM",
        LaunchCoverage::DuringCapture => "would have been patched during another stream's capture",
        LaunchCoverage::NotPatched => "could not be patched",
        LaunchCoverage::NoMemory => "found no device memory for the shadow",
    })
}

impl KernelCoverage {
    pub fn add(&mut self, coverage: LaunchCoverage, launches: u64) {
        *reason(coverage).map_or(&mut self.checked, |reason| self.unchecked.entry(reason).or_default()) += launches;
        if coverage == LaunchCoverage::CheckedWithoutBulkCopies {
            self.with_unchecked_copies += launches;
        }
    }

    pub fn line(&self) -> String {
        let all = self.checked + self.unchecked.values().sum::<u64>();
        let mut parts = vec![format!("--kernels checked {} of {}", number(self.checked), counted(all, "launch"))];
        if self.with_unchecked_copies > 0 {
            parts[0] += &format!(
                ", in {} of them without some asynchronous or tensor-map copies",
                number(self.with_unchecked_copies)
            );
        }
        parts.extend(self.unchecked.iter().map(|(reason, launches)| format!("{} {reason}", number(*launches))));
        parts.join("; ")
    }
}
