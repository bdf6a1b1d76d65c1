//! The changes to the map of memory, in the form in which each stream applies them to the shadow.

use super::layout::{Action, Change, GRANULE};
use crate::checks::memory::event::Contents;
use crate::checks::memory::map::{MemoryMap, Mirror, State};
use std::collections::VecDeque;
use std::ops::Range;

/// A stream that is further behind than this gets the whole picture instead.
const LOG_LENGTH: usize = 8192;
/// Stands for a context that has ended.
const ENDED: u64 = u64::MAX;

/// The latest changes, each with its context, or with 0 for all. The last has the map's version.
#[derive(Default)]
pub struct ChangeLog(VecDeque<(u64, Change)>);

impl ChangeLog {
    fn append(&mut self, context: u64, change: Change) {
        if self.0.len() == LOG_LENGTH {
            self.0.pop_front();
        }
        self.0.push_back((context, change));
    }
}

impl Mirror for ChangeLog {
    const GRANULE: u64 = GRANULE;

    fn set(&mut self, range: &Range<u64>, state: &State, version: u64) {
        self.append(context_of(state), change_to(state, range, version));
    }

    fn mark_written(&mut self, context: u64, &Range { start, end }: &Range<u64>, version: u64) {
        self.append(context, Change { start, end, version, action: Action::MarkWritten });
    }

    /// The next context may have the same handle.
    fn end_context(&mut self, context: u64) {
        self.0.iter_mut().filter(|(owner, _)| *owner == context).for_each(|(owner, _)| *owner = ENDED);
    }
}

impl MemoryMap<ChangeLog> {
    /// What brings a shadow that has all changes up to the version `applied` up to date: the changes to the memory of its
    /// `context`, and those to the bounds in other contexts.
    pub fn changes(&mut self, context: u64, applied: u64) -> (Vec<Change>, Vec<Change>) {
        let (mut own, mut of_others) = (Vec::new(), Vec::new());
        let sort = |(owner, change): (u64, Change)| match owner {
            ENDED => {}
            _ if [0, context].contains(&owner) => own.push(change),
            _ => of_others.extend(only_bounds(change)),
        };
        let ChangeLog(log) = &self.mirror;
        if let Some(first) = log.len().checked_sub((self.version - applied) as usize) {
            log.range(first..).copied().for_each(sort);
        } else {
            // Some of the lost changes said what had been written.
            self.written_until = self.version;
            self.states
                .iter()
                .map(|(range, state)| (context_of(state), change_to(state, range, self.version)))
                .for_each(sort);
        }
        (own, of_others)
    }

    /// The live object at `address`, if it belongs to another context.
    pub fn others_object_at(&self, context: u64, address: u64) -> Option<Range<u64>> {
        match self.states.get(&address)? {
            State::Live { owner, range, .. } if owner.context != context => Some(range.clone()),
            // The object has been freed, or the address is just past its end.
            State::Vacant(owner) if owner.context != context => Some(address..address),
            _ => None,
        }
    }

    /// The present bounds of what other contexts have in `bytes`.
    pub fn others_bounds(&self, context: u64, bytes: Range<u64>) -> impl Iterator<Item = Change> {
        let others =
            self.states.overlapping(bytes).filter(move |(_, state)| ![0, context].contains(&context_of(state)));
        others.filter_map(|(range, state)| only_bounds(change_to(state, range, self.version)))
    }
}

fn context_of(state: &State) -> u64 {
    state.owner().map_or(0, |owner| owner.context)
}

/// A shadow does not learn what another context's kernels write.
fn only_bounds(change: Change) -> Option<Change> {
    match change.action {
        Action::MarkWritten => None,
        Action::AllowUnwritten => Some(Change { action: Action::AllowWritten, ..change }),
        _ => Some(change),
    }
}

/// `version` is for the states that have none of their own.
fn change_to(state: &State, &Range { start, end }: &Range<u64>, version: u64) -> Change {
    let (start, version, action) = match *state {
        State::Live { version, contents: Contents::Unwritten, .. } => (start, version, Action::AllowUnwritten),
        State::Live { version, .. } => (start, version, Action::AllowWritten),
        // The granule in which a neighbour ends has that neighbour's length.
        State::Vacant(_) => (start.next_multiple_of(GRANULE), version, Action::Forbid),
        State::Foreign => (start, version, Action::Untrack),
    };
    Change { start, end, version, action }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::memory::event::{MemoryEvent, Owner};
    use cutrace_wire::pool::{Block, HeapId, Pool, PoolChange};

    type Map = MemoryMap<ChangeLog>;

    const OWNER: Owner = Owner { context: 1, is_managed: false };
    const SEGMENT: u64 = 1 << 30;

    fn with_segment() -> Map {
        let mut map = Map::default();
        let range = SEGMENT..SEGMENT + 8192;
        map.follow(MemoryEvent::Allocated { range, padding: 0, owner: OWNER, contents: Contents::Unwritten });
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
    fn after(map: &mut Map, steps: impl IntoIterator<Item = PoolChange>) -> Vec<(Action, Range<u64>)> {
        let before = map.version;
        steps.into_iter().for_each(|change| map.follow(MemoryEvent::Pool { change, is_capturing: false }));
        map.changes(1, before).0.iter().map(|it| (it.action, it.start - SEGMENT..it.end - SEGMENT)).collect()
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
        let changes: Vec<_> = map.changes(1, 0).0.iter().map(|it| (it.action, it.start - SEGMENT)).collect();
        assert_eq!(changes, [(Action::AllowUnwritten, 0), (Action::Forbid, 128)]);
        assert_eq!(map.written_until, map.version);
        assert_eq!(map.changes(2, 0).0, []);
    }
}
