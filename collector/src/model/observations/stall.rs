//! A host that has waited too long for a device that makes no progress.

use super::collective::NcclCall;
use crate::event::{KernelId, Meeting, Time};
use crate::model::site::CallSite;

pub struct Stall {
    /// The blocked call, or the latest query.
    pub site: CallSite,
    pub waited: Time,
    pub is_polling: bool,
    /// The call is one in which the driver may load a module.
    pub may_load_code: bool,
    /// The call is one of NCCL's, and waits on the host for other ranks.
    pub meeting: Option<Meeting>,
    /// The call that recorded the event that the host waits for.
    pub record: Option<CallSite>,
    /// The calls that other threads have been in for at least half as long.
    pub also_blocked: Vec<CallSite>,
    /// How many launches have not finished, on all streams.
    pub queued_launches: u64,
    /// The work that it waits for, and that waits for no other. What has certainly begun comes first.
    pub blockers: Vec<Blocker>,
}

pub struct Blocker {
    /// The call that queued it.
    pub site: CallSite,
    pub obstacle: Obstacle,
    /// Progress marks show that all work before it has finished, and that it has not.
    pub has_begun: bool,
}

#[derive(Clone, Copy)]
pub enum Obstacle {
    Kernel(Option<KernelId>),
    Graph,
    Nccl(NcclCall),
    HostFunction,
    /// A wait for a value in memory.
    Value {
        address: u64,
        /// The call that allocated it.
        memory: Option<CallSite>,
        /// The latest call that had a stream write it.
        writer: Option<CallSite>,
    },
    /// A wait for an external semaphore, or a batch of memory operations.
    Signal,
}
