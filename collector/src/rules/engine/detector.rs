//! What a rule implements. It gets only shared references to the model.

use super::certainty::Graded;
use crate::event::Ending;
use crate::model::{CallTree, DeviceReport, Object, ProcessView};
use crate::rules::findings::Findings;

/// A call that has finished, with all that the model saw in it.
#[derive(Clone, Copy)]
pub struct FinishedCall<'a> {
    pub tree: &'a CallTree,
    pub observations: &'a [Graded],
    pub view: ProcessView<'a>,
}

/// One rule's state for one process.
pub trait Detector {
    /// Whether it has to see the calls that `CallTree::is_routine` describes, and that have no observations. It is asked
    /// again after each other call, and after each report from the device.
    fn needs_routine_calls(&self, _view: ProcessView<'_>) -> bool {
        false
    }

    /// Whether the detector implements [`Self::object_created`] or [`Self::object_gone`], which are not called
    /// otherwise.
    fn follows_objects(&self) -> bool {
        false
    }

    /// Sees every finished call, before any rule judges it.
    fn follow(&mut self, _finished: FinishedCall<'_>, _findings: &mut Findings) {}

    /// Returns whether this rule explains the call, so that no later rule is asked.
    fn judge(&mut self, _finished: FinishedCall<'_>, _findings: &mut Findings) -> bool {
        false
    }

    fn device_report(&mut self, _report: &DeviceReport, _view: ProcessView<'_>, _findings: &mut Findings) {}

    fn object_created(&mut self, _object: &Object, _view: ProcessView<'_>, _findings: &mut Findings) {}

    fn object_gone(&mut self, _object: &Object, _findings: &mut Findings) {}

    /// A test runner is about to report on a test. A finding that waits for the program's next step is due.
    fn test_phase_ended(&mut self, _has_failed: bool, _view: ProcessView<'_>, _findings: &mut Findings) {}

    fn process_ended(&mut self, _ending: Ending, _view: ProcessView<'_>, _findings: &mut Findings) {}
}

/// A check that needs no state of its own, and has nothing to say about a routine call.
pub struct Stateless(pub fn(FinishedCall<'_>, &mut Findings) -> bool);

impl Detector for Stateless {
    fn judge(&mut self, finished: FinishedCall<'_>, findings: &mut Findings) -> bool {
        self.0(finished, findings)
    }
}

/// The options that change findings. A trace file keeps them, so that `report` repeats what `run` said.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub leak_check: bool,
}

impl Options {
    const LEAK_CHECK: &str = "leak-check";

    pub fn names(self) -> Vec<String> {
        self.leak_check.then(|| Self::LEAK_CHECK.into()).into_iter().collect()
    }

    pub fn with(self, names: &[String]) -> Self {
        Self { leak_check: self.leak_check || names.iter().any(|name| name == Self::LEAK_CHECK) }
    }
}
