//! The chunk that is being written. Programs repeat their calls, so each distinct record is stored once in it.

use super::framing::append;
use crate::event::Time;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// A chunk is full with this many events, whatever its size.
const FULL_EVENTS: usize = 1 << 18;

/// In the order of events, this stands for the next record that has not been used yet.
pub const NEXT_RECORD: u32 = 0;

/// A record's place in its chunk, from 1.
#[derive(Clone, Copy, Default)]
pub struct RecordNumber(u32);

#[derive(Default)]
pub struct ChunkBuilder {
    records: Vec<u8>,
    record_count: u32,
    /// Each record's number and its offset in `records`, by its hash.
    known: FxHashMap<u64, (RecordNumber, u32)>,
    event_count: usize,
    /// `order` and `delays` each have one encoded number for each event.
    order: Vec<u8>,
    delays: Vec<u8>,
    previous: Time,
}

impl ChunkBuilder {
    /// Adds an event, and its record unless the chunk has an equal one.
    pub fn add(&mut self, time: Time, record: &[u8]) -> RecordNumber {
        let new = (RecordNumber(self.record_count + 1), self.records.len() as u32);
        let (number, offset) = *self.known.entry(FxBuildHasher.hash_one(record)).or_insert(new);
        // A record includes its length, so one that starts with another is equal to it.
        if self.records[offset as usize..].starts_with(record) {
            self.repeat(time, number);
            return number;
        }
        self.add_new(time, record)
    }

    /// Adds an event with a record of its own.
    pub fn add_new(&mut self, time: Time, record: &[u8]) -> RecordNumber {
        self.records.extend_from_slice(record);
        self.record_count += 1;
        self.push(time, NEXT_RECORD);
        RecordNumber(self.record_count)
    }

    #[inline]
    pub fn repeat(&mut self, time: Time, number: RecordNumber) {
        self.push(time, number.0);
    }

    #[inline]
    fn push(&mut self, time: Time, code: u32) {
        append(&code, &mut self.order);
        append(&(time.wrapping_sub(self.previous) as i64), &mut self.delays);
        self.event_count += 1;
        self.previous = time;
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    #[inline]
    pub fn is_full(&self, full_bytes: usize) -> bool {
        self.event_count >= FULL_EVENTS || self.records.len() + self.order.len() + self.delays.len() >= full_bytes
    }

    /// Returns the encoded records, order and delays, and starts an empty chunk.
    pub fn take(&mut self) -> [Vec<u8>; 3] {
        let columns = [
            (self.records.len(), &mut self.records),
            (self.event_count, &mut self.order),
            (self.event_count, &mut self.delays),
        ];
        let parts = columns.map(|(length, column)| {
            let mut part = Vec::new();
            append(&length, &mut part);
            part.append(column);
            part
        });
        self.known.clear();
        (self.record_count, self.event_count, self.previous) = (0, 0, 0);
        parts
    }
}
