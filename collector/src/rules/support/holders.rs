//! Which lines hold a device's memory.

use crate::event::{Address, StackId, ThreadId};
use crate::model::{CallSite, MemoryCategory, Object, ProcessView};
use crate::rules::findings::Finding;
use crate::text::{counted, size};
use rustc_hash::FxHashMap;

/// The most holders that a finding lists.
const LISTED: usize = 4;

pub struct Holder {
    /// Where its largest object was allocated.
    pub site: CallSite,
    pub bytes: u64,
    largest: u64,
    count: u64,
    noun: &'static str,
}

#[derive(PartialEq, Eq, Hash)]
enum Origin {
    Line(Address),
    /// A thread of a framework's own, such as the one that runs the backward pass. Its stacks say little to the user.
    Thread(ThreadId),
    Stack(Option<StackId>),
}

impl Holder {
    /// As in `4.0 KiB in 2 tensors`.
    pub fn amount(&self) -> String {
        format!("{} in {}", size(self.bytes), self.objects())
    }

    /// As in `2 tensors`.
    pub fn objects(&self) -> String {
        counted(self.count, self.noun)
    }
}

/// Adds up bytes by the line that allocated each object.
pub struct Holders {
    by_origin: FxHashMap<(Origin, &'static str), Holder>,
    /// A block without a Python line is taken to come from one of the framework's own threads.
    is_python: bool,
}

impl Holders {
    pub fn new(is_python: bool) -> Self {
        Self { by_origin: FxHashMap::default(), is_python }
    }

    pub fn add(&mut self, object: &Object, bytes: u64, view: ProcessView<'_>) {
        let site = object.created_by;
        let origin = match view.catalog.users_python_line(site.stack) {
            Some(line) => Origin::Line(line),
            None if self.is_python && object.block.is_some() => Origin::Thread(site.thread),
            None => Origin::Stack(site.stack),
        };
        let noun = object.block.map_or("allocation", |block| block.pool.block_noun());
        let holder =
            self.by_origin.entry((origin, noun)).or_insert(Holder { site, bytes: 0, largest: 0, count: 0, noun });
        (holder.bytes, holder.count) = (holder.bytes.saturating_add(bytes), holder.count + 1);
        if bytes > holder.largest {
            (holder.site, holder.largest) = (site, bytes);
        }
    }

    pub fn largest_first(self) -> Vec<Holder> {
        let mut holders: Vec<_> = self.by_origin.into_values().collect();
        holders.sort_by_key(|holder| (std::cmp::Reverse(holder.bytes), holder.site.time));
        holders
    }
}

/// The lines that hold memory on `device`, largest first. A pool's segments are left out, since its blocks stand for
/// them.
pub fn holders(device: u32, view: ProcessView<'_>) -> Vec<Holder> {
    holders_of(MemoryCategory::Device(device), view)
}

pub fn holders_of(category: MemoryCategory, view: ProcessView<'_>) -> Vec<Holder> {
    let (objects, wanted) = (&view.process.objects, Some(category));
    let allocations = objects.held().filter(|object| object.category() == wanted && object.segment_of.is_none());
    let blocks = objects.live_blocks().filter(|block| block.block_category() == wanted);
    let counted: Vec<&Object> = allocations.chain(blocks).collect();
    let mut holders = Holders::new(counted.iter().any(|object| view.catalog.has_python(object.created_by.stack)));
    for object in counted {
        holders.add(object, object.block.map_or(object.size, |block| block.pool_size), view);
    }
    holders.largest_first()
}

pub fn total(holders: &[Holder]) -> u64 {
    holders.iter().map(|holder| holder.bytes).fold(0, u64::saturating_add)
}

/// Adds the first few holders as related calls, and a note with the sum of the rest.
pub fn with_holders(mut finding: Finding, holders: &[Holder]) -> Finding {
    let (listed, rest) = holders.split_at(holders.len().min(LISTED));
    finding = listed.iter().fold(finding, |finding, it| finding.related(format!("holds {}", it.amount()), it.site));
    if !rest.is_empty() {
        finding.add_notes([format!("{} more in {}", size(total(rest)), counted(rest.len() as u64, "other place"))]);
    }
    finding
}
