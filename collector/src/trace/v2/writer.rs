//! Writes a trace file as the run goes.

use super::chunk_builder::{ChunkBuilder, RecordNumber};
use super::definitions::Definitions;
use super::framing::{Tag, VERSION, write_record};
use super::ids::{IdKind, Reference};
use super::records::{SEGMENT_TAG, SIGNATURE_TAG, SegmentRecord, SignatureRecord, write_event};
use super::stored::References;
use crate::event::{Event, Time};
use crate::trace::container::ChunkWriter;
use crate::trace::signature::{Signature, call_number};
use cutrace_wire::api::{APIS, ApiId};
use serde::Serialize;
use std::io::{self, Write};

#[derive(Clone, Copy)]
pub struct Limits {
    /// A segment ends with the chunk that brings it to this size in the file.
    pub segment_bytes: usize,
    /// A chunk ends with the event that brings it to this size, before it is compressed.
    pub chunk_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        // A framework's definitions take about 100 KB, so their copies add under 1% to such a segment.
        Self { segment_bytes: 16 << 20, chunk_bytes: 4 << 20 }
    }
}

/// Remembers where an event's record is, so that a repeat of the event is not encoded again.
#[derive(Clone, Copy, Default)]
pub struct RecordCache {
    chunk: u64,
    number: RecordNumber,
}

struct Segment {
    number: u64,
    bytes_written: usize,
    /// For each call in the table, whether this segment has its signature record.
    has_signature: Vec<bool>,
}

pub struct Writer<W> {
    out: ChunkWriter<W>,
    chunk: ChunkBuilder,
    /// Chunks are numbered from 1, so that a default `RecordCache` refers to none of them.
    chunk_number: u64,
    segment: Segment,
    limits: Limits,
    definitions: Definitions,
    /// Reused for each event that is encoded.
    record: Vec<u8>,
    references: References,
}

impl Segment {
    fn new(number: u64) -> Self {
        Self { number, bytes_written: 0, has_signature: vec![false; APIS.len()] }
    }
}

impl<W: Write> Writer<W> {
    #[cfg(test)]
    pub fn new(out: W) -> io::Result<Self> {
        Self::with_limits(out, Limits::default())
    }

    pub fn with_limits(out: W, limits: Limits) -> io::Result<Self> {
        Ok(Self {
            out: ChunkWriter::new(out, VERSION)?,
            chunk: ChunkBuilder::default(),
            chunk_number: 1,
            segment: Segment::new(0),
            limits,
            definitions: Definitions::default(),
            record: Vec::new(),
            references: References::new(),
        })
    }

    pub fn push(&mut self, time: Time, event: &Event) -> io::Result<()> {
        self.push_cached(time, event, Some(&mut RecordCache::default()))
    }

    /// `cache` must be the default, or as this function left it for the same event. Without one, the chunk is not
    /// searched for an equal record.
    #[inline]
    pub fn push_cached(&mut self, time: Time, event: &Event, cache: Option<&mut RecordCache>) -> io::Result<()> {
        match cache {
            Some(cache) if cache.chunk == self.chunk_number => self.chunk.repeat(time, cache.number),
            Some(cache) => *cache = RecordCache { chunk: self.chunk_number, number: self.encode(time, event, true) },
            None => _ = self.encode(time, event, false),
        }
        if self.chunk.is_full(self.limits.chunk_bytes) { self.flush() } else { Ok(()) }
    }

    /// Ends the chunk, so that everything so far survives whatever happens to this process.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.chunk.is_empty() {
            return Ok(());
        }
        self.chunk_number += 1;
        self.segment.bytes_written += self.out.write_chunk(&self.chunk.take())?;
        if self.segment.bytes_written >= self.limits.segment_bytes {
            self.segment = Segment::new(self.segment.number + 1);
        }
        Ok(())
    }

    /// How much of the current segment is in the file.
    #[inline]
    pub fn segment_bytes(&self) -> usize {
        self.segment.bytes_written
    }

    /// Returns the file, which then holds only whole segments.
    pub fn end_segment(&mut self) -> io::Result<&mut W> {
        self.flush()?;
        self.segment = Segment::new(self.segment.number + u64::from(self.segment.bytes_written > 0));
        Ok(&mut self.out.out)
    }

    pub fn file(&mut self) -> &mut W {
        &mut self.out.out
    }

    pub fn into_inner(mut self) -> io::Result<W> {
        self.flush().map(|()| self.out.out)
    }

    /// Adds `event` to the chunk, after whatever the segment needs for it.
    fn encode(&mut self, time: Time, event: &Event, may_repeat: bool) -> RecordNumber {
        if self.segment.bytes_written == 0 && self.chunk.is_empty() {
            self.start_segment(time);
        }
        if let Some(number) = call_number(event) {
            self.add_signature(time, number);
        }
        self.record.clear();
        self.references.clear();
        write_event(event, &mut self.references, &mut self.record);
        if self.segment.number > 0 {
            for copy in self.definitions.copies_for(&self.references, self.segment.number) {
                self.chunk.add_new(time, &copy);
            }
        }
        self.definitions.remember(event, &self.record, self.segment.number);
        // Two threads can look alike, and each still needs a record to get its id from.
        if may_repeat && IdKind::defined_by(event).is_none() {
            self.chunk.add(time, &self.record)
        } else {
            self.chunk.add_new(time, &self.record)
        }
    }

    fn start_segment(&mut self, time: Time) {
        let segment = SegmentRecord { number: self.segment.number, next_ids: self.definitions.next_ids.0.clone() };
        self.add_record(time, SEGMENT_TAG, &segment);
        for copy in self.definitions.copies_for(&[Reference::Run], segment.number) {
            self.chunk.add_new(time, &copy);
        }
    }

    /// Adds a call's signature record, unless the segment has it already.
    fn add_signature(&mut self, time: Time, number: u16) {
        if let Some(api) = ApiId(number).get()
            && !std::mem::replace(&mut self.segment.has_signature[usize::from(number)], true)
        {
            let Signature { symbol, inputs, outputs, lists } = Signature::of(api);
            self.add_record(time, SIGNATURE_TAG, &SignatureRecord { number, symbol, inputs, outputs, lists });
        }
    }

    fn add_record(&mut self, time: Time, tag: Tag, fields: &impl Serialize) {
        self.record.clear();
        write_record(tag, fields, &mut self.record);
        self.chunk.add_new(time, &self.record);
    }
}
