//! The report on a terminal and as SARIF. These only format it.

pub mod diagnostic;
mod next_step;
pub mod sarif;
pub mod summary_lines;
pub mod terminal;
