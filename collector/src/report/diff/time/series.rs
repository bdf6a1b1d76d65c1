//! The times of one line's launches, in bounded memory.

use crate::event::Time;
use crate::rules::strong_hash;

const MAX_SAMPLES: usize = 1 << 14;

#[derive(Clone, Copy)]
pub struct Sample {
    /// Its position among all of the series.
    pub index: u32,
    /// In nanoseconds.
    pub time: f32,
    /// A position in its profile's names.
    pub name: u32,
}

/// A long series keeps the samples whose indices have a certain hash. So two runs keep the same ones, and no position in a
/// loop is favoured.
#[derive(Default)]
pub struct Series {
    pub count: u64,
    samples: Vec<Sample>,
    /// How often the samples have been halved.
    halvings: u32,
}

fn is_kept(index: u32, halvings: u32) -> bool {
    halvings == 0 || strong_hash(index).leading_zeros() >= halvings
}

impl Series {
    /// A launch without a time gives no sample, but still takes up a position.
    pub fn add(&mut self, time: Option<Time>, name: u32) {
        if let (Some(time), Ok(index)) = (time, u32::try_from(self.count))
            && is_kept(index, self.halvings)
        {
            self.samples.push(Sample { index, time: time as f32, name });
            if self.samples.len() == MAX_SAMPLES {
                self.halvings += 1;
                self.samples.retain(|sample| is_kept(sample.index, self.halvings));
            }
        }
        self.count += 1;
    }

    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// The sum of all times. The longest hundredth counts as no longer than the rest, since a first launch or an interruption may
    /// take a thousand times the usual.
    pub fn typical_total(&self) -> f64 {
        let mut times = Vec::from_iter(self.samples.iter().map(|sample| f64::from(sample.time)));
        let Some(last) = times.len().checked_sub(1) else { return 0.0 };
        let (_, &mut longest, _) = times.select_nth_unstable_by(last * 99 / 100, f64::total_cmp);
        times.iter().map(|time| time.min(longest)).sum::<f64>() * f64::from(self.halvings).exp2()
    }

    /// The samples that both have at the same position.
    pub fn pairs(&self, other: &Self) -> Vec<[Sample; 2]> {
        let partner = |own: &Sample| other.samples.binary_search_by_key(&own.index, |it| it.index).ok();
        self.samples.iter().filter_map(|own| Some([*own, other.samples[partner(own)?]])).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_series_keep_the_same_samples_from_every_position_in_a_loop() {
        let [short, long] = [40_000, 100_000].map(|count| {
            let mut series = Series::default();
            (0..count).for_each(|index| series.add(Some(100 * (index % 4)), 0));
            series
        });
        assert!((MAX_SAMPLES / 2..MAX_SAMPLES).contains(&long.samples.len()));
        assert!((0.97..1.03).contains(&(long.typical_total() / 15e6)), "{}", long.typical_total());
        let pairs = short.pairs(&long);
        assert_eq!(pairs.len(), long.samples.iter().filter(|sample| sample.index < 40_000).count());
        assert!(pairs.iter().all(|[one, other]| one.time == other.time));
    }
}
