//! The system unwinder, and its tables. Before glibc 2.35 it finds them under the loader's lock.

use super::loader_lock::NoFork;
use super::{memory, modules};
use crate::arch::eh_frame::from_table;
use crate::arch::machine_code::SIGNAL_RETURN;
use crate::arch::unwind_rule::UnwindStep;
use cutrace_wire::record::MAX_FRAMES;
use std::ffi::{c_int, c_void};

/// A backtrace begins with our own frames, so it needs room for those too.
const MAX_BACKTRACE: usize = MAX_FRAMES + 32;

unsafe extern "C" {
    fn _Unwind_Find_FDE(address: u64, bases: *mut [usize; 3]) -> *const u32;
    fn _Unwind_Backtrace(visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int, state: *mut c_void) -> c_int;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    fn _Unwind_GetIP(context: *mut c_void) -> u64;
}

/// The unwind entry for the code at `address`: a stretch of `.eh_frame` from the common entry that it refers to, and
/// its own offset in that. The bytes last for as long as the code.
fn find_entry(address: u64) -> Option<(&'static [u8], usize)> {
    let _no_fork = NoFork::begin();
    // SAFETY: an entry starts with its length, and then the distance from that second field back to its common entry.
    unsafe {
        let entry = _Unwind_Find_FDE(address, &mut [0; 3]);
        if entry.is_null() {
            return None;
        }
        let (length, offset) =
            (entry.read_unaligned() as usize, (entry.add(1).read_unaligned() as usize).checked_sub(4)?);
        Some((std::slice::from_raw_parts(entry.cast::<u8>().sub(offset), offset + 4 + length), offset))
    }
}

pub fn step(return_address: u64) -> UnwindStep {
    if SIGNAL_RETURN.is_some_and(|code| code_at(return_address) == Some(code)) {
        return UnwindStep::Unusual;
    }
    // The return address itself may belong to the next function.
    let address = return_address.wrapping_sub(1);
    find_entry(address)
        .map_or(UnwindStep::Last, |(bytes, offset)| from_table(bytes, offset, address).unwrap_or(UnwindStep::Unusual))
}

fn code_at(address: u64) -> Option<u64> {
    // SAFETY: it is readable.
    (address != 0 && memory::is_readable(address)).then(|| unsafe { (address as *const u64).read_unaligned() })
}

/// Gives `visit` the return address and the stack pointer of each frame, innermost first, for as long as it returns true.
fn walk<F: FnMut(u64, usize) -> bool>(mut visit: F) {
    unsafe extern "C" fn each<F: FnMut(u64, usize) -> bool>(context: *mut c_void, visit: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes a valid context, and the state that it was given.
        unsafe { (!(*visit.cast::<F>())(_Unwind_GetIP(context), _Unwind_GetCFA(context))).into() }
    }
    let _no_fork = NoFork::begin();
    // SAFETY: `each` takes the state for what it is.
    unsafe { _Unwind_Backtrace(each::<F>, (&raw mut visit).cast()) };
}

/// This thread's return addresses, innermost first.
pub fn backtrace() -> Vec<u64> {
    let mut addresses = Vec::with_capacity(MAX_BACKTRACE);
    walk(|address, _| {
        addresses.extend(Some(address).filter(|address| *address != 0));
        addresses.len() < MAX_BACKTRACE
    });
    addresses
}

/// Whether the thread is in a frame of this library that holds `stack_address`, at the frame with the stack pointer `from` or
/// further out. It allocates nothing.
pub fn is_in_own_frame(stack_address: usize, from: usize) -> bool {
    let (mut callee, mut found) = (None::<(u64, usize)>, false);
    walk(|address, stack_pointer| {
        if let Some((code, start)) = callee {
            found = (start..stack_pointer).contains(&stack_address) && modules::is_ours(code as usize);
        }
        if callee.is_some() || stack_pointer == from {
            callee = Some((address, stack_pointer));
        }
        !found
    });
    found
}
