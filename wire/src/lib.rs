//! What the shim and the collector must agree on. It knows nothing of hooks, rules or reports.
//!
//! Only [`remark`] is stored in files. The rest may change freely: [`FINGERPRINT`] keeps different builds apart.

pub mod api;
pub mod clock;
pub mod linux;
pub mod marks;
pub mod rank;
pub mod record;
pub mod region;
pub mod remark;
pub mod ring;
pub mod role;
pub mod shared;
pub mod status;

/// Differs between builds whose table, records or shared structures differ.
pub const FINGERPRINT: u64 = include!(concat!(env!("OUT_DIR"), "/fingerprint.rs"));
