//! Suppression files: reading them, adding to them, and matching their entries.

mod entry;
mod file;
mod matching;

pub use entry::Entry;
pub use file::{add, read, write};
pub use matching::Suppressions;
