//! The shape of a copy or a memset.

use crate::api::{Role, Side};
use std::ops::Range;

/// A region with more rows than this is not gone through row by row.
const MAX_RUNS: u64 = 1 << 16;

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

impl Region {
    /// The region that starts from `pointer` on one side of a call. `value` finds the call's argument that has a given role.
    pub fn of(value: impl Fn(Role) -> Option<u64>, side: Side, pointer: u64) -> Self {
        let or_zero = |role| value(role).unwrap_or(0);
        let row = value(Role::Bytes)
            .unwrap_or_else(|| or_zero(Role::Width).saturating_mul(value(Role::ElementSize).unwrap_or(1)));
        let (rows, slices) = (value(Role::Height).unwrap_or(1), value(Role::Depth).unwrap_or(1));
        let pitch = value(Role::Pitch(side)).unwrap_or(row);
        let slice = pitch.saturating_mul(value(Role::Rows(side)).filter(|rows| *rows > 0).unwrap_or(rows));
        let offset =
            |x: u64, y: u64, z: u64| x.saturating_add(y.saturating_mul(pitch)).saturating_add(z.saturating_mul(slice));
        let start =
            pointer.saturating_add(offset(or_zero(Role::X(side)), or_zero(Role::Y(side)), or_zero(Role::Z(side))));
        let bytes = if row == 0 || rows == 0 || slices == 0 { 0 } else { offset(row, rows - 1, slices - 1) };
        Self { start, end: start.saturating_add(bytes), row, pitch, rows, slices }
    }

    pub fn linear(start: u64, bytes: u64) -> Self {
        Self { start, end: start.saturating_add(bytes), row: bytes, pitch: bytes, rows: 1, slices: 1 }
    }

    pub fn bytes(&self) -> u64 {
        self.end - self.start
    }

    pub fn has_gaps(&self) -> bool {
        self.row.saturating_mul(self.rows).saturating_mul(self.slices) < self.bytes()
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

    /// The region's runs of bytes without a gap, each with the address in `source` that it is copied from. `None` if the
    /// region is empty or has too many.
    pub fn runs(self, source: Self) -> Option<impl Iterator<Item = (Range<u64>, u64)> + Clone> {
        let is_whole = !self.has_gaps() && !source.has_gaps();
        let (count, length) =
            if is_whole { (1, self.bytes()) } else { (self.rows.saturating_mul(self.slices), self.row) };
        let run =
            move |index| (self.row_start(index)..self.row_start(index).saturating_add(length), source.row_start(index));
        (count <= MAX_RUNS && length > 0).then(|| (0..count).map(run))
    }

    fn row_start(&self, index: u64) -> u64 {
        let rows = self.rows.max(1);
        let in_slice = (rows - 1).saturating_mul(self.pitch).saturating_add(self.row);
        let slice = self.bytes().saturating_sub(in_slice) / self.slices.saturating_sub(1).max(1);
        self.start.saturating_add((index % rows).saturating_mul(self.pitch)).saturating_add(index / rows * slice)
    }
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

    #[test]
    fn a_box_is_its_rows_and_a_solid_one_is_one_run() {
        let shape = |pitch, rows| {
            let value = move |role| match role {
                Role::Width | Role::Height | Role::Depth => Some(2),
                Role::Pitch(_) => Some(pitch),
                Role::Rows(_) => Some(rows),
                _ => None,
            };
            Region::of(value, Side::Dst, 100)
        };
        let runs = |target: Region, source| target.runs(source).unwrap().collect::<Vec<_>>();
        assert_eq!(
            runs(shape(10, 3), shape(2, 2)),
            [(100..102, 100), (110..112, 102), (130..132, 104), (140..142, 106)]
        );
        assert_eq!(runs(shape(2, 2), shape(2, 2)), [(100..108, 100)]);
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
