//! One entry point for each slot. They are assembled ahead of time, so making a hook writes no code.
//!
//! Every entry point puts a number in `r11` and jumps to `os::abi::common`.

use crate::binding::{SLOTS, Slot};
use crate::os::abi::{self, leaf_unwind_info};
use std::arch::naked_asm;

const THUNK_BYTES: usize = 16;
/// Numbers from here up are slots. Those below are the ids of exported calls.
pub const FIRST_SLOT: u32 = 1 << 16;

#[unsafe(naked)]
unsafe extern "C" fn thunks() {
    naked_asm!(
        leaf_unwind_info!(start),
        ".set .Lthunk_number, {first}",
        ".rept {count}",
        "movl $.Lthunk_number, %r11d",
        // A jump with a 32-bit distance, spelled out so that the assembler cannot shorten it.
        ".byte 0xe9",
        ".long {common} - . - 4",
        ".fill {padding}, 1, 0xcc",
        ".set .Lthunk_number, .Lthunk_number + 1",
        ".endr",
        leaf_unwind_info!(end),
        first = const FIRST_SLOT,
        count = const SLOTS,
        padding = const THUNK_BYTES - 11,
        common = sym abi::common,
        options(att_syntax),
    )
}

pub fn address(slot: Slot) -> usize {
    thunks as *const () as usize + THUNK_BYTES * usize::from(slot.0)
}
