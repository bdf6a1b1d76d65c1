//! Stores objects by id, and reuses the slots of those that nothing refers to any more.
//!
//! A graph or an uploaded pointer can outlive its memory by any length of time, and a finding must still say who freed
//! that memory. So an expired object is not removed at once: a sweep removes the expired ones that nobody names.

use super::object::{Object, ObjectId};

/// The fewest objects that expire between two sweeps.
const MIN_SWEEP: usize = 1 << 14;
/// One vector of all objects would need their room twice while it grows.
const CHUNK: usize = 1 << 12;

#[derive(Default)]
pub struct Arena {
    /// A free slot has the id that its next object will get.
    chunks: Vec<Vec<Object>>,
    slots: usize,
    free: Vec<ObjectId>,
    expired: Vec<ObjectId>,
    /// Grows with the cost of the last sweep, so that sweeping takes constant time for each object.
    sweep_at: usize,
}

impl Arena {
    pub fn insert(&mut self, object: Object) -> ObjectId {
        if let Some(id) = self.free.pop() {
            self.chunks[id.slot() / CHUNK][id.slot() % CHUNK] = Object { id, ..object };
            return id;
        }
        let id = ObjectId { slot: self.slots as u32, generation: 0 };
        self.slots += 1;
        self.chunks.resize_with(self.slots.div_ceil(CHUNK), Vec::new);
        self.chunks[id.slot() / CHUNK].push(Object { id, ..object });
        id
    }

    pub fn get(&self, id: ObjectId) -> Option<&Object> {
        self.chunks.get(id.slot() / CHUNK)?.get(id.slot() % CHUNK).filter(|object| object.id == id)
    }

    pub fn get_mut(&mut self, id: ObjectId) -> Option<&mut Object> {
        self.chunks.get_mut(id.slot() / CHUNK)?.get_mut(id.slot() % CHUNK).filter(|object| object.id == id)
    }

    /// Every object, including the dead ones whose slots have not been used again.
    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.chunks.iter().flatten()
    }

    /// Notes that no address or handle leads to the object any more, so that a sweep may remove it.
    pub fn expire(&mut self, id: ObjectId) {
        self.expired.push(id);
    }

    pub fn needs_sweep(&self) -> bool {
        self.expired.len() >= self.sweep_at.max(MIN_SWEEP)
    }

    /// Removes every expired object that is not among `in_use`.
    pub fn sweep(&mut self, in_use: impl Iterator<Item = ObjectId>) {
        let (mut is_used, mut visited) = (vec![false; self.slots], 0);
        for id in in_use {
            is_used[id.slot()] = true;
            visited += 1;
        }
        for id in self.expired.extract_if(.., |id| !is_used[id.slot()]) {
            let next = ObjectId { generation: id.generation.wrapping_add(1), ..id };
            self.chunks[id.slot() / CHUNK][id.slot() % CHUNK].id = next;
            self.free.push(next);
        }
        self.sweep_at = self.expired.len() + MIN_SWEEP.max(visited / 8);
    }
}
