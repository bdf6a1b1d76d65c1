//! Compares the ranks of each NCCL communicator, in one run or across the traces of a job.
//!
//! The first rank to reach a collective sets what the others are compared with. So the ranks may come in turns, as they do in
//! a live run, or one whole trace after another.

mod closed;
mod communicator;
mod findings;
mod matcher;
mod order;
mod sequence;
mod uncompared;

pub use findings::{add_absent_ranks, add_mismatches};
pub use matcher::Job;
pub use uncompared::{Omissions, Uncompared};

#[cfg(test)]
mod tests;
