//! What the driver's calls do to memory, as far as `--kernels` needs to know. It also spaces their allocations.

use super::news::{Contents, News, Owner};
use super::shared_state::SharedState;
use super::spacing::{self, MAX_RETRIES, PADDING, Quarantine};
use crate::capture::thread_state::ThreadState;
use crate::checks::checked_call::{CallValues, CheckedCall};
use crate::cuda::functions::result_of;
use cutrace_wire::api::{Effect, Kind, Memory, Role, Side};
use cutrace_wire::region::Region;
use cutrace_wire::status::Status;
use std::mem::transmute;

/// An allocation, and its context.
pub type Held = Quarantine<(u64, u64)>;

/// Allocates `size` bytes and their padding. `None` leaves the request to the driver.
pub fn allocate_spaced(call: &CheckedCall, size: u64, held: &Held, state: &SharedState) -> Option<u64> {
    let (cuda, context) = (&call.driver.device_api, call.driver.current_context());
    let release = |(address, context)| {
        state.tell(News::Freed { address, size: None, stays_mapped: false });
        let _ = cuda.in_context(context, || cuda.free(address));
    };
    held.make_room(size, release);
    for retries in 0.. {
        let address = result_of(|address| cuda.allocate(address, size + PADDING)).ok()?;
        let piece = address..address + size + PADDING;
        if retries == MAX_RETRIES || !held.wants(piece.clone()) {
            return Some(address);
        }
        state.tell(News::Held(piece, Owner { context, is_managed: false }));
        held.hold((address, context), size + PADDING, release);
    }
    None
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

/// A pool's segment is not, since its blocks are.
pub fn is_spaced(size: u64) -> bool {
    let is_segment = ThreadState::get().block_request.get().is_spaced;
    spacing::applies_to(size) && !is_segment
}

/// Whether [`news_of`] may have anything to say about the call.
pub fn touches_memory(call: &CheckedCall) -> bool {
    let is_memory = |role| matches!(role, Role::Alloc(_) | Role::Free(_) | Role::Dst(_) | Role::Pointer);
    matches!(call.api.effect, Effect::Copy | Effect::Memset)
        || call.api.fields.iter().any(|field| is_memory(field.role))
}

/// What a call that has succeeded did. With `is_captured`, it only added to a graph.
pub fn news_of(call: &CallValues, padding: u64, is_captured: bool) -> Option<News> {
    let size = call.value(Role::Bytes);
    if let Some((Role::Alloc(memory), address)) = call.find(|role| matches!(role, Role::Alloc(_))) {
        let pitched = call.value(Role::Pitch(Side::Dst)).zip(call.value(Role::Height));
        let size = size.or(pitched.map(|(pitch, rows)| pitch.saturating_mul(rows))).filter(|size| *size > 0)?;
        let range = address..address.saturating_add(size);
        let owner = Owner { context: call.driver.current_context(), is_managed: memory == Memory::Managed };
        return match memory {
            Memory::Reserved => None,
            Memory::Device | Memory::Managed | Memory::StreamOrdered if !is_captured => {
                Some(News::Allocated { range, padding, owner, contents: Contents::Unwritten })
            }
            // Its physical memory may have been written at another address.
            Memory::Mapped => Some(News::Allocated { range, padding, owner, contents: Contents::Written }),
            _ => Some(News::Foreign(range)),
        };
    }
    if let Some((Role::Free(memory), address)) = call.find(|role| matches!(role, Role::Free(_))) {
        let is_tracked = matches!(memory, Memory::Device | Memory::StreamOrdered | Memory::Mapped) && !is_captured;
        return is_tracked.then_some(News::Freed { address, size, stays_mapped: memory == Memory::StreamOrdered });
    }
    if let Some((_, pointer)) = call.find(|role| matches!(role, Role::Dst(_))) {
        let region = Region::of(|role| call.value(role), Side::Dst, pointer);
        return Some(News::Written(region.start..region.end));
    }
    match call.value(Role::Pointer) {
        // A batch has its targets in lists.
        _ if matches!(call.api.effect, Effect::Copy | Effect::Memset) && !call.api.lists.is_empty() => {
            Some(News::AllWritten)
        }
        // Such as a tensor map, a value that a stream writes, or a handle for another process.
        Some(address) if !call.api.query => Some(News::Given { address, checked_in: None }),
        _ => None,
    }
}
