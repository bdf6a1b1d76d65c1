//! Which test each process was running at each time.

use super::ids::ProcessId;
use super::kinds::Time;
use cutrace_wire::test_phase::{PhaseKind, TestPhase};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct TestPhases {
    /// The phases of each test runner, oldest first, each with the time at which it began.
    by_runner: FxHashMap<ProcessId, Vec<(Time, TestPhase)>>,
    /// The nearest test runner among each process's ancestors.
    ancestors: FxHashMap<ProcessId, ProcessId>,
}

/// One phase of one test runner.
#[derive(Clone, Copy)]
pub struct RunningTest<'a> {
    pub runner: ProcessId,
    pub began: Time,
    pub phase: &'a TestPhase,
}

impl TestPhases {
    pub fn begin(&mut self, runner: ProcessId, time: Time, phase: &TestPhase) {
        self.by_runner.entry(runner).or_default().push((time, phase.clone()));
    }

    pub fn add_descendant(&mut self, process: ProcessId, runner: ProcessId) {
        self.ancestors.insert(process, runner);
    }

    pub fn is_runner(&self, process: ProcessId) -> bool {
        self.by_runner.contains_key(&process)
    }

    /// The test that `process` ran at `time`. A process that ran none of its own worked for its ancestor's.
    pub fn at(&self, process: ProcessId, time: Time) -> Option<RunningTest<'_>> {
        self.of_runner(process, time).or_else(|| self.of_runner(*self.ancestors.get(&process)?, time))
    }

    /// When the phase that `process` is in began, even one outside the tests. It is 0 without a test runner.
    #[inline]
    pub fn latest_change(&self, process: ProcessId) -> Time {
        if self.by_runner.is_empty() {
            return 0;
        }
        let runners = [Some(&process), self.ancestors.get(&process)].into_iter().flatten();
        runners.filter_map(|runner| Some(self.by_runner.get(runner)?.last()?.0)).max().unwrap_or(0)
    }

    fn of_runner(&self, runner: ProcessId, time: Time) -> Option<RunningTest<'_>> {
        let phases = self.by_runner.get(&runner)?;
        let (began, phase) = phases[..phases.partition_point(|(began, _)| *began <= time)].last()?;
        (phase.kind != PhaseKind::Outside).then_some(RunningTest { runner, began: *began, phase })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_belongs_to_its_own_process_s_test_or_else_to_that_of_its_ancestor() {
        let [runner, child, stranger] = [0, 1, 2].map(ProcessId);
        let mut phases = TestPhases::default();
        phases.add_descendant(child, runner);
        for (process, time, kind, test) in [
            (runner, 10, PhaseKind::Call, "first"),
            (runner, 20, PhaseKind::Call, "second"),
            (child, 24, PhaseKind::Call, "inner"),
            (child, 26, PhaseKind::Outside, ""),
            (runner, 30, PhaseKind::Outside, ""),
        ] {
            phases.begin(process, time, &TestPhase { kind, test: test.into(), fixture: "".into(), allowed: vec![] });
        }
        let names = |process| [5, 10, 25, 27, 35].map(|time| phases.at(process, time).map_or("", |it| &it.phase.test));
        assert_eq!(names(runner), ["", "first", "second", "second", ""]);
        assert_eq!(names(child), ["", "first", "inner", "second", ""]);
        assert_eq!(names(stranger), [""; 5]);
    }
}
