//! glibc's `jmp_buf`.
//!
//! It hides its two pointers by an exclusive or with a key that is private to the loader. So the key is worked out from a
//! buffer whose pointers are known.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const RETURN_ADDRESS_WORD: usize = 11;
const STACK_POINTER_WORD: usize = 13;
/// With the signal mask, a buffer has 39 words.
type Buffer = [u64; 40];

unsafe extern "C" {
    fn _setjmp(buffer: *mut Buffer) -> libc::c_int;
}

/// The stack pointer that a `longjmp` to `buffer` restores, or 0 if this glibc hides it in another way.
///
/// # Safety
/// `setjmp` must have filled in `buffer`.
pub unsafe fn stack_pointer(buffer: *const u64) -> u64 {
    // SAFETY: the caller's promise.
    key().map_or(0, |key| unsafe { buffer.add(STACK_POINTER_WORD).read() } ^ key)
}

fn key() -> Option<u64> {
    static KEY: AtomicU64 = AtomicU64::new(0);
    if let known @ 1.. = KEY.load(Relaxed) {
        return Some(known);
    }
    let mut buffer: Buffer = [0; _];
    let (stack_pointer, return_address): (u64, u64);
    // SAFETY: the buffer is large enough, and nothing ever jumps to it.
    unsafe {
        std::arch::asm!(
            "bl {setjmp}",
            "2: mov x1, sp",
            "adr x2, 2b",
            setjmp = sym _setjmp,
            in("x0") &raw mut buffer,
            lateout("x1") stack_pointer,
            lateout("x2") return_address,
            clobber_abi("C"),
        );
    }
    let key = buffer[STACK_POINTER_WORD] ^ stack_pointer;
    (buffer[RETURN_ADDRESS_WORD] ^ key == return_address).then(|| KEY.store(key, Relaxed)).map(|()| key)
}
