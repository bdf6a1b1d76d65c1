//! The device memory that the patches of a launch are given. A launch has one pointer, and each client a part behind it.

use crate::checks::device::scratch::Scratch;
use crate::checks::launch::StreamKey;
use crate::cuda::device_api::DeviceApi;
use crate::cuda::functions::CallResult;
use crate::os;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// So many threads may be launching on one stream at once.
const THREADS_ON_STREAM: usize = 256;

/// The launches' data in one context.
#[derive(Default)]
pub struct DataSlots {
    pub scratch: Scratch,
    /// Each stream has a slot for each of its latest threads, since another thread's preparation may come between a
    /// thread's own and its kernel. One each is enough, since a stream runs one kernel at a time.
    by_stream: FxHashMap<StreamKey, VecDeque<(u32, u64)>>,
}

impl DataSlots {
    /// The address of the data of this thread's next launch on `stream`.
    pub fn next(&mut self, cuda: &DeviceApi, stream: u64, bytes: u64) -> CallResult<u64> {
        let (thread, slots) = (os::thread::id(), self.by_stream.entry(StreamKey::of(stream)).or_default());
        let own = slots.iter().position(|(owner, _)| *owner == thread);
        let reused = own.or((slots.len() == THREADS_ON_STREAM).then_some(0)).and_then(|at| slots.remove(at));
        let address = reused.map_or_else(|| self.scratch.take(cuda, bytes), |(_, address)| Ok(address))?;
        slots.push_back((thread, address));
        Ok(address)
    }

    /// A later stream may get the same handle, while this one's work still runs.
    pub fn forget_stream(&mut self, stream: u64) {
        self.by_stream.remove(&StreamKey::of(stream));
    }
}
