//! Keeps the work that is queued outside the capture range away from the checks.

use super::capture_range;
use super::check::Check;
use super::checked_call::CheckedCall;
use super::messages::send;
use crate::os::sync::lock;
use cutrace_wire::api::Effect;
use cutrace_wire::message::Message;
use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

thread_local! {
    /// The thread's latest driver call, other than a query, queues work outside the range.
    static IS_SKIPPED: Cell<bool> = const { Cell::new(false) };
}

/// The checks pause at the first work outside the range, and not when it closes. So they lose nothing between two
/// ranges that follow each other at once.
#[derive(Default)]
pub struct Pause {
    is_paused: AtomicBool,
    /// Held while the checks and the collector are told of a change.
    changing: Mutex<()>,
}

impl Pause {
    /// Decides whether the checks skip this call, and pauses or resumes them to match.
    pub fn decide<'a>(&self, call: &CheckedCall, checks: impl Iterator<Item = &'a (dyn Check + 'static)>) -> bool {
        if call.api.query {
            return false;
        }
        let is_work = matches!(
            call.api.effect,
            Effect::Launch | Effect::LaunchGraph | Effect::Copy | Effect::Memset | Effect::BeginCapture
        );
        // What goes into a graph may be replayed inside the range, and cannot be prepared for that later.
        let is_skipped = is_work && !capture_range::is_open() && !call.captures.is_any();
        IS_SKIPPED.set(is_skipped);
        if is_work {
            self.set(is_skipped, checks);
        }
        is_skipped
    }

    /// What [`Self::decide`] has said of the thread's latest call that was no query.
    pub fn is_skipping(&self) -> bool {
        IS_SKIPPED.get()
    }

    pub fn set<'a>(&self, is_paused: bool, checks: impl Iterator<Item = &'a (dyn Check + 'static)>) {
        if self.is_paused.load(Acquire) == is_paused {
            return;
        }
        let _changing = lock(&self.changing);
        if self.is_paused.load(Acquire) != is_paused {
            checks.for_each(if is_paused { Check::pause } else { Check::resume });
            send(if is_paused { Message::ChecksPaused } else { Message::ChecksResumed });
            self.is_paused.store(is_paused, Release);
        }
    }
}
