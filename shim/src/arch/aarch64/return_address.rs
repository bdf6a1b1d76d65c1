//! The form in which a frame keeps its return address.

use super::instruction::BYTES;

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
