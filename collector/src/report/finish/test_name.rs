//! The test in which a finding's call was made.

use crate::text::counted;
use cutrace_wire::test_phase::{PhaseKind, TestPhase};
use rustc_hash::FxHashSet;
use serde::Serialize;
use std::fmt;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct TestName {
    id: String,
    phase: PhaseKind,
    fixture: Option<String>,
}

impl From<&TestPhase> for TestName {
    fn from(TestPhase { kind, test, fixture, .. }: &TestPhase) -> Self {
        Self { id: test.clone(), phase: *kind, fixture: Some(fixture.clone()).filter(|name| !name.is_empty()) }
    }
}

impl fmt::Display for TestName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (id, step) = (&self.id, if self.phase == PhaseKind::Setup { "setup" } else { "teardown" });
        match (self.phase, &self.fixture) {
            (PhaseKind::Collection, _) => write!(out, "in the collection of {id}"),
            (PhaseKind::Call | PhaseKind::Outside, _) => write!(out, "in test {id}"),
            (_, Some(fixture)) => write!(out, "in the {step} of fixture `{fixture}`, for test {id}"),
            (_, None) => write!(out, "in the {step} of test {id}"),
        }
    }
}

/// Drops the repeats among `tests`, and returns a note that names the first.
pub(super) fn settle(tests: &mut Vec<TestName>) -> Option<String> {
    let mut seen = FxHashSet::default();
    tests.retain(|test| seen.insert(test.clone()));
    let first = tests.first()?;
    Some(match FxHashSet::from_iter(tests.iter().map(|test| &test.id)).len() as u64 - 1 {
        0 => first.to_string(),
        others => format!("{first}, and in {}", counted(others, "other test")),
    })
}
