//! What rules report: a finding as data, and the list that counts its repeats.

mod finding;
mod list;
mod rule;
mod saved;

pub use finding::{Finding, FindingId, strong_hash};
pub use list::{Findings, Key, Leftovers};
pub use rule::{Rule, Severity};
