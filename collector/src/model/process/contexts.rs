//! What is known of a process's contexts. A primary context is no object, since it keeps its handle through a reset.

use crate::model::site::CallSite;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Contexts {
    /// The primary context of each device.
    pub primary: FxHashMap<u64, u64>,
    /// The device of each context.
    pub devices: FxHashMap<u64, u32>,
    /// The call that last emptied each context, until it is in use again.
    pub resets: FxHashMap<u64, CallSite>,
}
