//! A live run: the processes that join it, what it asks of them, and its threads.

pub mod catch_up;
mod consumer;
mod flight_recorder;
mod hung_job;
pub mod launched;
#[cfg(target_os = "linux")]
pub mod preloaded;
pub mod program;
pub mod questions;
pub mod server;
pub mod session;
pub mod settings;
mod store;
mod supervisor;
mod watchdog;

/// The bytes of the largest piece of memory that a traced process shares with the collector.
pub const LARGEST_SHARED_MEMORY: u64 = size_of::<cutrace_wire::shared::ThreadRing>() as u64;
