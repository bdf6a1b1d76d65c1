//! Gathers events, and hands them on in batches.

use crate::event::batch::{Batch, Item, SLOTS};
use crate::event::{Event, StackId, ThreadId, Time};
use crossbeam_channel::Sender;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

const BATCH_EVENTS: usize = 4096;
/// Longer records are not kept, which bounds the slots' memory.
const MAX_KEPT_WORDS: usize = 128;

/// All that a call's event is decoded from.
#[derive(Clone, Copy, Hash)]
pub struct Source<'a> {
    pub thread: ThreadId,
    /// How many stacks and kernels the thread has defined. A definition can change what a record means.
    pub definitions: u64,
    /// It includes the length of `body`.
    pub header: u64,
    pub body: &'a [u64],
}

struct Slot {
    thread: ThreadId,
    stack: Option<StackId>,
    definitions: u64,
    header: u64,
    body: Box<[u64]>,
}

pub struct Outbox {
    batch: Batch,
    sink: Sender<Batch>,
    slots: Vec<Option<Slot>>,
}

impl Source<'_> {
    fn slot(&self) -> usize {
        FxBuildHasher.hash_one(self) as usize % SLOTS
    }
}

impl Outbox {
    pub fn new(sink: Sender<Batch>) -> Self {
        Self { batch: Vec::new(), sink, slots: std::iter::repeat_with(|| None).take(SLOTS).collect() }
    }

    pub fn push(&mut self, time: Time, event: Event) {
        self.add(time, || Item::Once(Box::new(event)));
    }

    /// Repeats the event that was last decoded from `source`, if that is still kept. Returns its stack.
    pub fn repeat(&mut self, time: Time, source: Source<'_>) -> Option<Option<StackId>> {
        let at = source.slot();
        let &Slot { thread, stack, definitions, header, ref body } = self.slots[at].as_ref()?;
        let is_same = (thread, definitions, header) == (source.thread, source.definitions, source.header)
            && body.iter().zip(source.body).fold(0, |all, (kept, word)| all | kept ^ word) == 0;
        is_same.then(|| self.add(time, || Item::Again(at)))?;
        Some(stack)
    }

    pub fn push_and_keep(&mut self, time: Time, event: Event, source: Source<'_>) {
        let Source { thread, definitions, header, body } = source;
        if body.len() > MAX_KEPT_WORDS {
            return self.push(time, event);
        }
        let (at, stack) = (source.slot(), if let Event::Enter(enter) = &event { enter.stack } else { None });
        self.slots[at] = Some(Slot { thread, stack, definitions, header, body: body.into() });
        self.add(time, || Item::Kept(at, Box::new(event)));
    }

    /// Making the item after there is room for it saves a copy, and that copy's stall.
    #[inline(always)]
    fn add(&mut self, time: Time, item: impl FnOnce() -> Item) {
        self.batch.extend(std::iter::once_with(|| (time, item())));
        if self.batch.len() == BATCH_EVENTS {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if !self.batch.is_empty() {
            // If the next stage has died, joining it reports why.
            let _ = self.sink.send(std::mem::replace(&mut self.batch, Vec::with_capacity(BATCH_EVENTS)));
        }
    }
}
