//! What `--races` saw inside kernels.

use crate::kernel_check::{LaunchCoverage, SourceLine};
use serde::{Deserialize, Serialize};

/// How closely a kernel's launch was searched for races.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RaceCoverage {
    /// All that can order its threads was followed.
    Modelled,
    /// It may order its threads in a way that is not modelled, so only accesses close in time could race.
    Watched,
    /// It is a library's own, and a part of its global memory was checked.
    Sampled,
    Unchecked(LaunchCoverage),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum RaceAccessKind {
    Read,
    Write,
    Atomic,
    /// An asynchronous copy into shared memory.
    Copy,
}

/// The smallest group that has both threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RaceScope {
    Thread,
    Warp,
    Block,
    Grid,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RaceAccess {
    pub kind: RaceAccessKind,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    /// From the kernel's start to the instruction, unless that is in another function.
    pub offset: Option<u64>,
    /// Whether its source is `volatile`, which the machine code for shared memory does not show. The collector fills this
    /// and the lines in, where the code has line information.
    pub is_volatile: Option<bool>,
    pub lines: Vec<SourceLine>,
}

/// The first race between two instructions in one launch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Race {
    /// The number from the launch's `Message::Checking`.
    pub launch: u64,
    pub is_in_shared: bool,
    /// In shared memory, this counts from the start of the block's own.
    pub address: u64,
    pub first: RaceAccess,
    pub second: RaceAccess,
    pub scope: RaceScope,
    /// Other lanes of the second thread's warp did the same to the same bytes, with the same instruction.
    pub is_by_several_lanes: bool,
    /// One thread reads, and its number has every bit that the writer's has. Triton's spare threads look so when they repeat
    /// the read of a thread that does the work.
    pub reader_covers_writer: bool,
    /// The kernel may order its threads in a way that is not modelled.
    pub is_watched: bool,
    /// Mangled, or empty if the instructions are in no known kernel.
    pub kernel: String,
    /// NVIDIA's or a framework's own code launched the kernel.
    pub is_from_library: bool,
    /// The id of the `DeviceCode` that has the kernel's lines, or 0.
    pub code: u64,
}
