//! Which object each address leads to.

use super::object::ObjectId;
use rangemap::RangeMap;
use smallvec::SmallVec;
use std::cell::Cell;
use std::ops::Range;

const ANSWERS: usize = 61;

/// Programs pass the same few pointers again and again, so the latest answers are kept until the map changes.
pub struct AddressMap {
    ranges: RangeMap<u64, ObjectId>,
    /// Counts the changes to the map. It starts at 1, so that a default answer is out of date.
    version: u64,
    answers: [Cell<Answer>; ANSWERS],
}

#[derive(Clone, Copy, Default)]
struct Answer {
    version: u64,
    address: u64,
    object: Option<ObjectId>,
}

impl Default for AddressMap {
    fn default() -> Self {
        Self { ranges: RangeMap::new(), version: 1, answers: std::array::from_fn(|_| Cell::default()) }
    }
}

impl AddressMap {
    #[inline(always)]
    pub fn get(&self, address: u64) -> Option<ObjectId> {
        if self.ranges.is_empty() {
            return None;
        }
        let answer = self.answer(address).get();
        if (answer.version, answer.address) == (self.version, address) { answer.object } else { self.search(address) }
    }

    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = ObjectId> {
        (!range.is_empty()).then(|| self.ranges.overlapping(range)).into_iter().flatten().map(|(_, id)| *id)
    }

    pub fn insert(&mut self, range: Range<u64>, id: ObjectId) {
        if !range.is_empty() {
            self.version += 1;
            self.remember(range.start, Some(id));
            self.ranges.insert(range, id);
        }
    }

    pub fn remove(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.version += 1;
            self.ranges.remove(range);
        }
    }

    /// Removes what still leads to `id`, which lies within `range`.
    pub fn remove_object(&mut self, range: Range<u64>, id: ObjectId) {
        if !range.is_empty() {
            let pieces = self.ranges.overlapping(range).filter(|(_, found)| **found == id);
            for piece in pieces.map(|(piece, _)| piece.clone()).collect::<SmallVec<[_; 2]>>() {
                self.remove(piece);
            }
        }
    }

    fn search(&self, address: u64) -> Option<ObjectId> {
        let object = self.ranges.get(&address).copied();
        self.remember(address, object);
        object
    }

    fn remember(&self, address: u64, object: Option<ObjectId>) {
        self.answer(address).set(Answer { version: self.version, address, object });
    }

    /// Addresses are aligned to powers of two, which a prime divisor spreads.
    #[inline(always)]
    fn answer(&self, address: u64) -> &Cell<Answer> {
        &self.answers[address as usize % ANSWERS]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn no_answer_outlives_a_change(steps in prop::collection::vec((0..3u8, 0..90u64, 0..9u64, 0..4u32), 1..60)) {
            let (mut map, mut plain) = (AddressMap::default(), [None; 100]);
            for (action, start, length, slot) in steps {
                let range = if action == 2 { 0..100 } else { start..start + length };
                let id = ObjectId { slot, generation: 0 };
                match action {
                    0 => map.insert(range.clone(), id),
                    1 => map.remove(range.clone()),
                    _ => map.remove_object(range.clone(), id),
                }
                for old in &mut plain[range.start as usize..range.end as usize] {
                    *old = [Some(id), None, old.filter(|old| *old != id)][usize::from(action)];
                }
                prop_assert_eq!(Vec::from_iter((0..100).map(|address| map.get(address))), plain);
            }
        }
    }
}
