//! The heaps that a program has registered through NVTX: the ranges from which its own pools cut their blocks.

use super::object::ObjectId;
use crate::model::site::CallSite;
use cutrace_wire::pool::HeapId;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub struct Heap {
    pub range: Range<u64>,
    pub registered_by: CallSite,
    pub live_blocks: BTreeSet<ObjectId>,
}

#[derive(Default)]
pub struct Heaps(BTreeMap<HeapId, Heap>);

impl Heaps {
    pub fn add(&mut self, id: HeapId, range: Range<u64>, registered_by: CallSite) {
        self.0.insert(id, Heap { range, registered_by, live_blocks: BTreeSet::new() });
    }

    pub fn remove(&mut self, id: HeapId) -> Option<Heap> {
        self.0.remove(&id)
    }

    pub fn get(&self, id: HeapId) -> Option<&Heap> {
        self.0.get(&id)
    }

    pub fn get_mut(&mut self, id: HeapId) -> Option<&mut Heap> {
        self.0.get_mut(&id)
    }

    /// The heaps that have `address` in them, newest first.
    pub fn around(&self, address: u64) -> impl Iterator<Item = &Heap> {
        self.0.values().rev().filter(move |heap| heap.range.contains(&address))
    }
}
