//! Triton.

use super::facts::Facts;
use cutrace_wire::libraries::Framework;

pub const FACTS: Facts = Facts {
    libraries: Some(Framework::Triton),
    launchers: &["triton/"],
    has_generated: |path| path.contains("/.triton/"),
    tuner: Some(("/triton/runtime/autotuner.py", "_bench")),
    asserting_launchers: &["/triton/"],
    ..Facts::NONE
};
