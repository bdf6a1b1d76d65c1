//! The library that is loaded into the traced program. It records facts, and never judges, formats or symbolizes.
//!
//! Every route into a CUDA function ends in [`hook`]. A warm call takes no lock, allocates nothing and makes
//! no system call while its ring has room. Only [`checks`] acts on the device, and only when asked to.

mod addresses;
mod backlog;
mod binding;
mod capture;
mod channel;
mod checks;
mod driver;
mod frame;
mod hook;
mod kernels;
#[cfg(target_os = "linux")]
mod linux;
mod local;
mod nvtx;
mod peek;
mod plan;
mod platform;
mod recorder;
mod session;
mod stack;
mod thunks;
mod uploads;
mod variables;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
use linux as os;
#[cfg(windows)]
use windows as os;

/// A panic in our own work is swallowed, so a lock that it held must stay usable.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
