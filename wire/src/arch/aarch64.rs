//! The system counter and the prefetch instructions of 64-bit Arm.
//!
//! Reading the counter is no memory access, so the barriers of atomics do not hold it in place. `dsb` waits for earlier
//! loads, and `isb` keeps the instructions on its two sides from passing each other.

use std::arch::asm;

/// What Linux calls the counter in its list of clock sources.
pub const CYCLE_COUNTER_NAME: &str = "arch_sys_counter";

/// Reads the counter, perhaps before earlier loads have finished, but before any later load or store.
#[inline(always)]
pub fn cycles() -> u64 {
    let count;
    // SAFETY: Linux lets every program read this register.
    unsafe { asm!("mrs {}, cntvct_el0", "isb", out(reg) count, options(nostack, preserves_flags)) };
    count
}

#[inline(always)]
pub fn cycles_after_earlier_loads() -> u64 {
    wait_for_earlier_loads();
    cycles()
}

/// Runs `read`, which asks the system for the time, after earlier loads and before later loads and stores.
#[inline(always)]
pub fn system_time_in_order(read: impl FnOnce() -> u64) -> u64 {
    wait_for_earlier_loads();
    let time = read();
    // SAFETY: a barrier changes nothing.
    unsafe { asm!("isb", options(nostack, preserves_flags)) };
    time
}

#[inline(always)]
fn wait_for_earlier_loads() {
    // SAFETY: a barrier changes nothing.
    unsafe { asm!("dsb ishld", "isb", options(nostack, preserves_flags)) };
}

/// Starts to load the line at `address` into the second-level cache.
#[inline(always)]
pub fn prefetch_for_reading(address: usize) {
    // SAFETY: a prefetch has no effect that a program can see, whatever its address.
    unsafe { asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) };
}

/// Starts to take the line at `address` from the caches of other cores.
#[inline(always)]
pub fn prefetch_for_writing(address: usize) {
    // SAFETY: a prefetch has no effect that a program can see, whatever its address.
    unsafe { asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) };
}
