//! A cache of the ids of stacks with Python's frames in them, by a hash of the native stack's id and those frames' addresses.
//!
//! A hash table's lines are cold at each lookup. But a program repeats its order, so each entry remembers which came after it.

use cutrace_wire::arch::prefetch_for_reading;
use rustc_hash::FxHashMap;

/// Keys go out of use whenever the interpreter frees some code, so a full cache is emptied.
const MAX_ENTRIES: usize = 1 << 16;

#[derive(Clone, Copy)]
struct Entry {
    key: u64,
    stack: u32,
    next: u32,
}

#[derive(Default)]
pub struct RecentStacks {
    all: Vec<Entry>,
    /// Indices of the last one used, and of the one that is expected next.
    last: u32,
    expected: u32,
    indices: FxHashMap<u64, u32>,
}

impl RecentStacks {
    #[inline(always)]
    pub fn get(&mut self, key: u64) -> Option<u32> {
        let is_expected = self.all.get(self.expected as usize).is_some_and(|entry| entry.key == key);
        let index = if is_expected { self.expected } else { self.search(key)? };
        let Entry { stack, next, .. } = self.all[index as usize];
        (self.last, self.expected) = (index, next);
        prefetch_for_reading(self.all.as_ptr().wrapping_add(next as usize).addr());
        Some(stack)
    }

    #[inline(never)]
    #[unsafe(link_section = ".text$hot")]
    fn search(&mut self, key: u64) -> Option<u32> {
        let index = *self.indices.get(&key)?;
        self.all[self.last as usize].next = index;
        Some(index)
    }

    pub fn insert(&mut self, key: u64, stack: u32) {
        if self.all.len() == MAX_ENTRIES {
            *self = Self::default();
        }
        let index = self.all.len() as u32;
        self.all.push(Entry { key, stack, next: index });
        self.all[self.last as usize].next = index;
        self.indices.insert(key, index);
        self.last = index;
    }
}
