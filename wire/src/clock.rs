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
    #[inline]
    pub fn now(self) -> u64 {
        // SAFETY: every x86-64 processor has this instruction.
        unsafe { _mm_lfence() };
        self.roughly_now()
    }

    /// A cheaper stamp that may be a few dozen nanoseconds early.
    #[inline]
    pub fn roughly_now(self) -> u64 {
        match self {
            // SAFETY: every x86-64 processor has this instruction.
            Self::Cycles => unsafe { _rdtsc() },
            Self::Monotonic => crate::linux::monotonic_ns(),
        }
    }
}
