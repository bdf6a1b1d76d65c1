//! A chunk of any version, once it is decoded.

use super::container::DAMAGED;
use super::memory_limit::{MAX_DECODED_CHUNK_BYTES, heap_bytes};
use crate::event::Event;
use anyhow::{Result, ensure};

/// What a reader had to pass over, because only a newer cutrace knows it.
#[derive(Clone, Copy, Default)]
pub struct Skipped {
    pub records: u64,
    /// Some of the skipped records may be about objects, and without those a rule might blame a correct program.
    pub affects_objects: bool,
}

impl Skipped {
    pub fn add(&mut self, other: Self) {
        self.records += other.records;
        self.affects_objects |= other.affects_objects;
    }
}

/// One distinct record of a chunk.
#[derive(Default)]
pub struct Entry {
    /// `None` for a record that is unknown, or is only there for the reader.
    pub event: Option<Event>,
    pub skipped: Skipped,
}

#[derive(Default)]
pub struct Entries {
    all: Vec<Entry>,
    bytes: usize,
}

impl Entries {
    pub fn push(&mut self, entry: Entry) -> Result<()> {
        self.bytes += size_of::<Entry>() + entry.event.as_ref().map_or(0, heap_bytes);
        ensure!(self.bytes <= MAX_DECODED_CHUNK_BYTES, DAMAGED);
        self.all.push(entry);
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }
}

pub struct Chunk {
    entries: Vec<Entry>,
    order: Vec<u32>,
    delays: Vec<i64>,
}

impl Chunk {
    /// `order` holds positions in `entries`, and `delays` the time from each of those to the next.
    pub fn new(entries: Entries, order: Vec<u32>, delays: Vec<i64>) -> Result<Self> {
        let is_in_range = order.iter().all(|position| (*position as usize) < entries.count());
        ensure!(is_in_range && order.len() == delays.len(), DAMAGED);
        Ok(Self { entries: entries.all, order, delays })
    }

    /// Each entry as often as it happened, with its time less that of the one before.
    pub fn in_order(&self) -> impl Iterator<Item = (i64, &Entry)> {
        self.delays.iter().copied().zip(self.order.iter().map(|position| &self.entries[*position as usize]))
    }
}
