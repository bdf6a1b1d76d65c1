//! What is alive on the device: allocations, and the blocks of pools.
//!
//! A check that needs to know has a [`LiveMemory`], and passes its hooks on to that.

mod backlog;
pub mod calls;
pub mod event;
pub mod map;

use super::checked_call::{CheckedCall, SucceededCall};
use crate::os::sync::{Locked, lock};
use backlog::Backlog;
use cutrace_wire::api::{Effect, Kind, Role};
use cutrace_wire::pool::PoolChange;
use event::MemoryEvent;
use map::{MemoryMap, Mirror};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Events wait in a backlog until the map is needed, so telling of one is cheap, and safe under a pool's or the driver's lock.
#[derive(Default)]
pub struct LiveMemory<M> {
    map: Mutex<MemoryMap<M>>,
    backlog: Mutex<Backlog>,
    is_backlog_full: AtomicBool,
    /// The backlog has yet to be told of an `AllWritten`.
    is_all_written: AtomicBool,
    is_capturing: AtomicBool,
}

impl<M: Mirror> LiveMemory<M> {
    /// The map, up to date. All contexts share its lock, so the holder must make no call that may wait for a device.
    pub fn map(&self) -> Locked<'_, MemoryMap<M>> {
        let mut map = lock(&self.map);
        self.is_backlog_full.store(false, Relaxed);
        let events = self.backlog().take();
        events.into_iter().for_each(|event| map.follow(event));
        map
    }

    pub fn before_call(&self, call: &CheckedCall) {
        if call.api.effect == Effect::BeginCapture {
            self.is_capturing.store(true, Relaxed);
        }
    }

    /// `amend` gets the event of a call that touches memory, before the map does.
    #[inline]
    pub fn after_success(&self, call: &SucceededCall, amend: impl FnOnce(Option<&mut MemoryEvent>)) {
        if call.api.effect == Effect::EndCapture {
            self.is_capturing.store(call.captures.is_any(), Relaxed);
        } else if calls::touches_memory(call) {
            let is_captured = call.api.has(Role::Use(Kind::Stream)) && call.running_stream().is_none();
            let mut event = call.values().and_then(|values| calls::event_of(&values, is_captured));
            amend(event.as_mut());
            event.into_iter().for_each(|event| self.tell(event));
        }
        if self.is_backlog_full.load(Relaxed) {
            drop(self.map());
        }
    }

    pub fn pool_changed(&self, change: &PoolChange) {
        // The map has no use for a type, and one in the backlog would keep its block from coming and going without a trace.
        if !matches!(change, PoolChange::Typed { .. }) {
            self.tell(MemoryEvent::Pool { change: *change, is_capturing: self.is_capturing.load(Relaxed) });
        }
    }

    pub fn tell(&self, event: MemoryEvent) {
        let mut backlog = self.backlog();
        backlog.add(event);
        if backlog.is_full() {
            self.is_backlog_full.store(true, Relaxed);
        }
    }

    /// Tells [`MemoryEvent::AllWritten`] without taking a lock.
    pub fn tell_all_written(&self) {
        self.is_all_written.store(true, Relaxed);
    }

    /// Signals are not deferred, since that would cost two system calls for each of a pool's blocks.
    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        let mut backlog = self.backlog.lock().unwrap_or_else(PoisonError::into_inner);
        if self.is_all_written.load(Relaxed) {
            self.is_all_written.store(false, Relaxed);
            backlog.add(MemoryEvent::AllWritten);
        }
        backlog
    }
}
