//! One context's shadow on the device, and the kernel that keeps it up to date.

use super::layout::{
    Action, CHANGES, Change, GRANULE, Header, LAUNCH_BYTES, PAGE_BITS, PATCH, SHADOW_PAGE_BYTES, TABLE_BITS, UPDATE,
    Update,
};
use super::reports::ReportRing;
use super::sanitizer::Sanitizer;
use crate::cuda::device_api::DeviceApi;
use crate::cuda::functions::{CallError, CallResult, result_of};
use crate::os;
use cutrace_wire::status::Status;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::ops::Range;

const NON_BLOCKING: u32 = 1;
const PER_THREAD_STREAM: u64 = 2;
const PORTABLE_AND_MAPPED: u32 = 3;
const TABLE_ENTRIES: usize = 1 << TABLE_BITS;
/// Pages are allocated at least this many at a time.
const PAGES_AT_ONCE: u64 = 16;
/// So many threads may be launching on one stream at once.
const THREADS_ON_STREAM: usize = 256;
const BLOCK_THREADS: u32 = 256;
const MAX_BLOCKS: u64 = 1024;

/// A table of the device's addresses, with the host's copy of it.
struct Table {
    address: u64,
    entries: Vec<u64>,
}

/// What one stream has.
#[derive(Default)]
struct Queue {
    /// A `Launch` for each of the latest threads, since another's update may come between a thread's own and its kernel.
    /// One each is enough, since a stream runs one kernel at a time.
    launches: VecDeque<(u32, u64)>,
    applied: u64,
}

/// A checked launch's number, and what its stream lacks of the map of memory.
pub struct LaunchPlan {
    pub number: u64,
    pub changes: Vec<Change>,
    pub version: u64,
    pub written_until: u64,
}

pub struct DeviceShadow {
    own_stream: u64,
    update_kernel: u64,
    /// The addresses that every launch shares.
    header: Header,
    top: Table,
    tables: FxHashMap<u64, Table>,
    /// Zeroed device memory, in pages.
    spare: Range<u64>,
    spare_launches: Range<u64>,
    /// By the stream, and by the thread for a per-thread one.
    queues: FxHashMap<(u64, u32), Queue>,
    /// The changes up to this version are on the device, whatever the stream.
    settled: u64,
}

impl Table {
    fn new(address: u64) -> Self {
        Self { address, entries: vec![0; TABLE_ENTRIES] }
    }

    fn upload(&self, cuda: &DeviceApi, stream: u64) -> CallResult {
        // SAFETY: the driver has read pageable memory by the time that it returns.
        unsafe { cuda.upload(self.address, self.entries.as_ptr().addr(), 8 * TABLE_ENTRIES, stream) }
    }
}

impl DeviceShadow {
    /// `context` must be the current one.
    pub fn new(
        cuda: &DeviceApi,
        sanitizer: &Sanitizer,
        context: u64,
        reports: &'static ReportRing,
    ) -> CallResult<Self> {
        // SAFETY: the images are whole, the name ends with a 0, and the ring is never unmapped.
        let update_kernel = unsafe {
            sanitizer.load_patches(PATCH.address(), context)?;
            cuda.register(reports.address(), ReportRing::BYTES, PORTABLE_AND_MAPPED)?;
            let module = result_of(|module| cuda.load_module(module, UPDATE.address()))?;
            result_of(|kernel| cuda.get_function(kernel, module, c"cutrace_update".as_ptr()))?
        };
        let mut shadow = Self {
            own_stream: result_of(|stream| cuda.create_stream(stream, NON_BLOCKING))?,
            update_kernel,
            header: Header::default(),
            top: Table::new(0),
            tables: FxHashMap::default(),
            spare: 0..0,
            spare_launches: 0..0,
            queues: FxHashMap::default(),
            settled: 0,
        };
        shadow.top.address = shadow.take_page(cuda)?;
        shadow.header.pages = shadow.top.address;
        shadow.header.reported = shadow.take_launch(cuda)?;
        shadow.header.reports = result_of(|address| cuda.get_device_address(address, reports.address(), 0))?;
        Ok(shadow)
    }

    /// The latest version that has been queued on any stream.
    pub fn queued(&self) -> u64 {
        self.queues.values().map(|queue| queue.applied).max().unwrap_or(0)
    }

    /// The device has finished all that had been [`Self::queued`] at that time.
    pub fn settle(&mut self, version: u64) {
        self.settled = self.settled.max(version);
    }

    /// Queues the changes that `stream` lacks. `plan` gets the version that it has.
    ///
    /// Returns the number of the launch that comes next there, and what the patch needs in it.
    pub fn prepare(
        &mut self,
        cuda: &DeviceApi,
        stream: u64,
        shared_end: u64,
        plan: impl FnOnce(u64) -> LaunchPlan,
    ) -> CallResult<(u64, u64)> {
        let thread = os::thread::id();
        let key = (stream, if stream == PER_THREAD_STREAM { thread } else { 0 });
        let Queue { launches, applied } = self.queues.entry(key).or_default();
        let (own, applied) = (launches.iter().position(|(owner, _)| *owner == thread), *applied);
        let reused = own.or((launches.len() == THREADS_ON_STREAM).then_some(0)).and_then(|at| launches.remove(at));
        let launch = reused.map_or_else(|| self.take_launch(cuda), |(_, launch)| Ok(launch))?;
        self.queues.entry(key).or_default().launches.push_back((thread, launch));
        let LaunchPlan { number, mut changes, version, written_until } = plan(applied.max(self.settled));
        changes.retain(|change| change.action != Action::Untrack || pages_of(change).any(|page| self.has_page(page)));
        self.add_pages(cuda, &changes)?;
        let header = Header { number, shared_end, version, written_until, ..self.header };
        for batch in changes.chunks(CHANGES).chain(changes.is_empty().then_some(&[][..])) {
            let mut update =
                Update { launch, header, count: batch.len() as u64, changes: [Change::default(); CHANGES] };
            update.changes[..batch.len()].copy_from_slice(batch);
            let longest = batch.iter().map(|change| change.end.saturating_sub(change.start)).max().unwrap_or(0);
            let blocks = (longest / GRANULE / u64::from(BLOCK_THREADS)).next_power_of_two().min(MAX_BLOCKS) as u32;
            let (kernel, parameters) = (self.update_kernel, [(&raw const update).addr()]);
            // SAFETY: the kernel has this one parameter, which the driver copies.
            unsafe { cuda.launch(kernel, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, stream, parameters.as_ptr(), 0) }?;
        }
        self.queues.entry(key).or_default().applied = version;
        Ok((number, launch))
    }

    /// A later stream may get the same handle, while this one's work still runs.
    pub fn forget_stream(&mut self, stream: u64) {
        self.queues.remove(&(stream, 0));
    }

    fn has_page(&self, page: u64) -> bool {
        self.tables.get(&(page >> TABLE_BITS)).is_some_and(|table| table.entries[page as usize % TABLE_ENTRIES] != 0)
    }

    /// A new page says nothing about its memory, so every stream may see it at once.
    fn add_pages(&mut self, cuda: &DeviceApi, changes: &[Change]) -> CallResult {
        let tracking = changes.iter().filter(|change| ![Action::Untrack, Action::MarkWritten].contains(&change.action));
        let missing: FxHashSet<u64> = tracking.flat_map(pages_of).filter(|page| !self.has_page(*page)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let changed: FxHashSet<u64> = missing.iter().map(|page| page >> TABLE_BITS).collect();
        // Nothing is entered unless there is room for all, so that a failure leaves the two copies alike.
        let needed = (missing.len() + changed.len()) as u64;
        self.reserve(cuda, needed)?;
        for &index in &changed {
            if !self.tables.contains_key(&index) {
                let table = Table::new(self.take_page(cuda)?);
                self.top.entries[index as usize] = table.address;
                self.tables.insert(index, table);
            }
        }
        for page in missing {
            let address = self.take_page(cuda)?;
            self.tables
                .entry(page >> TABLE_BITS)
                .and_modify(|table| table.entries[page as usize % TABLE_ENTRIES] = address);
        }
        let tables = changed.iter().map(|index| &self.tables[index]);
        tables.chain([&self.top]).try_for_each(|table| table.upload(cuda, self.own_stream))?;
        cuda.wait_for_stream(self.own_stream)
    }

    fn reserve(&mut self, cuda: &DeviceApi, pages: u64) -> CallResult {
        if self.spare.end - self.spare.start < pages * SHADOW_PAGE_BYTES {
            let bytes = pages.max(PAGES_AT_ONCE) * SHADOW_PAGE_BYTES;
            let start = result_of(|address| cuda.allocate(address, bytes))?;
            cuda.fill(start, 0, bytes, self.own_stream)?;
            cuda.wait_for_stream(self.own_stream)?;
            self.spare = start..start + bytes;
        }
        Ok(())
    }

    fn take_page(&mut self, cuda: &DeviceApi) -> CallResult<u64> {
        self.reserve(cuda, 1)?;
        self.spare.start += SHADOW_PAGE_BYTES;
        Ok(self.spare.start - SHADOW_PAGE_BYTES)
    }

    fn take_launch(&mut self, cuda: &DeviceApi) -> CallResult<u64> {
        if self.spare_launches.is_empty() {
            let start = self.take_page(cuda)?;
            self.spare_launches = start..start + SHADOW_PAGE_BYTES;
        }
        self.spare_launches.start += LAUNCH_BYTES;
        Ok(self.spare_launches.start - LAUNCH_BYTES)
    }
}

fn pages_of(change: &Change) -> Range<u64> {
    let pages = 1 << (2 * TABLE_BITS);
    change.start >> PAGE_BITS..change.end.div_ceil(1 << PAGE_BITS).min(pages)
}

pub const NO_HOST_MEMORY: CallError = CallError { function: "mmap", status: Status::OUT_OF_MEMORY };
