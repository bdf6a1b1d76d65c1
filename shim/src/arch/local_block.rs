//! A zeroed block at a fixed distance from each thread's pointer, on Linux.
//!
//! `thread_local!` would go through the loader on every call, and slowly in a program that has loaded many libraries. The
//! block has no destructor, so it still works in others', and lasts as long as its thread.

pub const LOCAL_BYTES: usize = 64;

std::arch::global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".balign 64",
    ".hidden cutrace_local",
    ".globl cutrace_local",
    "cutrace_local: .zero {size}",
    ".popsection",
    size = const LOCAL_BYTES,
);
