//! What findings about several ranks have in common.

use crate::event::Ending;
use crate::rules::findings::{Finding, RankSite};
use crate::text;

/// `rank 2` or `ranks 0-3, 7`, and then the form of a verb that fits.
pub fn ranks(numbers: &[u32], [one, several]: [&str; 2]) -> String {
    format!("{} {}", text::ranks(numbers), if numbers.len() == 1 { one } else { several })
}

/// Such as `died of SIGKILL`.
pub fn fate(ending: Ending) -> String {
    match ending {
        Ending::Killed(signal) => format!("died of {signal}"),
        Ending::Vanished => "died".into(),
        Ending::Exited(0) | Ending::Untraced => "exited".into(),
        Ending::Exited(code) => format!("exited with code {code}"),
        Ending::Replaced => "called exec".into(),
    }
}

/// Adds a call to a finding of the run at position `run`.
pub fn add_related((run, finding): (usize, &mut Finding), label: String, other: RankSite) {
    if other.run == run {
        finding.related.push((label, other.site));
    } else {
        finding.related_in_other_runs.push((label, other));
    }
}
