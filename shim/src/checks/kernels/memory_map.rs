//! The host's picture of which device memory is in bounds, and the log of changes that each stream has to apply.

use super::layout::{Action, Change, GRANULE};
use super::news::{Contents, News, Owner};
use cutrace_wire::pool::{Block, HeapId, Pool, PoolChange};
use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;

/// A stream that is further behind than this gets the whole picture instead.
const LOG_LENGTH: usize = 8192;
/// The driver unmaps an allocation this large when it is freed, and anything may be put there next.
const UNMAPPED_WHEN_FREED: u64 = 2 << 20;
/// Allocations start at multiples of this.
const ALIGNMENT: u64 = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    Allocation,
    Block,
    /// A graph uses it by its address, long after it was dropped.
    LastingBlock,
}

#[derive(Clone, PartialEq, Eq)]
enum State {
    Live { owner: Owner, range: Range<u64>, version: u64, contents: Contents, level: Level },
    Forbidden(Owner),
    Foreign,
}

#[derive(Default)]
pub struct MemoryMap {
    states: RangeMap<u64, State>,
    /// The driver's own view, with the first address of each.
    allocations: RangeMap<u64, u64>,
    /// Those whose regions are followed.
    heaps: FxHashMap<HeapId, Range<u64>>,
    /// Each change with its context, or with 0 for all. The last has `version`.
    log: VecDeque<(u64, Change)>,
    /// The changes up to this version have left the log, and the device may lack some.
    lost_until: u64,
    pub version: u64,
    pub written_until: u64,
}

impl State {
    fn owner(&self) -> Option<Owner> {
        match self {
            Self::Live { owner, .. } | Self::Forbidden(owner) => Some(*owner),
            Self::Foreign => None,
        }
    }

    /// `version` is for the states that have none of their own.
    fn change(&self, range: &Range<u64>, version: u64) -> Change {
        let &Range { start, end } = range;
        match *self {
            Self::Live { version, contents: Contents::Unwritten, .. } => {
                Change { start, end, version, action: Action::AllowUnwritten }
            }
            Self::Live { version, .. } => Change { start, end, version, action: Action::AllowWritten },
            // The granule in which a neighbour ends has that one's length.
            Self::Forbidden(_) => {
                Change { start: start.next_multiple_of(GRANULE), end, version, action: Action::Forbid }
            }
            Self::Foreign => Change { start, end, version, action: Action::Untrack },
        }
    }
}

impl MemoryMap {
    pub fn follow(&mut self, news: News) {
        match news {
            News::Allocated { range, padding, owner, contents } => {
                self.add_allocation(range.start..range.end + padding);
                self.allow(range.clone(), owner, contents, Level::Allocation);
                self.set(range.end..range.end + padding, State::Forbidden(owner));
            }
            News::Held(range, owner) => {
                self.add_allocation(range.clone());
                self.set(range, State::Forbidden(owner));
            }
            News::Freed { address, size, stays_mapped } => self.free(address, size, stays_mapped),
            News::Foreign(range) if !self.is_allocated(range.start) => self.set(range, State::Foreign),
            News::Foreign(_) => {}
            News::Pool { change, is_capturing } => self.follow_pool(change, is_capturing),
            News::Written(range) => self.mark_written(range),
            News::Given { address, checked_in } => {
                if let Some(State::Live { owner, range, contents: Contents::Unwritten, .. }) = self.states.get(&address)
                    && Some(owner.context) != checked_in
                {
                    self.mark_written(range.clone());
                }
            }
            News::AllWritten => self.written_until = self.version,
            News::ContextEnded(context) => self.end_context(context),
        }
    }

    pub fn is_allocated(&self, address: u64) -> bool {
        self.allocations.contains_key(&address)
    }

    pub fn is_foreign(&self, address: u64) -> bool {
        self.states.get(&address) == Some(&State::Foreign)
    }

    /// What brings a shadow that has all changes up to the version `applied` up to date.
    pub fn changes(&mut self, context: u64, applied: u64) -> Vec<Change> {
        if applied >= self.lost_until {
            let newer = self.log.range(self.log.len() - (self.version - applied) as usize..);
            return newer.filter(|(owner, _)| [0, context].contains(owner)).map(|(_, change)| *change).collect();
        }
        // Some of the lost changes said what had been written.
        self.written_until = self.version;
        let own = self.states.iter().filter(|(_, state)| state.owner().is_none_or(|owner| owner.context == context));
        own.map(|(range, state)| state.change(range, self.version)).collect()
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
            Some(owner) if is_mapped => self.set(range, State::Forbidden(owner)),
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
        // The next context may have the same handle.
        self.log.iter_mut().filter(|(owner, _)| *owner == context).for_each(|(owner, _)| *owner = u64::MAX);
    }

    fn follow_pool(&mut self, change: PoolChange, is_capturing: bool) {
        match change {
            PoolChange::Allocated(block) if block.pool == Pool::Nvtx => self.add_region(&block),
            PoolChange::Allocated(block) => self.add_block(&block, block.may_be_private || is_capturing),
            PoolChange::Freed { address, .. } => {
                if let Some(State::Live { owner, range, level: Level::Block, .. }) = self.states.get(&address).cloned()
                    && range.start == address
                {
                    self.set(range, State::Forbidden(owner));
                }
            }
            PoolChange::Resized { address, size } => {
                if let Some(State::Live { owner, range, level: Level::Block, .. }) = self.states.get(&address).cloned()
                    && range.start == address
                {
                    self.set(range, State::Forbidden(owner));
                    self.allow(address..address.saturating_add(size), owner, Contents::Written, Level::Block);
                }
            }
            PoolChange::HeapRegistered { heap, address, size } => {
                let range = address..address.saturating_add(size);
                let is_inside = self.allocations.get_key_value(&address).is_some_and(|(all, _)| range.end <= all.end);
                if is_inside && address.is_multiple_of(GRANULE) {
                    self.heaps.insert(heap, range);
                    self.empty_heap(heap);
                }
            }
            PoolChange::HeapReset { heap } => self.empty_heap(heap),
            PoolChange::HeapUnregistered { heap } => self.open_heap(heap),
            PoolChange::Refused(_) => {}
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
            self.set(segment, State::Forbidden(owner));
        }
        if is_lasting {
            // A longer block may have been there, and may still be in a graph.
            self.allow(start..end.next_multiple_of(GRANULE), owner, Contents::Written, Level::LastingBlock);
        } else {
            self.allow(start..end, owner, Contents::Unwritten, Level::Block);
        }
    }

    fn add_region(&mut self, block: &Block) {
        let Some((&heap, bounds)) = block.heap.and_then(|heap| self.heaps.get_key_value(&heap)) else { return };
        let range = block.address..block.address.saturating_add(block.size);
        let is_inside = bounds.start <= range.start && range.end <= bounds.end;
        match self.states.get_key_value(&range.start) {
            Some((free, &State::Forbidden(owner)))
                if is_inside && range.end <= free.end && range.start.is_multiple_of(GRANULE) =>
            {
                // The pool may have filled it before it described it.
                self.allow(range, owner, Contents::Written, Level::Block);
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
            self.set(range.start..range.end / GRANULE * GRANULE, State::Forbidden(owner));
        }
    }

    /// Stops following a heap's regions.
    fn open_heap(&mut self, heap: HeapId) {
        if let Some(range) = self.heaps.remove(&heap).filter(|range| self.is_allocated(range.start))
            && let Some(owner) = self.states.get(&range.start).and_then(State::owner)
        {
            self.allow(range.start..range.end.next_multiple_of(GRANULE), owner, Contents::Written, Level::LastingBlock);
        }
    }

    fn allow(&mut self, range: Range<u64>, owner: Owner, contents: Contents, level: Level) {
        let contents = if owner.is_managed { Contents::Written } else { contents };
        self.set(range.clone(), State::Live { owner, range, version: self.version + 1, contents, level });
    }

    fn set(&mut self, range: Range<u64>, state: State) {
        if !range.is_empty() {
            self.append(state.owner().map_or(0, |owner| owner.context), state.change(&range, self.version + 1));
            self.states.insert(range, state);
        }
    }

    fn mark_written(&mut self, written: Range<u64>) {
        let Some(State::Live { owner, range, version, contents: Contents::Unwritten, level }) =
            self.states.get(&written.start).filter(|_| !written.is_empty()).cloned()
        else {
            return;
        };
        let Range { start, end } = written;
        self.append(owner.context, Change { start, end, version: self.version + 1, action: Action::MarkWritten });
        // Then it is never marked again. A block may have been put inside it since.
        if written == range && self.states.get_key_value(&start).is_some_and(|(piece, _)| *piece == range) {
            self.states.insert(written, State::Live { owner, range, version, contents: Contents::Written, level });
        }
    }

    fn append(&mut self, context: u64, change: Change) {
        if self.log.len() == LOG_LENGTH {
            self.log.pop_front();
            self.lost_until += 1;
        }
        self.log.push_back((context, change));
        self.version += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWNER: Owner = Owner { context: 1, is_managed: false };
    const SEGMENT: u64 = 1 << 30;

    fn with_segment() -> MemoryMap {
        let mut map = MemoryMap::default();
        let range = SEGMENT..SEGMENT + 8192;
        map.follow(News::Allocated { range, padding: 0, owner: OWNER, contents: Contents::Unwritten });
        map
    }

    fn block(pool: Pool, offset: u64, size: u64) -> Block {
        let (address, heap) = (SEGMENT + offset, (pool == Pool::Nvtx).then_some(HeapId(1)));
        Block { pool, address, size, pool_size: size, device: None, stream: None, heap, may_be_private: false }
    }

    fn freed(offset: u64) -> PoolChange {
        PoolChange::Freed { pool: Pool::PyTorch, address: SEGMENT + offset, heap: None }
    }

    /// The changes that `steps` make, as offsets in the segment.
    fn after(map: &mut MemoryMap, steps: impl IntoIterator<Item = PoolChange>) -> Vec<(Action, Range<u64>)> {
        let before = map.version;
        steps.into_iter().for_each(|change| map.follow(News::Pool { change, is_capturing: false }));
        map.changes(1, before).iter().map(|it| (it.action, it.start - SEGMENT..it.end - SEGMENT)).collect()
    }

    #[test]
    fn the_first_block_gives_its_segment_to_the_pool() {
        let steps = [0, 512].map(|offset| PoolChange::Allocated(block(Pool::PyTorch, offset, 100)));
        assert_eq!(
            after(&mut with_segment(), steps.into_iter().chain([freed(0), freed(0)])),
            [
                (Action::Forbid, 0..8192),
                (Action::AllowUnwritten, 0..100),
                (Action::AllowUnwritten, 512..612),
                (Action::Forbid, 0..100)
            ]
        );
    }

    #[test]
    fn a_block_of_a_graph_stays_in_bounds_after_its_drop() {
        let private = PoolChange::Allocated(Block { may_be_private: true, ..block(Pool::PyTorch, 0, 100) });
        assert_eq!(after(&mut with_segment(), [private, freed(0)])[1..], [(Action::AllowWritten, 0..128)]);
    }

    #[test]
    fn a_region_that_shares_a_granule_opens_its_heap() {
        let mut map = with_segment();
        after(&mut map, [PoolChange::HeapRegistered { heap: HeapId(1), address: SEGMENT, size: 4096 }]);
        let regions = [0, 16, 1024].map(|offset| PoolChange::Allocated(block(Pool::Nvtx, offset, 16)));
        assert_eq!(after(&mut map, regions), [(Action::AllowWritten, 0..16), (Action::AllowWritten, 0..4096)]);
    }

    #[test]
    fn a_stream_that_is_far_behind_gets_the_whole_picture_and_trusts_what_is_there() {
        let mut map = with_segment();
        let allocated = PoolChange::Allocated(block(Pool::PyTorch, 0, 100));
        for _ in 0..LOG_LENGTH {
            after(&mut map, [allocated, freed(0)]);
        }
        after(&mut map, [allocated]);
        assert_eq!(map.written_until, 0);
        let changes: Vec<_> = map.changes(1, 0).iter().map(|it| (it.action, it.start - SEGMENT)).collect();
        assert_eq!(changes, [(Action::AllowUnwritten, 0), (Action::Forbid, 128)]);
        assert_eq!(map.written_until, map.version);
        assert_eq!(map.changes(2, 0), []);
    }
}
