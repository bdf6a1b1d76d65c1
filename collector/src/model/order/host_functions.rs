//! The host functions whose beginning the shim reports. The host can know of the work before one only from then on.

use super::clock::Clock;
use super::stream_order::StreamOrder;
use crate::model::objects::ObjectId;
use rustc_hash::FxHashMap;

/// So many host functions wait to begin only if their calls have failed, or have only put them into graphs.
const MAX_WAITING: usize = 1 << 14;

#[derive(Default)]
pub struct WatchedHostFunctions {
    /// The function that the program's calls name.
    pub function: Option<u64>,
    /// The work before each host function that has not begun, by the function's argument.
    waiting: FxHashMap<u64, Clock>,
}

impl WatchedHostFunctions {
    /// This counts from the call's entry, since the function may begin before the call returns.
    pub fn queue(&mut self, data: u64, stream: ObjectId, order: &mut StreamOrder) {
        if self.waiting.len() == MAX_WAITING {
            self.waiting.drain().for_each(|(_, clock)| order.signal_host_of(&clock));
        }
        if let Some(clock) = order.clock_of_stream(stream) {
            self.waiting.entry(data).or_default().join(clock);
        }
    }

    pub fn begin(&mut self, data: u64, order: &mut StreamOrder) {
        if let Some(clock) = self.waiting.remove(&data) {
            order.signal_host_of(&clock);
        }
    }
}
