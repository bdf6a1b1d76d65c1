//! glibc's `jmp_buf`.

use std::arch::asm;

/// The stack pointer that a `longjmp` to `buffer` restores.
///
/// # Safety
/// `setjmp` must have filled in `buffer`.
pub unsafe fn stack_pointer(buffer: *const u64) -> u64 {
    const STACK_POINTER_WORD: usize = 6;
    let guard: u64;
    // SAFETY: the caller's promise, and each thread's control block holds the key with which glibc hides pointers.
    unsafe {
        asm!("mov {}, fs:0x30", out(reg) guard, options(nostack, pure, readonly, preserves_flags));
        buffer.add(STACK_POINTER_WORD).read().rotate_right(17) ^ guard
    }
}
