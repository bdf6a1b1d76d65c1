//! Everything that people and programs read: the report, the timeline, the dump and the rules' explanations.

mod advice;
pub mod answers;
mod arguments;
pub mod diff;
mod document;
pub mod dump;
pub mod explain;
mod finish;
mod formats;
#[cfg(test)]
mod pool_script;
#[cfg(test)]
mod repeated_step;
mod stacks;
pub mod stats;
pub mod status;
pub mod suppressions;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod timed_script;
pub mod timeline;
mod timing;

pub use document::notices::{kept_part, lost_records, saved_notices};
pub use document::report::Report;
pub use finish::{Policy, final_severity};

use std::io::Write;

/// One line from cutrace itself. A closed stderr is no reason to lose the output files.
pub fn say(message: &str) {
    let _ = std::io::stderr().write_all(format!("cutrace: {}\n", crate::text::printable(message)).as_bytes());
}
