//! Decodes the chunks of a version 2 file, from the start of any segment on.

use super::chunk_builder::NEXT_RECORD;
use super::framing::{DecodeError, Tag, read_fields, skipped, take_record};
use super::ids::{IdKind, NextIds, Renumbering};
use super::prose_finding;
use super::records::{COPY_TAG, CopyRecord, SEGMENT_TAG, SIGNATURE_TAG, SegmentRecord, SignatureRecord, read_event};
use super::stored::LoadContext;
use crate::event::Event;
use crate::trace::chunk::{Chunk, Entries, Entry};
use crate::trace::container::{DAMAGED, DAMAGED_OR_NEWER};
use crate::trace::signature::{Signature, Translation, call_number};
use anyhow::{Context, Result, anyhow, bail, ensure};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Decoder {
    segment: Option<u64>,
    /// `None` for a call that this build does not know.
    calls: FxHashMap<u16, Option<Translation>>,
    next_ids: NextIds,
    context: LoadContext,
    buffer: Vec<u8>,
}

impl Decoder {
    pub fn lacks_start(&self) -> bool {
        self.context.renumbering.is_some()
    }

    pub fn decode(&mut self, bytes: &[u8]) -> Result<Chunk> {
        let (mut records, mut order, delays): (&[u8], Vec<u32>, Vec<i64>) =
            postcard::from_bytes(bytes).context(DAMAGED)?;
        let mut entries = Entries::default();
        for code in &mut order {
            if *code == NEXT_RECORD {
                let (tag, fields) = take_record(&mut records).map_err(|_| anyhow!(DAMAGED))?;
                entries.push(self.read_entry(tag, fields)?)?;
                *code = entries.count() as u32;
            }
            ensure!(*code as usize <= entries.count(), DAMAGED);
            *code -= 1;
        }
        ensure!(records.is_empty(), DAMAGED);
        Chunk::new(entries, order, delays)
    }

    fn read_entry(&mut self, tag: Tag, fields: &[u8]) -> Result<Entry> {
        ensure!(self.segment.is_some() || tag == SEGMENT_TAG, DAMAGED);
        let event = match tag {
            SEGMENT_TAG => self.start_segment(fields).map(|()| None),
            SIGNATURE_TAG => self.read_signature(fields).map(|()| None),
            COPY_TAG => self.read_copy(fields),
            prose_finding::TAG => prose_finding::read(fields, &mut self.buffer, &mut self.context).map(Some),
            _ => self.read_event(tag, fields, None),
        };
        let skipped_details = std::mem::take(&mut self.context.skipped);
        match event {
            Ok(event) => Ok(Entry { event, skipped: skipped_details }),
            Err(DecodeError::Unknown) => Ok(Entry { event: None, skipped: skipped(tag) }),
            Err(DecodeError::Malformed) => bail!(DAMAGED_OR_NEWER),
        }
    }

    fn start_segment(&mut self, fields: &[u8]) -> Result<(), DecodeError> {
        let SegmentRecord { number, next_ids } = read_fields(fields, &mut self.buffer)?;
        match self.segment {
            Some(previous) if previous.checked_add(1) != Some(number) => return Err(DecodeError::Malformed),
            None if number > 0 => self.context.renumbering = Some(Renumbering::default()),
            _ => {}
        }
        (self.segment, self.next_ids) = (Some(number), NextIds(next_ids));
        self.calls.clear();
        Ok(())
    }

    fn read_signature(&mut self, fields: &[u8]) -> Result<(), DecodeError> {
        let SignatureRecord { number, symbol, inputs, outputs, lists } = read_fields(fields, &mut self.buffer)?;
        self.calls.insert(number, Translation::new(&Signature { symbol, inputs, outputs, lists }));
        Ok(())
    }

    fn read_copy(&mut self, fields: &[u8]) -> Result<Option<Event>, DecodeError> {
        if !self.lacks_start() {
            return Ok(None);
        }
        let mut buffer = Vec::new();
        let CopyRecord { id, record } = read_fields(fields, &mut buffer)?;
        let (tag, fields) = take_record(&mut &record[..])?;
        self.read_event(tag, fields, Some(id))
    }

    /// `None` for a definition that the reader has already had.
    fn read_event(&mut self, tag: Tag, fields: &[u8], copied_id: Option<u32>) -> Result<Option<Event>, DecodeError> {
        let mut event = read_event(tag, fields, &mut self.buffer, &mut self.context)?;
        if let Some(number) = call_number(&event) {
            let translation = self.calls.get(&number).ok_or(DecodeError::Malformed)?;
            translation.as_ref().ok_or(DecodeError::Unknown)?.apply(&mut event);
        }
        if let (Some(kind), Some(renumbering)) = (IdKind::defined_by(&event), &mut self.context.renumbering)
            && !renumbering.define(kind, copied_id.unwrap_or_else(|| self.next_ids.take(kind)))
        {
            return Ok(None);
        }
        Ok(Some(event))
    }
}
