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
    unchecked: Unchecked,
}

/// Launches, by the reason why they were not checked.
pub type Unchecked = BTreeMap<&'static str, u64>;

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
        let how = match self.with_unchecked_copies {
            0 => String::new(),
            some => format!(", in {} of them without some asynchronous or tensor-map copies", number(some)),
        };
        line("kernels", self.checked, &how, &self.unchecked)
    }
}

/// `--kernels checked 1 of 2 launches; 1 did not match the pattern`, with `how` before the semicolon.
pub fn line(check: &str, checked: u64, how: &str, unchecked: &Unchecked) -> String {
    let all = checked + unchecked.values().sum::<u64>();
    let others: String =
        unchecked.iter().map(|(reason, launches)| format!("; {} {reason}", number(*launches))).collect();
    format!("--{check} checked {} of {}{how}{others}", number(checked), counted(all, "launch"))
}
