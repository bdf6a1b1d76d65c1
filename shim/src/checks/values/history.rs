//! Learns which of a kernel's pointers it only reads, where its signature does not say, in order to scan less.

use cutrace_wire::values::Digest;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// Scanning a smaller tensor costs little more than the scan's launch.
pub const LEAST_BYTES: u64 = 2 << 20;
/// A slot is believed to be only read once this many launches have left its tensor as it was.
const CONVINCING: u32 = 3;
/// Even then, one launch in this many is scanned.
const RECHECK_EVERY: u32 = 16;

/// What launches of one kernel have done to the tensors at one place in its parameters.
#[derive(Default)]
pub struct SlotHistory {
    has_written: AtomicBool,
    unchanged: AtomicU32,
    launches: AtomicU32,
}

/// The hash in a tensor's latest digest, or 0.
pub type LastHash = Arc<AtomicU64>;

/// An operand of a scan that has not reported yet.
pub struct Observation {
    /// Its place among the scan's digests.
    pub index: usize,
    pub last_hash: LastHash,
    /// One for each slot that holds a pointer to it.
    pub slots: Vec<Arc<SlotHistory>>,
}

impl SlotHistory {
    pub fn note_write(&self) {
        self.has_written.store(true, Relaxed);
    }

    /// Whether this launch can do without a scan of the slot's tensor.
    pub fn may_skip(&self) -> bool {
        !self.has_written.load(Relaxed)
            && self.unchanged.load(Relaxed) >= CONVINCING
            && !(self.launches.fetch_add(1, Relaxed) + 1).is_multiple_of(RECHECK_EVERY)
    }
}

impl Observation {
    pub fn conclude(self, digests: &[Digest]) {
        let Some(digest) = digests.get(self.index) else { return };
        match self.last_hash.swap(digest.hash, Relaxed) {
            0 => {}
            before if before == digest.hash => {
                self.slots.iter().for_each(|slot| _ = slot.unchanged.fetch_add(1, Relaxed))
            }
            _ => self.slots.iter().for_each(|slot| slot.note_write()),
        }
    }
}
