//! The arguments and the caller of a hooked call, where the entry point has left them on this thread's stack.

use crate::os::abi::{self, Spill};
use crate::stack::Registers;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Frame(*const Spill);

impl Frame {
    /// Argument word `index`, which the table says that the call has.
    #[inline]
    pub fn word(self, index: usize) -> u64 {
        self.at(abi::position(index))
    }

    /// The same, for a word whose [`abi::position`] is known.
    #[inline]
    pub fn at(self, position: usize) -> u64 {
        // Volatile, because a wider load would stall on the narrow stores that have just put these words there.
        // SAFETY: this is part of the thread's stack.
        unsafe { self.0.cast::<u64>().add(position).read_volatile() }
    }

    #[inline]
    pub fn caller(self) -> Registers {
        // SAFETY: this is part of the thread's stack.
        let Spill { frame_pointer, return_address, .. } = unsafe { self.0.read() };
        Registers { return_address, frame_pointer, stack_pointer: self.0 as usize + size_of::<Spill>() }
    }
}
