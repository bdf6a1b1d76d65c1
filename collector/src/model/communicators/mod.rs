//! NCCL: the communicators that a process is a rank of, the operations on them, and those operations' buffers.

mod buffers;
mod groups;
mod identity;
mod in_progress;
mod registry;

pub use groups::{Launch, check_shared_buffers};
pub use identity::Children;
pub use in_progress::Operation;
pub use registry::{Communicator, Communicators};
