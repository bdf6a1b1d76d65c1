//! The buffers of NCCL's operations. NCCL's own work is left alone, since ranks wait for each other in it. The buffers are
//! scanned once NCCL has launched all that it was asked for.

use super::operands::{Pointer, Source};
use crate::checks::checked_call::LibraryCall;
use crate::os;
use crate::os::sync::with_brief_lock;
use cutrace_wire::api::{Effect, Kind, Role};
use cutrace_wire::values::Usage;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::Mutex;

thread_local! {
    static IS_IN_CALL: Cell<bool> = const { Cell::new(false) };
    static OPEN_GROUPS: Cell<u32> = const { Cell::new(0) };
}

pub struct Collective {
    pub stream: u64,
    pub buffers: Vec<Pointer<'static>>,
}

#[derive(Default)]
pub struct Collectives {
    /// What each thread has asked for, and NCCL has not launched.
    waiting: Mutex<FxHashMap<u32, Vec<Collective>>>,
}

pub fn is_in_call() -> bool {
    IS_IN_CALL.get()
}

impl Collectives {
    /// Returns the call's stream, if it is an operation.
    pub fn begin(&self, call: &LibraryCall) -> Option<u64> {
        IS_IN_CALL.set(true);
        let (_, stream) = call.fields().find(|(field, _)| field.role == Role::Use(Kind::Stream))?;
        let buffers = call.fields().filter_map(|(field, address)| match field.role {
            Role::Pointer => Some(Pointer::new(address, Usage::Read, Source::Library)),
            Role::Output => Some(Pointer::new(address, Usage::Written, Source::Library)),
            _ => None,
        });
        let (collective, thread) = (Collective { stream, buffers: buffers.collect() }, os::thread::id());
        with_brief_lock(&self.waiting, |waiting| waiting.entry(thread).or_default().push(collective));
        Some(stream)
    }

    /// Returns the operations that the call has handed to NCCL for good.
    pub fn end(&self, effect: Effect) -> Vec<Collective> {
        IS_IN_CALL.set(false);
        match effect {
            Effect::BeginGroup => OPEN_GROUPS.set(OPEN_GROUPS.get() + 1),
            Effect::EndGroup => OPEN_GROUPS.set(OPEN_GROUPS.get().saturating_sub(1)),
            _ => {}
        }
        if OPEN_GROUPS.get() > 0 || !matches!(effect, Effect::EndGroup | Effect::Communicate(_)) {
            return Vec::new();
        }
        let thread = os::thread::id();
        with_brief_lock(&self.waiting, |waiting| waiting.remove(&thread)).unwrap_or_default()
    }
}
