//! NCCL: the communicators that a process is a rank of, the operations on them, and those operations' buffers.

mod buffers;
mod registry;

pub use registry::{Communicator, Communicators, Launch};
