//! The facts of a run, in one order that respects cause. They are the same live and from a trace file.
//!
//! These types exist only in memory. `trace` converts them to and from the types that files store.

pub mod batch;
mod call;
mod catalog;
mod communicator;
mod definitions;
pub mod finding;
mod ids;
mod kernel_author;
mod kinds;
mod operation;
mod outcome;
mod parameters;
mod platform;
mod pool;
pub mod rundown;
mod signal;
mod status;
mod test_phases;

pub use call::{Detail, Details, Enter, Exit, Limits};
pub use catalog::Catalog;
pub use communicator::{Meeting, Membership, NcclOperation, Rendezvous};
pub use cutrace_wire::signature::Pointee;
pub use definitions::{
    Address, Content, Kernel, Module, PYTHON_MODULE, Parameter, Process, Session, Slot, Symbol, Thread, Variable,
};
pub use ids::{KernelId, ModuleId, ProcessId, StackId, ThreadId};
pub use kernel_author::Author;
pub use kinds::{Event, Time};
pub use operation::{CompiledOperation, OPERATION_MODULE};
pub use outcome::{CoreDump, Ending, Gap};
pub use parameters::ParameterBytes;
pub use platform::Platform;
pub use pool::PoolEvent;
pub use signal::Signal;
pub use status::status_name;
pub use test_phases::RunningTest;
