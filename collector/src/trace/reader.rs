//! Reads a trace file of any version, and trusts nothing in it.

use super::chunk::{Chunk, Skipped};
use super::container::{ChunkReader, DAMAGED};
use super::memory_limit::{kept_bytes, kept_bytes_allowed};
use super::{v1, v2};
use crate::event::{Event, ProcessId, Time};
use crate::text;
use anyhow::{Result, bail, ensure};
use std::io::Read;
use std::ops::ControlFlow;

const PAST_THE_END: &str = "it goes on after the end of its run, as when two traces are joined";

enum Decoder {
    V1(v1::Decoder),
    V2(Box<v2::Decoder>),
}

pub struct Reader<R> {
    chunks: ChunkReader<R>,
    decoder: Decoder,
    skipped: Skipped,
    /// A rundown makes up for a missing start.
    has_rundown: bool,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R) -> Result<Self> {
        let chunks = ChunkReader::new(input)?;
        let decoder = match chunks.version {
            v1::VERSION => Decoder::V1(v1::Decoder::default()),
            v2::VERSION => Decoder::V2(Box::default()),
            other => {
                bail!("it has trace format version {other}, and this cutrace reads versions 1 to {}", v2::VERSION)
            }
        };
        Ok(Self { chunks, decoder, skipped: Skipped::default(), has_rundown: false })
    }

    /// Gives `visit` every event up to the last whole chunk. Returns why that is not the whole run, if it is not.
    ///
    /// Where the history of objects is missing, each process gets an `Event::Loss` of 0 records, which silences the
    /// rules that need it.
    pub fn for_each(mut self, visit: impl FnMut(Time, &Event) -> ControlFlow<()>) -> Option<String> {
        let failure = self.visit_events(visit).err();
        let mut reasons = Vec::new();
        if self.lacks_start() {
            reasons.push("it lacks the start of the run, so objects were not checked".to_owned());
        }
        if self.skipped.records > 0 {
            let records = text::counted(self.skipped.records, "record");
            let effect = if self.skipped.affects_objects { ", so some objects were not checked" } else { "" };
            reasons.push(format!("it holds {records} that only a newer cutrace knows{effect}"));
        }
        reasons.extend(failure.map(|error| error.to_string()));
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }

    fn visit_events(&mut self, mut visit: impl FnMut(Time, &Event) -> ControlFlow<()>) -> Result<()> {
        let (mut processes, mut processes_with_loss, mut kept) = (0, 0, 0);
        loop {
            let chunk = self.next_chunk()?;
            let allowance = kept_bytes_allowed(self.chunks.bytes_read);
            let mut time: Time = 0;
            let mut entries = chunk.in_order();
            while let Some((delay, entry)) = entries.next() {
                time = time.wrapping_add_signed(delay);
                self.skipped.add(entry.skipped);
                while processes_with_loss < processes && (self.skipped.affects_objects || self.lacks_start()) {
                    if visit(time, &Event::Loss(ProcessId(processes_with_loss), 0)).is_break() {
                        return Ok(());
                    }
                    processes_with_loss += 1;
                }
                let Some(event) = &entry.event else { continue };
                kept += kept_bytes(event);
                ensure!(kept <= allowance, DAMAGED);
                self.has_rundown |= processes == 0 && matches!(event, Event::RundownBegins);
                processes += u32::from(matches!(event, Event::Process(_)));
                if visit(time, event).is_break() {
                    return Ok(());
                }
                if matches!(event, Event::End) {
                    ensure!(entries.next().is_none() && !self.chunks.has_more()?, PAST_THE_END);
                    return Ok(());
                }
            }
        }
    }

    fn next_chunk(&mut self) -> Result<Chunk> {
        let bytes = self.chunks.read_chunk()?;
        match &mut self.decoder {
            Decoder::V1(decoder) => decoder.decode(&bytes),
            Decoder::V2(decoder) => decoder.decode(&bytes),
        }
    }

    fn lacks_start(&self) -> bool {
        !self.has_rundown && matches!(&self.decoder, Decoder::V2(decoder) if decoder.lacks_start())
    }
}
