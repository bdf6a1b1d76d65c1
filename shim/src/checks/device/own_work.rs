//! Tells the calls and callbacks that a check causes from the program's.

use std::cell::Cell;

thread_local! {
    /// The thread's calls and callbacks are a check's own doing.
    pub static IS_OWN_WORK: Cell<bool> = const { Cell::new(false) };
}

#[cfg(target_os = "linux")]
pub fn as_own_work<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_OWN_WORK.set(self.0);
        }
    }
    crate::os::interruptions::while_holding(Restore(IS_OWN_WORK.replace(true)), work)
}

/// Whether the kernel with this name is in `shim/device/`.
pub fn is_own_kernel(name: &[u8]) -> bool {
    name.starts_with(b"cutrace_")
}
