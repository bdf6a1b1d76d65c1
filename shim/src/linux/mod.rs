//! Everything that is particular to Linux on x86-64.
//!
//! A hook is reached in three ways: as an exported symbol ([`resolve`]), as an address that `dlsym` or
//! `cuGetProcAddress` handed out ([`loader`]), or through a patch on a static runtime ([`static_runtime`]).

pub mod abi;
pub mod cupti;
mod current_device;
mod dynamic;
mod lifecycle;
pub mod link;
mod loader;
pub mod modules;
mod resolve;
mod spawn;
mod static_runtime;
pub mod textures;
pub mod thread;
pub mod unwind;

pub use cutrace_wire::os::{Shared, monotonic_ns};
use std::time::Duration;

pub type WideChar = u32;

/// How long a thread sleeps at a time while it waits for the collector.
pub const NAP: Duration = Duration::from_micros(200);

pub fn errno_location() -> *mut libc::c_int {
    // SAFETY: it has no preconditions.
    unsafe { libc::__errno_location() }
}

pub fn decode_wide(units: &[WideChar]) -> String {
    units.iter().map(|unit| char::from_u32(*unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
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
