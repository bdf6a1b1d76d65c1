//! The launches that `--kernels` and `--races` check, and what their bad accesses were near to.
//!
//! A kernel's report comes long after its launch, so this asks what was alive at the launch.

use super::contents::Contents;
use super::objects::{Class, Object, Objects};
use super::observations::{KernelAccess, KernelRace, Target};
use super::site::{CallSite, Seq};
use super::unwritten_atomics::UnwrittenAtomics;
use super::work::Work;
use crate::event::{StackId, ThreadId};
use cutrace_wire::api::Memory;
use cutrace_wire::kernel_check::{AccessKind, BadAccess, PADDING, Problem};
use cutrace_wire::race::Race;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

/// How many launches are kept for their reports. The driver queues far fewer.
pub(super) const MAX_LAUNCHES: usize = 1 << 14;
const MAX_PLACES: usize = 1 << 14;
/// The most bytes that one thread loads or stores with one instruction.
const LONGEST_VECTOR: u32 = 32;

struct Launch {
    site: CallSite,
    seq: Seq,
    /// Only the work's addresses are used, since its objects may be long gone. The launch of a graph has no work.
    work: Option<Rc<Work>>,
}

/// One instruction going wrong in one way, in the launches from one stack.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Place {
    stack: Option<StackId>,
    kernel: String,
    offset: u64,
    problem: Problem,
}

#[derive(Default)]
pub struct CheckedLaunches {
    by_number: BTreeMap<u64, Launch>,
    /// The launch that each thread is making.
    in_progress: FxHashMap<ThreadId, u64>,
    /// The first access at each place, which stands for the later ones. Finding a target means going through all
    /// objects.
    first_at: FxHashMap<Place, (BadAccess, Target)>,
    atomics: UnwrittenAtomics,
    /// Some launches have run unchecked, so memory may have been written unseen.
    pub has_unchecked: bool,
    /// The highest number among the launches that have had to make room.
    last_forgotten: Option<u64>,
    /// A kernel's report has come after its launch was forgotten.
    pub has_missed_report: bool,
}

impl CheckedLaunches {
    pub fn begin(&mut self, number: u64, site: CallSite, seq: Seq) {
        self.by_number.insert(number, Launch { site, seq, work: None });
        self.in_progress.insert(site.thread, number);
        if self.by_number.len() > MAX_LAUNCHES {
            self.last_forgotten = self.last_forgotten.max(self.by_number.pop_first().map(|(number, _)| number));
        }
    }

    /// A launch, a copy or a memset has been queued. Returns the earlier accesses that it shows to matter.
    #[inline]
    pub fn add_work(&mut self, work: &Rc<Work>, seq: Seq) -> Vec<KernelAccess> {
        if self.by_number.is_empty() {
            return Vec::new();
        }
        if let Some(launch) = self.in_progress.remove(&work.site.thread).and_then(|it| self.by_number.get_mut(&it))
            && launch.site.time == work.site.time
        {
            launch.work = Some(work.clone());
        }
        self.atomics.follow(work, seq)
    }

    fn note_report(&mut self, launch: u64) {
        self.has_missed_report |= Some(launch) <= self.last_forgotten && !self.by_number.contains_key(&launch);
    }

    /// Adds its launch to a race. `None` if that launch has been forgotten.
    pub fn locate_race(&mut self, race: &Race) -> Option<KernelRace> {
        self.note_report(race.launch);
        let Launch { site, seq, work } = self.by_number.get(&race.launch)?;
        Some(KernelRace {
            site: *site,
            seq: *seq,
            kernel: work.as_ref().and_then(|work| work.kernel),
            race: race.clone(),
        })
    }

    /// Adds its launch and its target to a bad access. `None` if the launch has been forgotten, if the access was to
    /// memory that only the shim does not know of, or if it may yet prove harmless.
    pub fn locate(&mut self, access: &BadAccess, objects: &Objects, contents: &Contents) -> Option<KernelAccess> {
        self.note_report(access.launch);
        let launch = self.by_number.get(&access.launch)?;
        let is_unwritten_atomic = (access.problem, access.kind) == (Problem::Unwritten, AccessKind::Atomic);
        let place = Place {
            stack: launch.site.stack,
            kernel: access.kernel.clone(),
            offset: access.offset,
            problem: access.problem,
        };
        if is_unwritten_atomic || !self.first_at.contains_key(&place) {
            if self.first_at.len() == MAX_PLACES {
                self.first_at.clear();
            }
            let target = match launch.target_of(access, objects, contents.last_pointer_upload)? {
                Target::Unwritten(object)
                    if contents.is_in_shared_segment(&object)
                        || self.has_unchecked && contents.last_pointer_upload > object.created_seq =>
                {
                    Target::MaybeUnwritten(object)
                }
                target => target,
            };
            self.first_at.insert(place.clone(), (access.clone(), target));
        }
        let (mut first, target) = self.first_at[&place].clone();
        // In Triton's kernels, the line table gives a `wgmma` the line of some other operation.
        if first.problem == Problem::UnwrittenInProduct {
            first.lines.clear();
        }
        let kernel = launch.work.as_ref().and_then(|work| work.kernel);
        let found =
            KernelAccess { site: launch.site, kernel, access: BadAccess { launch: access.launch, ..first }, target };
        if is_unwritten_atomic { self.atomics.add(found, launch.seq) } else { Some(found) }
    }
}

impl Launch {
    fn target_of(&self, access: &BadAccess, objects: &Objects, last_pointer_upload: Seq) -> Option<Target> {
        // A long copy is judged by where it first goes wrong.
        let (address, end) = (access.address, access.address.saturating_add(access.size.min(LONGEST_VECTOR).into()));
        let (live, freed) = memory_before(objects, self.seq);
        let around = smallest_around(&live, address);
        match (access.problem, around) {
            (Problem::StrayShared, _) => return Some(Target::SharedMemory),
            (Problem::MisalignedShared, _) => return Some(Target::Misaligned(None)),
            (Problem::Misaligned, around) => return Some(Target::Misaligned(around.map(|object| **object))),
            (
                Problem::Unwritten
                | Problem::UnwrittenInTile
                | Problem::UnwrittenInResult
                | Problem::UnwrittenInProduct,
                around,
            ) => {
                return around.map(|object| Target::Unwritten(**object));
            }
            (_, Some(object)) => {
                let is_past_end = object.has_exact_size() && end > objects.end_of(object).max(object.end());
                return is_past_end.then_some(Target::Beside(**object));
            }
            (_, None) => {}
        }
        // A tensor map is reported from where it leaves its own object.
        let left = live.iter().filter(|object| access.kind == AccessKind::TensorMap && object.end() == address);
        if let Some(object) = left.min_by_key(|object| object.size) {
            return Some(Target::Beside(**object));
        }
        Some(self.target_in_gap(address..end, access.problem, &live, &freed, last_pointer_upload))
    }

    /// What an access to `bytes` was most likely meant for, if those are in no live object.
    fn target_in_gap(
        &self,
        bytes: Range<u64>,
        problem: Problem,
        live: &[&Object],
        freed: &[&Object],
        last_pointer_upload: Seq,
    ) -> Target {
        let Range { start: address, end } = bytes;
        let addresses: Vec<u64> = self.work.iter().flat_map(|work| &work.accesses).map(|it| it.address).collect();
        let is_given = |object: &Object| addresses.iter().any(|address| has(object, *address));
        let distance = |object: &Object| object.address.saturating_sub(address).max(end.saturating_sub(object.end()));
        // An index rarely strays further than its own array is long.
        let given = live.iter().filter(|it| is_given(it) && distance(it) <= it.size.max(4 * PADDING));
        let given = given.min_by_key(|object| distance(object));
        let nearest = live.iter().min_by_key(|object| distance(object));
        let last_there = freed.iter().copied().filter(|object| has(object, address));
        let last_there =
            last_there.max_by_key(|object| (object.release.map(|release| release.seq), object.block.is_some()));
        // What was once at the address is blamed only if the kernel may have had a pointer to it, and not just overrun.
        let is_stale = |object: &Object| {
            let is_still_given = |stale: &u64| has(object, *stale) && !live.iter().any(|live| has(live, *stale));
            let may_be_in_table = last_pointer_upload > object.created_seq;
            addresses.iter().any(is_still_given)
                || (given.is_none() || may_be_in_table) && nearest.is_none_or(|it| distance(it) > PADDING)
        };
        let beside = given.or(nearest.filter(|it| problem == Problem::Stray || distance(it) <= it.size.max(PADDING)));
        match last_there.filter(|object| is_stale(object)) {
            Some(object) => Target::Freed(*object),
            None => beside.map_or(Target::Nothing, |object| Target::Beside(**object)),
        }
    }
}

/// The allocations and blocks that were alive at `seq`, and those that had been freed.
fn memory_before(objects: &Objects, seq: Seq) -> (Vec<&Object>, Vec<&Object>) {
    let was_alive = |object: &&Object| object.release.is_none_or(|release| release.seq > seq);
    let is_memory = |object: &&Object| {
        matches!(object.class, Class::Memory(kind) if kind != Memory::Reserved)
            && object.created_seq < seq
            && (object.segment_of.is_none() || object.block.is_some() || !was_alive(object))
    };
    objects.all().filter(is_memory).partition(was_alive)
}

fn smallest_around<'a>(objects: &'a [&'a Object], address: u64) -> Option<&'a &'a Object> {
    objects.iter().filter(|object| has(object, address)).min_by_key(|object| object.size)
}

/// The block or the allocation that had `address` at `seq`. This goes through all objects.
pub fn memory_at(objects: &Objects, address: u64, seq: Seq) -> Option<Object> {
    smallest_around(&memory_before(objects, seq).0, address).map(|object| **object)
}

fn has(object: &Object, address: u64) -> bool {
    (object.address..object.end()).contains(&address)
}
