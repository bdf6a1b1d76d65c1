//! Gathers events, and hands them on in batches. Programs repeat their calls, so both ends keep a cache of events, and
//! a record that has been seen before is sent as the number of its slot without being decoded.

use crate::event::batch::{Barrier, Batch, CACHE_SLOTS, Item, Probe};
use crate::event::{Event, StackId, ThreadId, Time};
use crossbeam_channel::Sender;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

const BATCH_ITEMS: usize = 4096;
/// A batch has so few events that the receiver still finds them in the processor's cache.
const BATCH_EVENTS: usize = 384;
/// Longer records are not cached, which bounds the cache's memory.
const MAX_CACHED_WORDS: usize = 128;

/// All that a call's or a pool's event is decoded from.
#[derive(Clone, Copy)]
pub struct RawCall<'a> {
    thread: ThreadId,
    /// How many stacks and kernels the thread has defined. A definition can change what a record means.
    definitions: u64,
    /// The packed header. It includes the length of `body`, so records with equal headers are equally long.
    header: u64,
    body: &'a [u64],
    slot: usize,
    /// More bits of the hash that chose `slot`. They rule out most other records without a look at the slot.
    tag: u16,
}

/// What the decoder needs to know of a call that it did not have to decode.
pub struct Repeated {
    pub stack: Option<StackId>,
}

struct Slot {
    thread: ThreadId,
    stack: Option<StackId>,
    definitions: u64,
    header: u64,
    body: Box<[u64]>,
}

/// What can be told of a slot without fetching it.
#[derive(Clone, Copy, Default)]
struct Tags {
    cached: u16,
    /// The tags of the latest records that were not cached. A call is cached only when it comes a second time, since
    /// many never do.
    seen: [u16; 3],
}

pub struct EventSender {
    batch: Batch,
    sink: Sender<Batch>,
    slots: Vec<Option<Slot>>,
    tags: Vec<Tags>,
}

impl<'a> RawCall<'a> {
    #[inline(always)]
    pub fn new(thread: ThreadId, definitions: u64, header: u64, body: &'a [u64]) -> Self {
        let hash = FxBuildHasher.hash_one((thread, header, body)) as usize;
        Self { thread, definitions, header, body, slot: hash % CACHE_SLOTS, tag: (hash / CACHE_SLOTS) as u16 }
    }
}

impl EventSender {
    pub fn new(sink: Sender<Batch>) -> Self {
        let slots = std::iter::repeat_with(|| None).take(CACHE_SLOTS).collect();
        Self { batch: Batch::default(), sink, slots, tags: vec![Tags::default(); CACHE_SLOTS] }
    }

    pub fn push(&mut self, time: Time, event: Event) {
        self.add_event(time, Item::Uncached, event);
    }

    pub fn send_probes(&mut self, time: Time, probes: Vec<Probe>) {
        self.batch.probes = Some((time, probes));
        self.flush();
    }

    pub fn send_barrier(&mut self) {
        self.batch.barrier = Some(Barrier::Records);
        self.flush();
    }

    /// Repeats the event that was last decoded from `raw`, if that is still cached.
    #[inline(always)]
    pub fn repeat(&mut self, time: Time, raw: RawCall<'_>) -> Option<Repeated> {
        if self.tags[raw.slot].cached != raw.tag {
            return None;
        }
        let &Slot { thread, stack, definitions, header, ref body } = self.slots[raw.slot].as_ref()?;
        let is_same = (thread, definitions, header) == (raw.thread, raw.definitions, raw.header)
            && body.iter().zip(raw.body).fold(0, |all, (kept, word)| all | kept ^ word) == 0;
        if !is_same {
            return None;
        }
        self.add(time, Item::Repeat(raw.slot as u32));
        Some(Repeated { stack })
    }

    #[inline(always)]
    pub fn push_and_cache(&mut self, time: Time, event: Event, raw: RawCall<'_>) {
        let RawCall { thread, definitions, header, body, slot, tag } = raw;
        let tags = &mut self.tags[slot];
        let item = if tags.cached != tag && !tags.seen.contains(&tag) {
            tags.seen = [tag, tags.seen[0], tags.seen[1]];
            Item::Novel
        } else if body.len() > MAX_CACHED_WORDS {
            Item::Uncached
        } else {
            let displaced = std::mem::replace(&mut tags.cached, tag);
            tags.seen = tags.seen.map(|seen| if seen == tag { displaced } else { seen });
            let stack = if let Event::Enter(enter) = &event { enter.stack } else { None };
            self.slots[slot] = Some(Slot { thread, stack, definitions, header, body: body.into() });
            Item::Cached(slot as u32)
        };
        self.add_event(time, item, event);
    }

    #[inline(always)]
    fn add_event(&mut self, time: Time, item: Item, event: Event) {
        self.batch.events.push(event);
        self.add(time, item);
    }

    #[inline(always)]
    fn add(&mut self, time: Time, item: Item) {
        self.batch.items.push((time, item));
        if self.batch.items.len() == BATCH_ITEMS || self.batch.events.len() == BATCH_EVENTS {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        let Batch { items, events, probes, barrier } = &self.batch;
        if !items.is_empty() || probes.is_some() || barrier.is_some() {
            let (items, events) = (Vec::with_capacity(items.len()), Vec::with_capacity(events.len()));
            // If the next stage has died, joining it reports why.
            let _ = self.sink.send(std::mem::replace(&mut self.batch, Batch { items, events, ..Batch::default() }));
        }
    }
}
