//! Where every source sends what it has seen. Nothing here starts a collector: a process may never use CUDA.

use crate::arch::registers::current_registers;
use crate::capture::thread_state::{self, ThreadState};
use crate::checks;
use crate::record::{session, settings};
use cutrace_wire::message::Message;
use cutrace_wire::pool::{Pool, PoolChange, UnseenReason};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Whether the sources may attach themselves. Frameworks are loaded before there is a session.
pub fn are_pools_wanted() -> bool {
    session::existing().map(|session| session.settings).or_else(settings::at_load).is_none_or(|given| !given.no_pools)
}

#[inline]
pub fn is_recording() -> bool {
    // The recorder's memory is in the cache, and the session's is not.
    let known = ThreadState::get().with_warm_recorder(|recorder| recorder.wants_pools());
    known.unwrap_or_else(|| session::existing().is_some_and(|session| !session.settings.no_pools))
}

/// Records `change` with this thread's stack. It is never inlined, so that a wrapper that calls it needs no landing
/// pad, and C++ exceptions pass through that wrapper untouched.
#[inline(never)]
#[unsafe(link_section = ".text$hot")]
pub fn record(change: PoolChange) {
    send(change, true);
}

/// The same for a block that the opt-in checks must not go by, since the pool has others that are not seen.
#[inline(never)]
#[cfg_attr(windows, expect(dead_code, reason = "only Linux sees RMM"))]
pub fn record_without_checks(change: PoolChange) {
    send(change, false);
}

#[inline(always)]
fn send(change: PoolChange, tells_checks: bool) {
    if is_recording() {
        let (frame, thread) = (current_registers(), ThreadState::get());
        // SAFETY: the thread stays in this frame.
        thread.with_recorder(false, |recorder| unsafe { recorder.pool_change(frame, &change) });
        if tells_checks && thread.has_checks() {
            checks::pool_changed(&change);
        }
        // A tail call would give up the frame while the recorder still unwinds from it.
        std::hint::black_box(&frame);
    }
}

/// Says once in each process that a pool's blocks are not recorded.
#[cold]
pub fn report_unseen(pool: Pool, reason: UnseenReason) {
    static REPORTED: AtomicU64 = AtomicU64::new(0);
    // Each pool has a byte, with a bit for each reason.
    let bit = 1 << (pool as u32 * 8 + reason as u32);
    if is_recording() && REPORTED.fetch_or(bit, Relaxed) & bit == 0 {
        thread_state::send(Message::PoolUnseen(pool, reason));
    }
}
