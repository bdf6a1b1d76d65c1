//! The entry point, and Arm's procedure call standard.
//!
//! No hooked function takes a floating-point argument or returns a struct, so integer words are all there is to forward.

pub const REGISTER_WORDS: usize = 8;

/// What the entry point leaves on the stack. The caller's stack arguments follow.
#[repr(C)]
pub struct SavedRegisters {
    registers: [u64; REGISTER_WORDS],
    pub frame_pointer: u64,
    pub return_address: u64,
}

/// Where argument word `index` is, in words from the start of the [`SavedRegisters`].
#[inline]
pub fn position(index: usize) -> usize {
    if index < REGISTER_WORDS { index } else { index + size_of::<SavedRegisters>() / 8 - REGISTER_WORDS }
}

/// Assembly that begins a frame with the [`SavedRegisters`], reloads the arguments from it, or ends it.
macro_rules! saved_registers {
    (push) => {
        "stp x29, x30, [sp, #-16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x29, -16
        .cfi_offset x30, -8
        mov x29, sp
        .cfi_def_cfa_register x29
        stp x0, x1, [sp, #-64]!
        stp x2, x3, [sp, #16]
        stp x4, x5, [sp, #32]
        stp x6, x7, [sp, #48]"
    };
    (reload) => {
        "ldp x0, x1, [x29, #-64]
        ldp x2, x3, [x29, #-48]
        ldp x4, x5, [x29, #-32]
        ldp x6, x7, [x29, #-16]"
    };
    (leave) => {
        "mov sp, x29
        .cfi_def_cfa_register sp
        ldp x29, x30, [sp], #16
        .cfi_def_cfa_offset 0
        .cfi_restore x29
        .cfi_restore x30"
    };
}
pub(crate) use saved_registers;

/// Defines `$name`, the function that every hook jumps to with its number in `w9`.
///
/// It saves the arguments, reserves a `$pending` on the stack and calls `$begin(frame, number, pending)`, which returns
/// the function to run. The first word of `$pending` then says how many argument words that takes on the stack. If it is
/// negative, the entry point jumps to the function. Otherwise it calls it, and returns `$end(pending, result)`.
macro_rules! define_entry_point {
    ($name:ident, pending: $pending:ty, begin: $begin:path, end: $end:path) => {
        #[unsafe(naked)]
        #[unsafe(link_section = ".text$hot")]
        pub unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                $crate::arch::aarch64::abi::saved_registers!(push),
                "mov x0, sp",
                "mov w1, w9",
                "sub sp, sp, #{pending}",
                "mov x2, sp",
                "bl {begin}",
                "mov x16, x0",
                $crate::arch::aarch64::abi::saved_registers!(reload),
                "ldr x9, [sp]",
                "tbnz x9, #63, 4f",
                "cbz x9, 3f",
                // Copy the stack's words, below one of padding if their number is odd.
                "add x10, x9, #1",
                "and x10, x10, #-2",
                "sub sp, sp, x10, lsl #3",
                "add x11, x29, #16",
                "2: sub x9, x9, #1",
                "ldr x10, [x11, x9, lsl #3]",
                "str x10, [sp, x9, lsl #3]",
                "cbnz x9, 2b",
                "3: blr x16",
                "mov x1, x0",
                "sub x0, x29, #64 + {pending}",
                "bl {end}",
                ".cfi_remember_state",
                $crate::arch::aarch64::abi::saved_registers!(leave),
                "ret",
                ".cfi_restore_state",
                "4:",
                $crate::arch::aarch64::abi::saved_registers!(leave),
                "br x16",
                ".cfi_endproc",
                pending = const size_of::<$pending>().next_multiple_of(16),
                begin = sym $begin,
                end = sym $end,
            )
        }
    };
}
pub(crate) use define_entry_point;
