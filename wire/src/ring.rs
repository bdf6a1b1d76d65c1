//! A lock-free ring of 64-bit words, with one writer and one reader in different processes.
//!
//! The writer publishes whole records, so whatever the reader sees is complete even if the writer dies. The reader
//! trusts nothing in the shared memory, and copies words out before it looks at them.

use super::arch::prefetch_for_writing;
use super::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const LINE_WORDS: usize = 8;
/// The writer prefetches this far ahead of itself, which is more than the records of most launches take.
const PREPARED_WORDS: usize = 128;

/// A count of words since the ring was made, alone on its pair of cache lines.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Position(AtomicU64);

#[derive(Default)]
#[repr(C)]
pub struct Positions {
    written: Position,
    read: Position,
}

/// A view of a ring's memory. The length of `words` is a power of two.
#[derive(Clone, Copy)]
pub struct Ring<'a> {
    pub positions: &'a Positions,
    pub words: &'a [AtomicU64],
}

impl Ring<'_> {
    fn capacity(&self) -> u64 {
        self.words.len() as u64
    }

    #[inline(always)]
    fn word(&self, position: u64) -> &AtomicU64 {
        &self.words[(position & (self.capacity() - 1)) as usize]
    }
}

/// The writer's private state.
#[derive(Default)]
pub struct Writer {
    written: u64,
    /// The reader's position when last looked at. Looking costs a cache miss, so it is done only when this runs out.
    read: u64,
}

impl Writer {
    /// Publishes the record made of `head` and `rest`, or returns false if there is no room for it yet.
    #[inline(always)]
    pub fn try_push(&mut self, ring: Ring<'_>, head: &[u64], rest: impl ExactSizeIterator<Item = u64>) -> bool {
        let length = head.len() + rest.len();
        let (at, end) = ((self.written & (ring.capacity() - 1)) as usize, self.written + length as u64);
        if end - self.read > ring.capacity() && !self.has_room(ring, end) {
            return false;
        }
        if let Some(words) = ring.words.get(at..at + length) {
            let (first, second) = words.split_at(head.len());
            first.iter().zip(head).for_each(|(slot, word)| slot.store(*word, Relaxed));
            second.iter().zip(rest).for_each(|(slot, word)| slot.store(word, Relaxed));
            Self::prepare(words);
        } else {
            std::hint::cold_path();
            let words = head.iter().copied().chain(rest);
            (self.written..).zip(words).for_each(|(at, word)| ring.word(at).store(word, Relaxed));
        }
        ring.positions.written.0.store(end, Release);
        self.written = end;
        true
    }

    #[cold]
    fn has_room(&mut self, ring: Ring<'_>, end: u64) -> bool {
        self.read = ring.positions.read.0.load(Acquire).min(self.written);
        end - self.read <= ring.capacity()
    }

    /// Prefetches as many words as were just written, from further on in the ring. The reader's core still has those in its
    /// cache, and later records would stall on them.
    #[inline(always)]
    fn prepare(written: &[AtomicU64]) {
        for line in 0..written.len().div_ceil(LINE_WORDS) {
            let address = written.as_ptr().wrapping_add(PREPARED_WORDS + line * LINE_WORDS);
            prefetch_for_writing(address.addr());
        }
    }

    pub fn words_written(&self) -> u64 {
        self.written
    }
}

/// The reader's private state.
#[derive(Default)]
pub struct Reader {
    read: u64,
}

/// The writer's position is one that no writer could have stored.
#[derive(Debug, PartialEq, Eq)]
pub struct Overwritten;

impl Reader {
    /// Appends every published word to `out`, and gives their room back.
    pub fn drain(&mut self, ring: Ring<'_>, out: &mut Vec<u64>) -> Result<(), Overwritten> {
        let written = ring.positions.written.0.load(Acquire);
        let count = written.wrapping_sub(self.read);
        if count == 0 {
            return Ok(());
        }
        let intact = count <= ring.capacity();
        if intact {
            let (wrapped, first) = ring.words.split_at((self.read & (ring.capacity() - 1)) as usize);
            let first = &first[..first.len().min(count as usize)];
            for words in [first, &wrapped[..count as usize - first.len()]] {
                out.extend(words.iter().map(|word| word.load(Relaxed)));
            }
        }
        self.read = written;
        ring.positions.read.0.store(written, Release);
        if intact { Ok(()) } else { Err(Overwritten) }
    }
}
