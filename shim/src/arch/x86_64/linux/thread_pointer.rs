//! Memory of the calling thread, reached through `fs`.

use std::arch::asm;

/// This thread's copy of `cutrace_local`.
#[inline(always)]
pub fn local_block() -> *mut u64 {
    let address;
    // SAFETY: it only reads the thread pointer and the offset that the loader has filled in.
    unsafe {
        asm!("mov {0}, fs:0", "add {0}, [rip + cutrace_local@GOTTPOFF]", out(reg) address, options(nostack, pure, readonly));
    }
    address
}
