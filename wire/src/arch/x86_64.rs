//! The cycle counter and the prefetch instructions of x86-64.

use std::arch::asm;
use std::arch::x86_64::{__cpuid, _MM_HINT_T1, _mm_lfence, _mm_prefetch, _rdtsc};

/// What Linux calls the cycle counter in its list of clock sources.
pub const CYCLE_COUNTER_NAME: &str = "tsc";

/// Reads the cycle counter, perhaps before earlier loads have finished.
#[inline(always)]
pub fn cycles() -> u64 {
    // SAFETY: every x86-64 processor has this instruction.
    unsafe { _rdtsc() }
}

#[inline(always)]
pub fn cycles_after_earlier_loads() -> u64 {
    // SAFETY: every x86-64 processor has this instruction.
    unsafe { _mm_lfence() };
    cycles()
}

/// Runs `read`, which asks the system for the time. On this processor that needs no fence of ours.
#[inline(always)]
pub fn system_time_in_order(read: impl FnOnce() -> u64) -> u64 {
    read()
}

/// Whether the cycle counter runs at one rate in every power state.
pub fn has_steady_cycle_counter() -> bool {
    const POWER_FEATURES: u32 = 0x8000_0007;
    const INVARIANT_TSC: u32 = 1 << 8;
    __cpuid(POWER_FEATURES).edx & INVARIANT_TSC != 0
}

/// Starts to load the line at `address` into the second-level cache.
#[inline(always)]
pub fn prefetch_for_reading(address: usize) {
    // SAFETY: a prefetch has no effect that a program can see, whatever its address.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address as *const i8) }
}

/// Starts to take the line at `address` from the caches of other cores.
#[inline(always)]
pub fn prefetch_for_writing(address: usize) {
    // SAFETY: a prefetch has no effect that a program can see, whatever its address.
    unsafe { asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) };
}
