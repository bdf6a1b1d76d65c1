//! The pointers that copies have put into device memory, and the search through them for freed memory.

use crate::model::objects::{Object, ObjectId, Objects};
use crate::model::observations::{Link, Path};
use crate::model::site::{CallSite, Seq};
use crate::model::work::{Doubt, Doubts};
use cutrace_wire::region::Region;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, VecDeque};

/// The most pointers that are kept for one allocation, and that are followed from one argument.
const MAX_STORED: usize = 1 << 16;
const MAX_FOLLOWED: usize = 1 << 14;
/// The most paths with the same doubts that one search gives.
const MAX_PATHS: usize = 4;
/// Frameworks take memory in multiples of this, and carve it up themselves.
const POOL_BYTES: u64 = 2 << 20;
/// How far past a pointer into a pool its own data is taken to reach. What lies beyond is someone else's.
const POOL_REACH: u64 = 4096;

#[derive(Clone, Copy)]
struct Stored {
    value: u64,
    target: ObjectId,
    uploaded: CallSite,
    seq: Seq,
    may_be_replaced: bool,
}

/// The pointers in one allocation. There is at least one.
#[derive(Default)]
struct Table {
    by_address: BTreeMap<u64, Stored>,
    /// The start and the version of the last search from here, if it found nothing.
    clean: Option<(u64, u64)>,
    /// The count of releases when the table got its first pointer. None of them can dangle before the next release.
    releases_at_start: u64,
    /// The allocation has more pointers than these.
    is_cut: bool,
}

/// One pointer that a search has come to.
#[derive(Clone, Copy)]
struct Hop<'a> {
    /// The index of the hop that led to `holder`, unless that is the kernel's argument.
    previous: Option<usize>,
    holder: &'a Object,
    address: u64,
    uploaded: CallSite,
}

impl Hop<'_> {
    /// The way from the kernel's argument to this pointer.
    fn links(self, followed: &[Self]) -> Vec<Link> {
        let hops = std::iter::successors(Some(self), |hop| hop.previous.map(|at| followed[at]));
        let mut links = Vec::from_iter(hops.map(|Hop { holder, address, uploaded, .. }| Link {
            holder: *holder,
            offset: address.saturating_sub(holder.address),
            uploaded,
        }));
        links.reverse();
        links
    }
}

#[derive(Default)]
pub struct UploadedPointers {
    tables: FxHashMap<ObjectId, Table>,
    /// Counts the releases and the copies, which alone can make a pointer dangle.
    version: u64,
    releases: u64,
    /// A search has left out pointers that may have dangled.
    pub has_missed_pointers: bool,
}

impl UploadedPointers {
    pub fn has_any(&self, holder: ObjectId) -> bool {
        self.tables.contains_key(&holder)
    }

    /// Every object that a pointer leads to.
    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        self.tables.values().flat_map(|table| table.by_address.values()).map(|stored| stored.target)
    }

    pub(super) fn remove(&mut self, holder: ObjectId) {
        (self.version, self.releases) = (self.version + 1, self.releases + 1);
        self.tables.remove(&holder);
    }

    /// The search of an upload into `holder` has stopped among its pointers.
    pub fn mark_cut(&mut self, holder: ObjectId) {
        if let Some(table) = self.tables.get_mut(&holder) {
            table.is_cut = true;
        }
    }

    /// Forgets the pointers that have a byte in `region`.
    pub(super) fn erase(&mut self, holder: ObjectId, region: &Region) {
        let Some(table) = self.tables.get_mut(&holder) else { return };
        table.by_address.extract_if(region.start.saturating_sub(7)..region.end, |_, _| true).for_each(drop);
        if table.by_address.is_empty() {
            self.tables.remove(&holder);
        }
    }

    /// `words` are offsets from `start` with their values. Only those that point into a live allocation count.
    pub(super) fn upload(
        &mut self,
        holder: &Object,
        start: u64,
        words: &[[u64; 2]],
        objects: &Objects,
        (uploaded, seq): (CallSite, Seq),
    ) {
        let pointers = words.iter().filter_map(|&[offset, value]| {
            let target = objects.live_memory(value).filter(|target| target.class.needs_release())?.id;
            Some((start.checked_add(offset)?, Stored { value, target, uploaded, seq, may_be_replaced: false }))
        });
        self.store(holder, pointers.collect());
    }

    /// Returns false if some pointers could not be carried over, because a side has gaps between its rows.
    pub(super) fn copy(&mut self, (to, target): (&Object, &Region), (from, source): (ObjectId, &Region)) -> bool {
        let whole_words = source.start..source.end.saturating_sub(7).max(source.start);
        let found = self.tables.get(&from).into_iter().flat_map(|table| table.by_address.range(whole_words.clone()));
        let moved: Vec<_> =
            found.map(|(address, stored)| ((address - source.start).saturating_add(target.start), *stored)).collect();
        self.erase(to.id, target);
        if source.has_gaps() || target.has_gaps() {
            return moved.is_empty();
        }
        self.store(to, moved);
        true
    }

    /// A call has written `holder`, so earlier searches no longer hold.
    pub fn note_transfer(&mut self, holder: ObjectId) {
        self.version += u64::from(self.has_any(holder));
    }

    /// A single thread that is given `holder` and a newer allocation is probably there to store that one's address.
    pub fn mark_replaceable(&mut self, holder: ObjectId, newer: &Object, objects: &Objects) {
        for stored in self.tables.get_mut(&holder).into_iter().flat_map(|table| table.by_address.values_mut()) {
            stored.may_be_replaced |= stored.seq < newer.created_seq && objects[stored.target].size <= newer.size;
        }
    }

    /// The ways from `address` in `root` to freed memory, shortest first.
    pub fn find_dangling(&mut self, root: &Object, address: u64, objects: &Objects) -> Vec<Path> {
        let search = (address, self.version);
        if self.tables.get(&root.id).is_none_or(|table| table.clean == Some(search)) {
            return Vec::new();
        }
        let (paths, is_whole) = self.search(root, address, objects);
        if let Some(table) = self.tables.get_mut(&root.id) {
            self.has_missed_pointers |= !is_whole && self.releases > table.releases_at_start;
            table.clean = paths.is_empty().then_some(search);
        }
        paths
    }

    fn store(&mut self, holder: &Object, pointers: Vec<(u64, Stored)>) {
        if holder.is_on_device() && !pointers.is_empty() {
            let new = || Table { releases_at_start: self.releases, ..Table::default() };
            let table = self.tables.entry(holder.id).or_insert_with(new);
            let room = MAX_STORED.saturating_sub(table.by_address.len());
            table.is_cut |= pointers.len() > room;
            table.by_address.extend(pointers.into_iter().take(room));
        }
    }

    /// Follows the pointers breadth first. Returns the paths to freed memory, and whether every pointer was followed.
    fn search(&self, root: &Object, address: u64, objects: &Objects) -> (Vec<Path>, bool) {
        let mut is_whole = true;
        let mut followed = Vec::new();
        let mut queue = VecDeque::from([(None, root, address, Doubts::NONE)]);
        let (mut visited, mut budget, mut paths) = (FxHashSet::from_iter([address]), MAX_FOLLOWED, Vec::<Path>::new());
        while let Some((previous, holder, from, doubts)) = queue.pop_front() {
            let Some(table) = self.tables.get(&holder.id) else { continue };
            is_whole &= !table.is_cut;
            let is_pool = holder.block.is_none() && holder.size.is_multiple_of(POOL_BYTES);
            let reach = if is_pool { from.saturating_add(POOL_REACH) } else { u64::MAX };
            for (&at, stored) in table.by_address.range(from..reach).take(budget) {
                budget -= 1;
                let target = &objects[stored.target];
                let hop = Hop { previous, holder, address: at, uploaded: stored.uploaded };
                let doubts =
                    doubts.with_if(is_pool, Doubt::InsidePool).with_if(stored.may_be_replaced, Doubt::MayBeReplaced);
                let Some(release) = target.release else {
                    if self.has_any(target.id) && visited.insert(stored.value) {
                        queue.push_back((Some(followed.len()), target, stored.value, doubts));
                        followed.push(hop);
                    }
                    continue;
                };
                if target.is_private_block() {
                    continue;
                }
                let doubts = doubts
                    .with_if(objects.live_memory(stored.value).is_some(), Doubt::AddressReused)
                    .with_if(table.may_end_range(at, stored, objects), Doubt::EndOfUploadedRange);
                if paths.iter().filter(|path| path.doubts.is_subset(doubts)).count() < MAX_PATHS {
                    paths.push(Path { links: hop.links(&followed), target: *target, release, doubts });
                }
            }
        }
        (paths, is_whole && budget > 0)
    }
}

impl Table {
    /// A range keeps its end right after its start, and that end may be where a freed neighbour began. But if the next
    /// word points to the allocation after that neighbour, this is a table of allocations.
    fn may_end_range(&self, at: u64, stored: &Stored, objects: &Objects) -> bool {
        let start = self.by_address.get(&at.wrapping_sub(8)).map(|start| &objects[start.target]);
        start.is_some_and(|start| start.end() == stored.value && start.is_alive())
            && self.by_address.get(&at.wrapping_add(8)).is_none_or(|next| objects[stored.target].end() != next.value)
    }
}
