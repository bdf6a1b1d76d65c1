//! The trace file. `docs/trace-format.md` describes it.

mod reader;
mod signature;
mod writer;

pub use reader::Reader;
pub use writer::{Stored, Writer};

use crate::event::Event;
use serde::{Deserialize, Serialize};
use signature::Signature;

const MAGIC: &[u8; 8] = b"CUTRACE\0";
const VERSION: u32 = 1;

/// A chunk is written when it reaches either of these.
const CHUNK_EVENTS: usize = 1 << 18;
const CHUNK_BYTES: usize = 4 << 20;
/// No chunk that a writer makes comes near this, packed or unpacked.
const MAX_CHUNK_BYTES: usize = 16 << 20;

/// Events repeat from one step of a program to the next, so each distinct one is stored once in a chunk.
#[derive(Default, Serialize, Deserialize)]
struct Chunk {
    /// The calls that no earlier chunk has described.
    signatures: Vec<Signature>,
    /// The distinct events, one after another.
    #[serde(with = "serde_bytes")]
    distinct: Vec<u8>,
    /// For each event, which of those it is.
    order: Vec<u32>,
    /// For each event, its time less that of the event before, or less 0 for the first.
    delays: Vec<i64>,
}

fn api_of(event: &Event) -> Option<cutrace_wire::api::ApiId> {
    match event {
        Event::Enter(enter) => Some(enter.api),
        Event::Exit(exit) => Some(exit.api),
        _ => None,
    }
}

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;
