//! The trace file. `docs/trace-format.md` describes it.
//!
//! [`Writer`] writes version 2, and [`Reader`] reads every version. Each version has stored types of its own, so a
//! change to the types in `event` cannot change what a file means.

mod chunk;
mod container;
mod memory_limit;
mod reader;
mod signature;
mod trace_file;
mod v1;
mod v2;

pub use container::MAGIC;
pub use reader::Reader;
pub use trace_file::TraceFile;
pub use v2::{Limits, RecordCache, Writer};

#[cfg(test)]
mod tests;
