//! The stamps that put the records of all threads and processes in one order.

use std::arch::x86_64::{_mm_lfence, _rdtsc};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The processor's time-stamp counter, where the kernel has found it steady and equal on all cores.
    Cycles,
    Monotonic,
}

impl Clock {
    /// The current stamp, taken after every earlier load: without that, two threads' stamps can contradict cause.
    #[inline(always)]
    pub fn now(self) -> u64 {
        match self {
            // SAFETY: every x86-64 processor has both instructions.
            Self::Cycles => unsafe {
                _mm_lfence();
                _rdtsc()
            },
            Self::Monotonic => crate::os::monotonic_ns(),
        }
    }

    /// A cheaper stamp, which may be a little early. It still comes before all that follows from a later store.
    #[inline(always)]
    pub fn about_now(self) -> u64 {
        match self {
            // SAFETY: as above.
            Self::Cycles => unsafe { _rdtsc() },
            Self::Monotonic => self.now(),
        }
    }
}
