//! Searches machine code.

use super::instruction::{BYTES, Relative};

/// Whether `code` has a direct call or jump to `target`.
pub fn calls(code: &[u8], target: usize) -> bool {
    let aligned = code.get(code.as_ptr().align_offset(BYTES)..).unwrap_or_default();
    aligned.as_chunks().0.iter().any(|bytes| {
        let relative = Relative::of(u32::from_le_bytes(*bytes), bytes.as_ptr().addr());
        [Relative::Call(target), Relative::Jump(target)].contains(&relative)
    })
}

/// How a C library makes the system calls `execve` and `execveat`: `mov x8, NUMBER` and `svc 0`.
pub const EXEC_CALLS: [&[u8]; 2] = [b"\xa8\x1b\x80\xd2\x01\0\0\xd4", b"\x28\x23\x80\xd2\x01\0\0\xd4"];

/// The code that a signal handler returns to, which makes the system call `rt_sigreturn` and has no unwind table.
pub const SIGNAL_RETURN: Option<u64> = Some(u64::from_le_bytes(*b"\x68\x11\x80\xd2\x01\0\0\xd4"));

/// The relocations that store a symbol's address in a word: `R_AARCH64_ABS64`, `GLOB_DAT` and `JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [257, 1025, 1026];

/// Those through whose words a module calls a function. PyTorch's wheels for this processor are built with `-fno-plt`.
pub const IMPORT_RELOCATIONS: &[u32] = &[1025, 1026];
