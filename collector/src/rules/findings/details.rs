//! What a `kernel-fault` has that other findings do not.

use serde::Serialize;
use std::ops::Range;

#[derive(Clone, Default)]
pub struct FaultDetails {
    pub assertion: Option<FailedAssertion>,
    /// The related calls and the chains that are about the less likely suspects. The terminal leaves them out.
    pub unlikely_related: Range<usize>,
    pub unlikely_chains: Range<usize>,
}

/// With the block and the thread of its first failure.
#[derive(Clone, Serialize)]
pub struct FailedAssertion {
    pub text: String,
    pub file: String,
    pub line: u32,
    pub function: String,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub failed_threads: u64,
}
