//! What the shim needs of Windows, and stand-ins for what only Linux offers.

pub mod connection;
pub mod environment;
pub mod exit;
pub mod interruptions;
mod memory;
pub mod modules;
pub mod thread;
pub mod unwind;

pub use crate::arch::thread_pointer::errno_location;
pub use cutrace_wire::os::{Shared, monotonic_ns};
pub use exit::at_exit;
pub use memory::{is_readable, is_writable, usual_addresses};

pub type WideChar = u16;

/// Windows has no `fork`, so the state is an ordinary static.
pub mod fork {
    use crate::os::fork_state::WipedOnFork;
    use std::ptr;
    use std::sync::atomic::{AtomicPtr, AtomicU32};

    pub fn state() -> Option<&'static WipedOnFork> {
        static STATE: WipedOnFork = WipedOnFork { session: AtomicPtr::new(ptr::null_mut()), attach: AtomicU32::new(0) };
        Some(&STATE)
    }

    pub use state as existing_state;
}

pub mod cupti {
    /// The collector does not ask for GPU times on Windows.
    pub fn open(_major: u32) -> Option<libloading::Library> {
        None
    }
}

pub mod page_faults {
    use crate::arch::unwind_rule::Registers;
    use std::ops::Range;

    #[expect(dead_code, reason = "no fault is taken")]
    pub struct Handler {
        pub covers: fn(u64) -> bool,
        pub handle: fn(u64, Registers) -> bool,
        pub after_fork: extern "C" fn(),
    }

    /// No page is protected here, since that has not been tried on the pinned memory of a real Windows driver.
    pub fn protect(_pages: Range<u64>, _handler: Handler) -> bool {
        false
    }

    pub fn unprotect(_pages: Range<u64>) {}
}

pub mod textures {
    /// A static runtime has no symbols here, so there is no telling that the program does not call it for one.
    pub fn may_be_created() -> bool {
        true
    }
}

pub fn page_size() -> usize {
    4096
}

pub fn decode_wide(units: &[WideChar]) -> String {
    String::from_utf16_lossy(units)
}
