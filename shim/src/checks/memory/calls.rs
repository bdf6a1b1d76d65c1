//! What the driver's calls do to memory.

use super::event::{Contents, MemoryEvent, Owner};
use crate::checks::checked_call::{CallValues, CheckedCall};
use cutrace_wire::api::{Effect, Memory, Role, Side};
use cutrace_wire::region::Region;

/// Whether [`event_of`] may have anything to say about the call.
pub fn touches_memory(call: &CheckedCall) -> bool {
    let is_memory = |role| matches!(role, Role::Alloc(_) | Role::Free(_) | Role::Dst(_) | Role::Pointer);
    match call.api.effect {
        Effect::Launch | Effect::LaunchGraph => false,
        Effect::Copy | Effect::Memset => true,
        _ => call.api.fields.iter().any(|field| is_memory(field.role)),
    }
}

/// What a call that has succeeded did. With `is_captured`, it only added to a graph.
pub fn event_of(call: &CallValues, is_captured: bool) -> Option<MemoryEvent> {
    let size = call.value(Role::Bytes);
    if let Some((Role::Alloc(memory), address)) = call.find(|role| matches!(role, Role::Alloc(_))) {
        let pitched = call.value(Role::Pitch(Side::Dst)).zip(call.value(Role::Height));
        let size = size.or(pitched.map(|(pitch, rows)| pitch.saturating_mul(rows))).filter(|size| *size > 0)?;
        let range = address..address.saturating_add(size);
        let owner = Owner { context: call.driver.current_context(), is_managed: memory == Memory::Managed };
        return match memory {
            Memory::Reserved => None,
            Memory::Device | Memory::Managed | Memory::StreamOrdered if !is_captured => {
                Some(MemoryEvent::Allocated { range, padding: 0, owner, contents: Contents::Unwritten })
            }
            // A mapping's physical memory may have been written at another address.
            Memory::Mapped => Some(MemoryEvent::Allocated { range, padding: 0, owner, contents: Contents::Written }),
            _ => Some(MemoryEvent::Foreign(range)),
        };
    }
    if let Some((Role::Free(memory), address)) = call.find(|role| matches!(role, Role::Free(_))) {
        let is_tracked = matches!(memory, Memory::Device | Memory::StreamOrdered | Memory::Mapped) && !is_captured;
        return is_tracked.then_some(MemoryEvent::Freed {
            address,
            size,
            stays_mapped: memory == Memory::StreamOrdered,
        });
    }
    if let Some((_, pointer)) = call.find(|role| matches!(role, Role::Dst(_))) {
        let region = Region::of(|role| call.value(role), Side::Dst, pointer);
        return Some(MemoryEvent::Written(region.start..region.end));
    }
    match call.value(Role::Pointer) {
        // A batch has its targets in lists.
        _ if matches!(call.api.effect, Effect::Copy | Effect::Memset) && !call.api.lists.is_empty() => {
            Some(MemoryEvent::AllWritten)
        }
        // The address is for a tensor map, a value that a stream writes, or a handle for another process.
        Some(address) if !call.api.query => Some(MemoryEvent::Given { address, checked_in: None }),
        _ => None,
    }
}
