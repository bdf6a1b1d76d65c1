//! Confirms a stack without unwinding it.
//!
//! A walk that starts from the same return address and stack pointer, and finds the same words wherever it looks, must
//! end the same way. So the words that the last such walk depended on are kept, and only compared the next time.

use super::Registers;
use crate::peek::Peek;
use rustc_hash::FxHashMap;

const MAX_SHORTCUTS: usize = 2048;

/// What one walk depended on.
#[derive(Default)]
pub struct Witness {
    /// Addresses on the stack, and the word at each.
    words: Vec<(u64, u64)>,
    /// The frame pointer at the start, if it was used. In most frames it is just another register.
    first_frame_pointer: Option<u64>,
    /// Where the current frame pointer was loaded from, unless it is still the first.
    frame_pointer_slot: Option<u64>,
    /// 0 until the walk has been seen to its end.
    stack: u32,
}

impl Witness {
    fn clear(&mut self) {
        self.words.clear();
        (self.first_frame_pointer, self.frame_pointer_slot, self.stack) = (None, None, 0);
    }

    #[inline]
    pub fn read(&mut self, address: u64, word: u64) {
        self.words.push((address, word));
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
        if self.words.iter().all(|(address, _)| peek.is_on_stack(*address)) {
            self.stack = stack;
        }
    }

    #[inline]
    fn holds(&self, caller: Registers) -> bool {
        // SAFETY: `complete` saw each address between this same stack pointer and the end of this thread's stack.
        let differences =
            |all, &(address, word): &(u64, u64)| all | (unsafe { (address as *const u64).read_unaligned() } ^ word);
        self.stack != 0
            && self.first_frame_pointer.is_none_or(|first| first == caller.frame_pointer)
            && self.words.iter().fold(0, differences) == 0
    }
}

#[derive(Default)]
pub struct Shortcuts(FxHashMap<(u64, usize), Witness>);

impl Shortcuts {
    #[inline]
    pub fn confirm(&self, caller: Registers) -> Option<u32> {
        let witness = self.0.get(&(caller.return_address, caller.stack_pointer))?;
        witness.holds(caller).then_some(witness.stack)
    }

    /// An empty witness for a walk from `caller`.
    pub fn begin(&mut self, caller: Registers) -> &mut Witness {
        if self.0.len() == MAX_SHORTCUTS {
            self.0.clear();
        }
        let witness = self.0.entry((caller.return_address, caller.stack_pointer)).or_default();
        witness.clear();
        witness
    }
}
