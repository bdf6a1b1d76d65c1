//! What a process does with NCCL's communicators.

use crate::event::{Meeting, Membership, NcclOperation, Rendezvous};
use crate::model::site::CallSite;
use crate::text::number;
use std::fmt;

/// One rank's call of an operation.
#[derive(Clone, Copy, Debug)]
pub struct NcclCall {
    pub meeting: Meeting,
    pub operation: NcclOperation,
    pub site: CallSite,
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
    /// With the call, unless records were lost.
    Left(Membership, Departure, Option<CallSite>),
    /// A collective was called on a communicator whose creation the trace does not show.
    Unidentified,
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
