//! The state of CUDA's objects as events unfold. It does no I/O. It says what happened, and leaves to the rules how sure
//! and how bad that is.
//!
//! From the bottom up: `objects`, `order`, `calls`, `work` and `observations` define what the rest talks about.
//! `graphs`, `contents`, `races`, `in_flight`, `checked_launches`, `stalls`, `values`, `verify`, `operands` and
//! `communicators` each own one part of the state, and are called its *owners*. `driver_calls` and `process` hand each
//! call to those owners. `run` finds the process of each event, and `update` applies the event to it.

mod actions;
mod assertion_site;
mod assertions;
mod calls;
mod change;
mod checked_launches;
mod communicators;
mod contents;
mod driver_calls;
mod graphs;
mod in_flight;
mod nvtx_ranges;
mod objects;
mod observations;
mod observer;
mod operands;
mod order;
mod process;
mod races;
mod run;
mod rundown;
mod site;
mod stalls;
mod suspicion;
mod threads;
mod unwritten_atomics;
mod update;
mod values;
mod verify;
mod work;

pub use calls::{Call, CallTree, Outcome, Use, shape};
pub use change::Change;
pub use driver_calls::may_block;
pub use nvtx_ranges::NvtxRanges;
pub use objects::{Cause, Class, MemoryCategory, Object, ObjectId, Release, frees};
pub use observations::{
    BadRegion, BadValue, Blocker, Bound, CommunicatorChange, Conflict, Corruption, Departure, DeviceReport, Fact,
    Fault, Harm, History, KernelAccess, KernelRace, LaunchedCollective, NcclCall, Observation, Obstacle, Origin,
    OriginKind, Path, Reuse, Shortfall, StaleInput, Stall, Step, StepTensor, Stray, Suspect, Target,
};
pub use observer::{Observer, ProcessView};
pub use order::{Position, StreamId};
pub use run::Model;
pub use rundown::{restore_site, save_site};
pub use site::{CallSite, Seq};
pub use work::{Access, AccessRole, Doubt, Doubts, QueuedAccess, Work, signature};

#[cfg(test)]
pub use objects::MAX_DROPPED;

#[cfg(test)]
mod fixtures;
#[cfg(test)]
mod lost_record_tests;
#[cfg(test)]
mod newer_call_tests;
#[cfg(test)]
pub mod script;
#[cfg(test)]
mod tests;
