//! cutrace's own exit codes.

pub const RUNS_DIFFER: u32 = 1;
// The next three mean what they mean for `env`.
pub const OWN_FAILURE: u32 = 125;
pub const CANNOT_RUN: u32 = 126;
pub const NOT_FOUND: u32 = 127;
/// `--on-hang` has ended the program, or a descendant of one that had exited with 0.
pub const KILLED: u32 = 137;
