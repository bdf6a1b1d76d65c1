//! What the shim and the collector must agree on. It knows nothing of hooks, rules or reports.
//!
//! Nothing here is stored in files, so it may change freely: [`FINGERPRINT`] keeps different builds apart.

pub mod api;
pub mod clock;
pub mod linux;
pub mod record;
pub mod ring;
pub mod role;
pub mod shared;
pub mod status;

/// Differs between builds whose table, records or shared structures differ.
pub const FINGERPRINT: u64 = include!(concat!(env!("OUT_DIR"), "/fingerprint.rs"));
