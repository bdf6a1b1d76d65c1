//! NCCL's operations, data types and reductions.

use strum::FromRepr;

pub const UNIQUE_ID_WORDS: usize = 16;

/// What a communicator that does not block returns for a call that it has accepted. The trace has that as success.
pub const IN_PROGRESS: u32 = 7;

/// The colour of a rank that takes part in a split and gets no communicator.
pub const NO_COLOR: u32 = u32::MAX;
/// The flag with which `ncclCommShrink` gives up its parent's work.
pub const SHRINK_ABORT: u64 = 1;

/// The data types, by their numbers in `ncclDataType_t`, each with its size in bytes.
const DATA_TYPES: [(&str, u64); 12] = [
    ("int8", 1),
    ("uint8", 1),
    ("int32", 4),
    ("uint32", 4),
    ("int64", 8),
    ("uint64", 8),
    ("float16", 2),
    ("float32", 4),
    ("float64", 8),
    ("bfloat16", 2),
    ("float8e4m3", 1),
    ("float8e5m2", 1),
];

/// The reductions, by their numbers in `ncclRedOp_t`. Each higher number is a handle that means nothing to another rank.
const REDUCTIONS: [&str; 5] = ["sum", "prod", "max", "min", "avg"];
pub const CUSTOM_REDUCTION: u32 = REDUCTIONS.len() as u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(u8)]
pub enum Communication {
    AllReduce,
    ReduceScatter,
    Reduce,
    Broadcast,
    AllGather,
    AllToAll,
    Gather,
    Scatter,
    Send,
    Receive,
    /// It moves no data, but every rank of the parent has to call it in its turn.
    Split,
}

impl Communication {
    /// Whether every rank of the communicator has to call it.
    pub fn is_collective(self) -> bool {
        !matches!(self, Self::Send | Self::Receive)
    }
}

/// The name of an `ncclDataType_t`, and its size in bytes.
pub fn data_type(number: u32) -> Option<(&'static str, u64)> {
    DATA_TYPES.get(number as usize).copied()
}

pub fn reduction(number: u32) -> Option<&'static str> {
    REDUCTIONS.get(number as usize).copied()
}
