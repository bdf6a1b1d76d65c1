//! Memory of the calling thread, reached through `tpidr_el0`.

use std::arch::asm;

/// This thread's copy of `cutrace_local`.
#[inline(always)]
pub fn local_block() -> *mut u64 {
    let address;
    // SAFETY: it only reads the thread pointer and the offset that the loader has filled in.
    unsafe {
        asm!(
            "adrp {0}, :gottprel:cutrace_local",
            "ldr {0}, [{0}, :gottprel_lo12:cutrace_local]",
            "mrs {1}, tpidr_el0",
            "add {0}, {0}, {1}",
            out(reg) address,
            out(reg) _,
            options(nostack, pure, readonly, preserves_flags),
        );
    }
    address
}
