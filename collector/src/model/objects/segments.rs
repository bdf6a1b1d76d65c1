//! How blocks enter and leave a process's objects, and which allocations are their segments.

use super::class::Class;
use super::object::{Object, ObjectId, Release};
use super::registry::Objects;
use cutrace_wire::api::Memory;
use cutrace_wire::pool::Pool;
use cutrace_wire::tensor::TensorType;
use std::ops::Range;

impl Objects {
    /// Adds a block. No address leads to it until `Blocks::list` is called.
    pub fn add_block(&mut self, object: Object) -> &Object {
        let id = self.arena.insert(object);
        self.blocks.add(&Object { id, ..object });
        if let Some(heap) = object.block.and_then(|block| self.heaps.get_mut(block.heap?)) {
            heap.live_blocks.insert(id);
        }
        &self[id]
    }

    /// Ends a block, and returns whether it was alive.
    pub fn end_block(&mut self, id: ObjectId, release: Release) -> bool {
        let Some(object) = self.arena.get_mut(id).filter(|object| object.is_alive()) else { return false };
        object.release = Some(release);
        let object = *object;
        self.blocks.remove(&object, &mut self.arena);
        if let Some(heap) = object.block.and_then(|block| self.heaps.get_mut(block.heap?)) {
            heap.live_blocks.remove(&id);
        }
        true
    }

    pub fn make_private(&mut self, id: ObjectId) {
        if let Some(block) = self.arena.get_mut(id).and_then(|object| object.block.as_mut()) {
            block.is_private = true;
        }
    }

    pub fn set_tensor(&mut self, id: ObjectId, tensor: TensorType) {
        if let Some(object) = self.arena.get_mut(id) {
            object.tensor = Some(tensor);
        }
    }

    pub fn live_blocks(&self) -> impl Iterator<Item = &Object> {
        self.blocks.live_in(0..u64::MAX).map(|id| &self[id])
    }

    /// The live allocation that has all of `range` in it. For a range over several mappings, the first of those.
    pub fn segment_around(&self, range: Range<u64>) -> Option<&Object> {
        let live = |address| self.allocation(address).filter(|object| object.is_alive());
        let is_mapping = |object: &Object| object.class == Class::Memory(Memory::Mapped);
        live(range.start).filter(|first| {
            range.end <= first.end() || is_mapping(first) && live(range.end - 1).is_some_and(is_mapping)
        })
    }

    pub fn mark_segment(&mut self, id: ObjectId, pool: Pool) {
        if let Some(object) = self.arena.get_mut(id) {
            object.segment_of = Some(pool);
        }
    }

    /// Marks the allocations under a block, with the physical memory and the reservation of each mapping.
    pub fn mark_segments(&mut self, range: Range<u64>, pool: Pool) {
        let mut address = range.start;
        while address < range.end
            && let Some(&Object { id, segment_of, .. }) = self.allocation(address)
        {
            if segment_of.is_none() {
                let reservation = self.at(Memory::Reserved, address).map(|reservation| reservation.id);
                for id in [Some(id), self.backing.get(&id).copied(), reservation].into_iter().flatten() {
                    self.mark_segment(id, pool);
                }
            }
            address = self[id].end().max(address + 1);
        }
    }

    /// Whether `range` is all of an NVTX heap, or all of an allocation that has such a pool's blocks in it.
    pub fn is_whole_heap(&self, range: &Range<u64>) -> bool {
        let is_whole = |it: &Object| it.segment_of == Some(Pool::Nvtx) && (it.address..it.end()) == *range;
        self.heaps.around(range.start).any(|heap| heap.range == *range)
            || self.allocation(range.start).is_some_and(is_whole)
    }

    /// Like `memory`, for a copy or a memset at `address`. A pool that clears or saves a whole heap means no one block.
    pub fn transferred(&self, address: u64, range: impl FnOnce() -> Option<Range<u64>>) -> Option<&Object> {
        let object = self.memory(address)?;
        let is_pools_own = object.block.is_some_and(|block| block.pool == Pool::Nvtx)
            && range().is_some_and(|range| self.is_whole_heap(&range) && range != object.pool_range());
        if is_pools_own { self.allocation(address) } else { Some(object) }
    }
}
