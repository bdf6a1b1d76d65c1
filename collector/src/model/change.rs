//! What the model tells its observers.

use super::calls::CallTree;
use super::objects::ObjectId;
use super::observations::{CommunicatorChange, DeviceReport, Observation, Step};
use super::order::StreamId;
use crate::event::{Ending, ThreadId};
use cutrace_wire::capture_range::RangeChanges;
use cutrace_wire::message::{Annotation, Timed};
use std::rc::Rc;

/// The ids in a change can be looked up while it is being observed. An observer that needs an object later copies it.
pub enum Change {
    Created(ObjectId),
    /// The object has been released, or the model has lost track of it.
    Gone(ObjectId),
    /// The model has seen these things in the thread's current call, which has yet to finish.
    Observed(ThreadId, Vec<Observation>),
    Finished(Box<CallTree>),
    Reported(Box<DeviceReport>),
    Communicator(Box<CommunicatorChange>),
    Timed(Box<Timed>),
    /// A step's digests have come.
    Digested {
        step: Rc<Step>,
        /// The step has made NaNs or infinities, which may never do harm.
        is_origin: bool,
    },
    /// An NVTX call, with the stream that it gives a name to, if any.
    Annotated(Box<Annotation>, Option<StreamId>),
    /// The process's capture range has opened or closed.
    CaptureRange(RangeChanges),
    Ended(Ending),
}
