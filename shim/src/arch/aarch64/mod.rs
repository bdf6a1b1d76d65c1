//! 64-bit Arm, on Linux.
//!
//! The library is not marked for branch target identification, so its assembly needs no landing pads. It jumps into other
//! code only through `x16`, which their landing pads accept.

pub mod abi;
pub mod detour;
pub mod exports;
pub mod forwarder;
mod instruction;
pub mod jump_buffer;
pub mod machine_code;
pub mod memory_result;
pub mod registers;
pub mod return_address;
pub mod signal_context;
pub mod thread_pointer;
pub mod thunks;
pub mod unwind_table;
pub mod va_list;

/// A program's addresses have at most this many bits, unless it asks the system for higher ones.
pub const ADDRESS_BITS: u32 = 48;
/// How far below the caller's stack pointer an entry point leaves its return address.
pub const RETURN_ADDRESS_OFFSET: u64 = 8;

#[inline(always)]
pub fn stack_pointer() -> usize {
    let address;
    // SAFETY: it only reads a register.
    unsafe { std::arch::asm!("mov {}, sp", out(reg) address, options(nomem, preserves_flags)) };
    address
}
