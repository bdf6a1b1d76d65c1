//! Counts the code objects that Python frees. While the count stays the same, an address stands for one code object, so
//! a stack can be recognized without reading any of them.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};

/// The offsets of `ob_type` in an object and of `tp_dealloc` in a type, which are the same in every version.
const TYPE: usize = 8;
const DESTRUCTOR: usize = 48;

static COUNT: AtomicU64 = AtomicU64::new(0);
/// The interpreter's own destructor, or 0.
static REAL: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
pub fn count() -> u64 {
    COUNT.load(Acquire)
}

/// Starts to count, unless that has begun. False if `code` is not covered, since it is of a second interpreter library.
///
/// # Safety
/// `code` must be a live code object.
pub unsafe fn watch(code: usize) -> bool {
    // SAFETY: the caller's promise. The type of code objects is a writable static of the interpreter.
    let slot = unsafe { AtomicUsize::from_ptr((*((code + TYPE) as *const usize) + DESTRUCTOR) as *mut usize) };
    let (present, wrapper) = (slot.load(Acquire), destroy as *const () as usize);
    if present != wrapper && REAL.compare_exchange(0, present, AcqRel, Acquire).is_ok() {
        slot.store(wrapper, Release);
    }
    slot.load(Acquire) == wrapper
}

/// The count rises before the object's memory can be given out again.
unsafe extern "C-unwind" fn destroy(code: usize) {
    COUNT.fetch_add(1, Release);
    // The interpreter has read the slot that led here with a plain load, which a later one could overtake.
    fence(Acquire);
    // SAFETY: `watch` has stored the function that was in the slot, and this is its caller's own argument.
    unsafe { std::mem::transmute::<usize, unsafe extern "C-unwind" fn(usize)>(REAL.load(Acquire))(code) }
}
