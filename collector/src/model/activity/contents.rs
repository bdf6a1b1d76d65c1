//! What is known of an allocation's contents: whether anything has written it, and the pointers uploaded into it.

use super::clock::Stamp;
use super::verification::Checkpoint;
use super::work::Touch;
use crate::model::{Certainty, Class, Link, Object, Path, Region, Registry, Site, Step};
use cutrace_wire::api::Memory;
use rangemap::RangeMap;
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

/// The most pointers that one allocation remembers, and that are followed from one argument.
const MAX_STORED: usize = 1 << 16;
const MAX_FOLLOWED: usize = 1 << 14;
const MAX_PATHS: usize = 4;
const MAX_WRITERS: usize = 4;
/// Frameworks take memory in multiples of this, and carve it up themselves.
const POOL_BYTES: u64 = 2 << 20;
/// How far past a pointer into a pool its own data is taken to reach.
const POOL_REACH: u64 = 4096;

#[derive(Clone, Debug)]
struct Stored {
    value: u64,
    target: Rc<Object>,
    uploaded: Site,
    step: Step,
    /// A kernel has been in a position to replace it.
    is_doubtful: bool,
}

#[derive(Debug, Default)]
pub struct Usage {
    pub is_written: bool,
    /// Its address has reached a kernel, an upload, a texture or another process.
    pub is_exposed: bool,
    /// A graph's copy or memset may write it at any time.
    pub is_graph_target: bool,
    /// For `--verify`: the parts whose contents are known.
    pub checkpoints: RangeMap<u64, Checkpoint>,
    /// While its canaries are to be trusted: the latest distinct launches that could write it.
    pub writers: Option<Vec<Site>>,
    /// It may hold pointers that were not seen going in.
    has_unseen_pointers: bool,
    /// By address.
    stored: BTreeMap<u64, Stored>,
    /// The last search from here that found nothing: where it started, and how many changes there had been.
    clean: Option<(u64, u64)>,
    /// The latest accesses that are not known to have finished.
    pub touches: Vec<Touch>,
    /// For stream-ordered memory.
    pub allocated: Option<Stamp>,
}

impl Object {
    /// Whether only calls and kernels can change it. The host writes the other kinds directly.
    fn is_on_device(&self) -> bool {
        matches!(self.class, Class::Memory(Memory::Device | Memory::StreamOrdered | Memory::Mapped | Memory::Global))
    }

    /// Whether it is alive, and nothing but this process's copies and memsets has had its address.
    pub(super) fn is_private(&self) -> bool {
        matches!(self.class, Class::Memory(Memory::Device | Memory::StreamOrdered))
            && !self.usage.borrow().is_exposed
            && self.death().is_none()
    }

    pub(super) fn note_writer(&self, site: Site) {
        if let Some(writers) = &mut self.usage.borrow_mut().writers {
            writers.retain(|known| known.stack != site.stack);
            writers.push(site);
            writers.drain(..writers.len().saturating_sub(MAX_WRITERS));
        }
    }

    pub(super) fn may_hold_unseen_pointers(&self) -> bool {
        !self.is_on_device() || self.usage.borrow().has_unseen_pointers
    }

    /// Forgets the pointers that `region` overwrites.
    pub(super) fn overwrite(&self, region: &Region) {
        let mut usage = self.usage.borrow_mut();
        usage.is_written = true;
        if !usage.stored.is_empty() {
            usage.stored.extract_if(region.start.saturating_sub(7)..region.end, |_, _| true).for_each(drop);
        }
    }

    pub(super) fn lose_track_of_pointers(&self) {
        self.usage.borrow_mut().has_unseen_pointers = true;
    }

    fn store(&self, pointers: impl IntoIterator<Item = (u64, Stored)>) {
        let mut usage = self.usage.borrow_mut();
        let room = if self.is_on_device() { MAX_STORED.saturating_sub(usage.stored.len()) } else { 0 };
        usage.stored.extend(pointers.into_iter().take(room));
    }

    /// `words` are offsets from `start` with their values. Only those that point into a live allocation count.
    pub(super) fn upload(&self, start: u64, words: &[[u64; 2]], objects: &Registry, uploaded: Site, step: Step) {
        let pointers = words.iter().filter_map(|&[offset, value]| {
            let target = objects
                .memory(value)
                .filter(|target| target.death().is_none() && target.class.needs_release())?
                .clone();
            Some((start.checked_add(offset)?, Stored { value, target, uploaded, step, is_doubtful: false }))
        });
        let pointers: Vec<_> = pointers.collect();
        self.store(pointers);
    }

    /// Copies `source` of `from` to `target` of this, which may be the same object.
    pub(super) fn copy_from(&self, target: &Region, from: &Self, source: &Region) {
        let moved = |(address, stored): (&u64, &Stored)| {
            ((address - source.start).saturating_add(target.start), stored.clone())
        };
        let whole_words = source.start..source.end.saturating_sub(7).max(source.start);
        let pointers: Vec<_> = from.usage.borrow().stored.range(whole_words).map(moved).collect();
        let is_linear = !source.has_gaps() && !target.has_gaps();
        if from.may_hold_unseen_pointers() || (!is_linear && !pointers.is_empty()) {
            self.lose_track_of_pointers();
        }
        self.overwrite(target);
        self.store(pointers.into_iter().filter(|_| is_linear));
    }

    pub(super) fn holds_pointers(&self) -> bool {
        !self.usage.borrow().stored.is_empty()
    }

    /// A single thread that is given this and a newer allocation is probably there to store that one's address.
    pub(super) fn doubt_pointers_replaceable_by(&self, newer: &Self) {
        let mut usage = self.usage.borrow_mut();
        let replaceable =
            usage.stored.values_mut().filter(|stored| stored.step < newer.born && stored.target.size <= newer.size);
        for stored in replaceable {
            stored.is_doubtful = true;
        }
    }
}

/// How sure it is that following `stored`, which `holder` has at `at`, reaches memory that is still freed.
fn dangles(holder: &Object, at: u64, stored: &Stored, objects: &Registry) -> Certainty {
    // A range keeps its end right after its start, and that end may be where a freed neighbour began.
    let ends_range = |start: &Stored| start.target.end() == stored.value && start.target.death().is_none();
    let is_end = holder.usage.borrow().stored.get(&at.wrapping_sub(8)).is_some_and(ends_range) && !is_table(holder, at);
    match objects.memory(stored.value) {
        Some(now) if now.death().is_none() => Certainty::OnFault,
        _ if is_end => Certainty::Possible,
        _ => Certainty::Certain,
    }
}

/// Whether the pointer at `at` is followed by one to the allocation after its target, as a range's end would not be.
fn is_table(holder: &Object, at: u64) -> bool {
    let stored = &holder.usage.borrow().stored;
    stored.get(&at).zip(stored.get(&at.wrapping_add(8))).is_some_and(|(this, next)| this.target.end() == next.value)
}

/// The surest ways from `address` in `root` to freed memory, shortest first. `changes` counts frees and uploads.
pub fn find_dangling(
    root: &Rc<Object>,
    address: u64,
    objects: &Registry,
    changes: u64,
) -> Option<(Certainty, Vec<Path>)> {
    if root.usage.borrow().clean == Some((address, changes)) {
        return None;
    }
    let mut queue = VecDeque::from([(root.clone(), address, Vec::<Link>::new(), Certainty::Certain)]);
    let (mut visited, mut budget) = (FxHashSet::from_iter([address]), MAX_FOLLOWED);
    let (mut best, mut paths) = (Certainty::OnFault, Vec::new());
    while let Some((holder, from, links, certainty)) = queue.pop_front() {
        // In a pool, kernels overwrite old tables all the time, and the neighbours are someone else's.
        let is_pool = holder.size.is_multiple_of(POOL_BYTES);
        let (reach, certainty) =
            if is_pool { (from.saturating_add(POOL_REACH), Certainty::OnFault) } else { (u64::MAX, certainty) };
        for (&at, stored) in holder.usage.borrow().stored.range(from..reach).take(budget) {
            budget -= 1;
            let link = || Link {
                holder: holder.clone(),
                offset: at.saturating_sub(holder.address),
                uploaded: stored.uploaded,
            };
            let links = || links.iter().cloned().chain([link()]).collect();
            let certainty = if stored.is_doubtful { certainty.max(Certainty::Possible) } else { certainty };
            let Some(death) = stored.target.death() else {
                if stored.target.holds_pointers() && visited.insert(stored.value) {
                    queue.push_back((stored.target.clone(), stored.value, links(), certainty));
                }
                continue;
            };
            let certainty = certainty.max(dangles(&holder, at, stored, objects));
            if certainty < best {
                (best, paths) = (certainty, Vec::new());
            }
            if certainty == best && paths.len() < MAX_PATHS {
                paths.push(Path { links: links(), target: stored.target.clone(), death });
            }
        }
    }
    root.usage.borrow_mut().clean = paths.is_empty().then_some((address, changes));
    (!paths.is_empty()).then_some((best, paths))
}
