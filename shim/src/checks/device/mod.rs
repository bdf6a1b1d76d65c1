//! What a check needs in order to run code of its own on the device, and to hear from it.

pub mod kernel;
pub mod own_work;
pub mod per_context;
pub mod ring;
pub mod scratch;
