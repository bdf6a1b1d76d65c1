//! How events travel between the collector's threads.
//!
//! Programs repeat their calls, so most events are equal to a recent one. Those are neither decoded nor encoded again.

use super::ids::ProcessId;
use super::kinds::{Event, Time};

/// How many events both ends keep in their caches.
pub const CACHE_SLOTS: usize = 1 << 14;

/// What happened at one time. Every item other than a `Repeat` takes the next of its batch's `events`.
#[derive(Clone, Copy)]
pub enum Item {
    /// The event does not go into the cache.
    Uncached,
    /// The event does not go into the cache either. No recent one was equal to it, so nobody need look for one.
    Novel,
    /// The event replaces the one in this slot of the cache.
    Cached(u32),
    /// The event in this slot has happened again.
    Repeat(u32),
}

/// A reading of a process's progress marks.
pub struct Probe {
    pub process: ProcessId,
    /// How many marks the process's streams have reached.
    pub reached: u32,
    pub unreached: Vec<u32>,
}

/// Tells the receiver that it has all the records, or all the symbols, from before a question of the Python package.
#[derive(Clone, Copy)]
pub enum Barrier {
    Records,
    Symbols,
}

#[derive(Default)]
pub struct Batch {
    pub items: Vec<(Time, Item)>,
    pub events: Vec<Event>,
    /// The progress of every live process after the items. Probes are not events, and no trace stores them.
    pub probes: Option<(Time, Vec<Probe>)>,
    /// The barrier comes after the items, and no trace stores it.
    pub barrier: Option<Barrier>,
}

impl FromIterator<Event> for Batch {
    /// For events that have no time.
    fn from_iter<I: IntoIterator<Item = Event>>(events: I) -> Self {
        let events = Vec::from_iter(events);
        Self { items: vec![(0, Item::Uncached); events.len()], events, ..Self::default() }
    }
}

/// The receiver's cache, which keeps a `T` beside each event.
pub struct EventCache<T>(Vec<(Event, T)>);

impl<T: Clone + Default> Default for EventCache<T> {
    fn default() -> Self {
        Self(vec![(Event::End, T::default()); CACHE_SLOTS])
    }
}

impl<T: Default> EventCache<T> {
    /// Gives `take` each event of the batch, with its `T` unless it is novel.
    #[inline(always)]
    pub fn unpack(&mut self, batch: &mut Batch, mut take: impl FnMut(Time, &Event, Option<&mut T>)) {
        let mut events = batch.events.iter_mut();
        let mut next = || events.next().expect("the sender adds an event with each such item");
        for &(time, item) in &batch.items {
            let mut unused = T::default();
            let (event, kept) = match item {
                Item::Uncached => (next(), Some(&mut unused)),
                Item::Novel => (next(), None),
                Item::Cached(at) | Item::Repeat(at) => {
                    let (event, kept) = &mut self.0[at as usize];
                    if let Item::Cached(_) = item {
                        std::mem::swap(event, next());
                        *kept = T::default();
                    }
                    (event, Some(kept))
                }
            };
            take(time, event, kept);
        }
    }
}
