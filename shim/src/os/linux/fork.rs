//! Memory that a forked child finds zeroed.

use crate::os::fork_state::WipedOnFork;
use memmap2::MmapMut;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

static STATE: AtomicPtr<WipedOnFork> = AtomicPtr::new(ptr::null_mut());

pub fn existing_state() -> Option<&'static WipedOnFork> {
    // SAFETY: it is null, or points to a page that is never unmapped.
    unsafe { STATE.load(Acquire).as_ref() }
}

/// The kernel zeroes it in a forked child, even after a raw `clone`.
pub fn state() -> Option<&'static WipedOnFork> {
    extern "C" fn wipe() {
        if let Some(state) = existing_state() {
            state.session.store(ptr::null_mut(), Relaxed);
            state.attach.store(0, Relaxed);
            state.action_lock.store(0, Relaxed);
            state.owner.store(std::process::id(), Relaxed);
        }
    }
    if existing_state().is_none() {
        let page = Box::leak(Box::new(MmapMut::map_anon(size_of::<WipedOnFork>()).ok()?));
        // SAFETY: zeroes are a valid `WipedOnFork`, and `wipe` does the same for sandboxes that lack this advice.
        unsafe {
            libc::madvise(page.as_mut_ptr().cast(), page.len(), libc::MADV_WIPEONFORK);
            libc::pthread_atfork(None, None, Some(wipe));
            (*page.as_ptr().cast::<WipedOnFork>()).owner.store(std::process::id(), Relaxed);
        }
        let _ = STATE.compare_exchange(ptr::null_mut(), page.as_mut_ptr().cast(), AcqRel, Acquire);
    }
    existing_state()
}

/// Whether this process only borrows the memory of one that has called CUDA.
pub fn is_vfork_child() -> bool {
    existing_state().is_some_and(|state| ![0, std::process::id()].contains(&state.owner.load(Relaxed)))
}
