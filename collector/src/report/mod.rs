//! Everything that people and programs read: the report, the timeline, the dump and the rules' explanations.

mod arguments;
pub mod diff;
mod document;
pub mod dump;
pub mod explain;
mod finding;
mod frames;
mod kernel_coverage;
mod merge;
mod mistakes;
mod notices;
mod operator;
mod policy;
#[cfg(test)]
mod pool_script;
mod pool_text;
mod python_frames;
mod sarif;
mod source;
pub mod stats;
pub mod status;
mod summary_lines;
pub mod suppressions;
mod terminal;
#[cfg(test)]
mod tests;
pub mod timeline;
mod watch_coverage;

pub use document::Report;
pub use notices::{kept_part, saved_notices};
pub use policy::Policy;

use std::io::Write;

/// One line from cutrace itself. A closed stderr is no reason to lose the output files.
pub fn say(message: &str) {
    let _ = std::io::stderr().write_all(format!("cutrace: {}\n", crate::text::printable(message)).as_bytes());
}
