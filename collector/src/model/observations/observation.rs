//! What the model sees happen in a call, beyond the state of its arguments. Rules decide what to make of it.

use super::shortfall::Shortfall;
use crate::event::KernelId;
use crate::model::objects::{Object, Release};
use crate::model::order::Position;
use crate::model::site::{CallSite, Seq};
use crate::model::work::{Access, AccessRole, Doubts, QueuedAccess, Work};

/// The most conflicts with the same doubts that one call, such as a large graph's launch, gives.
const MAX_ALIKE: usize = 16;

#[derive(Clone, Debug)]
pub struct Observation {
    /// The call that it is about, which may be an earlier one.
    pub site: CallSite,
    pub doubts: Doubts,
    /// It is the same mistake as the observation before it, with other evidence.
    pub is_alternative: bool,
    pub fact: Fact,
}

/// How a pointer reached the device.
#[derive(Clone, Debug)]
pub enum Origin {
    Work {
        /// The call that queued the work, or that put it in a graph.
        site: CallSite,
        /// When it was queued this time.
        queued: Seq,
        kernel: Option<KernelId>,
        role: AccessRole,
        address: u64,
    },
    /// A library operand's name, and the call that put it in a descriptor.
    Operand(String, Option<CallSite>),
}

/// One uploaded pointer on the way from a kernel's argument to freed memory.
#[derive(Clone, Debug)]
pub struct Link {
    pub holder: Object,
    pub offset: u64,
    pub uploaded: CallSite,
}

/// A way from a kernel's argument to freed memory.
#[derive(Clone, Debug)]
pub struct Path {
    pub links: Vec<Link>,
    pub target: Object,
    pub release: Release,
    pub doubts: Doubts,
}

/// Two accesses to one object that nothing orders.
#[derive(Clone, Debug)]
pub struct Conflict {
    pub object: Object,
    pub earlier: QueuedAccess,
    pub later: QueuedAccess,
}

/// Work on a block, and earlier work on a dropped block that had the same bytes. Nothing orders the two.
#[derive(Clone, Debug)]
pub struct Reuse {
    pub dropped: Object,
    pub user: QueuedAccess,
    pub successor: Object,
    pub later: QueuedAccess,
}

/// Why work that ran outside a capture cannot give the graph the right result.
#[derive(Clone, Copy, Debug)]
pub enum StaleInput {
    /// This captured call writes its input, and had not run.
    Captured(CallSite),
    /// This call wrote its input later, and the graph was then launched.
    Rewritten(CallSite),
}

#[derive(Clone, Debug)]
pub enum Fact {
    /// Work was given an object that had been released.
    Dead {
        origin: Origin,
        object: Object,
        release: Release,
    },
    /// A kernel was given an address in ordinary host memory, which may be a device variable's host-side symbol.
    HostPointer {
        origin: Origin,
        address: u64,
        position: Position,
    },
    /// A library was given a scalar in ordinary host memory, and will have the device read or write it.
    HostScalarInDeviceMode {
        name: &'static str,
        address: u64,
        mode_set_by: CallSite,
    },
    /// A library was given a scalar in device memory, and takes it to be on the host.
    DeviceScalarInHostMode {
        name: &'static str,
        object: Object,
        mode_set_by: Option<CallSite>,
    },
    /// A kernel was given a buffer whose uploaded pointers lead to freed memory, by at least one path.
    Dangling {
        origin: Origin,
        paths: Vec<Path>,
    },
    /// A copy to the host reads an allocation that no call has written.
    Unwritten {
        object: Object,
    },
    Undersized(Box<Shortfall>),
    Race(Box<Conflict>),
    /// The two accesses are those of NCCL's operations in one group.
    RaceInGroup(Box<Conflict>),
    /// The call depends on an NCCL operation that may not be on its stream yet.
    BeforeNcclLaunch {
        operation: CallSite,
        /// The call that returned `ncclInProgress` for it.
        returned_by: CallSite,
    },
    /// Stream-ordered memory is used or freed on a stream that has not waited for its allocation.
    UsedBeforeAllocation {
        object: Object,
    },
    /// Stream-ordered memory, a texture or a surface is released without waiting for `user`.
    ReleasedWhileInUse {
        object: Object,
        user: Box<QueuedAccess>,
    },
    ReusedWhileInUse(Box<Reuse>),
    /// The call waited for an event that was only recorded later, and so failed to prevent this conflict.
    WaitBeforeRecord {
        record: CallSite,
        conflict: Box<Conflict>,
    },
    /// The call failed while this capture was in progress.
    FailedInCapture {
        begin: CallSite,
    },
    /// The capturing thread queued this call outside the capture, and the graph reads its result.
    EscapedCapture {
        begin: CallSite,
        /// The captured call that reads the result.
        consumer: CallSite,
        input: StaleInput,
    },
    /// The call failed to give the elapsed time for this event.
    Untimed {
        event: Object,
        last_record: Option<CallSite>,
        is_finished: bool,
    },
}

impl Origin {
    pub fn of(work: &Work, access: &Access, queued: Seq) -> Self {
        Self::Work { site: work.site, queued, kernel: work.kernel, role: access.role, address: access.address }
    }
}

/// Collects the observations of one record.
#[derive(Default)]
pub struct Observations {
    list: Vec<Observation>,
    conflicts: Vec<(Doubts, usize)>,
}

impl Observations {
    pub fn add(&mut self, site: CallSite, doubts: Doubts, fact: Fact) {
        self.list.push(Observation { site, doubts, is_alternative: false, fact });
    }

    /// Like `add`, for the facts whose number grows with the square of the work.
    pub fn add_conflict(&mut self, site: CallSite, doubts: Doubts, fact: impl FnOnce() -> Fact) {
        match self.conflicts.iter_mut().find(|(known, _)| *known == doubts) {
            Some((_, MAX_ALIKE)) => return,
            Some((_, count)) => *count += 1,
            None => self.conflicts.push((doubts, 1)),
        }
        self.add(site, doubts, fact());
    }

    /// Adds several accounts of one mistake, apart from those with all the doubts of an earlier one. Returns whether
    /// there were any.
    pub fn add_alternatives<T>(
        &mut self,
        site: CallSite,
        accounts: impl Iterator<Item = (Doubts, T)>,
        fact: impl Fn(T) -> Fact,
    ) -> bool {
        let start = self.list.len();
        for (doubts, account) in accounts {
            if !self.list[start..].iter().any(|earlier| earlier.doubts.is_subset(doubts)) {
                let is_alternative = self.list.len() > start;
                self.list.push(Observation { site, doubts, is_alternative, fact: fact(account) });
            }
        }
        self.list.len() > start
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn take(&mut self) -> Vec<Observation> {
        self.conflicts.clear();
        std::mem::take(&mut self.list)
    }
}
