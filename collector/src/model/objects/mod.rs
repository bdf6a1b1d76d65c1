//! What CUDA has created in one process: each allocation, each handle and each block of a pool, alive or recently dead.

mod address_map;
mod arena;
mod blocks;
mod class;
mod heaps;
mod object;
mod registry;
mod segments;

pub use class::{Class, MemoryCategory, frees};
pub use object::{Block, Cause, Object, ObjectId, Release};
pub use registry::Objects;

#[cfg(test)]
pub use blocks::MAX_DROPPED;
#[cfg(test)]
pub use registry::MAX_DEAD;

#[cfg(test)]
mod tests;
