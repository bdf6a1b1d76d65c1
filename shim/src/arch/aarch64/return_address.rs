//! Where a frame keeps its return address, and in what form.

use super::instruction::BYTES;

/// Each function saves the link register where it likes: this far from its caller's stack pointer.
#[derive(Clone, Copy)]
pub struct ReturnSlot(pub(super) i32);

impl ReturnSlot {
    #[inline(always)]
    pub fn address(self, callers_stack_pointer: u64) -> u64 {
        callers_stack_pointer.wrapping_add_signed(self.0.into())
    }
}

/// The address in a saved word. With pointer authentication, the bits above an address hold its signature.
#[inline(always)]
pub fn without_signature(mut word: u64) -> u64 {
    // SAFETY: this is `xpaclri`, which changes only that register. A processor without the feature ignores it.
    unsafe { std::arch::asm!("hint #7", inout("lr") word, options(nomem, nostack, pure, preserves_flags)) };
    word
}

/// The address under which the system unwinder lists a frame. It does not add 1 to that of an interrupted instruction.
pub fn as_system_lists(return_address: u64) -> u64 {
    return_address & !(BYTES as u64 - 1)
}
