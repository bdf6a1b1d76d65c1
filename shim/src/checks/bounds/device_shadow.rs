//! One context's shadow on the device, and the kernel that keeps it up to date.

use super::change_log::ChangeLog;
use super::layout::{
    Action, CHANGES, Change, GRANULE, Header, KNOWN_COPIES, LAUNCH_BYTES, PAGE_BITS, REPORTS, Report,
    SHADOW_PAGE_BYTES, Step, Survey, TABLE_BITS, UPDATE, Update,
};
use crate::arch::ADDRESS_BITS;
use crate::checks::device::kernel::OwnKernel;
use crate::checks::device::ring::Ring;
use crate::checks::device::scratch::Scratch;
use crate::checks::instrument::client::CheckedLaunch;
use crate::checks::launch::StreamKey;
use crate::checks::memory::LiveMemory;
use crate::cuda::device_api::DeviceApi;
use crate::cuda::functions::CallResult;
use cutrace_wire::kernel_check::PADDING;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

const TABLE_ENTRIES: usize = 1 << TABLE_BITS;
/// The top table takes the bits of an address that are left.
const TOP_ENTRIES: usize = 1 << (ADDRESS_BITS - PAGE_BITS - TABLE_BITS);
const _: () = assert!(8 * TOP_ENTRIES as u64 <= SHADOW_PAGE_BYTES);
const BLOCK_THREADS: u32 = 256;
const MAX_BLOCKS: u64 = 1024;

/// A table of the device's addresses, with the host's copy of it.
struct Table {
    address: u64,
    entries: Vec<u64>,
}

pub struct DeviceShadow {
    update_kernel: OwnKernel,
    survey_kernel: OwnKernel,
    /// The addresses that every launch shares.
    header: Header,
    top: Table,
    tables: FxHashMap<u64, Table>,
    /// The latest version that has been queued on each stream.
    applied: FxHashMap<StreamKey, u64>,
    /// The changes up to this version are on the device, whatever the stream.
    settled: u64,
    /// The pages of other contexts' memory that kernels have been given. Only their bounds are followed.
    borrowed: FxHashSet<u64>,
}

impl Table {
    fn new(address: u64, entries: usize) -> Self {
        Self { address, entries: vec![0; entries] }
    }

    fn upload(&self, cuda: &DeviceApi, stream: u64) -> CallResult {
        // SAFETY: the driver has read pageable memory by the time that it returns.
        unsafe { cuda.upload(self.address, self.entries.as_ptr().addr(), 8 * self.entries.len(), stream) }
    }
}

impl DeviceShadow {
    /// Makes the shadow of the current context.
    pub fn new(cuda: &DeviceApi, ring: &'static Ring<Report, REPORTS>, scratch: &mut Scratch) -> CallResult<Self> {
        ring.register(cuda)?;
        let [update_kernel, survey_kernel] = OwnKernel::load_all(cuda, UPDATE, [c"cutrace_update", c"cutrace_survey"])?;
        let (pages, reported) = (scratch.take(cuda, SHADOW_PAGE_BYTES)?, scratch.take(cuda, LAUNCH_BYTES)?);
        let known_copies = scratch.take(cuda, 8 * KNOWN_COPIES)?;
        let header = Header { pages, reported, known_copies, reports: ring.device_address(cuda)?, ..Header::default() };
        let (tables, applied, borrowed) = Default::default();
        let top = Table::new(pages, TOP_ENTRIES);
        Ok(Self { update_kernel, survey_kernel, header, top, tables, applied, settled: 0, borrowed })
    }

    /// The latest version that has been queued on any stream.
    pub fn queued(&self) -> u64 {
        self.applied.values().copied().max().unwrap_or(0)
    }

    /// The device has finished all that had been [`Self::queued`] at that time.
    pub fn settle(&mut self, version: u64) {
        self.settled = self.settled.max(version);
    }

    /// Queues the changes that the launch's stream lacks, and the header that the patch needs.
    ///
    /// `given` has addresses that kernels in this context have been given, which may be in other contexts' memory.
    pub fn prepare(
        &mut self,
        cuda: &DeviceApi,
        &CheckedLaunch { context, stream, number, part: launch, shared_bytes, .. }: &CheckedLaunch,
        given: &FxHashSet<u64>,
        memory: &LiveMemory<ChangeLog>,
        scratch: &mut Scratch,
    ) -> CallResult {
        let (key, mut map) = (StreamKey::of(stream), memory.map());
        let applied = self.applied.get(&key).map_or(0, |it| *it).max(self.settled);
        let (mut changes, mut of_others) = map.changes(context, applied);
        let borrowed =
            given.iter().filter_map(|address| map.others_object_at(context, *address)).flat_map(pages_around);
        let borrowed: FxHashSet<u64> = borrowed.filter(|page| !self.borrowed.contains(page)).collect();
        let pictures =
            borrowed.iter().flat_map(|page| map.others_bounds(context, page << PAGE_BITS..(page + 1) << PAGE_BITS));
        let mut pictures: Vec<Change> = pictures.collect();
        pictures.sort_by_key(|change| change.start);
        pictures.dedup();
        let (version, written_until) = (map.version, map.written_until);
        drop(map);
        // With both kinds of shared memory, only the device knows how the second is aligned.
        let one_kind = shared_bytes.filter(|(fixed, dynamic)| *fixed == 0 || *dynamic == 0);
        let shared_bytes = one_kind.map_or(0, |(fixed, dynamic)| fixed + dynamic);
        changes.retain(|change| change.action != Action::Untrack || pages_of(change).any(|page| self.has_page(page)));
        let tracking = changes.iter().filter(|change| ![Action::Untrack, Action::MarkWritten].contains(&change.action));
        self.add_pages(cuda, tracking.flat_map(pages_of).chain(borrowed.iter().copied()), scratch)?;
        self.borrowed.extend(borrowed);
        of_others.retain(|change| !self.borrowed.is_empty() && pages_of(change).any(|page| self.has_page(page)));
        changes.extend(of_others.into_iter().chain(pictures));
        let header = Header { number, shared_bytes, version, written_until, ..self.header };
        for batch in changes.chunks(CHANGES).chain(changes.is_empty().then_some(&[][..])) {
            let mut update =
                Update { launch, header, count: batch.len() as u64, changes: [Change::default(); CHANGES] };
            update.changes[..batch.len()].copy_from_slice(batch);
            let longest = batch.iter().map(|change| change.end.saturating_sub(change.start)).max().unwrap_or(0);
            // SAFETY: the kernel has this one parameter.
            unsafe { self.update_kernel.launch(cuda, blocks_for(longest), BLOCK_THREADS, stream, &update) }?;
        }
        self.applied.insert(key, version);
        Ok(())
    }

    pub fn queue_survey(&self, cuda: &DeviceApi, stream: u64, survey: &Survey) -> CallResult {
        let bytes = match survey.step {
            Step::SeekContents => survey.rows.count() * survey.rows.row_bytes,
            Step::SeekEdge => survey.rows.count() * GRANULE,
            _ => 0,
        };
        // SAFETY: the kernel has this one parameter.
        unsafe { self.survey_kernel.launch(cuda, blocks_for(bytes), BLOCK_THREADS, stream, survey) }
    }

    /// A later stream may get the same handle, while this one's work still runs.
    pub fn forget_stream(&mut self, stream: u64) {
        self.applied.remove(&StreamKey::of(stream));
    }

    fn has_page(&self, page: u64) -> bool {
        self.tables.get(&(page >> TABLE_BITS)).is_some_and(|table| table.entries[page as usize % TABLE_ENTRIES] != 0)
    }

    /// A new page says nothing about its memory, so every stream may see it at once.
    fn add_pages(&mut self, cuda: &DeviceApi, pages: impl Iterator<Item = u64>, scratch: &mut Scratch) -> CallResult {
        let missing: FxHashSet<u64> = pages.filter(|page| !self.has_page(*page)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let changed: FxHashSet<u64> = missing.iter().map(|page| page >> TABLE_BITS).collect();
        // Nothing is entered unless there is room for all, so that a failure leaves the two copies alike.
        let needed = (missing.len() + changed.len()) as u64;
        scratch.reserve(cuda, needed * SHADOW_PAGE_BYTES)?;
        for &index in &changed {
            if !self.tables.contains_key(&index) {
                let table = Table::new(scratch.take(cuda, SHADOW_PAGE_BYTES)?, TABLE_ENTRIES);
                self.top.entries[index as usize] = table.address;
                self.tables.insert(index, table);
            }
        }
        for page in missing {
            let address = scratch.take(cuda, SHADOW_PAGE_BYTES)?;
            self.tables
                .entry(page >> TABLE_BITS)
                .and_modify(|table| table.entries[page as usize % TABLE_ENTRIES] = address);
        }
        let stream = scratch.stream(cuda)?;
        let tables = changed.iter().map(|index| &self.tables[index]);
        tables.chain([&self.top]).try_for_each(|table| table.upload(cuda, stream))?;
        cuda.wait_for_stream(stream)
    }
}

/// Gives each granule a thread, up to a limit.
fn blocks_for(bytes: u64) -> u32 {
    (bytes / GRANULE / u64::from(BLOCK_THREADS)).next_power_of_two().min(MAX_BLOCKS) as u32
}

fn pages_of(change: &Change) -> Range<u64> {
    pages_with(change.start..change.end)
}

fn pages_around(object: Range<u64>) -> Range<u64> {
    pages_with(object.start.saturating_sub(PADDING)..object.end + PADDING)
}

fn pages_with(bytes: Range<u64>) -> Range<u64> {
    let pages = 1 << (ADDRESS_BITS - PAGE_BITS);
    bytes.start >> PAGE_BITS..bytes.end.div_ceil(1 << PAGE_BITS).min(pages)
}
