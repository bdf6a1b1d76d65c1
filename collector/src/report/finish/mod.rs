//! Finishes findings.

mod finding;
mod merge;
mod mistakes;
mod policy;

pub use finding::{Finding, Place, Related};
pub use merge::{merge_repeats, without_notes};
pub use mistakes::{Mistake, mistakes};
pub use policy::Policy;
