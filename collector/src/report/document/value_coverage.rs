//! How much work `--values` scanned, and why it left the rest.

use crate::analysis::ValueTotals;
use crate::text::{counted, number};
use cutrace_wire::values::Unscanned;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Default, Serialize)]
pub struct ValueCoverage {
    /// Launches and copies. Each in a graph counts at each of the graph's launches.
    scanned: u64,
    /// The steps that made a NaN or an infinity, harmless ones included.
    origins: u64,
    /// Launches, by the reason.
    unscanned: BTreeMap<&'static str, u64>,
}

pub fn reason(unscanned: Unscanned) -> &'static str {
    match unscanned {
        Unscanned::NoOperands => "had no tensor that can be scanned",
        Unscanned::BuiltGraph => "ran a graph that was not captured from a stream",
        Unscanned::UnknownTypes => "XLA described in a way that cutrace does not understand",
        Unscanned::Refused => "had a scan that could not be queued",
    }
}

impl ValueCoverage {
    pub fn add(&mut self, run: &ValueTotals) {
        self.scanned += run.scanned;
        self.origins += run.origins;
        run.unscanned.iter().for_each(|(why, launches)| *self.unscanned.entry(reason(*why)).or_default() += launches);
    }

    pub fn line(&self) -> String {
        let (scanned, origins) = (counted(self.scanned, "step"), number(self.origins));
        let mut parts = vec![format!("--values scanned {scanned}, of which {origins} made a NaN or an infinity")];
        parts.extend(
            self.unscanned.iter().map(|(reason, launches)| format!("{} {reason}", counted(*launches, "launch"))),
        );
        parts.join("; ")
    }
}
