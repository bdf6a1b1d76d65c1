//! The statistics' content. Serialized, it is what `stats --json` writes.

use crate::report::advice::Advice;
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Stats {
    pub(super) version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) window: Option<Times>,
    /// The part that is left of each trace whose start `--keep` has dropped.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) kept: Vec<Times>,
    #[serde(flatten)]
    pub(super) advice: Advice,
    pub(super) calls: Vec<Calls>,
    pub(super) kernels: Vec<Kernel>,
    pub(super) operators: Vec<Launched>,
    pub(super) copies: Vec<Copies>,
    pub(super) peaks: Vec<Peak>,
    pub(super) pools: Vec<PoolUse>,
    pub(super) growing: Vec<Growth>,
    pub(super) waits: Vec<Calls>,
}

#[derive(Serialize)]
pub(super) struct Times {
    pub from_ns: u64,
    pub to_ns: Option<u64>,
}

#[derive(Serialize)]
pub(super) struct Calls {
    pub call: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    pub count: u64,
    pub total_ns: u64,
    pub longest_ns: u64,
}

#[derive(Serialize)]
pub(super) struct Kernel {
    #[serde(flatten)]
    pub all: Launched,
    /// The operators that launched the kernel, with the one that took longest first.
    pub operators: Vec<String>,
}

/// The launches of one kernel, or of one operator.
#[derive(Serialize)]
pub(super) struct Launched {
    pub name: String,
    pub launches: u64,
    pub host_ns: u64,
    /// How often it ran on the GPU, inside graphs too. Only `--gpu` knows that.
    pub runs: Option<u64>,
    pub gpu_ns: Option<u64>,
}

#[derive(Serialize)]
pub(super) struct Copies {
    pub direction: &'static str,
    pub count: u64,
    pub bytes: u64,
}

#[derive(Serialize)]
pub(super) struct Peak {
    pub process: String,
    pub memory: String,
    pub bytes: u64,
    pub time_ns: u64,
    pub by_stack: Vec<Share>,
    pub by_library: Vec<Share>,
}

#[derive(Serialize)]
pub(super) struct Share {
    pub holder: String,
    pub bytes: u64,
}

/// All the pools that one process has in one kind of memory.
#[derive(Serialize)]
pub(super) struct PoolUse {
    pub process: String,
    pub memory: String,
    pub allocators: Vec<&'static str>,
    pub allocated: PoolLevel,
    pub reserved: PoolLevel,
    pub end_ns: u64,
    /// What each line held at the peak of `allocated`.
    pub by_line: Vec<LineShare>,
}

#[derive(Serialize)]
pub(super) struct PoolLevel {
    pub peak_bytes: u64,
    pub peak_ns: u64,
    pub end_bytes: u64,
}

#[derive(Serialize)]
pub(super) struct LineShare {
    pub holder: String,
    pub bytes: u64,
    pub blocks: u64,
    /// The type and shape of the largest of those blocks that has a type.
    pub largest_tensor: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Growth {
    pub process: String,
    pub memory: String,
    pub place: String,
    pub bytes: u64,
    pub steps: u64,
}
