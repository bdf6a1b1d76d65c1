//! Version 2: records with a tag and a length, in segments that can be read alone.
//!
//! `records.rs` lists every kind of record. `fields.rs`, `rundown_fields.rs` and `xla_fields.rs` have the stored types
//! of their fields.

mod chunk_builder;
mod decoder;
mod definitions;
mod fields;
pub(super) mod framing;
mod ids;
mod macros;
mod prose_finding;
pub(super) mod records;
mod rundown_fields;
mod stored;
mod writer;
mod xla_fields;

pub use decoder::Decoder;
pub use framing::VERSION;
pub use writer::{Limits, RecordCache, Writer};
