//! The number that all the ranks of a communicator have for it, in whichever traces they are.

use crate::model::calls::Call;
use rustc_hash::FxHashMap;
use siphasher::sip::SipHasher24;

/// Hashes `parts`. The result must never change, since the ranks of a job may be traced by different releases.
pub fn identity(parts: &[u64]) -> u64 {
    SipHasher24::new().hash(&Vec::from_iter(parts.iter().flat_map(|part| part.to_le_bytes())))
}

/// What tells the children of one communicator apart.
#[derive(Default)]
pub struct Children {
    /// How often the communicator has been split. All ranks agree on this, since every rank takes part in each split.
    pub splits: u64,
    /// How often each list of ranks has been excluded. Only the other ranks take part in such a shrink.
    shrinks: FxHashMap<u64, u64>,
}

impl Children {
    pub fn after_splits(splits: u64) -> Self {
        Self { splits, ..Self::default() }
    }

    /// The identity of what `call` has made of `parent`. A split must have been counted already.
    pub fn identify(&mut self, parent: u64, call: &Call) -> u64 {
        let (color, count) = (call.named("color").unwrap_or(u64::MAX), call.named("excluded").unwrap_or(0));
        let child = identity(&[parent, self.splits, color, count]);
        let mut excluded = Vec::from_iter(call.elements().map(|(_, rank)| rank));
        if excluded.is_empty() {
            return child;
        }
        excluded.sort_unstable();
        let list = identity(&excluded);
        let repeats = self.shrinks.entry(list).or_default();
        *repeats += 1;
        identity(&[child, list, *repeats])
    }
}
