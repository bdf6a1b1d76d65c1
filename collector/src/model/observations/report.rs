//! What the model learns apart from any one call: faults on the device, trouble in pools, and the results of the opt-in checks.

use super::stall::Stall;
use super::step::{BadValue, Step};
use crate::event::{CoreDump, KernelId};
use crate::model::objects::Object;
use crate::model::site::{CallSite, Seq};
use crate::model::work::Work;
use cutrace_wire::api::Layer;
use cutrace_wire::kernel_check::BadAccess;
use cutrace_wire::message::{DeviceAssertion, Difference};
use cutrace_wire::pool::Refusal;
use cutrace_wire::race::Race;
use cutrace_wire::status::Status;
use rustc_hash::FxHashSet;
use std::ops::Range;
use std::rc::Rc;

pub enum DeviceReport {
    Fault(Box<Fault>),
    /// `--verify` has compared what a copy read from the device.
    ReadBack {
        site: CallSite,
        checksum: u64,
        corruption: Option<Box<Corruption>>,
    },
    /// A copy's pinned source changed, and no work ahead of the copy can have done that.
    SourceChanged {
        site: CallSite,
        object: Object,
        /// Some transfer may have run out of order since the copy was queued.
        transfers_raced: bool,
    },
    /// `--guard` found the padding beside an allocation overwritten.
    CanaryChanged {
        /// The call in which the padding was checked.
        site: Option<CallSite>,
        object: Object,
        /// Counted from the allocation's start.
        bytes: Range<i64>,
        /// The latest launches that could write the allocation.
        writers: Vec<CallSite>,
    },
    /// A pool could not meet a request.
    Refused {
        site: CallSite,
        refusal: Refusal,
    },
    BadRegion {
        site: CallSite,
        problem: BadRegion,
    },
    KernelAccess(Box<KernelAccess>),
    KernelRace(Box<KernelRace>),
    /// The host has touched the target of `copy` before that had run.
    EarlyAccess {
        site: CallSite,
        copy: CallSite,
    },
    BadValue(Box<BadValue>),
    Stalled(Box<Stall>),
    /// The process's latest stall is over.
    Resumed,
    /// The driver has dumped the kernels of the process's latest stall.
    Dumped(Box<CoreDump>),
}

/// A bad access that `--kernels` saw.
pub struct KernelAccess {
    /// The launch, of the kernel or of its graph.
    pub site: CallSite,
    pub kernel: Option<KernelId>,
    pub access: BadAccess,
    pub target: Target,
}

/// A race that `--races` saw.
pub struct KernelRace {
    /// The launch, of the kernel or of its graph, and when that was made.
    pub site: CallSite,
    pub seq: Seq,
    pub kernel: Option<KernelId>,
    pub race: Race,
}

/// Where a bad access went, as things stood at its launch.
#[derive(Clone, Copy)]
pub enum Target {
    /// The access is before the start of this object, or past its end.
    Beside(Object),
    Freed(Object),
    Unwritten(Object),
    /// Something that was not checked may have written it, through a pointer that it was not given directly.
    MaybeUnwritten(Object),
    /// The access is not aligned. It is in this object, unless it is in shared memory or in no known object.
    Misaligned(Option<Object>),
    SharedMemory,
    Nothing,
}

/// What is wrong with a program's description of its pool through NVTX.
pub enum BadRegion {
    Overlaps { region: Range<u64>, other: Box<Object> },
    OutsideHeap { region: Range<u64>, heap: Range<u64>, by: CallSite },
    OutsideAllocation { region: Range<u64> },
    UnknownHeap,
    NeverRegistered { address: u64 },
}

pub struct Fault {
    /// The call that returned the error, or that was in progress when the driver stopped the program.
    pub site: Option<CallSite>,
    pub error: Option<(Layer, Status)>,
    pub dump: Option<CoreDump>,
    /// The first failure of each assertion that has failed, earliest first.
    pub assertions: Vec<DeviceAssertion>,
    pub failed_threads: u64,
    /// The launches that may have been running, earliest first.
    pub suspects: Vec<Suspect>,
    /// Only the launches of the kernel that a core dump or the first assertion names are left among the suspects.
    pub is_kernel_known: bool,
    /// When each launch that may have been running was queued.
    pub running: FxHashSet<Seq>,
    /// Progress marks have left at most one launch for each stream.
    pub is_pinpointed: bool,
    /// There may be older suspects than these.
    pub is_partial: bool,
}

impl Fault {
    /// The bad value that the launch with the failed assertion was given.
    pub fn bad_value(&self) -> Option<&BadValue> {
        self.suspects.first().filter(|_| !self.assertions.is_empty())?.bad_value.as_ref()
    }
}

/// The launches of one kernel, or of graphs, from one stack.
pub struct Suspect {
    /// The earliest of the launches.
    pub site: CallSite,
    pub launches: u64,
    /// The work of the most suspicious launch, or the kernels of the first graph. Their objects can be looked up during
    /// this change only.
    pub works: Vec<Rc<Work>>,
    pub history: History,
    /// One of these launches has a pointer that leads nowhere, and that did not in the last launch to finish.
    pub stray: Option<Stray>,
    /// Under `--values`: the earliest launch that has no digests, with those of the tensors that it was given.
    pub step: Option<Step>,
    /// One of those tensors has this bad value, or was computed from it.
    pub bad_value: Option<BadValue>,
}

/// How a launch compares with the last one of its kernel, from its stack, that has finished. Most suspicious first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum History {
    NeverFinished,
    /// Its grid, its block or an argument that is no pointer is not what it was.
    Changed,
    Repeated,
}

/// A kernel's pointer that leads to no allocation. The more suspicious kind comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stray {
    /// The pointer is not null, or the kernel cannot do without it.
    Wild,
    /// The pointer is null, which may only stand for an argument that was left out.
    Null,
}

/// An allocation that no kernel was given, and that read back other than it was written.
pub struct Corruption {
    pub object: Object,
    pub difference: Difference,
    /// The last call that wrote the first bad byte or found it right, before any `copied` moved it here.
    pub last_right: CallSite,
    pub copied: Option<CallSite>,
    pub kernel_ran: bool,
    /// Since then, transfers have raced or something has had pointers that the trace did not see.
    pub may_have_unseen_writer: bool,
}
