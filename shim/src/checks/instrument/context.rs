//! A green context has a handle of its own, but its memory and its modules are those of its device's primary context.

use crate::checks::launch::GREEN_CONTEXT;
use crate::cuda::driver::Driver;
use crate::cuda::functions::{CallResult, result_of};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static HAS_GREEN: AtomicBool = AtomicBool::new(false);

/// The program has made a green context.
pub(super) fn note_green() {
    HAS_GREEN.store(true, Relaxed);
}

/// The context whose memory and modules the thread is using.
#[inline]
pub fn current(driver: &Driver) -> u64 {
    let primary = HAS_GREEN.load(Relaxed).then(|| primary_behind_green(driver).ok().flatten());
    primary.flatten().unwrap_or_else(|| driver.current_context())
}

#[cold]
fn primary_behind_green(driver: &Driver) -> CallResult<Option<u64>> {
    let cuda = &driver.device_api;
    // The default stream is that of the current context.
    GREEN_CONTEXT.set(result_of(|green| cuda.get_green_context(0, green)).unwrap_or(0));
    if GREEN_CONTEXT.get() == 0 {
        return Ok(None);
    }
    // The green context has retained the primary one, so this neither makes nor ends it.
    let device = result_of(|device| cuda.get_device(device))?;
    let primary = result_of(|context| cuda.retain_primary(context, device))?;
    cuda.release_primary(device).map(|()| Some(primary))
}
