//! What kernels are given in a process with several contexts, where it may be another context's memory.

use crate::os::sync::lock;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

const MAX_GIVEN: usize = 1 << 14;

#[derive(Default)]
pub struct Peers {
    first_context: AtomicU64,
    has_several_contexts: AtomicBool,
    /// By context, what its kernels have been given since its last checked launch. A graph's kernels are among them.
    given: Mutex<FxHashMap<u64, FxHashSet<u64>>>,
}

impl Peers {
    /// `context` has allocated or launched. Returns whether another has done so too.
    pub fn note_context(&self, context: u64) -> bool {
        if ![0, self.first_context.load(Relaxed)].contains(&context)
            && self.first_context.compare_exchange(0, context, Relaxed, Relaxed).is_err_and(|first| first != context)
        {
            self.has_several_contexts.store(true, Relaxed);
        }
        self.has_several_contexts.load(Relaxed)
    }

    pub fn note_given(&self, context: u64, addresses: impl Iterator<Item = u64>) {
        if self.note_context(context) {
            let mut given = lock(&self.given);
            let given = given.entry(context).or_default();
            given.extend(addresses.take(MAX_GIVEN.saturating_sub(given.len())));
        }
    }

    pub fn take_given(&self, context: u64) -> FxHashSet<u64> {
        lock(&self.given).remove(&context).unwrap_or_default()
    }
}
