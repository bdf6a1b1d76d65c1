//! Everything that is particular to Linux on x86-64.
//!
//! A hook is reached in three ways: as an exported symbol ([`resolve`]), as an address that `dlsym` or
//! `cuGetProcAddress` handed out ([`loader`]), or through a patch on a static runtime ([`static_runtime`]).

pub mod abi;
pub mod cupti;
mod dynamic;
mod lifecycle;
mod loader;
pub mod modules;
mod resolve;
pub mod session;
mod spawn;
mod static_runtime;
pub mod textures;
pub mod thread;
pub mod unwind;

pub use cutrace_wire::linux::{Shared, monotonic_ns};
use std::panic::{AssertUnwindSafe, catch_unwind};

fn errno_location() -> *mut libc::c_int {
    // SAFETY: it has no preconditions.
    unsafe { libc::__errno_location() }
}

/// Runs our own work so that the program notices nothing: `errno` is kept, and a panic ends as `None`.
pub fn shielded<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    shielded_at(errno_location(), work)
}

#[inline(always)]
fn shielded_at<T>(errno: *mut libc::c_int, work: impl FnOnce() -> Option<T>) -> Option<T> {
    // SAFETY: the location is this thread's, and stays valid for as long as the thread.
    let before = unsafe { *errno };
    let result = catch_unwind(AssertUnwindSafe(work));
    // SAFETY: as above.
    unsafe { *errno = before };
    result.ok().flatten()
}

pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the library is never unloaded.
    unsafe { libc::atexit(handler) };
}

/// Whether the eight bytes at `address` can be read.
///
/// `rt_sigprocmask` copies the new mask in before it checks the operation. Unlike `process_vm_readv`, every sandbox
/// allows it.
pub fn is_readable(address: u64) -> bool {
    // SAFETY: the operation is invalid, so the call changes nothing.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, -1, address, 0, 8);
        *libc::__errno_location() == libc::EINVAL
    }
}

/// Where a program's memory usually is: from its executable to well past its heap, and from well below its libraries to
/// its stack.
pub fn usual_addresses() -> [std::ops::Range<u64>; 2] {
    const HEAP_GROWTH: u64 = 1 << 32;
    const MAPPING_GROWTH: u64 = 1 << 42;
    // SAFETY: both only read the process's state.
    let (executable, heap_end) = unsafe { (libc::getauxval(libc::AT_PHDR), libc::sbrk(0) as u64) };
    [
        executable..heap_end.saturating_add(HEAP_GROWTH),
        (modules::own_address() as u64).saturating_sub(MAPPING_GROWTH)..u64::MAX,
    ]
}
