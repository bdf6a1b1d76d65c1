//! Which checks `--deep` turned on, and why it left out the others.

use crate::event::Session;
use cutrace_wire::checks::{self, CheckId};
use cutrace_wire::sanitizer;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct DeepCoverage {
    ran: Vec<&'static str>,
    /// With the reasons.
    left_out: BTreeMap<&'static str, String>,
}

impl DeepCoverage {
    pub fn of(session: &Session) -> Self {
        let was_chosen = |check: CheckId| session.has(check) || lacks(session, check);
        let why = |check: CheckId| match check.rival(was_chosen) {
            Some(rival) if check.spec().covered_by == Some(rival) => format!("gives way to --{}", rival.name()),
            Some(rival) => format!("cannot work beside --{}", rival.name()),
            None => "was not available".into(),
        };
        let (ran, left_out): (Vec<_>, Vec<_>) =
            checks::ALL.into_iter().filter(|check| check.is_deep()).partition(|check| session.has(*check));
        Self {
            ran: ran.into_iter().map(CheckId::name).collect(),
            left_out: left_out.into_iter().map(|check| (check.name(), why(check))).collect(),
        }
    }

    pub fn line(&self) -> String {
        let ran = Vec::from_iter(self.ran.iter().map(|name| format!("--{name}"))).join(" ");
        let left_out = Vec::from_iter(self.left_out.iter().map(|(name, why)| format!("--{name}, which {why}")));
        let left_out = if left_out.is_empty() { "nothing".into() } else { left_out.join(", and ") };
        format!("--deep turned on {ran}; it left out {left_out}")
    }
}

fn lacks(session: &Session, check: CheckId) -> bool {
    session.unsupported_checks().any(|name| name == check.name())
}

/// Why the check with this name could not run, although it was asked for.
pub fn why_unsupported(name: &str) -> String {
    if checks::ALL.into_iter().any(|check| check.name() == name && check.spec().patches_kernels) {
        format!("it needs NVIDIA's {}; run `pip install nvidia-cuda-sanitizer-api`", sanitizer::LIBRARY)
    } else {
        "the traced program's system does not have it".into()
    }
}
