//! A table that all threads share without a lock. It has a fixed size, and its values are never changed or freed.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// At most this many slots are tried for one key.
const MAX_PROBES: usize = 32;

pub struct Interned<T, const SLOTS: usize>([AtomicPtr<(u64, T)>; SLOTS]);

impl<T: Sync + 'static, const SLOTS: usize> Interned<T, SLOTS> {
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(ptr::null_mut()) }; SLOTS])
    }

    fn entry(&self, slot: usize) -> Option<&'static (u64, T)> {
        // SAFETY: a slot is null, or holds a box that is never freed.
        unsafe { self.0.get(slot)?.load(Acquire).as_ref() }
    }

    pub fn get(&self, slot: usize) -> Option<&'static T> {
        self.entry(slot).map(|(_, value)| value)
    }

    /// The slot of the value whose hash is `key`. `make` gives that value if it is new. `None` if there is no room.
    #[inline]
    pub fn slot_of(&self, key: u64, make: impl Fn() -> Option<T>) -> Option<usize> {
        let first = (key ^ key >> 32) as usize % SLOTS;
        for slot in (first..first + MAX_PROBES).map(|slot| slot % SLOTS) {
            if self.entry(slot).is_none() {
                self.offer(slot, (key, make()?));
            }
            if self.entry(slot)?.0 == key {
                return Some(slot);
            }
        }
        None
    }

    /// Fills the slot, unless another thread has been faster.
    #[cold]
    fn offer(&self, slot: usize, entry: (u64, T)) {
        let entry = Box::into_raw(Box::new(entry));
        if self.0[slot].compare_exchange(ptr::null_mut(), entry, AcqRel, Acquire).is_err() {
            // SAFETY: no other thread has seen the box.
            drop(unsafe { Box::from_raw(entry) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_keeps_its_values_and_takes_no_more() {
        let table = Interned::<u64, 2>::new();
        let find = |key, value| table.get(table.slot_of(key, || Some(value))?).copied();
        assert_eq!([find(0, 10), find(2, 20), find(4, 30), find(2, 40)], [Some(10), Some(20), None, Some(20)]);
    }
}
