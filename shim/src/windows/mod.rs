//! Everything that is particular to Windows on x86-64.
//!
//! A hook is reached in one way: through a patch on the exported function, made as its DLL is loaded ([`detours`]).

pub mod abi;
mod detours;
mod lifecycle;
pub mod link;
pub mod modules;
pub mod thread;
pub mod unwind;

pub use cutrace_wire::os::{Shared, monotonic_ns};
pub use lifecycle::at_exit;
use std::ops::Range;
use std::time::Duration;
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEMORY_BASIC_INFORMATION, PAGE_GUARD, PAGE_NOACCESS, VirtualQuery,
};

pub type WideChar = u16;

/// How long a thread sleeps at a time while it waits for the collector. No timer is finer.
pub const NAP: Duration = Duration::from_millis(1);

pub mod cupti {
    /// The collector does not ask for GPU times on Windows.
    pub fn open(_major: u32) -> Option<libloading::Library> {
        None
    }
}

pub mod textures {
    /// A static runtime has no symbols here, so there is no telling that the program does not call it for one.
    pub fn may_be_created() -> bool {
        true
    }
}

/// Where `GetLastError` reads, in the thread's environment block.
pub fn errno_location() -> *mut std::ffi::c_int {
    let block: usize;
    // SAFETY: every thread has this block, and it holds its own address there.
    unsafe { std::arch::asm!("mov {}, gs:[0x30]", out(reg) block, options(nostack, pure, readonly)) };
    (block + 0x68) as _
}

pub fn decode_wide(units: &[WideChar]) -> String {
    String::from_utf16_lossy(units)
}

/// Whether the eight bytes at `address` can be read.
pub fn is_readable(address: u64) -> bool {
    let mut region = MEMORY_BASIC_INFORMATION::default();
    // SAFETY: `region` has that size, and the address is only looked up.
    let answered = unsafe { VirtualQuery(address as _, &mut region, size_of_val(&region)) } != 0;
    answered && region.State == MEM_COMMIT && region.Protect & (PAGE_NOACCESS | PAGE_GUARD) == 0
}

/// Where a program's memory usually is: its heaps and stacks low, and its modules at the top.
pub fn usual_addresses() -> [Range<u64>; 2] {
    [0..1 << 42, 0x7ff0 << 32..u64::MAX]
}
