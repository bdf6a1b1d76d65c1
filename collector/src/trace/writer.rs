//! Writes a trace file as the run goes.

use super::{CHUNK_BYTES, CHUNK_EVENTS, Chunk, MAGIC, Signature, VERSION, api_of};
use crate::event::{Event, Time};
use cutrace_wire::api::APIS;
use rustc_hash::FxHashMap;
use std::io::{self, Write};
use zstd::bulk::Compressor;

/// Where an event is among the distinct ones of a chunk.
#[derive(Clone, Copy, Default)]
pub struct Stored {
    chunk: u64,
    position: u32,
}

pub struct Writer<W> {
    out: W,
    compressor: Compressor<'static>,
    chunk: Chunk,
    /// From 1, so that a default `Stored` is in none.
    chunk_number: u64,
    positions: FxHashMap<Box<[u8]>, u32>,
    described: Vec<bool>,
    previous: Time,
    scratch: Vec<u8>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        let mut compressor = Compressor::new(1)?;
        compressor.include_checksum(true)?;
        Ok(Self {
            out,
            compressor,
            chunk: Chunk::default(),
            chunk_number: 1,
            positions: FxHashMap::default(),
            described: vec![false; APIS.len()],
            previous: 0,
            scratch: Vec::new(),
        })
    }

    pub fn push(&mut self, time: Time, event: &Event) -> io::Result<()> {
        self.push_again(time, event, &mut Stored::default())
    }

    /// `stored` must be the default, or as this function left it for the same event.
    #[inline]
    pub fn push_again(&mut self, time: Time, event: &Event, stored: &mut Stored) -> io::Result<()> {
        if stored.chunk != self.chunk_number {
            *stored = Stored { chunk: self.chunk_number, position: self.position(event)? };
        }
        self.chunk.order.push(stored.position);
        self.chunk.delays.push(time.wrapping_sub(std::mem::replace(&mut self.previous, time)) as i64);
        if self.chunk.order.len() >= CHUNK_EVENTS || self.chunk.distinct.len() >= CHUNK_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    fn position(&mut self, event: &Event) -> io::Result<u32> {
        if let Some(api) = api_of(event).and_then(|id| id.get())
            && !std::mem::replace(&mut self.described[usize::from(api.id.0)], true)
        {
            self.chunk.signatures.push(Signature::of(api));
        }
        self.scratch.clear();
        self.scratch = postcard::to_extend(event, std::mem::take(&mut self.scratch)).map_err(io::Error::other)?;
        Ok(self.positions.get(self.scratch.as_slice()).copied().unwrap_or_else(|| {
            let position = self.positions.len() as u32;
            self.positions.insert(self.scratch.as_slice().into(), position);
            self.chunk.distinct.extend(&self.scratch);
            position
        }))
    }

    /// Ends the chunk, so that everything so far survives whatever happens to this process.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.chunk.order.is_empty() {
            return Ok(());
        }
        let plain = postcard::to_stdvec(&std::mem::take(&mut self.chunk)).map_err(io::Error::other)?;
        self.positions.clear();
        (self.chunk_number, self.previous) = (self.chunk_number + 1, 0);
        let packed = self.compressor.compress(&plain)?;
        self.out.write_all(&[&(packed.len() as u32).to_le_bytes()[..], &packed].concat())
    }
}
