//! The system unwinder, and its tables.

pub use crate::arch::unwind_table::{function_around, step};
use cutrace_wire::record::MAX_FRAMES;
use std::ptr;
use windows_sys::Win32::System::Diagnostics::Debug::RtlCaptureStackBackTrace;

/// A backtrace begins with our own frames, so it needs room for those too.
const MAX_BACKTRACE: usize = MAX_FRAMES + 32;

/// This thread's return addresses, innermost first.
pub fn backtrace() -> Vec<u64> {
    let mut addresses = vec![0; MAX_BACKTRACE];
    // SAFETY: `addresses` has room for that many.
    let count =
        unsafe { RtlCaptureStackBackTrace(0, MAX_BACKTRACE as u32, addresses.as_mut_ptr().cast(), ptr::null_mut()) };
    addresses.truncate(count.into());
    addresses
}

/// Without signal handlers, nothing jumps out of our own work, so its frame is always still there.
pub fn is_in_own_frame(_stack_address: usize, _from: usize) -> bool {
    true
}
