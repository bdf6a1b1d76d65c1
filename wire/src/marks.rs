//! Progress marks: after launch `n`, its stream writes `n` to slot `n % SLOTS` of shared memory.
//!
//! The slots outlive the device and the program, so they say how far each stream had come at a fault.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// How many of the latest launches can be told apart.
pub const SLOTS: usize = 1 << 14;
/// Each live context registers a bank of its own, since a registration dies with its context.
pub const BANKS: usize = 16;

/// The driver registers whole pages, so no two banks may share one. On aarch64, a page may have this many bytes.
pub const LARGEST_PAGE: usize = 64 << 10;

#[repr(C, align(4096))]
pub struct Bank([AtomicU32; SLOTS]);

#[repr(C)]
pub struct Marks {
    pub banks: [Bank; BANKS],
    issued: AtomicU32,
}

fn slot(mark: u32) -> usize {
    mark as usize % SLOTS
}

impl Marks {
    /// A new mark, and its slot's offset in any bank.
    pub fn issue(&self) -> (u32, u64) {
        let mark = self.issued.fetch_add(1, Relaxed).wrapping_add(1);
        (mark, (slot(mark) * size_of::<u32>()) as u64)
    }

    pub fn latest(&self) -> u32 {
        self.issued.load(Relaxed)
    }

    /// The latest marks that no stream has reached. The device may still be writing, so they are read newest first.
    /// Otherwise a mark could look unreached although a later one of its stream is seen.
    pub fn unreached(&self) -> Vec<u32> {
        let latest = self.latest();
        let marks = (0..latest.min(SLOTS as u32)).map(|age| latest - age);
        marks.filter(|mark| self.banks.iter().all(|bank| bank.0[slot(*mark)].load(Acquire) != *mark)).collect()
    }
}
