//! Confirms a stack without unwinding it.
//!
//! A walk that starts from the same return address and stack pointer, and finds the same words wherever it looks, must
//! end the same way. So the words that the last few such walks depended on are kept, and only compared the next time.

use super::Registers;
use crate::peek::Peek;
use rustc_hash::FxHashMap;

const MAX_SHORTCUTS: usize = 2048;
const VALUE_BITS: u32 = 48;
/// How many stacks are kept that differ only further out.
const WAYS: usize = 4;
/// So many words are compared without a branch.
const LINE_WORDS: usize = 8;

/// What one walk depended on.
#[derive(Default)]
pub struct Witness {
    /// Each has a word's distance from the first stack pointer, in words, above the 48 bits of its value. A stack is
    /// confirmed when the caches are cold, so half the size is half the time.
    words: Vec<u64>,
    stack_pointer: u64,
    /// It read something that does not fit in `words`.
    is_unusable: bool,
    /// The frame pointer at the start, if it was used. In most frames it is just another register.
    first_frame_pointer: Option<u64>,
    /// Where the current frame pointer was loaded from, unless it is still the first.
    frame_pointer_slot: Option<u64>,
    /// 0 until the walk has been seen to its end.
    stack: u32,
}

impl Witness {
    fn restart(&mut self, caller: Registers) {
        self.words.clear();
        *self = Self {
            words: std::mem::take(&mut self.words),
            stack_pointer: caller.stack_pointer as u64,
            ..Self::default()
        };
    }

    #[inline]
    pub fn read(&mut self, address: u64, word: u64) {
        let packed = (address.wrapping_sub(self.stack_pointer) / 8) << VALUE_BITS | word;
        self.is_unusable |= self.unpack(packed) != (address, word);
        self.words.push(packed);
    }

    #[inline(always)]
    fn unpack(&self, packed: u64) -> (u64, u64) {
        (self.stack_pointer + (packed >> VALUE_BITS) * 8, packed & ((1 << VALUE_BITS) - 1))
    }

    #[inline]
    pub fn loaded_frame_pointer(&mut self, address: u64) {
        self.frame_pointer_slot = Some(address);
    }

    #[inline]
    pub fn used_frame_pointer(&mut self, value: u64) {
        match self.frame_pointer_slot {
            Some(address) => self.read(address, value),
            None => self.first_frame_pointer = Some(value),
        }
    }

    /// Makes it a shortcut to `stack`, if all that it read is in the live part of the thread's own stack.
    pub fn complete(&mut self, stack: u32, peek: &Peek) {
        if !self.is_unusable && self.words.iter().all(|packed| peek.is_on_stack(self.unpack(*packed).0)) {
            let padded = self.words.len().next_multiple_of(LINE_WORDS);
            self.words.resize(padded, self.words.last().copied().unwrap_or_default());
            self.stack = stack;
        }
    }

    #[inline]
    fn holds(&self, caller: Registers) -> bool {
        // While the words before it match, each word is an address, so its upper bits need no comparing.
        let differences = |all, packed: &u64| {
            let (address, _) = self.unpack(*packed);
            // SAFETY: `complete` saw each address between this same stack pointer and the end of this thread's stack.
            all | (unsafe { (address as *const u64).read_unaligned() } ^ packed)
        };
        self.stack != 0
            && self.first_frame_pointer.is_none_or(|first| first == caller.frame_pointer)
            && self
                .words
                .as_chunks::<LINE_WORDS>()
                .0
                .iter()
                .all(|line| line.iter().fold(0, differences) << (64 - VALUE_BITS) == 0)
    }
}

/// The latest walk comes first.
#[derive(Default)]
pub struct Shortcuts(FxHashMap<(u64, usize), [Witness; WAYS]>);

impl Shortcuts {
    #[inline]
    pub fn confirm(&self, caller: Registers) -> Option<u32> {
        let witnesses = self.0.get(&(caller.return_address, caller.stack_pointer))?;
        witnesses.iter().find(|witness| witness.holds(caller)).map(|witness| witness.stack)
    }

    /// An empty witness for a walk from `caller`.
    pub fn begin(&mut self, caller: Registers) -> &mut Witness {
        if self.0.len() == MAX_SHORTCUTS {
            self.0.clear();
        }
        let witnesses = self.0.entry((caller.return_address, caller.stack_pointer)).or_default();
        witnesses.rotate_right(1);
        witnesses[0].restart(caller);
        &mut witnesses[0]
    }
}
