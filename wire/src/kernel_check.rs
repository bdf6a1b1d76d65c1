//! What `--kernels` saw inside kernels.

use serde::{Deserialize, Serialize};

/// The most of one module's device code that is kept for its lines.
pub const MAX_CODE_BYTES: usize = 64 << 20;

/// The bytes that follow each allocation and block, so that a stray access misses its neighbour.
pub const PADDING: u64 = 1024;

/// What became of a kernel's launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum LaunchCoverage {
    Checked,
    /// Its plain accesses were checked, but not each of its asynchronous, bulk or tensor-map copies.
    CheckedWithoutBulkCopies,
    /// Its name does not match the pattern.
    NotChosen,
    /// Enough launches of its kernel and shape have been checked.
    PastSample,
    /// It is NCCL's or NVSHMEM's, and other processes wait for it.
    Communication,
    /// Patching it would have broken a capture on another stream.
    DuringCapture,
    NotPatched,
    /// The device had no room for the shadow.
    NoMemory,
}

impl LaunchCoverage {
    pub const ALL: [Self; 8] = [
        Self::Checked,
        Self::CheckedWithoutBulkCopies,
        Self::NotChosen,
        Self::PastSample,
        Self::Communication,
        Self::DuringCapture,
        Self::NotPatched,
        Self::NoMemory,
    ];

    pub fn is_checked(self) -> bool {
        matches!(self, Self::Checked | Self::CheckedWithoutBulkCopies)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Problem {
    /// It is in CUDA's memory, and in no live allocation or block.
    Stray,
    Unwritten,
    /// It is in no memory that is known, and the device faulted afterwards.
    Unmapped,
    /// It is past the block's shared memory.
    StrayShared,
    /// Its address is not a multiple of its size.
    Misaligned,
    /// The same in shared memory, where the address counts from the start of the block's own.
    MisalignedShared,
    /// It is unwritten and in a tile, which the kernel may mask afterwards, or may have stored itself.
    UnwrittenInTile,
    /// It is unwritten and in a tile, it looks like a NaN, and the launch stored a NaN.
    UnwrittenInResult,
    /// It is unwritten and in a tile, on the axis that a matrix product sums over.
    UnwrittenInProduct,
    /// It is a `cp.async` that starts in bounds and ends outside, unless it fills that part with zeroes instead.
    StrayUnlessFilled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AccessKind {
    Read,
    Write,
    Atomic,
    /// The kernel was given a tensor map that covers these bytes. Which tiles it copied is not known.
    TensorMap,
}

/// The first bad access that one instruction made in one launch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BadAccess {
    /// The number from the launch's `Message::Checking`.
    pub launch: u64,
    pub problem: Problem,
    pub kind: AccessKind,
    pub address: u64,
    pub size: u32,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    /// Mangled, or empty if the instruction is in no known kernel.
    pub kernel: String,
    /// From the kernel's start to the instruction.
    pub offset: u64,
    /// NVIDIA's or a framework's own code launched the kernel.
    pub is_from_library: bool,
    /// The id of the `DeviceCode` that has the kernel's lines, or 0.
    pub code: u64,
    /// The instruction's line, and those that it was inlined at. The collector fills these in.
    pub lines: Vec<SourceLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
}
