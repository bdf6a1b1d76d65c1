//! What rules report: a finding as data, and the list that counts its repeats.

mod details;
mod finding;
mod rule;
mod saved;

pub use details::{FailedAssertion, FaultDetails};
pub use finding::{Finding, FindingId, Findings, Hop, Key, Leftovers, RankSite};
pub use rule::{Rule, Severity};
