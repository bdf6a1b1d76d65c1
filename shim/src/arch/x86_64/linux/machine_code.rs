//! Searches machine code.

/// Whether `code` has a direct call or jump to `target`.
pub fn calls(code: &[u8], target: usize) -> bool {
    memchr::memchr2_iter(0xe8, 0xe9, code).any(|at| {
        let distance = code[at + 1..].first_chunk().map(|bytes| i32::from_ne_bytes(*bytes) as isize);
        distance == Some(target.wrapping_sub(code.as_ptr().addr() + at + 5) as isize)
    })
}

/// How a C library makes the system calls `execve` and `execveat`: `mov eax, NUMBER` and `syscall`.
pub const EXEC_CALLS: [&[u8]; 2] = [b"\xb8\x3b\0\0\0\x0f\x05", b"\xb8\x42\x01\0\0\x0f\x05"];

/// The code that a signal handler returns to is not searched for, since it has an unwind table.
pub const SIGNAL_RETURN: Option<u64> = None;

/// The relocations that store a symbol's address in a word: `R_X86_64_64`, `GLOB_DAT` and `JUMP_SLOT`.
pub const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];

/// Those through whose words a module calls a function.
pub const IMPORT_RELOCATIONS: &[u32] = &[7];
