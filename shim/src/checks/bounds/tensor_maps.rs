//! The tensor maps that the driver has encoded, and what they cover. `device/copies.h` says why that is needed.

use super::layout::{OUTER_AXES, Rows};
use crate::checks::checked_call::SucceededCall;
use crate::checks::memory::map::{MemoryMap, State};
use cutrace_wire::kernel_check::PADDING;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::ops::Range;

/// A map begins with its address. These bytes, which come next, tell its shape from others.
const SHAPE: Range<usize> = 8..64;
pub const MAP_ALIGNMENT: usize = 64;
const MAX_SHAPES: usize = 1 << 16;
const MAX_SPANS: usize = 1024;
/// An axis this long is a trick to have the hardware clip at an offset of the kernel's choice, as in Triton's ragged maps.
const ENDLESS: u64 = 1 << 30;
/// By `CUtensorMapDataType`. The later types are packed.
const ELEMENT_BYTES: [u64; 13] = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4];
const FLOAT16_AND_BFLOAT16: [u32; 2] = [6, 9];

#[derive(Default)]
pub struct TensorMaps {
    shapes: FxHashMap<Box<[u8]>, TensorMap>,
    /// The addresses in the maps that have been made since a kernel last ran that may have stored a tile.
    pub unused: FxHashSet<u64>,
    /// What the latest maps cover.
    spans: VecDeque<Range<u64>>,
}

#[derive(Clone, Copy)]
pub struct TensorMap {
    pub rows: Rows,
    /// Its elements are float16 or bfloat16.
    pub has_halves: bool,
}

/// How a map lies in memory.
pub enum Extent {
    /// It is in one object, of which some may be unwritten.
    Inside,
    /// It covers these bytes, which are freed, or past the end of its object.
    Outside(Range<u64>),
    /// There is nothing more to learn about it.
    Unremarkable,
}

impl TensorMaps {
    /// `call` has made a tensor map, or has given one another address.
    pub fn follow(&mut self, call: &SucceededCall) {
        let address = call.argument(if call.api.name == "cuTensorMapReplaceAddress" { 1 } else { 3 });
        if self.unused.len() < MAX_SHAPES {
            self.unused.insert(address);
        }
        let Some((shape, map)) = tiled_map(call) else { return };
        if self.shapes.len() == MAX_SHAPES {
            self.shapes.clear();
        }
        self.shapes.insert(shape, map);
        self.spans.truncate(MAX_SPANS - 1);
        self.spans.push_front(span(&map.rows));
    }

    /// The maps among a kernel's parameters, which may be inside structs.
    pub fn among(&self, parameters: &[u8]) -> Vec<TensorMap> {
        let map_at = |at: usize| {
            let bytes = parameters.get(at..at + MAP_ALIGNMENT)?;
            let mut map = *self.shapes.get(&bytes[SHAPE])?;
            map.rows.start = u64::from_ne_bytes(*bytes.first_chunk()?);
            Some(map)
        };
        // The parameters themselves start at an address with less alignment.
        (0..parameters.len()).step_by(8).filter_map(map_at).collect()
    }

    pub fn cover(&self, address: u64) -> bool {
        self.spans.iter().any(|span| span.contains(&address))
    }
}

/// The bytes that tell the shape of the map that `call` has made, and that map.
fn tiled_map(call: &SucceededCall) -> Option<(Box<[u8]>, TensorMap)> {
    if call.api.name != "cuTensorMapEncodeTiled" {
        return None;
    }
    let [map, kind, rank, start, sizes, strides, _, _, interleave] = std::array::from_fn(|at| call.argument(at));
    let element = ELEMENT_BYTES.get(kind as u32 as usize).filter(|_| interleave as u32 == 0)?;
    let outer_axes = (rank as u32 as usize).checked_sub(1).filter(|axes| *axes <= OUTER_AXES)?;
    call.read_memory(|memory| {
        let row_bytes = memory.word(sizes).filter(|size| *size < ENDLESS)? * element;
        let mut rows = Rows { start, row_bytes, strides: [0; OUTER_AXES], counts: [1; OUTER_AXES] };
        for (axis, offset) in (0..outer_axes).zip((0..).step_by(8)) {
            let (size, stride) = (memory.word(sizes + 8 + offset)?, memory.word(strides + offset)?);
            // An axis that is broadcast covers nothing more.
            rows.counts[axis] = if stride == 0 { 1 } else { (size < ENDLESS).then_some(size as u32)? };
            rows.strides[axis] = stride;
        }
        let has_halves = FLOAT16_AND_BFLOAT16.contains(&(kind as u32));
        Some((memory.bytes(map, MAP_ALIGNMENT)?[SHAPE].into(), TensorMap { rows, has_halves }))
    })?
}

fn span(rows: &Rows) -> Range<u64> {
    let lengths =
        rows.strides.iter().zip(rows.counts).map(|(stride, count)| stride.saturating_mul(u64::from(count) - 1));
    rows.start..lengths.fold(rows.start.saturating_add(rows.row_bytes), u64::saturating_add)
}

pub fn extent<M>(rows: &Rows, map: &MemoryMap<M>) -> Extent {
    let Range { start, end } = span(rows);
    let object = match map.states.get(&start) {
        Some(State::Live { range, .. }) => range,
        Some(State::Vacant(_)) => return Extent::Outside(start..end),
        _ => return Extent::Unremarkable,
    };
    // Adjacent mappings count as one range.
    let mut live_end = object.end;
    while let Some((next, State::Live { .. })) = map.states.get_key_value(&live_end).filter(|_| live_end < end) {
        live_end = next.end;
    }
    if end <= live_end {
        // Rows that overlap may be far more than the memory.
        let is_few =
            rows.count() <= u32::MAX.into() && rows.count().saturating_mul(rows.row_bytes) <= 4 * (end - start);
        return if is_few { Extent::Inside } else { Extent::Unremarkable };
    }
    // A stride that is longer than the object may be meant to lead into another.
    let mut axes = rows.strides.into_iter().zip(rows.counts);
    let leaps = axes.any(|(stride, count)| count > 1 && stride >= live_end - object.start + PADDING);
    if leaps { Extent::Unremarkable } else { Extent::Outside(live_end..end) }
}
