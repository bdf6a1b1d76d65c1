//! Keeps the address of a framework's own function, for the wrapper that takes its place to call.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicUsize, fence};

/// It holds 0 until the function has been found.
pub struct Real(AtomicUsize);

impl Real {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub fn set(&self, address: usize) {
        self.0.store(address, Release);
    }

    #[inline(always)]
    pub fn is_found(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// # Safety
    /// It must have been found, and `F` must be its type.
    #[inline(always)]
    pub unsafe fn get<F>(&self) -> F {
        // The program has read the slot that led here with a plain load, which a later one could overtake.
        fence(Acquire);
        // SAFETY: the caller's promise.
        unsafe { std::mem::transmute_copy(&self.0.load(Acquire)) }
    }
}
