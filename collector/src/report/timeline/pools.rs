//! The counters of what pools have allocated and reserved.
//!
//! A training step makes hundreds of blocks. So a block has no slice, and of each short interval a counter keeps only
//! its lowest, its highest and its last value.

use super::entry::{EntryKind, NoArgs};
use super::run_timeline::RunTimeline;
use crate::event::{ProcessId, Time};
use crate::model::{MemoryCategory, Object};
use std::collections::BTreeMap;

const LONGEST_INTERVAL: Time = 1_000_000;
/// A short run or window has shorter intervals, so that it has this many.
const FEWEST_INTERVALS: Time = 2000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Measure {
    Allocated,
    Reserved,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Point {
    /// Its position among the counter's changes, since several of those can share a time.
    number: u64,
    time: Time,
    bytes: u64,
}

#[derive(Default)]
struct Counter {
    bytes: u64,
    changes: u64,
    /// The lowest, the highest and the last point of this interval.
    undrawn: Option<[Point; 3]>,
}

pub struct Pools {
    counters: BTreeMap<(ProcessId, MemoryCategory, Measure), Counter>,
    interval: Time,
    /// When the interval ends, if any counter has changed in it.
    draw_at: Option<Time>,
    window_has_begun: bool,
}

impl Counter {
    fn mark(&mut self, time: Time) {
        self.changes += 1;
        let now = Point { number: self.changes, time, bytes: self.bytes };
        let [low, high, _] = self.undrawn.unwrap_or([now; 3]);
        self.undrawn =
            Some([if now.bytes < low.bytes { now } else { low }, if now.bytes > high.bytes { now } else { high }, now]);
    }
}

impl Pools {
    pub fn new(timeline: &RunTimeline<'_, '_>) -> Self {
        let end = timeline.window.end.min(timeline.shifted(timeline.run.totals.duration));
        let interval = (end.saturating_sub(timeline.window.start) / FEWEST_INTERVALS).min(LONGEST_INTERVAL);
        Self { counters: BTreeMap::new(), interval, draw_at: None, window_has_begun: false }
    }

    /// Call this before each change. It draws the counters when the window begins, and when an interval has ended.
    pub fn advance(&mut self, timeline: &mut RunTimeline<'_, '_>, time: Time) {
        if !self.window_has_begun && time >= timeline.window.start {
            self.window_has_begun = true;
            self.counters.values_mut().for_each(|counter| counter.mark(timeline.window.start));
            self.draw(timeline);
        }
        if self.draw_at.is_some_and(|end| time >= end) {
            self.draw(timeline);
        }
    }

    /// `change` adds an object's bytes to a counter, or takes them away.
    pub fn count(
        &mut self,
        timeline: &RunTimeline<'_, '_>,
        process: ProcessId,
        time: Time,
        object: &Object,
        change: fn(u64, u64) -> u64,
    ) {
        let (category, measure, bytes) = match object.block {
            Some(block) => (object.block_category(), Measure::Allocated, block.pool_size),
            None if timeline.run.totals.segments.pool_of(process, object).is_some() => {
                (object.category(), Measure::Reserved, object.size)
            }
            None => return,
        };
        let Some(category) = category else { return };
        let counter = self.counters.entry((process, category, measure)).or_default();
        counter.bytes = change(counter.bytes, bytes);
        if timeline.shows_in(process, time, time) {
            counter.mark(time);
            self.draw_at.get_or_insert(time.saturating_add(self.interval));
        }
    }

    pub fn end_process(&mut self, timeline: &mut RunTimeline<'_, '_>, process: ProcessId) {
        self.draw(timeline);
        self.counters.retain(|(owner, ..), _| *owner != process);
    }

    fn draw(&mut self, timeline: &mut RunTimeline<'_, '_>) {
        self.draw_at = None;
        for (&(process, category, measure), counter) in &mut self.counters {
            let Some(mut points) = counter.undrawn.take() else { continue };
            let name = match measure {
                Measure::Allocated => format!("{category} pool allocated"),
                Measure::Reserved => format!("{category} pool reserved"),
            };
            let track = timeline.process(process);
            points.sort();
            for same in points.chunk_by(|one, other| one == other) {
                timeline.file.add(EntryKind::Counter(same[0].bytes), "", &name, (track, same[0].time), NoArgs {});
            }
            timeline.file.commit();
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::event::Time;
    use crate::report::Policy;
    use crate::report::pool_script::PoolScript;
    use crate::report::timeline::{Format, Options, write};
    use serde_json::Value;
    use std::ops::Range;

    /// The values of the allocated and the reserved counter, and the number of lifetimes.
    fn draw(run: &PoolScript, window: Range<Time>) -> ([Vec<u64>; 2], usize) {
        let ((file, results), mut out) = (run.save(), Vec::new());
        let options = Options { format: Format::Json, limit: None, window, policy: &Policy::default() };
        write(&[(file.path(), &results)], &options, &mut out).unwrap();
        let timeline: Value = serde_json::from_slice(&out).unwrap();
        let entries = timeline["traceEvents"].as_array().unwrap();
        let counters = ["device 0 pool allocated", "device 0 pool reserved"].map(|name| {
            let points = entries.iter().filter(|entry| entry["name"] == name);
            points.map(|point| point["args"]["in bytes"].as_u64().unwrap()).collect()
        });
        (counters, entries.iter().filter(|entry| entry["ph"] == "b" && entry["name"] == "device memory").count())
    }

    #[test]
    fn counters_are_thinned_but_keep_their_extremes_and_a_short_window_has_every_change() {
        let mut run = PoolScript::with_segment();
        run.tensor(1024, &[1]);
        let mut spike = 0..0;
        for step in 0..30_000 {
            let start = run.now();
            let tensor = run.tensor(if step == 12_345 { 65536 } else { 512 }, &[2]);
            run.release(tensor);
            if step == 12_345 {
                spike = start..run.now();
            }
        }
        let ([allocated, reserved], lifetimes) = draw(&run, 0..Time::MAX);
        assert!(allocated.len() <= 6000, "{}", allocated.len());
        assert_eq!((allocated.iter().max(), allocated.last()), (Some(&66560), Some(&1024)));
        assert_eq!((reserved, lifetimes), (vec![1 << 30], 1));
        assert_eq!(draw(&run, spike), ([vec![1024, 66560, 1024, 1536], vec![1 << 30]], 1));
    }
}
