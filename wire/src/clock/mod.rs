//! The stamps that put the records of all threads and processes in one order.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(windows)]
mod windows;

use crate::arch;
#[cfg(target_os = "linux")]
use linux as system;
pub use system::monotonic_ns;
#[cfg(windows)]
use windows as system;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The processor's own counter, where the kernel has found it steady and equal on all cores.
    Cycles,
    Monotonic,
}

const CYCLES_SUFFIX: &str = "-cycles";

/// A fresh name for a collector to be found under. It says which clock the session uses, so that no process has to ask.
pub fn new_session_name() -> std::io::Result<String> {
    let suffix = if system::trusts_cycle_counter() { CYCLES_SUFFIX } else { "" };
    Ok(format!("cutrace-{:016x}{suffix}", getrandom::u64()?))
}

impl Clock {
    /// `name` is, or ends with, one from [`new_session_name`].
    pub fn of_session(name: &[u8]) -> Self {
        if name.ends_with(CYCLES_SUFFIX.as_bytes()) { Self::Cycles } else { Self::Monotonic }
    }

    /// The current stamp, taken after every earlier load: without that, two threads' stamps can contradict cause.
    #[inline(always)]
    pub fn now(self) -> u64 {
        match self {
            Self::Cycles => arch::cycles_after_earlier_loads(),
            Self::Monotonic => arch::system_time_in_order(monotonic_ns),
        }
    }

    /// A cheaper stamp, which may be a little early. It still comes before all that follows from a later store.
    #[inline(always)]
    pub fn about_now(self) -> u64 {
        match self {
            Self::Cycles => arch::cycles(),
            Self::Monotonic => self.now(),
        }
    }
}
