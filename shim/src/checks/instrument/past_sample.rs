//! The launches that a warm program repeats, which need only be counted.
//!
//! A framework empties the caches between two launches. A lookup here costs one cache miss, against about six in
//! `Selection`.

use rustc_hash::FxBuildHasher;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const SLOTS: usize = 2048;

/// A hash of a launch, and of how often the set had been cleared.
#[derive(Clone, Copy)]
pub struct LaunchKey(u64);

/// A set that takes no lock. A launch may push another out of it.
pub struct PastSample {
    clearings: AtomicU64,
    slots: Box<[AtomicU64; SLOTS]>,
}

impl PastSample {
    pub fn new() -> Self {
        Self { clearings: 0.into(), slots: Box::new([const { AtomicU64::new(0) }; SLOTS]) }
    }

    /// A key lasts until the next [`Self::clear`]. So it must be taken before the facts that lead to [`Self::insert`].
    #[inline]
    pub fn key(&self, launch: impl Hash) -> LaunchKey {
        // An empty slot is 0.
        LaunchKey(FxBuildHasher.hash_one((self.clearings.load(Acquire), launch)).max(1))
    }

    #[inline]
    pub fn contains(&self, key: LaunchKey) -> bool {
        self.slot(key).load(Relaxed) == key.0
    }

    pub fn insert(&self, key: LaunchKey) {
        self.slot(key).store(key.0, Relaxed);
    }

    pub fn clear(&self) {
        self.clearings.fetch_add(1, Release);
    }

    #[inline]
    fn slot(&self, key: LaunchKey) -> &AtomicU64 {
        &self.slots[key.0 as usize % SLOTS]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_only_what_was_inserted_since_it_was_cleared() {
        let set = PastSample::new();
        let has = |launch: u64| set.contains(set.key(launch));
        assert!(!has(0));
        set.insert(set.key(7u64));
        assert_eq!(Vec::from_iter((0..100_000).filter(|launch| has(*launch))), [7]);
        let early = set.key(8u64);
        set.clear();
        set.insert(early);
        assert!(!has(7) && !has(8));
    }
}
