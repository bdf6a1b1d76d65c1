//! Sizes and shapes that follow from a call's arguments.

use super::{Call, Class, Object};
use cutrace_wire::api::{Effect, Field, Role, Side, Space};
use smallvec::SmallVec;

/// The bytes in one channel of a `CUarray_format`, for the plain integer and floating-point formats.
fn channel_bytes(format: u64) -> u64 {
    match format {
        0x01 | 0x08 => 1,
        0x02 | 0x09 | 0x10 => 2,
        0x03 | 0x0a | 0x20 => 4,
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

/// The bytes that one side of a copy or a memset touches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    /// The bytes in a row, and from one row to the next.
    pub row: u64,
    pub pitch: u64,
    pub rows: u64,
    pub slices: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub side: Side,
    /// Where the call takes it to be.
    pub space: Space,
    /// As it was passed, before any offsets.
    pub pointer: u64,
    pub region: Region,
}

impl Region {
    pub fn linear(start: u64, bytes: u64) -> Self {
        Self { start, end: start.saturating_add(bytes), row: bytes, pitch: bytes, rows: 1, slices: 1 }
    }

    pub fn bytes(&self) -> u64 {
        self.end - self.start
    }

    pub fn has_gaps(&self) -> bool {
        self.row.saturating_mul(self.rows).saturating_mul(self.slices) < self.bytes()
    }

    /// Whether it has every byte of `object`, apart from the padding of its rows.
    pub fn covers(&self, object: &Object) -> bool {
        let padding = if self.rows > 1 && object.pitch == self.pitch { self.pitch.saturating_sub(self.row) } else { 0 };
        (padding > 0 || !self.has_gaps())
            && self.start <= object.address
            && self.end.saturating_add(padding) >= object.end()
    }

    /// `None` if they interleave in a way that this cannot decide.
    pub fn overlaps(&self, other: &Self) -> Option<bool> {
        let (first, second) = if self.start <= other.start { (self, other) } else { (other, self) };
        let distance = second.start - first.start;
        if second.start >= first.end || !first.has_gaps() {
            return Some(second.start < first.end);
        }
        let column = distance.checked_rem(first.pitch).filter(|_| first.slices == 1)?;
        let same_columns = second.slices == 1 && (second.rows == 1 || second.pitch == first.pitch);
        (column < first.row || same_columns)
            .then(|| column < first.row || column.saturating_add(second.row) > first.pitch)
    }
}

/// Where a call takes its operand on `side` to be.
pub fn claimed_space(call: &Call, side: Side, declared: Space) -> Space {
    match (call.value(Role::Direction), side) {
        _ if declared != Space::Any => declared,
        _ if call.api.effect == Effect::Memset => Space::Device,
        (Some(0), _) | (Some(1), Side::Src) | (Some(2), Side::Dst) => Space::Host,
        (Some(1..=3), _) => Space::Device,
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

fn region(call: &Call, side: Side, pointer: u64) -> Region {
    let value = |role| call.value(role);
    let or_zero = |role| value(role).unwrap_or(0);
    let row = value(Role::Bytes)
        .unwrap_or_else(|| or_zero(Role::Width).saturating_mul(value(Role::ElementSize).unwrap_or(1)));
    let (rows, slices) = (value(Role::Height).unwrap_or(1), value(Role::Depth).unwrap_or(1));
    let pitch = value(Role::Pitch(side)).unwrap_or(row);
    let slice = pitch.saturating_mul(value(Role::Rows(side)).filter(|rows| *rows > 0).unwrap_or(rows));
    let offset =
        |x: u64, y: u64, z: u64| x.saturating_add(y.saturating_mul(pitch)).saturating_add(z.saturating_mul(slice));
    let start = pointer.saturating_add(offset(or_zero(Role::X(side)), or_zero(Role::Y(side)), or_zero(Role::Z(side))));
    let bytes = if row == 0 || rows == 0 || slices == 0 { 0 } else { offset(row, rows - 1, slices - 1) };
    Region { start, end: start.saturating_add(bytes), row, pitch, rows, slices }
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
        .filter_map(|(field, pointer)| operand(field, pointer, &|side| region(call, side, pointer)))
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

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn rectangle() -> impl Strategy<Value = Region> {
        (0..40u64, 1..9u64, prop::sample::select(vec![8u64, 12]), 1..5u64).prop_map(|(start, row, pitch, rows)| {
            Region { start, end: start + (rows - 1) * pitch + row, row, pitch, rows, slices: 1 }
        })
    }

    proptest! {
        #[test]
        fn an_overlap_that_is_decided_is_decided_rightly(a in rectangle(), b in rectangle()) {
            let has = |region: &Region, byte: u64| (region.start..region.end).contains(&byte) && (byte - region.start) % region.pitch < region.row;
            let truth = (0..100).any(|byte| has(&a, byte) && has(&b, byte));
            prop_assert!(a.overlaps(&b).map_or(a.pitch != b.pitch, |decided| decided == truth));
        }
    }
}
