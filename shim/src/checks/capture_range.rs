//! Knows whether the process is in its capture range. A range is the whole process's, whichever thread has opened it.
//!
//! A range may open before there is a session, and a child may be forked inside one. So nothing here takes a lock.

use super::messages::send;
use crate::record::{session, settings};
use cutrace_wire::capture_range::{CaptureRange, RangeChanges};
use cutrace_wire::message::{Action, Annotation, Message};
use std::cell::RefCell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// The `RangeChanges` in the upper half, and in the lower how many matching ranges are open.
static STATE: AtomicU64 = AtomicU64::new(0);
/// The ids of the matching ranges that have been started and not ended, or 0. One that finds no room does not count.
static STARTED: [AtomicU64; 256] = [const { AtomicU64::new(0) }; _];

thread_local! {
    /// For each domain in which the thread is in a matching range: its name, and how many ranges are open inside that one.
    static PUSHED: RefCell<Vec<(String, u64)>> = const { RefCell::new(Vec::new()) };
}

fn changes_in(state: u64) -> RangeChanges {
    RangeChanges((state >> 32) as u32)
}

/// Without `--capture-range`, no range is ever open.
#[inline]
pub fn is_open() -> bool {
    changes_in(STATE.load(Acquire)).is_open()
}

/// Whether there is a capture range, and the process is outside it.
#[cfg(target_os = "linux")]
pub fn is_closed() -> bool {
    settings::range_options().is_some() && !is_open()
}

/// The driver has been initialized. Tells the collector of a range that opened while there was none to tell.
pub fn announce() {
    let changes = changes_in(STATE.load(Acquire));
    if changes.is_open() {
        send(Message::CaptureRange(changes));
    }
}

/// The program has started or stopped the profiler. These calls do not nest.
pub fn follow_profiler(is_started: bool) {
    if settings::range_options().is_some_and(|options| options.range == CaptureRange::Profiler) {
        count(|_| is_started.into());
    }
}

pub fn follow_nvtx(Annotation { action, domain, text, .. }: &Annotation) {
    let Some(CaptureRange::Nvtx(pattern)) = settings::range_options().map(|options| &options.range) else { return };
    let replace = |old, new| STARTED.iter().any(|slot| slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok());
    match *action {
        Action::Push if push(domain, || pattern.matches(text)) => count(|open| open.saturating_add(1)),
        Action::Start(id) if pattern.matches(text) && replace(0, id) => count(|open| open.saturating_add(1)),
        Action::Pop if pop(domain) => count(|open| open.saturating_sub(1)),
        Action::End(id @ 1..) if is_open() && replace(id, 0) => count(|open| open.saturating_sub(1)),
        _ => {}
    }
}

/// Whether NVTX's calls matter even if they are not recorded.
pub fn follows_nvtx() -> bool {
    settings::range_options().is_some_and(|options| options.range != CaptureRange::Profiler)
}

/// Returns whether this is the thread's outermost matching range in its domain.
fn push(domain: &str, matches: impl FnOnce() -> bool) -> bool {
    let push = |pushed: &mut Vec<(String, u64)>| match pushed.iter_mut().find(|(name, _)| name == domain) {
        Some((_, inside)) => {
            *inside += 1;
            false
        }
        None => matches().then(|| pushed.push((domain.into(), 0))).is_some(),
    };
    PUSHED.try_with(|pushed| push(&mut pushed.borrow_mut())).unwrap_or(false)
}

/// Returns whether such a range has ended.
fn pop(domain: &str) -> bool {
    let pop = |pushed: &mut Vec<(String, u64)>| {
        let Some(at) = pushed.iter().position(|(name, _)| name == domain) else { return false };
        let inside = pushed[at].1.checked_sub(1);
        match inside {
            Some(inside) => pushed[at].1 = inside,
            None => _ = pushed.remove(at),
        }
        inside.is_none()
    };
    PUSHED.try_with(|pushed| pop(&mut pushed.borrow_mut())).unwrap_or(false)
}

/// Changes the number of open ranges, and tells the collector if that opens or closes the capture range.
fn count(change: impl Fn(u32) -> u32) {
    let changed = |state: u64| {
        let (before, after) = (state as u32, change(state as u32));
        let changes = changes_in(state).0.wrapping_add(((before == 0) != (after == 0)).into());
        u64::from(changes) << 32 | u64::from(after)
    };
    let (Ok(before) | Err(before)) = STATE.fetch_update(AcqRel, Acquire, |state| Some(changed(state)));
    let changes = changes_in(changed(before));
    if changes != changes_in(before) && session::existing().is_some() {
        send(Message::CaptureRange(changes));
    }
}
