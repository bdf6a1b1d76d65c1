//! Says which entry of a cache will be used next, so that it can be fetched ahead.
//!
//! One stack, such as that of an allocation, is followed by different ones at different points of a step. So this keeps
//! the whole recent order of uses, and expects a stretch of it to repeat.

use cutrace_wire::arch::prefetch_for_reading;

/// It divides the range of a [`Moment`].
const REMEMBERED_USES: usize = 1 << 13;
/// So many uses take at least one cache line.
const PREFETCHED_USES: usize = 16;

/// A place in the order of uses. Each entry keeps that of its latest use.
#[derive(Clone, Copy, Default)]
pub struct Moment(u16);

impl Moment {
    #[inline(always)]
    fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }

    #[inline(always)]
    fn index(self) -> usize {
        usize::from(self.0) % REMEMBERED_USES
    }
}

pub struct Forecast<T> {
    uses: Box<[T]>,
    now: Moment,
    /// The earlier use that the next one is expected to repeat.
    repeated: Moment,
}

impl<T: Copy + Default> Default for Forecast<T> {
    fn default() -> Self {
        Self { uses: vec![T::default(); REMEMBERED_USES].into(), now: Moment(0), repeated: Moment(0) }
    }
}

impl<T: Copy + PartialEq> Forecast<T> {
    /// It is only a guess, and may be an entry that the cache no longer has.
    #[inline(always)]
    pub fn expected(&self) -> T {
        self.uses[self.repeated.index()]
    }

    /// `entry` is being used. If another was expected, what followed its latest use is expected from here on.
    #[inline(always)]
    pub fn note(&mut self, entry: T, latest_use: &mut Moment) {
        self.repeated = if self.expected() == entry { self.repeated } else { *latest_use }.next();
        self.uses[self.now.index()] = entry;
        (*latest_use, self.now) = (self.now, self.now.next());
        prefetch_for_reading(self.uses.as_ptr().wrapping_add(self.repeated.index() + PREFETCHED_USES).addr());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_that_repeats_is_foreseen_though_its_entries_have_several_successors() {
        let (mut forecast, mut latest_uses) = (Forecast::default(), [Moment::default(); 256]);
        let mut misses_in = |step: &[u8]| {
            let mut is_missed = |entry: u8| {
                let expected = forecast.expected();
                forecast.note(entry, &mut latest_uses[usize::from(entry)]);
                expected != entry
            };
            step.iter().filter(|entry| is_missed(**entry)).count()
        };
        // These steps take the moments past the end of their range.
        let misses = Vec::from_iter((0..10_000).map(|_| misses_in(b"xabacada")));
        assert!(misses[0] > 0 && misses[2..].iter().all(|misses| *misses == 0));
    }
}
