//! Which block of a pool each address means.
//!
//! A dropped block keeps its addresses until the pool hands them out again, so that a stale pointer leads to it.

use super::address_map::AddressMap;
use super::arena::Arena;
use super::object::{Object, ObjectId};
use crate::model::site::Seq;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

/// Once this many others have been dropped after it, a block is no longer found by its address.
pub const MAX_DROPPED: usize = 1 << 15;

#[derive(Default)]
pub struct Blocks {
    addresses: AddressMap,
    /// By address and then by age. Two share an address only if one pool lies in a block of another.
    live: BTreeMap<(u64, Seq), ObjectId>,
    dropped: VecDeque<ObjectId>,
}

impl Blocks {
    #[inline(always)]
    pub fn at(&self, address: u64) -> Option<ObjectId> {
        self.addresses.get(address)
    }

    /// The blocks that an address in `range` leads to, alive or not.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = ObjectId> {
        self.addresses.overlapping(range)
    }

    /// The live blocks that start in `range`.
    pub fn live_in(&self, range: Range<u64>) -> impl DoubleEndedIterator<Item = ObjectId> {
        self.live.range((range.start, Seq::default())..(range.end, Seq::default())).map(|(_, id)| *id)
    }

    pub(super) fn add(&mut self, block: &Object) {
        self.live.insert((block.address, block.created_seq), block.id);
    }

    pub(super) fn remove(&mut self, block: &Object, arena: &mut Arena) {
        self.live.remove(&(block.address, block.created_seq));
        self.dropped.push_back(block.id);
        if self.dropped.len() > MAX_DROPPED
            && let Some(oldest) = self.dropped.pop_front().and_then(|id| arena.get(id).copied())
        {
            self.unlist(&oldest);
            arena.expire(oldest.id);
        }
    }

    /// Makes the block's addresses lead to it.
    pub fn list(&mut self, block: &Object) {
        self.addresses.insert(block.pool_range(), block.id);
    }

    /// Makes the addresses that still lead to the block lead to its segment.
    pub fn unlist(&mut self, block: &Object) {
        self.addresses.remove_object(block.pool_range(), block.id);
    }

    pub fn unlist_range(&mut self, range: Range<u64>) {
        self.addresses.remove(range);
    }
}
