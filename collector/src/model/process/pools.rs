//! What pools allocate and drop. A block is an object like any other, inside the allocation that is its segment.

use crate::model::change::Change;
use crate::model::driver_calls::Device;
use crate::model::objects::{Block, Cause, Class, Object, ObjectId, Objects, Release};
use crate::model::observations::{BadRegion, DeviceReport};
use crate::model::site::{CallSite, Seq};
use cutrace_wire::api::Memory;
use cutrace_wire::pool::{self, HeapId, Pool, PoolChange};
use std::ops::Range;

/// Applies what one record does to blocks.
pub struct Pools<'a> {
    pub objects: &'a mut Objects,
    pub device: &'a mut Device,
    pub changes: &'a mut Vec<Change>,
    pub site: CallSite,
    pub seq: Seq,
}

impl Pools<'_> {
    pub fn apply(&mut self, change: PoolChange) {
        match change {
            PoolChange::Allocated(block) => _ = self.allocate(block),
            PoolChange::Freed { pool, address, heap } => match self.find(pool, address, heap) {
                Some(id) => self.drop_block(id),
                None if pool == Pool::Nvtx => self.report(BadRegion::NeverRegistered { address }),
                None => {}
            },
            PoolChange::Refused(refusal) => {
                self.device.reports.push(DeviceReport::Refused { site: self.site, refusal });
            }
            PoolChange::Typed { pool, address, tensor } => {
                if let Some(id) = self.find(pool, address, None) {
                    self.objects.set_tensor(id, tensor);
                }
            }
            PoolChange::Resized { address, size } => self.resize(address, size),
            PoolChange::HeapRegistered { heap, address, size } => {
                self.objects.heaps.add(heap, address..address.saturating_add(size), self.site);
            }
            PoolChange::HeapReset { heap } => self.empty_heap(heap),
            PoolChange::HeapUnregistered { heap } => {
                self.empty_heap(heap);
                if let Some(heap) = self.objects.heaps.remove(heap) {
                    // It is ordinary memory again, or a part of the block that it was in.
                    let in_range = self.objects.blocks.overlapping(heap.range).map(|id| self.objects[id]);
                    for block in in_range.filter(|block| !block.is_alive()).collect::<Vec<_>>() {
                        self.objects.blocks.unlist(&block);
                    }
                }
            }
        }
    }

    /// A segment has been released, and its blocks end with it.
    pub fn end_segment(&mut self, segment: &Object) {
        let range = segment.address..segment.end();
        let cause = segment.release.map_or(Cause::Explicit, |release| release.cause);
        self.end_blocks_in(range.clone(), cause);
        self.device.history.dropped_blocks.forget(range);
    }

    fn end_blocks_in(&mut self, range: Range<u64>, cause: Cause) {
        for id in self.objects.blocks.live_in(range.clone()).collect::<Vec<_>>() {
            self.end(id, cause);
        }
        self.objects.blocks.unlist_range(range);
    }

    fn allocate(&mut self, given: pool::Block) -> ObjectId {
        let pool::Block { pool, address, size, heap, stream, may_be_private, .. } = given;
        let pool_size = given.pool_size.max(size);
        let range = address..address.saturating_add(pool_size);
        let segment = self.objects.segment_around(range.clone()).copied();
        let is_valid = self.fits_heap(heap, &range) & self.make_room(&given, &range);
        if segment.is_none() && pool == Pool::Nvtx && is_valid && self.objects.live_memory(address).is_some() {
            self.report(BadRegion::OutsideAllocation { region: range.clone() });
        }
        let is_outer = |other: &Object| other.is_alive() || other.block.is_some_and(|block| block.is_nested);
        let outer = self.objects.blocks.overlapping(range.clone()).find(|id| is_outer(&self.objects[*id]));

        let class = match segment.map(|segment| segment.class) {
            Some(Class::Memory(Memory::Mapped | Memory::StreamOrdered)) => Class::Memory(Memory::Device),
            Some(class) => class,
            None => Class::Memory(Memory::Alias),
        };
        let mut object = Object::new(class, address, self.site, self.seq);
        object.size = size;
        object.parent = segment.map(|segment| segment.id);
        object.context = segment.map_or(0, |segment| segment.context);
        object.device = given.device.or(segment.and_then(|segment| segment.device));
        let is_nested = outer.is_some();
        let is_captured = stream.is_some_and(|handle| self.device.captures.is_capturing_handle(handle));
        object.block =
            Some(Block { pool, pool_size, stream, heap, is_private: may_be_private, is_captured, is_nested });
        let object = *self.objects.add_block(object);
        if segment.is_some() && is_valid {
            match outer {
                Some(outer) if self.objects[outer].is_alive() => self.objects.mark_segment(outer, pool),
                _ => self.objects.mark_segments(range, pool),
            }
            self.objects.blocks.list(&object);
        }
        self.device.contents.add(object.id, false);
        if may_be_private {
            // Graphs write such memory by its address, whichever block is there.
            self.device.contents.expose(object.id);
        }
        self.changes.push(Change::Created(object.id));
        object.id
    }

    fn fits_heap(&mut self, heap: Option<HeapId>, region: &Range<u64>) -> bool {
        let problem = match heap.map(|heap| self.objects.heaps.get(heap)) {
            Some(None) => BadRegion::UnknownHeap,
            Some(Some(heap)) if region.start < heap.range.start || region.end > heap.range.end => {
                BadRegion::OutsideHeap { region: region.clone(), heap: heap.range.clone(), by: heap.registered_by }
            }
            _ => return true,
        };
        self.report(problem);
        false
    }

    /// Deals with the live blocks in the way of a new one. Returns whether the new one can be checked.
    fn make_room(&mut self, new: &pool::Block, range: &Range<u64>) -> bool {
        let is_in_the_way = |old: &Object| {
            let is_inside = old.address <= range.start && range.end <= old.pool_range().end;
            let is_other_pool = old.block.is_some_and(|old| (old.pool, old.heap) != (new.pool, new.heap));
            old.is_alive() && !(is_inside && is_other_pool)
        };
        let overlapped = self.objects.blocks.overlapping(range.clone()).map(|id| self.objects[id]);
        let in_the_way: Vec<_> = overlapped.filter(is_in_the_way).collect();
        if new.pool != Pool::Nvtx {
            // The pool has taken those back in a way that it does not report.
            in_the_way.iter().for_each(|old| self.replace(old.id));
            return true;
        }
        // Either of the two may be the wrong one, so neither is checked.
        in_the_way.iter().for_each(|old| self.objects.blocks.unlist(old));
        if let Some(other) = in_the_way.first() {
            self.report(BadRegion::Overlaps { region: range.clone(), other: Box::new(*other) });
        }
        in_the_way.is_empty()
    }

    fn find(&self, pool: Pool, address: u64, heap: Option<HeapId>) -> Option<ObjectId> {
        let is_meant = |block: Block| block.pool == pool && (heap.is_none() || block.heap == heap);
        let mut there = self.objects.blocks.live_in(address..address.saturating_add(1));
        there.rfind(|id| self.objects[*id].block.is_some_and(is_meant))
    }

    fn drop_block(&mut self, id: ObjectId) {
        let Device { history, order, .. } = &mut *self.device;
        let users: Vec<_> = history.users(id).filter(|it| !order.is_finished(it.position)).cloned().collect();
        self.end(id, Cause::Explicit);
        let object = self.objects[id];
        let Some(block) = object.block else { return };
        if object.segment_of.is_some() {
            self.end_blocks_in(object.pool_range(), Cause::Explicit);
            self.objects.blocks.list(&object);
        }
        // Without a heap, nothing says that the memory around the region belongs to a pool.
        if block.is_private || block.pool == Pool::Nvtx && block.heap.is_none() {
            self.objects.blocks.unlist(&object);
        } else {
            self.device.history.dropped_blocks.add(object, users, &self.device.order);
        }
    }

    /// Ends a block whose memory lives on as another, so that a graph which has its address is still right.
    fn replace(&mut self, id: ObjectId) {
        self.objects.make_private(id);
        self.end(id, Cause::Explicit);
        let object = self.objects[id];
        self.objects.blocks.unlist(&object);
    }

    fn end(&mut self, id: ObjectId, cause: Cause) {
        if self.objects.end_block(id, Release { site: self.site, cause, seq: self.seq }) {
            self.device.remove(&self.objects[id]);
            self.changes.push(Change::Gone(id));
        }
    }

    fn resize(&mut self, address: u64, size: u64) {
        let Some(old) = self.find(Pool::Nvtx, address, None) else {
            return self.report(BadRegion::NeverRegistered { address });
        };
        let heap = self.objects[old].block.and_then(|block| block.heap);
        self.replace(old);
        let (pool, pool_size) = (Pool::Nvtx, size);
        let block =
            pool::Block { pool, address, size, pool_size, device: None, stream: None, heap, may_be_private: false };
        let new = self.allocate(block);
        // It has the old one's contents.
        self.device.contents.expose(new);
    }

    fn empty_heap(&mut self, heap: HeapId) {
        match self.objects.heaps.get_mut(heap) {
            Some(heap) => std::mem::take(&mut heap.live_blocks).into_iter().for_each(|id| self.drop_block(id)),
            None => self.report(BadRegion::UnknownHeap),
        }
    }

    fn report(&mut self, problem: BadRegion) {
        self.device.reports.push(DeviceReport::BadRegion { site: self.site, problem });
    }
}
