//! Catches the host at the pinned target of a copy that has not run yet, by protecting its whole pages until then.
//!
//! The device must not go through the host's page tables, so that the copy itself is undisturbed.

use crate::arch::unwind_rule::Registers;
use crate::capture::thread_state::ThreadState;
use crate::os;
use crate::os::page_faults::{self, Handler};
use cutrace_wire::watch::Watch;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// A copy that finds none free goes unwatched.
const SLOTS: usize = 256;

// The lowest bits of a slot's state. The rest are the number of its copy.
const FREE: u64 = 0;
/// Its pages are being written down.
const CLAIMED: u64 = 1;
const CHANGING: u64 = 2;
const PROTECTED: u64 = 3;
const PHASES: u64 = 4;

/// A signal handler reads these, so they have no lock. A free one keeps its last pages.
struct Slot {
    state: AtomicU64,
    start: AtomicU64,
    end: AtomicU64,
}

static WATCHED: [Slot; SLOTS] =
    [const { Slot { state: AtomicU64::new(FREE), start: AtomicU64::new(0), end: AtomicU64::new(0) } }; SLOTS];
/// How many slots are not free.
static IN_USE: AtomicUsize = AtomicUsize::new(0);

impl Slot {
    /// The first choice changes with each copy, so that a free slot keeps its pages for a fault that is handled late.
    fn claim(copy: u64) -> Option<&'static Self> {
        let mut all = WATCHED.iter().cycle().skip(copy as usize % SLOTS).take(SLOTS);
        let slot = all.find(|slot| slot.state.compare_exchange(FREE, CLAIMED, AcqRel, Acquire).is_ok())?;
        IN_USE.fetch_add(1, Relaxed);
        Some(slot)
    }

    fn free(&self) {
        self.state.store(FREE, Release);
        IN_USE.fetch_sub(1, Relaxed);
    }

    fn pages(&self) -> Range<u64> {
        self.start.load(Relaxed)..self.end.load(Relaxed)
    }

    fn protected_copy(&self) -> Option<u64> {
        Some(self.state.load(Acquire)).filter(|state| state % PHASES == PROTECTED).map(|state| state / PHASES)
    }

    /// Gives the pages back to the host. Returns their copy, if they were still protected.
    fn release(&self) -> Option<u64> {
        let copy = self.protected_copy()?;
        self.state.compare_exchange(copy * PHASES + PROTECTED, CHANGING, AcqRel, Acquire).ok()?;
        page_faults::unprotect(self.pages());
        self.free();
        Some(copy)
    }
}

pub fn protect(copy: u64, target: Range<u64>) -> Watch {
    let page = os::page_size() as u64;
    let pages = target.start.next_multiple_of(page)..target.end / page * page;
    if pages.is_empty() {
        return Watch::TooSmall;
    }
    let Some(slot) = Slot::claim(copy) else { return Watch::TooMany };
    slot.start.store(pages.start, Relaxed);
    slot.end.store(pages.end, Relaxed);
    slot.state.store(CHANGING, Release);
    let covers = |address| overlapping(address..address + 1).next().is_some();
    if !page_faults::protect(pages, Handler { covers, handle: on_fault, after_fork: release_in_child }) {
        slot.free();
        return Watch::Refused;
    }
    slot.state.store(copy * PHASES + PROTECTED, Release);
    Watch::Watched
}

/// Returns how many copies were being watched there.
pub fn release(range: Range<u64>) -> usize {
    overlapping(range).filter_map(Slot::release).count()
}

pub fn release_all() -> usize {
    release(0..u64::MAX)
}

/// No copy runs in a forked child, and the threads that were changing a slot are gone.
extern "C" fn release_in_child() {
    for slot in &WATCHED {
        if slot.state.swap(FREE, AcqRel) % PHASES >= CHANGING {
            page_faults::unprotect(slot.pages());
        }
    }
    IN_USE.store(0, Relaxed);
}

fn overlapping(range: Range<u64>) -> impl Iterator<Item = &'static Slot> {
    WATCHED.iter().filter(move |slot| slot.pages().start.max(range.start) < slot.pages().end.min(range.end))
}

#[cfg_attr(windows, expect(dead_code, reason = "only Linux protects pages"))]
#[inline]
pub fn is_watching() -> bool {
    IN_USE.load(Relaxed) != 0
}

pub fn is_protected(range: &Range<u64>) -> bool {
    overlapping(range.clone()).any(|slot| slot.state.load(Acquire) != FREE)
}

/// The thread is about to use `range`, and stays in `frame` until this returns. Returns whether a copy's target was there.
pub fn touch(range: Range<u64>, frame: Registers) -> bool {
    let Some(copy) = overlapping(range).filter_map(Slot::release).max() else { return false };
    let thread = ThreadState::get();
    if !thread.is_busy() {
        // SAFETY: the thread stays in that frame.
        thread.with_recorder(false, |recorder| unsafe { recorder.early_access(frame, copy) });
    }
    true
}

/// Returns whether the fault was ours, so that the access can be tried again.
fn on_fault(address: u64, interrupted: Registers) -> bool {
    let byte = address..address + 1;
    // Another thread may be changing the protection, or have done so since the fault.
    touch(byte.clone(), interrupted) || is_protected(&byte) || os::is_writable(address & !7)
}
