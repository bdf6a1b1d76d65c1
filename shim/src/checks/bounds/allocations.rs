//! Spaces the allocations that the program asks the driver for.

use super::change_log::ChangeLog;
use super::spacing::{self, Attempt, PADDING, Quarantine};
use crate::checks::checked_call::CheckedCall;
use crate::checks::instrument::context;
use crate::checks::memory::LiveMemory;
use crate::checks::memory::event::{MemoryEvent, Owner};
use crate::cuda::functions::result_of;
use cutrace_wire::api::{Kind, Role};
use cutrace_wire::status::Status;
use std::mem::transmute;

/// The allocations that are held back, each with its context.
pub type Held = Quarantine<(u64, u64)>;

/// Allocates `size` bytes and their padding. `None` leaves the request to the driver.
pub fn allocate_spaced(call: &CheckedCall, size: u64, held: &Held, memory: &LiveMemory<ChangeLog>) -> Option<u64> {
    let (cuda, context) = (&call.driver.device_api, context::current(call.driver));
    let release = |(address, context)| {
        memory.tell(MemoryEvent::Freed { address, size: None, stays_mapped: false });
        let _ = cuda.in_context(context, || cuda.free(address));
    };
    let allocate = |padded, may_hold| match result_of(|address| cuda.allocate(address, padded)) {
        Ok(address) if may_hold && held.wants(address..address + padded) => {
            memory.tell(MemoryEvent::Held(address..address + padded, Owner { context, is_managed: false }));
            Attempt::Hold((address, context), padded)
        }
        result => Attempt::Done(result.ok()),
    };
    held.allocate(size, allocate, release)
}

/// Makes a call of `cuMemAllocAsync` or `cuMemAllocFromPoolAsync` with padding. `None` leaves the request to the driver.
pub fn allocate_padded_on_stream(call: &CheckedCall) -> Option<()> {
    type Allocate = unsafe extern "C" fn(u64, u64, u64, u64) -> u32;
    // A graph's memory is not checked.
    call.stream_unless_captured(call.inputs()?.value(Role::Use(Kind::Stream))?)?;
    let [result, size, third, fourth] = std::array::from_fn(|at| call.argument(at));
    // SAFETY: but for the size, this is the program's own call. Neither function has more arguments.
    let status =
        unsafe { transmute::<usize, Allocate>(call.call.binding().target)(result, size + PADDING, third, fourth) };
    Status(status).is_ok().then_some(())
}

/// A pool's segment gets no padding, since its blocks do.
pub fn is_spaced(size: u64) -> bool {
    spacing::applies_to(size) && !spacing::is_asking_pool()
}
