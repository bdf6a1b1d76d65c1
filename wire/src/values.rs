//! What `--values` saw in the tensors that launches and copies were given.

use crate::tensor::{ElementType, Shape};
use serde::{Deserialize, Serialize};

/// One launch, copy, memset or collective, as the tensors that it was given. It is sent inside the call that queues
/// the work, before the work can run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    /// No other scan of the process has this number.
    pub number: u64,
    pub work: ScannedWork,
    /// The work went into a graph. The scan runs with each launch of that graph, under the same number.
    pub is_captured: bool,
    pub operands: Vec<Operand>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ScannedWork {
    /// The kernel that the enclosing driver call launches.
    Launch,
    /// A copy from the host, or from any other memory that cannot be scanned.
    Upload,
    /// A copy to the host. Its operands are the bytes that it reads.
    Download,
    /// A copy within or between devices.
    Copy,
    Memset,
    /// NCCL has written the operands, with data from other ranks.
    Collective,
    /// No work: the operands are scanned as they are, ahead of the first work that says what type they have.
    Look,
}

/// A whole block or allocation, except in a download.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operand {
    #[serde(with = "postcard::fixint::le")]
    pub address: u64,
    pub bytes: u64,
    pub element: Option<ElementType>,
    pub usage: Usage,
    /// It gets a digest when the work has run. The digests come in the order of the operands.
    pub is_scanned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Usage {
    Read,
    /// The work does not read it. It may write only a part of it.
    Written,
    /// The work reads it and writes it, as an operation in place does.
    Updated,
    /// The work has a pointer to it, and may read it, write it or both.
    Unknown,
    /// Its address is in a struct whose layout is not known, where it may be left over from an earlier call.
    Possible,
}

/// A [`Scan`] of work in a function that XLA has compiled. Its operands may be parts of blocks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArrayScan {
    pub number: u64,
    pub work: ScannedWork,
    pub place: ScanPlace,
    /// It is the thread's first in this call of the function.
    pub begins_call: bool,
    /// What the work reads comes before what it writes. If none is scanned, the scan has one digest that means nothing.
    pub arrays: Vec<ScannedArray>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ScanPlace {
    /// It runs once.
    Stream,
    /// It is in the graph that the thread is about to launch, where it may run any number of times. It has the same number at
    /// each launch.
    Node,
    /// It runs just before that graph.
    GraphStart,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScannedArray {
    /// It has 0 bytes if only its address is known.
    pub operand: Operand,
    pub shape: Option<Shape>,
}

/// A summary of one operand's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    /// It depends on every byte and on its place in the operand, but not on the operand's address or type.
    pub hash: u64,
    /// Each part of a complex number counts. Without a type, this counts the aligned 32-bit words that begin a quiet
    /// NaN as processors make it. That is a reason for doubt, and is never reported as a count of NaNs.
    pub nans: u64,
    pub infinities: u64,
    /// The least and the greatest finite value. `None` if there are none, or if the type is not known.
    pub extremes: Option<Extremes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extremes {
    pub least: f64,
    pub greatest: f64,
}

/// Why a launch has no scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Unscanned {
    /// None of its arguments points into memory that can be scanned.
    NoOperands,
    /// It is a graph with nodes that were not captured from a stream.
    BuiltGraph,
    /// The driver refused the scan, or there was no room for it.
    Refused,
    /// XLA's description of it is missing or not understood, or does not fit its arguments.
    UnknownTypes,
}
