//! What a check needs in order to run code of its own on the device, and to hear from it.

#[cfg(target_os = "linux")]
pub mod kernel;
pub mod own_work;
#[cfg(target_os = "linux")]
pub mod per_context;
#[cfg(target_os = "linux")]
pub mod ring;
#[cfg(target_os = "linux")]
pub mod scratch;
