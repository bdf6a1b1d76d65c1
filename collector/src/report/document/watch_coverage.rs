//! How many copies into pinned memory `--verify` watched for a `host-race`, and why it left the others.

use crate::text::{counted, number};
use cutrace_wire::watch::Watch;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Default, Serialize)]
pub struct WatchCoverage {
    watched: u64,
    /// The other copies, by the reason why they were not watched.
    unwatched: BTreeMap<&'static str, u64>,
}

/// `None` for a copy that was watched.
fn reason(watch: Watch) -> Option<&'static str> {
    Some(match watch {
        Watch::Watched => return None,
        Watch::TooSmall => "covered no whole page",
        Watch::HasGaps => "had gaps between rows",
        Watch::BehindHostFunction | Watch::CutShort => "overlapped with a host function",
        Watch::TooMany => "came while 256 others were pending",
        Watch::Refused => "had pages that could not be protected",
    })
}

impl WatchCoverage {
    pub fn add(&mut self, run: &BTreeMap<Watch, u64>) {
        for (&watch, copies) in run {
            *reason(watch).map_or(&mut self.watched, |reason| self.unwatched.entry(reason).or_default()) += copies;
        }
        // A watch that was cut short has also been counted when it began.
        self.watched = self.watched.saturating_sub(run.get(&Watch::CutShort).copied().unwrap_or(0));
    }

    /// `None` if there was no such copy.
    pub fn line(&self) -> Option<String> {
        let all = self.watched + self.unwatched.values().sum::<u64>();
        let (watched, copies) = (number(self.watched), counted(all, "download"));
        let mut parts = vec![format!("--verify watched {watched} of {copies} into pinned memory for a host-race")];
        parts.extend(self.unwatched.iter().map(|(reason, copies)| format!("{} {reason}", number(*copies))));
        (all > 0).then(|| parts.join("; "))
    }
}
