//! Converts the shim's stamps to nanoseconds.

use crate::event::Time;
use cutrace_wire::clock::Clock;
use cutrace_wire::os::monotonic_ns;

/// Reading both clocks takes tens of nanoseconds. A pair that took longer was interrupted.
const SLOW_READING_NS: u64 = 1_000;
const FRACTION_BITS: u32 = 32;
/// About a second in stamps, whether those count nanoseconds or the processor's cycles.
const SPARE_STAMPS: u64 = 1 << 31;

#[derive(Clone, Copy)]
struct Reading {
    stamp: u64,
    time: Time,
}

/// Both clocks are read once a round, and the round's stamps are placed between the last two readings.
pub struct Timebase {
    clock: Clock,
    /// When the session began, on the monotonic clock.
    pub start: u64,
    latest: Reading,
    /// A fixed-point number with `FRACTION_BITS`. Converting to and from a float would cost more than all the other
    /// work on a repeated record.
    ns_per_stamp: u64,
}

impl Timebase {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            start: monotonic_ns(),
            latest: Reading { stamp: clock.now(), time: 0 },
            ns_per_stamp: 1 << FRACTION_BITS,
        }
    }

    fn read(&self) -> (u64, Reading) {
        let elapsed = || monotonic_ns() - self.start;
        let (before, stamp, time) = (elapsed(), self.clock.now(), elapsed());
        (time - before, Reading { stamp, time })
    }

    pub fn advance(&mut self) {
        let quick = (0..3).map(|_| self.read()).find(|(took, _)| *took < SLOW_READING_NS);
        let (_, next) = quick.unwrap_or_else(|| self.read());
        if next.stamp > self.latest.stamp {
            let elapsed = u128::from(next.time - self.latest.time) << FRACTION_BITS;
            self.ns_per_stamp = (elapsed / u128::from(next.stamp - self.latest.stamp)) as u64;
        }
        self.latest = next;
    }

    pub fn latest(&self) -> Time {
        self.latest.time
    }

    /// Records stamped from here on wait for the next round.
    pub fn round_end(&self) -> u64 {
        self.latest.stamp
    }

    /// A stamp that no record drained so far can have, with a second or so to spare.
    pub fn first_impossible_stamp(&self) -> u64 {
        self.clock.now().saturating_add(SPARE_STAMPS)
    }

    pub fn time(&self, stamp: u64) -> Time {
        let age = u128::from(self.latest.stamp.saturating_sub(stamp)) * u128::from(self.ns_per_stamp);
        self.latest.time.saturating_sub((age >> FRACTION_BITS) as u64)
    }
}
