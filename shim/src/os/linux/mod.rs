//! What the shim needs of Linux and of glibc.

pub mod connection;
pub mod cupti;
pub mod dynamic;
pub mod environment;
pub mod executable;
pub mod fork;
pub mod inheritance;
pub mod interruptions;
pub mod loader;
pub mod loader_lock;
mod memory;
pub mod modules;
pub mod page_faults;
mod page_size;
mod scratch;
pub mod signal_action;
pub mod signal_mask;
mod slots;
mod spawn;
pub mod static_functions;
pub mod textures;
pub mod thread;
pub mod unwind;

pub use cutrace_wire::os::{Shared, monotonic_ns};
pub use memory::{is_readable, is_writable, usual_addresses};
pub use page_size::page_size;

pub type WideChar = u32;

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
