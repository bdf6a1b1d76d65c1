//! One thing that the user must know about a run besides its findings.

use serde::Serialize;

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub struct Notice {
    pub text: String,
    /// Makes `summary.complete` false, and fails `--require-complete`.
    #[serde(skip)]
    pub makes_incomplete: bool,
}

impl Notice {
    /// Something went unchecked, so the run may have a mistake that the report lacks.
    pub(super) fn incomplete(text: impl Into<String>) -> Self {
        Self { text: text.into(), makes_incomplete: true }
    }

    /// Everything was checked, but the report says less than it could, for example about source lines.
    pub(super) fn informational(text: impl Into<String>) -> Self {
        Self { text: text.into(), makes_incomplete: false }
    }
}
