//! When each process was in its capture range.

use crate::event::{ProcessId, Time};
use crate::model::CallTree;
use cutrace_wire::api::Effect;
use cutrace_wire::capture_range::RangeChanges;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub struct Captured {
    processes: BTreeMap<ProcessId, Stays>,
    /// These count the launches of kernels and of graphs.
    pub launches_inside: u64,
    pub launches_outside: u64,
}

#[derive(Default)]
struct Stays {
    changes: RangeChanges,
    /// When the process was inside, earliest first. The last stay ends at `Time::MAX` while the range is open.
    times: Vec<Range<Time>>,
}

impl Captured {
    pub(super) fn follow(&mut self, process: ProcessId, time: Time, changes: RangeChanges) {
        let stays = self.processes.entry(process).or_default();
        if changes <= stays.changes {
            return;
        }
        stays.changes = changes;
        match (stays.times.last_mut(), changes.is_open()) {
            (Some(open @ Range { end: Time::MAX, .. }), false) => open.end = time,
            (Some(Range { end: Time::MAX, .. }), true) | (Some(_), false) => {}
            (_, true) => stays.times.push(time..Time::MAX),
            // It opened before the first CUDA call, or in the part of the run that `--keep` has dropped.
            (None, false) => stays.times.push(0..time),
        }
    }

    pub(super) fn count(&mut self, tree: &CallTree, end: Time) {
        let launches = tree.launches() + u64::from(tree.site.api.effect == Effect::LaunchGraph);
        if launches > 0 && self.touches(tree.process, tree.site.time, end) {
            self.launches_inside += launches;
        } else {
            self.launches_outside += launches;
        }
    }

    pub fn times(&self, process: ProcessId) -> &[Range<Time>] {
        self.processes.get(&process).map_or(&[], |stays| &stays.times)
    }

    /// The stays of every process.
    pub fn all_times(&self) -> impl Iterator<Item = &Range<Time>> {
        self.processes.values().flat_map(|stays| &stays.times)
    }

    /// Whether the process was inside at some time from `begin` to `end`.
    pub fn touches(&self, process: ProcessId, begin: Time, end: Time) -> bool {
        let times = self.times(process);
        times.get(times.partition_point(|stay| stay.end < begin)).is_some_and(|stay| stay.start <= end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_that_is_repeated_or_overtaken_is_ignored() {
        let (mut captured, process) = (Captured::default(), ProcessId(0));
        for (time, changes) in [(10, 1), (11, 1), (20, 3), (21, 2), (30, 4), (40, 5)] {
            captured.follow(process, time, RangeChanges(changes));
        }
        assert_eq!(captured.times(process), [10..30, 40..Time::MAX]);
        let touches = [(0, 9), (5, 12), (31, 39), (31, 41)].map(|(begin, end)| captured.touches(process, begin, end));
        assert_eq!(touches, [false, true, false, true]);
    }
}
