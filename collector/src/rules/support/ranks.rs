//! What findings about several ranks have in common.

use crate::event::finding::RelatedKind;
use crate::event::{Ending, ProcessId};
use crate::model::CallSite;
use crate::rules::findings::Finding;
use crate::text;

/// A call of one rank. `run` is the position of its trace among those that are reported together.
#[derive(Clone, Copy)]
pub struct RankSite {
    pub run: usize,
    pub process: ProcessId,
    pub site: CallSite,
}

/// `rank 2` or `ranks 0-3, 7`, and then the form of a verb that fits.
pub fn ranks(numbers: &[u32], [one, several]: [&str; 2]) -> String {
    format!("{} {}", text::ranks(numbers), if numbers.len() == 1 { one } else { several })
}

/// How a rank's process ended, such as `died of SIGKILL`.
pub fn fate(ending: Ending) -> String {
    match ending {
        Ending::Killed(signal) => format!("died of {signal}"),
        Ending::Vanished => "died".into(),
        Ending::Exited(0) | Ending::Untraced => "exited".into(),
        Ending::Exited(code) => format!("exited with code {code}"),
        Ending::Replaced => "called exec".into(),
    }
}

/// Adds a rank's call to `finding`, which belongs to the run at position `run`.
pub fn add_related(finding: &mut Finding, run: usize, label: String, other: RankSite) {
    let kind = if other.run == run { RelatedKind::Plain } else { RelatedKind::OtherRun(other.run as u32) };
    finding.add_related(kind, label, other.site);
}
