//! Sizes and shapes that follow from a call's arguments.

use super::call::Call;
use crate::model::objects::Class;
use cutrace_wire::api::{Effect, Field, Role, Side, Space};
use cutrace_wire::region::Region;
use smallvec::SmallVec;

/// Values of `cudaMemcpyKind`.
const HOST_TO_HOST: u64 = 0;
const HOST_TO_DEVICE: u64 = 1;
const DEVICE_TO_HOST: u64 = 2;
const DEVICE_TO_DEVICE: u64 = 3;

/// The bytes in one channel of a `CUarray_format`, for the plain integer and floating-point formats.
fn channel_bytes(format: u64) -> u64 {
    match format {
        0x01 | 0x08 => 1,        // UNSIGNED_INT8, SIGNED_INT8
        0x02 | 0x09 | 0x10 => 2, // UNSIGNED_INT16, SIGNED_INT16, HALF
        0x03 | 0x0a | 0x20 => 4, // UNSIGNED_INT32, SIGNED_INT32, FLOAT
        _ => 0,
    }
}

pub fn allocated_bytes(class: Class, call: &Call) -> u64 {
    let value = |role| call.value(role).unwrap_or(0);
    call.value(Role::Bytes).unwrap_or_else(|| {
        let row = match class {
            Class::Memory(_) => value(Role::Pitch(Side::Dst)),
            Class::Handle(_) => value(Role::Width)
                .saturating_mul(value(Role::Channels))
                .saturating_mul(channel_bytes(value(Role::Format))),
        };
        row.saturating_mul(value(Role::Height).max(1)).saturating_mul(value(Role::Depth).max(1))
    })
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub side: Side,
    /// Whether the call takes the operand to be on the host or on the device.
    pub space: Space,
    /// The pointer as it was passed, before any offsets.
    pub pointer: u64,
    pub region: Region,
}

impl Operand {
    /// The operand's bytes, without the gaps between its rows.
    pub fn moved_bytes(&self) -> u64 {
        self.region.row.saturating_mul(self.region.rows).saturating_mul(self.region.slices)
    }
}

/// Where a call takes its operand on `side` to be.
pub fn claimed_space(call: &Call, side: Side, declared: Space) -> Space {
    match (call.value(Role::Direction), side) {
        _ if declared != Space::Any => declared,
        _ if call.api.effect == Effect::Memset => Space::Device,
        (Some(HOST_TO_HOST), _) | (Some(HOST_TO_DEVICE), Side::Src) | (Some(DEVICE_TO_HOST), Side::Dst) => Space::Host,
        (Some(HOST_TO_DEVICE | DEVICE_TO_HOST | DEVICE_TO_DEVICE), _) => Space::Device,
        _ => Space::Any,
    }
}

fn side_and_space(role: Role) -> Option<(Side, Space)> {
    match role {
        Role::Src(space) => Some((Side::Src, space)),
        Role::Dst(space) => Some((Side::Dst, space)),
        _ => None,
    }
}

/// Each side of each copy or memset in a call, unless it is an array or empty.
pub fn operands(call: &Call) -> SmallVec<[Operand; 2]> {
    let operand = |field: &'static Field, pointer, region: &dyn Fn(Side) -> Region| {
        let (side, declared) = side_and_space(field.role)?;
        let region = Some(region(side)).filter(|region| pointer != 0 && region.bytes() > 0)?;
        Some(Operand { side, space: claimed_space(call, side, declared), pointer, region })
    };
    let mut all: SmallVec<_> = call
        .fields()
        .filter_map(|(field, pointer)| {
            operand(field, pointer, &|side| Region::of(|role| call.value(role), side, pointer))
        })
        .collect();
    // A batch has a list of targets, one of sources and one of sizes.
    if let Some(sizes) = call.api.lists.iter().position(|list| list.element[0].role == Role::Bytes) {
        let pairs = (0..sizes).flat_map(|index| call.list(index).flatten().zip(call.list(sizes).flatten()));
        all.extend(
            pairs.filter_map(|((field, pointer), (_, size))| {
                operand(field, pointer, &|_| Region::linear(pointer, size))
            }),
        );
    }
    all
}
