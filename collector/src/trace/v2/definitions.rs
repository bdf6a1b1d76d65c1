//! The definitions that have been written, kept so that a later segment can carry copies of those that it needs.

use super::framing::{take_record, write_record};
use super::ids::{IdKind, NextIds, Reference};
use super::records::{COPY_TAG, CopyRecord, read_event, write_event};
use super::stored::{LoadContext, References};
use crate::event::{Address, Event, ProcessId};
use cutrace_wire::message::Message;
use rustc_hash::FxHashMap;
use std::ops::Range;

struct Definition {
    /// Where its record is in `Definitions::records`.
    record: Range<usize>,
    /// The latest segment that holds it.
    segment: Option<u64>,
}

#[derive(Default)]
pub struct Definitions {
    records: Vec<u8>,
    all: FxHashMap<Reference, Definition>,
    /// Records that came after a definition and go with it, such as a kernel's types or a process's rank.
    additions: FxHashMap<Reference, Vec<Range<usize>>>,
    thread_owners: Vec<ProcessId>,
    pub next_ids: NextIds,
}

struct Copies {
    segment: u64,
    records: Vec<Vec<u8>>,
    /// The additions of the definitions that have been copied.
    additions_left: Vec<Range<usize>>,
}

impl Definitions {
    /// Keeps the record that has just been written for `event`, if it is a definition or goes with one.
    #[inline]
    pub fn remember(&mut self, event: &Event, record: &[u8], segment: u64) {
        let place = self.records.len()..self.records.len() + record.len();
        if let Some(defined) = self.define(event) {
            let segment = if self.is_before_its_module(event) { None } else { Some(segment) };
            self.all.insert(defined, Definition { record: place, segment });
            self.records.extend_from_slice(record);
        } else if let Some(owner) = self.owner_of(event) {
            let additions = self.additions.entry(owner).or_default();
            if additions.iter().all(|known| self.records[known.clone()] != *record) {
                additions.push(place);
                self.records.extend_from_slice(record);
            }
        }
    }

    /// Returns what `event` defines, and gives that the next id if it has ids.
    fn define(&mut self, event: &Event) -> Option<Reference> {
        if let Event::Thread(thread) = event {
            self.thread_owners.push(thread.process);
        }
        match event {
            Event::Session(_) => Some(Reference::Run),
            Event::Symbols(address, _) => Some(Reference::Symbols(*address)),
            Event::Message(_, Message::KernelName(number, _)) => Some(Reference::TimedKernelName(*number)),
            _ => IdKind::defined_by(event).map(|kind| Reference::Id(kind, self.next_ids.take(kind))),
        }
    }

    /// Symbols are found on another thread, and can overtake their module. They then need a copy after it.
    fn is_before_its_module(&self, event: &Event) -> bool {
        matches!(event, Event::Symbols(Address { module: Some(module), .. }, _)
            if !self.all.contains_key(&Reference::Id(IdKind::Module, module.0)))
    }

    /// The definition that `event` is an addition to.
    fn owner_of(&self, event: &Event) -> Option<Reference> {
        match event {
            Event::Host(_) => Some(Reference::Run),
            Event::Operation(address, _) | Event::SourceLine(address, _) => Some(Reference::Symbols(*address)),
            Event::KernelTypes(kernel, _) => Some(Reference::Id(IdKind::Kernel, kernel.0)),
            Event::Message(
                thread,
                Message::Device(_) | Message::Runtime(_) | Message::Rank(_) | Message::LaunchesBlock,
            ) => self.thread_owners.get(thread.0 as usize).map(|process| Reference::Id(IdKind::Process, process.0)),
            _ => None,
        }
    }

    /// The copy records that `segment` lacks for `references`, each after those that it refers to.
    pub fn copies_for(&mut self, references: &[Reference], segment: u64) -> Vec<Vec<u8>> {
        let mut copies = Copies { segment, records: Vec::new(), additions_left: Vec::new() };
        for reference in references {
            self.copy_definition(*reference, &mut copies);
        }
        // Additions go last: a process's rank refers to a thread, which refers to the process.
        while let Some(addition) = copies.additions_left.pop() {
            self.copy_record(0, addition, &mut copies);
        }
        copies.records
    }

    fn copy_definition(&mut self, wanted: Reference, copies: &mut Copies) {
        let Some(definition) = self.all.get_mut(&wanted) else { return };
        if definition.segment == Some(copies.segment) {
            return;
        }
        definition.segment = Some(copies.segment);
        let place = definition.record.clone();
        self.copy_record(if let Reference::Id(_, id) = wanted { id } else { 0 }, place, copies);
        copies.additions_left.extend(self.additions.get(&wanted).into_iter().flatten().rev().cloned());
    }

    fn copy_record(&mut self, id: u32, place: Range<usize>, copies: &mut Copies) {
        for reference in references_in(&self.records[place.clone()]) {
            self.copy_definition(reference, copies);
        }
        let mut copy = Vec::new();
        write_record(COPY_TAG, &CopyRecord { id, record: serde_bytes::Bytes::new(&self.records[place]) }, &mut copy);
        copies.records.push(copy);
    }
}

/// What a record refers to. Most definitions are never copied, so it is cheaper to decode this again than to keep it.
fn references_in(mut record: &[u8]) -> References {
    let event = take_record(&mut record)
        .and_then(|(tag, fields)| read_event(tag, fields, &mut Vec::new(), &mut LoadContext::default()))
        .expect("a writer can read its own records");
    let mut references = References::new();
    write_event(&event, &mut references, &mut Vec::new());
    references
}
