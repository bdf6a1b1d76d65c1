//! x86-64.

pub mod forwarder;
#[cfg(target_os = "linux")]
mod linux;
pub mod registers;
pub mod return_address;
pub mod thunks;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(windows)]
pub use windows::*;

/// A program's addresses have at most this many bits.
pub const ADDRESS_BITS: u32 = 47;
/// How far below the caller's stack pointer a call leaves its return address.
pub const RETURN_ADDRESS_OFFSET: u64 = 8;

#[inline(always)]
pub fn stack_pointer() -> usize {
    let address;
    // SAFETY: it only reads a register.
    unsafe { std::arch::asm!("mov {}, rsp", out(reg) address, options(nomem, preserves_flags)) };
    address
}
