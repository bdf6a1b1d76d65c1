//! The entry point, and the System V x86-64 calling convention.
//!
//! No hooked function takes a floating-point argument, so integer words are all there is to forward.

pub const REGISTER_WORDS: usize = 6;

macro_rules! leaf_unwind_info {
    (start) => {
        ".cfi_startproc"
    };
    (end) => {
        ".cfi_endproc"
    };
}
pub(crate) use leaf_unwind_info;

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

/// Defines `$name`, the function that every hook jumps to with its number in `r11`.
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
                "push rbp",
                ".cfi_def_cfa_offset 16",
                ".cfi_offset rbp, -16",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp",
                "push r9",
                "push r8",
                "push rcx",
                "push rdx",
                "push rsi",
                "push rdi",
                "mov rdi, rsp",
                "mov esi, r11d",
                "sub rsp, {pending}",
                "mov rdx, rsp",
                "call {begin}",
                "mov rdi, [rbp - 48]",
                "mov rsi, [rbp - 40]",
                "mov rdx, [rbp - 32]",
                "mov rcx, [rbp - 24]",
                "mov r8, [rbp - 16]",
                "mov r9, [rbp - 8]",
                "mov r10, [rsp]",
                "test r10, r10",
                "js 4f",
                "jz 3f",
                // Copy the stack's words, after one of padding if their number is odd.
                "lea r11, [r10 * 8]",
                "and r11, 8",
                "sub rsp, r11",
                "2: push qword ptr [rbp + r10 * 8 + 8]",
                "dec r10",
                "jnz 2b",
                "3: call rax",
                "lea rdi, [rbp - 48 - {pending}]",
                "mov rsi, rax",
                "call {end}",
                ".cfi_remember_state",
                "leave",
                ".cfi_def_cfa rsp, 8",
                "ret",
                ".cfi_restore_state",
                "4: leave",
                ".cfi_def_cfa rsp, 8",
                "jmp rax",
                ".cfi_endproc",
                pending = const size_of::<$pending>(),
                begin = sym $begin,
                end = sym $end,
            )
        }
    };
}
pub(crate) use define_entry_point;
