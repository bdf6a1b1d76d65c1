//! Bounds the memory of communicators that all the ranks in a run have left, and whose other ranks are elsewhere.

use rustc_hash::FxHashSet;
use std::collections::VecDeque;

/// A weight is a number of collectives. A communicator itself takes about as much memory as `OWN_WEIGHT` of them.
const MAX_WEIGHT: usize = 1 << 16;
const OWN_WEIGHT: usize = 32;
const MAX_DROPPED: usize = 1 << 18;

#[derive(Default)]
pub struct Closed {
    /// The ids of the closed communicators that are still in memory, oldest first, each with its weight.
    kept: VecDeque<(u64, usize)>,
    weight: usize,
    dropped: FxHashSet<u64>,
}

impl Closed {
    pub fn add(&mut self, communicator: u64, collectives: usize) {
        self.kept.push_back((communicator, OWN_WEIGHT + collectives));
        self.weight += OWN_WEIGHT + collectives;
    }

    /// Removes and returns the oldest communicator, if they weigh too much together.
    pub fn take_excess(&mut self) -> Option<u64> {
        let (communicator, weight) = self.kept.pop_front_if(|_| self.weight > MAX_WEIGHT)?;
        self.weight -= weight;
        Some(communicator)
    }

    pub fn note_dropped(&mut self, communicator: u64) {
        // NCCL makes a communicator only once all its ranks have asked for it, so none joins one that is this old.
        if self.dropped.len() == MAX_DROPPED {
            self.dropped.clear();
        }
        self.dropped.insert(communicator);
    }

    pub fn was_dropped(&self, communicator: u64) -> bool {
        self.dropped.contains(&communicator)
    }
}
