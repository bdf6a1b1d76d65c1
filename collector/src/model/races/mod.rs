//! Finds accesses to one object that nothing orders.

mod branches;
mod conflict;
mod dropped_blocks;
mod early_waits;
mod history;
mod older_accesses;

pub use branches::check_branches;
pub use history::AccessHistory;

#[cfg(test)]
mod tests;
