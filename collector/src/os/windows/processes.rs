//! The system's other processes.

use cutrace_wire::os::own;
use std::os::windows::io::AsRawHandle;
use windows_sys::Win32::System::Threading::{OpenProcess, PROCESS_TERMINATE, TerminateProcess};

/// What a shell gives for SIGKILL on Linux.
const KILLED: u32 = 137;

/// Windows has no job control.
pub fn is_stopped(_pid: u32) -> bool {
    false
}

/// Only test runners' descendants are looked for, and the Python package announces tests only on Linux.
pub fn parent(_pid: u32) -> Option<u32> {
    None
}

pub fn kill(pid: u32) {
    // SAFETY: the handle is new, and open for the second call.
    unsafe {
        if let Ok(process) = own(OpenProcess(PROCESS_TERMINATE, 0, pid)) {
            TerminateProcess(process.as_raw_handle(), KILLED);
        }
    }
}
