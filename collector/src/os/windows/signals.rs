//! The console's events that the collector takes note of for itself.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;

static STOP_REQUESTED: AtomicBool = AtomicBool::new(false);

/// Windows has no limit on the size of a process's files.
pub fn survive_file_size_limit() {}

/// Leaves the event to the other handlers.
extern "system" fn note_request(_event: u32) -> i32 {
    STOP_REQUESTED.store(true, Relaxed);
    0
}

/// Ctrl-C.
pub struct StopRequest(&'static AtomicBool);

impl StopRequest {
    /// The latest handler is asked first, so this has to come after the program's start.
    pub fn watch() -> Self {
        // SAFETY: the handler lives as long as the process, and only sets a flag.
        unsafe { SetConsoleCtrlHandler(Some(note_request), 1) };
        Self(&STOP_REQUESTED)
    }

    pub fn has_come(&self) -> bool {
        self.0.load(Relaxed)
    }
}
