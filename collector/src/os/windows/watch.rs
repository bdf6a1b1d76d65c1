//! Finds out when and how a process ends, even if it is not our child.

use crate::event::{Ending, Signal};
use cutrace_wire::os::own;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use windows_sys::Win32::Foundation::WAIT_TIMEOUT;
use windows_sys::Win32::System::Threading::{
    GetExitCodeProcess, GetExitCodeThread, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE,
    WaitForSingleObject,
};

pub struct ProcessWatch(Option<OwnedHandle>);

pub fn open(pid: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the handle is new.
    unsafe { own(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE, 0, pid)) }
}

/// `None` while it runs.
pub fn ending(process: &OwnedHandle) -> Option<Ending> {
    let (handle, mut code) = (process.as_raw_handle(), 0);
    // SAFETY: the handle is open.
    let is_known = unsafe {
        (WaitForSingleObject(handle, 0) != WAIT_TIMEOUT).then(|| GetExitCodeProcess(handle, &mut code) != 0)?
    };
    Some(if is_known {
        Signal::from_exception(code).map_or(Ending::Exited(code), Ending::Killed)
    } else {
        Ending::Vanished
    })
}

/// The exit code of a thread that has ended.
pub fn thread_result(thread: &OwnedHandle) -> u32 {
    let mut code = 0;
    // SAFETY: the handle is open.
    unsafe { GetExitCodeThread(thread.as_raw_handle(), &mut code) };
    code
}

impl ProcessWatch {
    pub fn new(pid: u32) -> Self {
        Self(open(pid).ok())
    }

    /// Windows has no `exec`.
    pub fn is_replaced(&self) -> bool {
        false
    }

    /// `None` while it runs.
    pub fn ending(&self) -> Option<Ending> {
        self.0.as_ref().map_or(Some(Ending::Vanished), ending)
    }
}
