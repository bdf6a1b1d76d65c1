//! Runs every rule's detector on each change of the model.

use super::certainty::{Graded, Grader};
use super::detector::{Detector, FinishedCall, Options};
use crate::event::{ThreadId, Time};
use crate::model::{CallTree, Change, DeviceReport, Observer, ProcessView};
use crate::rules::findings::Findings;
use rustc_hash::FxHashMap;

/// Makes one rule's detector for one process.
pub type NewDetector = fn(Options) -> Box<dyn Detector>;

pub struct Checker {
    rules: &'static [NewDetector],
    options: Options,
    /// The detectors of each process that is running, at the index of its id.
    processes: Vec<Option<Box<ProcessDetectors>>>,
    pub findings: Findings,
}

struct ProcessDetectors {
    all: Vec<Box<dyn Detector>>,
    /// The indices in `all` of the detectors that need routine calls.
    for_routine: Vec<usize>,
    /// The indices in `all` of the detectors that follow objects.
    for_objects: Vec<usize>,
    grader: Grader,
    /// What has been observed in the call that each thread is in.
    pending: FxHashMap<ThreadId, Vec<Graded>>,
}

impl Checker {
    pub fn new(rules: &'static [NewDetector], options: Options) -> Self {
        Self { rules, options, processes: Vec::new(), findings: Findings::default() }
    }

    pub fn end_test_phase(&mut self, time: Time, has_failed: bool, view: ProcessView<'_>) {
        let Some(Some(detectors)) = self.processes.get_mut(view.id.0 as usize) else { return };
        self.findings.enter(view, time);
        detectors.all.iter_mut().for_each(|detector| detector.test_phase_ended(has_failed, view, &mut self.findings));
        detectors.choose_for_routine(view);
    }
}

impl Observer for Checker {
    fn observe(&mut self, time: Time, change: &Change, view: ProcessView<'_>) {
        let at = view.id.0 as usize;
        if self.processes.len() <= at {
            self.processes.resize_with(at + 1, || None);
        }
        let detectors =
            self.processes[at].get_or_insert_with(|| ProcessDetectors::new(self.rules, self.options, view).into());
        let findings = &mut self.findings;
        findings.enter(view, time);
        match change {
            Change::Observed(thread, observations) => {
                let graded = detectors.grader.grade(observations);
                if !graded.is_empty() {
                    detectors.pending.entry(*thread).or_default().extend(graded);
                }
            }
            Change::Finished(tree) => detectors.finish_call(tree, view, findings),
            Change::Reported(report) => detectors.take_report(report, view, findings),
            Change::Created(id) => {
                let object = view.object(*id);
                detectors.for_objects.iter().for_each(|at| detectors.all[*at].object_created(object, view, findings));
            }
            Change::Gone(id) => {
                let object = view.object(*id);
                detectors.for_objects.iter().for_each(|at| detectors.all[*at].object_gone(object, findings));
            }
            Change::Ended(ending) => {
                detectors.all.iter_mut().for_each(|detector| detector.process_ended(*ending, view, findings));
                self.processes[at] = None;
            }
            Change::CaptureRange(_)
            | Change::Timed(_)
            | Change::Digested { .. }
            | Change::Annotated(..)
            | Change::Communicator(_) => {}
        }
    }
}

impl ProcessDetectors {
    fn new(rules: &[NewDetector], options: Options, view: ProcessView<'_>) -> Self {
        let options = options.with(&view.catalog.session.options);
        let all: Vec<_> = rules.iter().map(|new| new(options)).collect();
        let for_objects = (0..all.len()).filter(|at| all[*at].follows_objects()).collect();
        let (grader, pending) = Default::default();
        let mut detectors = Self { all, for_routine: Vec::new(), for_objects, grader, pending };
        detectors.choose_for_routine(view);
        detectors
    }

    fn choose_for_routine(&mut self, view: ProcessView<'_>) {
        self.for_routine.clear();
        self.for_routine.extend((0..self.all.len()).filter(|at| self.all[*at].needs_routine_calls(view)));
    }

    fn finish_call(&mut self, tree: &CallTree, view: ProcessView<'_>, findings: &mut Findings) {
        let observations = if self.pending.is_empty() { None } else { self.pending.remove(&tree.site.thread) };
        let observations = observations.unwrap_or_default();
        let finished = FinishedCall { tree, observations: &observations, view };
        if !observations.is_empty() || !tree.is_routine() {
            self.all.iter_mut().for_each(|detector| detector.follow(finished, findings));
            self.judge(finished, findings);
            return self.choose_for_routine(view);
        }
        debug_assert!(
            self.all
                .iter_mut()
                .all(|detector| detector.needs_routine_calls(view) || !detector.judge(finished, findings))
        );
        self.for_routine.iter().for_each(|at| self.all[*at].follow(finished, findings));
        for at in &self.for_routine {
            if self.all[*at].judge(finished, findings) {
                break;
            }
        }
    }

    fn judge(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) {
        for detector in &mut self.all {
            if detector.judge(finished, findings) {
                break;
            }
        }
    }

    fn take_report(&mut self, report: &DeviceReport, view: ProcessView<'_>, findings: &mut Findings) {
        // What was held back is judged first, so that the fault's finding can name it as a cause.
        if let DeviceReport::Fault(fault) = report {
            for held in self.grader.recall(fault) {
                let tree = CallTree::without_arguments(view.id, held.site);
                self.judge(FinishedCall { tree: &tree, observations: &[held], view }, findings);
            }
        }
        self.all.iter_mut().for_each(|detector| detector.device_report(report, view, findings));
        self.choose_for_routine(view);
    }
}
