//! What each segment of a trace under `--keep` says about the run before it.

use super::communicator::{Membership, NcclOperation};
use super::finding::{Details, Note, Related, Subject};
use super::ids::{ProcessId, StackId, ThreadId};
use super::outcome::Ending;
use crate::text::Phrase;
use cutrace_wire::api::{Kind, Memory};
use cutrace_wire::kernel_check::LaunchCoverage;
use cutrace_wire::message::UnguardedReason;
use cutrace_wire::pool::{Block, Pool};
use cutrace_wire::tensor::TensorType;

/// A call that may no longer be in the trace.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedSite {
    pub symbol: String,
    pub stack: Option<StackId>,
    pub thread: ThreadId,
    pub time: u64,
    pub nvtx_range: Option<String>,
}

/// One piece of a process's state at the start of a segment.
#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Context {
        context: u64,
        device: u32,
        is_primary: bool,
    },
    Handle {
        kind: Kind,
        object: SavedObject,
    },
    Memory {
        memory: Memory,
        object: SavedObject,
    },
    Block {
        block: Block,
        site: SavedSite,
    },
    Communicator {
        handle: u64,
        member: Membership,
        /// How many collectives the rank has called, not counting the splits.
        collectives: u64,
        splits: u64,
        latest: Option<SavedCollective>,
    },
    /// A call that has not returned.
    Call {
        site: SavedSite,
        depth: u8,
        context: u64,
        inputs: Vec<Argument>,
    },
    Ended(Ending),
    /// The run has had collectives that only the traces of other ranks could be compared with.
    UncomparedCollectives,
    /// The type of the tensor in a block. It comes after that block's own state.
    Tensor {
        pool: Pool,
        address: u64,
        tensor: TensorType,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct SavedObject {
    pub address: u64,
    pub size: u64,
    pub context: u64,
    pub dies_with_context: bool,
    pub device: Option<u32>,
    pub flags: u32,
    pub requested: bool,
    pub site: SavedSite,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SavedCollective {
    pub operation: NcclOperation,
    pub site: SavedSite,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub name: String,
    pub value: u64,
}

/// A finding as the live run had it. A later one with the same id replaces it.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedFinding {
    pub id: u64,
    pub cause: Option<u64>,
    pub rule: String,
    pub severity: String,
    pub site: SavedSite,
    pub subject: Subject<SavedSite>,
    pub variant: u64,
    pub message: Phrase,
    pub label: Phrase,
    pub related: Vec<Related<SavedSite>>,
    pub notes: Vec<Note<SavedSite>>,
    pub help: String,
    pub details: Details,
    pub count: u64,
    pub processes: Vec<ProcessId>,
    pub ranks: Vec<u32>,
}

/// The whole run so far, apart from its findings. A later one replaces it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SavedSummary {
    pub calls: u64,
    pub launches: u64,
    pub dropped: u64,
    /// The errors and warnings, whether or not there was room for them.
    pub findings: u64,
    /// The allocations, their bytes and the handles that were never released.
    pub leftovers: [u64; 3],
    pub guard: Vec<GuardCount>,
    pub kernels: Vec<KernelCount>,
    pub interrupted: Vec<InterruptedCall>,
    pub notices: Vec<SavedNotice>,
    /// The communicators, and the pairs of them, that have a `collective-mismatch` among the findings.
    pub mismatched: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GuardCount {
    pub obstacle: Option<UnguardedReason>,
    pub allocations: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KernelCount {
    pub coverage: LaunchCoverage,
    pub launches: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct InterruptedCall {
    pub site: SavedSite,
    pub ending: Ending,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SavedNotice {
    pub text: String,
    pub makes_incomplete: bool,
}
