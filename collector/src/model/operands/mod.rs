//! Compares what a cuBLAS or cuSPARSE operation needs with what its operands' allocations have, and where its scalars are
//! with its pointer mode.

mod check;
mod data_type;
mod descriptor;
mod need;
mod scalars;
mod table;
mod usage;

pub use check::Libraries;

#[cfg(test)]
mod tests;
