//! What a test runner says it is doing, so that each finding can name its test.

use serde::{Deserialize, Serialize};

/// A phase lasts until the runner begins the next, and covers all the runner's threads and descendants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestPhase {
    pub kind: PhaseKind,
    /// The runner's id of the test, or of what it collects, such as `tests/test_norm.py::test_half[3]`.
    pub test: String,
    /// The fixture that is being set up or torn down, or empty.
    pub fixture: String,
    /// The ids of the rules that the test breaks on purpose.
    pub allowed: Vec<String>,
}

/// The Python package passes a kind as its position in [`Self::ALL`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PhaseKind {
    /// No test is running.
    Outside,
    Collection,
    Setup,
    Call,
    Teardown,
}

impl PhaseKind {
    pub const ALL: [Self; 5] = [Self::Outside, Self::Collection, Self::Setup, Self::Call, Self::Teardown];
}
