//! A launch, a copy or a memset, as the memory that it is given.

mod access;
mod doubt;
mod kernels;
pub mod signature;

pub use access::{Access, AccessRole, QueuedAccess, Work};
pub use doubt::{Doubt, Doubts};
pub use kernels::Kernels;
