//! The state that a forked child must not inherit.

use std::sync::atomic::{AtomicPtr, AtomicU32};

/// It is all zeroes at first, and again in a forked child.
pub struct WipedOnFork {
    /// The process's session with its collector, once it has one.
    pub session: AtomicPtr<()>,
    /// How far the attempt to make that session has come.
    pub attach: AtomicU32,
    /// 1 while a thread uses the program's action for SIGSEGV.
    #[cfg(target_os = "linux")]
    pub action_lock: AtomicU32,
    /// The process that this memory belongs to. It stays 0 after a raw `clone`, which runs no fork handlers.
    #[cfg(target_os = "linux")]
    pub owner: AtomicU32,
}
