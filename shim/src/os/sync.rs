//! Locks that survive a panic, and that a signal handler can neither wait for on its own thread nor jump away from.

use crate::os::interruptions::DeferredSignals;
use crate::os::locked;
use std::sync::Mutex;

pub type Locked<'a, T> = locked::Locked<'a, T, DeferredSignals>;

pub fn lock<T>(mutex: &Mutex<T>) -> Locked<'_, T> {
    Locked::new(mutex, DeferredSignals::begin())
}

/// Runs `work` under the lock without deferring signals, which spares a launch two system calls. A handler that jumps out
/// frees the lock. The caller has to keep a handler's own calls away from it.
#[cfg(target_os = "linux")]
pub fn with_brief_lock<T, U>(mutex: &Mutex<T>, work: impl FnOnce(&mut T) -> U) -> U {
    let mut guard = mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    let value = &raw mut *guard;
    // SAFETY: the value is in the mutex and not in the guard, which is held until `work` has ended.
    crate::os::interruptions::while_holding(guard, || work(unsafe { &mut *value }))
}
