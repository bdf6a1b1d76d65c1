//! Tells launches that have become slower from noise.
//!
//! The nth launch of a line in one run is compared with the nth in the other. A loop over layers makes many launches from one
//! line, and only one of them may have changed. So the pairs are also sorted by their position in the loop, for each length that
//! it may have. Noise does not keep to a position.

use super::series::Sample;

/// A position needs this many pairs, of which three in four have to agree.
pub const FEWEST_REPEATS: u64 = 8;
/// A longer loop has to explain this many times as much as a shorter one. Each of its multiples explains about the same.
const BETTER_FIT: f64 = 1.25;

/// By how much a time may differ between two runs of one program.
#[derive(Clone, Copy)]
pub struct Tolerance {
    pub ratio: f64,
    pub nanoseconds: f64,
}

pub struct Shift {
    pub period: u64,
    /// The positions that are slower, each with its pair of the median difference. The one that has lost most is first.
    pub positions: Vec<(u64, [Sample; 2])>,
    /// The mean loss of a launch, in nanoseconds, less what other positions have gained.
    pub mean_loss: f64,
}

pub fn median<T: Copy>(mut all: Vec<T>, size: impl Fn(&T) -> f64) -> Option<T> {
    let middle = all.len().checked_sub(1)? / 2;
    Some(*all.select_nth_unstable_by(middle, |one, other| size(one).total_cmp(&size(other))).1)
}

impl Tolerance {
    pub fn is_passed(self, before: f64, after: f64) -> bool {
        after > before * self.ratio && after > before + self.nanoseconds
    }
}

/// `drift` is how much longer everything takes in the second run. `periods` must rise.
pub fn find(
    pairs: &[[Sample; 2]],
    periods: impl Iterator<Item = u64>,
    drift: f64,
    tolerance: impl Fn(&[Sample; 2]) -> Tolerance,
) -> Option<Shift> {
    let times = |[before, after]: &[Sample; 2]| (f64::from(before.time) * drift, f64::from(after.time));
    let loss = |pair: &[Sample; 2]| times(pair).1 - times(pair).0;
    let votes = Vec::from_iter(pairs.iter().map(|pair| {
        let ((before, after), tolerance) = (times(pair), tolerance(pair));
        [tolerance.is_passed(before, after), tolerance.is_passed(after, before)]
    }));
    let mut best: Option<Shift> = None;
    for period in periods.take_while(|period| period * FEWEST_REPEATS <= pairs.len() as u64) {
        let position = |pair: &[Sample; 2]| (u64::from(pair[0].index) % period) as usize;
        let mut counts = vec![[0; 3]; period as usize];
        for (pair, [is_slower, is_faster]) in pairs.iter().zip(&votes) {
            let [all, slower, faster] = &mut counts[position(pair)];
            (*all, *slower, *faster) = (*all + 1, *slower + u64::from(*is_slower), *faster + u64::from(*is_faster));
        }
        let has_changed = |[all, slower, faster]: [u64; 3]| all >= FEWEST_REPEATS && 4 * slower.max(faster) >= 3 * all;
        let mut changed = vec![Vec::new(); period as usize];
        for pair in pairs.iter().filter(|pair| has_changed(counts[position(pair)])) {
            changed[position(pair)].push(*pair);
        }
        let mut positions =
            Vec::from_iter((0..).zip(changed).filter_map(|(at, pairs)| Some((at, median(pairs, loss)?))));
        let mean_loss = positions.iter().map(|(_, pair)| loss(pair)).sum::<f64>() / period as f64;
        if mean_loss > best.as_ref().map_or(0.0, |best| best.mean_loss * BETTER_FIT) {
            positions.retain(|(_, pair)| loss(pair) > 0.0);
            positions.sort_by(|(_, one), (_, other)| loss(other).total_cmp(&loss(one)));
            best = Some(Shift { period, positions, mean_loss });
        }
    }
    best
}
