//! The host's picture of which device memory is alive.

use super::event::{Contents, MemoryEvent, Owner};
use cutrace_wire::pool::{Block, HeapId, Pool, PoolChange};
use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The driver unmaps an allocation this large when it is freed, and anything may be put there next.
const UNMAPPED_WHEN_FREED: u64 = 2 << 20;
/// Allocations start at multiples of this.
const ALIGNMENT: u64 = 512;

/// Hears of each change to a [`MemoryMap`], in order to keep a copy of it.
pub trait Mirror {
    /// The mirror tells objects apart only if they start in different pieces of this size.
    const GRANULE: u64;

    fn set(&mut self, range: &Range<u64>, state: &State, version: u64);
    fn mark_written(&mut self, context: u64, range: &Range<u64>, version: u64);
    fn end_context(&mut self, context: u64);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Allocation,
    Block,
    /// A graph uses such a block by its address, long after the block was dropped.
    LastingBlock,
}

#[derive(Clone, PartialEq, Eq)]
pub enum State {
    /// These bytes belong to the allocation or block at `range`, which the change `version` made.
    Live {
        owner: Owner,
        range: Range<u64>,
        version: u64,
        contents: Contents,
        level: Level,
    },
    /// Mapped memory that the program has no right to: freed, padding, or free in a pool.
    Vacant(Owner),
    Foreign,
}

#[derive(Default)]
pub struct MemoryMap<M> {
    pub states: RangeMap<u64, State>,
    /// The driver's own view, with the first address of each allocation.
    allocations: RangeMap<u64, u64>,
    /// The NVTX heaps whose regions are followed.
    heaps: FxHashMap<HeapId, Range<u64>>,
    pub mirror: M,
    /// The number of the latest change.
    pub version: u64,
    /// All that was made up to this version counts as written.
    pub written_until: u64,
}

impl State {
    pub fn owner(&self) -> Option<Owner> {
        match self {
            Self::Live { owner, .. } | Self::Vacant(owner) => Some(*owner),
            Self::Foreign => None,
        }
    }
}

impl<M: Mirror> MemoryMap<M> {
    pub fn follow(&mut self, event: MemoryEvent) {
        match event {
            MemoryEvent::Allocated { range, padding, owner, contents } => {
                self.add_allocation(range.start..range.end + padding);
                self.add_live(range.clone(), owner, contents, Level::Allocation);
                self.set(range.end..range.end + padding, State::Vacant(owner));
            }
            MemoryEvent::Held(range, owner) => {
                self.add_allocation(range.clone());
                self.set(range, State::Vacant(owner));
            }
            MemoryEvent::Freed { address, size, stays_mapped } => self.free(address, size, stays_mapped),
            MemoryEvent::Foreign(range) if !self.is_allocated(range.start) => self.set(range, State::Foreign),
            MemoryEvent::Foreign(_) => {}
            MemoryEvent::Pool { change, is_capturing } => self.follow_pool(change, is_capturing),
            MemoryEvent::Written(range) => self.mark_written(range),
            MemoryEvent::Given { address, checked_in } => {
                if let Some(State::Live { owner, range, contents: Contents::Unwritten, .. }) = self.states.get(&address)
                    && Some(owner.context) != checked_in
                {
                    self.mark_written(range.clone());
                }
            }
            MemoryEvent::AllWritten => self.written_until = self.version,
            MemoryEvent::ContextEnded(context) => self.end_context(context),
        }
    }

    pub fn is_allocated(&self, address: u64) -> bool {
        self.allocations.contains_key(&address)
    }

    pub fn is_foreign(&self, address: u64) -> bool {
        self.states.get(&address) == Some(&State::Foreign)
    }

    fn add_allocation(&mut self, range: Range<u64>) {
        self.allocations.insert(range.start..range.end.next_multiple_of(ALIGNMENT), range.start);
    }

    fn free(&mut self, address: u64, size: Option<u64>, stays_mapped: bool) {
        let Some((known, _)) = self.allocations.get_key_value(&address) else { return };
        let range = size.map_or(known.clone(), |size| address..address.saturating_add(size.max(1)));
        self.allocations.remove(range.clone());
        let is_mapped = stays_mapped || size.is_none() && range.end - range.start < UNMAPPED_WHEN_FREED;
        match self.states.get(&address).and_then(State::owner) {
            Some(owner) if is_mapped => self.set(range, State::Vacant(owner)),
            _ => {
                self.set(range.clone(), State::Foreign);
                self.states.remove(range);
            }
        }
    }

    fn end_context(&mut self, context: u64) {
        let own = self.states.iter().filter(|(_, state)| state.owner().is_some_and(|owner| owner.context == context));
        for range in own.map(|(range, _)| range.clone()).collect::<Vec<_>>() {
            self.allocations.remove(range.start..range.end.next_multiple_of(ALIGNMENT));
            self.states.remove(range);
        }
        self.mirror.end_context(context);
    }

    fn follow_pool(&mut self, change: PoolChange, is_capturing: bool) {
        match change {
            PoolChange::Allocated(block) if block.pool == Pool::Nvtx => self.add_region(&block),
            PoolChange::Allocated(block) => self.add_block(&block, block.may_be_private || is_capturing),
            PoolChange::Freed { address, .. } => {
                if let Some(State::Live { owner, range, level: Level::Block, .. }) = self.states.get(&address).cloned()
                    && range.start == address
                {
                    self.set(range, State::Vacant(owner));
                }
            }
            PoolChange::Resized { address, size } => {
                if let Some(State::Live { owner, range, level: Level::Block, .. }) = self.states.get(&address).cloned()
                    && range.start == address
                {
                    self.set(range, State::Vacant(owner));
                    self.add_live(address..address.saturating_add(size), owner, Contents::Written, Level::Block);
                }
            }
            PoolChange::HeapRegistered { heap, address, size } => {
                let range = address..address.saturating_add(size);
                let is_inside = self.allocations.get_key_value(&address).is_some_and(|(all, _)| range.end <= all.end);
                if is_inside && address.is_multiple_of(M::GRANULE) {
                    self.heaps.insert(heap, range);
                    self.empty_heap(heap);
                }
            }
            PoolChange::HeapReset { heap } => self.empty_heap(heap),
            PoolChange::HeapUnregistered { heap } => self.open_heap(heap),
            PoolChange::Refused(_) | PoolChange::Typed { .. } => {}
        }
    }

    fn add_block(&mut self, block: &Block, is_lasting: bool) {
        let Some(owner) = self.states.get(&block.address).and_then(State::owner) else { return };
        let Range { start, end } = block.address..block.address + block.size;
        // The first block in an allocation shows that all of it is the pool's.
        let whole =
            self.states.overlapping(start..start + block.pool_size.max(1)).filter_map(|(_, state)| match state {
                State::Live { range, level: Level::Allocation, .. } => Some(range.clone()),
                _ => None,
            });
        for segment in whole.collect::<Vec<_>>() {
            self.set(segment, State::Vacant(owner));
        }
        if is_lasting {
            // A longer block may have been there, and may still be in a graph.
            self.add_live(start..end.next_multiple_of(M::GRANULE), owner, Contents::Written, Level::LastingBlock);
        } else {
            self.add_live(start..end, owner, Contents::Unwritten, Level::Block);
        }
    }

    fn add_region(&mut self, block: &Block) {
        let Some((&heap, bounds)) = block.heap.and_then(|heap| self.heaps.get_key_value(&heap)) else { return };
        let range = block.address..block.address.saturating_add(block.size);
        let is_inside = bounds.start <= range.start && range.end <= bounds.end;
        match self.states.get_key_value(&range.start) {
            Some((free, &State::Vacant(owner)))
                if is_inside && range.end <= free.end && range.start.is_multiple_of(M::GRANULE) =>
            {
                // The pool may have filled the region before describing it.
                self.add_live(range, owner, Contents::Written, Level::Block);
            }
            // A granule has room for only one region, at its start.
            _ => self.open_heap(heap),
        }
    }

    fn empty_heap(&mut self, heap: HeapId) {
        if let Some(range) = self.heaps.get(&heap).cloned()
            && let Some(owner) = self.states.get(&range.start).and_then(State::owner)
        {
            // What follows the heap may share its last granule.
            self.set(range.start..range.end / M::GRANULE * M::GRANULE, State::Vacant(owner));
        }
    }

    /// Stops following a heap's regions.
    fn open_heap(&mut self, heap: HeapId) {
        if let Some(range) = self.heaps.remove(&heap).filter(|range| self.is_allocated(range.start))
            && let Some(owner) = self.states.get(&range.start).and_then(State::owner)
        {
            self.add_live(
                range.start..range.end.next_multiple_of(M::GRANULE),
                owner,
                Contents::Written,
                Level::LastingBlock,
            );
        }
    }

    fn add_live(&mut self, range: Range<u64>, owner: Owner, contents: Contents, level: Level) {
        let contents = if owner.is_managed { Contents::Written } else { contents };
        self.set(range.clone(), State::Live { owner, range, version: self.version + 1, contents, level });
    }

    fn set(&mut self, range: Range<u64>, state: State) {
        if !range.is_empty() {
            self.version += 1;
            self.mirror.set(&range, &state, self.version);
            self.states.insert(range, state);
        }
    }

    fn mark_written(&mut self, written: Range<u64>) {
        let Some(State::Live { owner, range, version, contents: Contents::Unwritten, level }) =
            self.states.get(&written.start).filter(|_| !written.is_empty()).cloned()
        else {
            return;
        };
        self.version += 1;
        self.mirror.mark_written(owner.context, &written, self.version);
        // An object that is written whole is never marked again. But a block may have been put inside it.
        if written == range && self.states.get_key_value(&range.start).is_some_and(|(piece, _)| *piece == range) {
            self.states.insert(written, State::Live { owner, range, version, contents: Contents::Written, level });
        }
    }
}
