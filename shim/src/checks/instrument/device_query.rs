//! Answers `cudaGetDevice` without the runtime, while the Sanitizer API is in use.
//!
//! Once it is subscribed to, the Sanitizer API is called around every function of the runtime and of the driver.
//! `cudaGetDevice` only calls `cuCtxGetDevice`, so it pays for that twice, and PyTorch calls it twelve times for each launch.

use crate::cuda::driver::Driver;
use crate::cuda::functions::result_of;
use crate::os;
use crate::record::per_session::PerSession;
use cutrace_wire::status::Status;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A function to call in place of `cudaGetDevice`, or 0. If that fails, the runtime has to be asked after all.
pub static SHORTCUT: AtomicUsize = AtomicUsize::new(0);
/// The shortcut's value while it is open. A forked child, which CUDA refuses, finds none.
static CHOSEN: PerSession<usize> = PerSession::new();

/// A launch has succeeded, which shows that CUDA is up.
#[inline]
pub(super) fn open_shortcut(driver: &Driver) {
    if SHORTCUT.load(Relaxed) == 0 {
        SHORTCUT.store(CHOSEN.get_or_init(|_| choose(driver)).map_or(0, |function| *function), Relaxed);
    }
}

/// The device has faulted, or CUDA may be shutting down. Programs ask the runtime in order to find that out.
pub(super) fn close_shortcut() {
    SHORTCUT.store(0, Relaxed);
}

/// With several devices, no answer is remembered: a library that evades the hooks could change the context unseen.
#[cold]
fn choose(driver: &Driver) -> usize {
    if result_of(|count| driver.device_api.count_devices(count)).is_ok_and(|count| count == 1) {
        return only_device as *const () as usize;
    }
    // The driver is never unloaded after this.
    os::modules::reopen(driver.addresses.start).map(std::mem::forget).map_or(0, |()| driver.get_device_address())
}

unsafe extern "C" fn only_device(device: *mut u32) -> u32 {
    if device.is_null() || CHOSEN.get().is_none() {
        return Status::INVALID_VALUE.0;
    }
    // SAFETY: the program has given this place for the answer.
    unsafe { device.write_unaligned(0) };
    Status::SUCCESS.0
}
