//! The part of a run that `--capture-range` picks for the costly checks and the timeline.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;
use wildmatch::WildMatch;

#[derive(Clone, Debug, PartialEq)]
pub enum CaptureRange {
    /// From `cudaProfilerStart` to `cudaProfilerStop`.
    Profiler,
    /// While any thread is in an NVTX range whose whole name matches.
    Nvtx(WildMatch),
}

/// How often a process's capture range has opened or closed. Two threads' records of it may come in either order, and the
/// greater count is the later one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RangeChanges(pub u32);

impl RangeChanges {
    pub fn is_open(self) -> bool {
        self.0 % 2 == 1
    }
}

impl FromStr for CaptureRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_prefix("nvtx:") {
            Some(pattern) if !pattern.is_empty() => Ok(Self::Nvtx(WildMatch::new(pattern))),
            None if text == "profiler" => Ok(Self::Profiler),
            _ => Err("give `profiler`, or `nvtx:` and the name of a range, such as 'nvtx:step 12*'"),
        }
    }
}

impl fmt::Display for CaptureRange {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Profiler => out.write_str("profiler"),
            Self::Nvtx(pattern) => write!(out, "nvtx:{pattern}"),
        }
    }
}
