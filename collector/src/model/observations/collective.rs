//! What a process does with NCCL's communicators.

use crate::event::{Meeting, Membership, NcclOperation, Rendezvous};
use crate::model::order::StreamId;
use crate::model::site::{CallSite, Seq};
use crate::text::number;
use std::fmt;

/// One rank's call of an operation.
#[derive(Clone, Copy, Debug)]
pub struct NcclCall {
    pub meeting: Meeting,
    pub operation: NcclOperation,
    pub site: CallSite,
}

/// A collective that has been put on a stream to run, and not to be captured.
#[derive(Clone, Copy)]
pub struct LaunchedCollective {
    pub member: Membership,
    pub number: u64,
    pub site: CallSite,
    /// When it was put on its stream, which is the same for all the collectives of a group.
    pub launched_at: Seq,
    pub stream: StreamId,
    pub context: u64,
    /// It cannot finish before every rank has begun it. One with a root may.
    pub waits_for_all: bool,
}

/// Why a rank will be seen to call no more collectives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Departure {
    Finalized,
    /// It gave up the work in progress, as a program does that recovers from another rank's failure.
    Aborted,
    /// The trace can no longer tell which collective is which.
    Unknown,
}

pub enum CommunicatorChange {
    Joined(Membership, CallSite),
    /// A rundown shows a rank that has called this many collectives.
    Restored(Membership, u64),
    Called(NcclCall),
    Launched(LaunchedCollective),
    /// The rank has left the communicator in this call. There is no call if the cause is a loss of records.
    Left(Membership, Departure, Option<CallSite>),
    /// An operation was called on a communicator whose creation the trace does not show.
    Unidentified,
    /// An operation was called in a group that had no room for it.
    PastGroupLimit,
    /// A rundown shows that `--keep` has dropped collectives that were not compared with all ranks.
    Dropped,
}

/// Such as `collective 6, all-reduce (sum) of 4,096 float32`.
impl fmt::Display for NcclCall {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.meeting.rendezvous {
            Rendezvous::Collective(at) => write!(out, "collective {}, {}", number(at), self.operation),
            Rendezvous::Creation | Rendezvous::Peer(_) => self.operation.fmt(out),
        }
    }
}
