//! The start and the end of a CUDA call.

use super::ids::{KernelId, StackId, ThreadId};
use super::parameters::ParameterBytes;
use cutrace_wire::api::ApiId;
use smallvec::SmallVec;

pub type Values = SmallVec<[u64; 12]>;
pub type Details = SmallVec<[Detail; 1]>;

#[derive(Clone, Debug, PartialEq)]
pub struct Enter {
    pub thread: ThreadId,
    pub api: ApiId,
    /// How many calls enclose this one. Only the outermost has a stack.
    pub depth: u8,
    pub stack: Option<StackId>,
    /// The thread's current context, for a driver call whose success can depend on it.
    pub context: u64,
    pub inputs: Values,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exit {
    pub thread: ThreadId,
    pub api: ApiId,
    pub depth: u8,
    pub status: u32,
    pub outputs: SmallVec<[u64; 2]>,
    pub details: Details,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Detail {
    Parameters(KernelId, ParameterBytes),
    /// The index of a list argument, and the fields of all its elements.
    List(u8, Vec<u64>),
    /// The index of a string argument, and its text.
    Text(u8, String),
    /// What the driver logged about a failure.
    Log(String),
    /// The thread's current context after a failure.
    Context(u64),
    /// One bit for each word that is an address in ordinary host memory: words of a kernel's parameters, or else fields.
    HostWords(u64),
    /// The offset and the value of each uploaded word that lay among CUDA's allocations, and whether all were searched.
    Uploaded(Vec<[u64; 2]>, bool),
    Limits(Limits),
}

/// What a kernel allows, asked after a launch of it was refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub threads: u64,
    pub dynamic_shared_bytes: u64,
    pub registers: u64,
}
