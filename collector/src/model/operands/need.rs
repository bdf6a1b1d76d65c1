//! How many bytes an operand of a given shape needs.

use super::data_type::{element_bits, is_complex};
use super::descriptor::{Descriptor, signed};
use crate::model::calls::Call;
use crate::model::observations::{Need, Shape};
use cutrace_wire::api::Role;

/// The sizes that describe one operand: its descriptor's, then the call's.
pub struct Sizes<'a> {
    pub call: &'a Call,
    pub descriptor: Option<&'a Descriptor>,
    pub pointer: &'static str,
}

impl Sizes<'_> {
    fn signed(&self, is_wanted: impl Fn(&str) -> bool) -> Option<i64> {
        let described =
            self.descriptor.and_then(|descriptor| descriptor.attributes.iter().find(|it| is_wanted(it.name)));
        described.map(|attribute| attribute.value).or_else(|| {
            self.call.fields().find(|(field, _)| is_wanted(field.name)).map(|(field, value)| signed(field.role, value))
        })
    }

    pub fn get(&self, name: &str) -> Option<u64> {
        self.signed(|found| found == name)?.try_into().ok()
    }

    /// The argument that is called `prefix` and then this operand's name, such as `lda` or `strideB`.
    fn own(&self, prefix: &str) -> Option<i64> {
        self.signed(|name| {
            name.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.eq_ignore_ascii_case(self.pointer))
        })
    }

    /// `plain` if the argument `flag` is 0, which means no transposition or the left side, and otherwise `other`.
    pub fn either<'n>(&self, flag: &str, plain: &'n str, other: &'n str) -> &'n str {
        if self.get(flag) == Some(0) { plain } else { other }
    }

    fn bits(&self) -> Option<u64> {
        let declared = self.signed(|name| name == "type" || name.strip_suffix("Type") == Some(self.pointer));
        let Some(code) = declared else { return self.call.value(Role::ElementSize)?.checked_mul(8) };
        // A plane holds one half of each complex number, and the stride between batches counts those halves.
        Some(element_bits(code as u64)? / if self.plane_offset().is_some() { 2 } else { 1 })
    }

    /// The bytes from the real parts of a planar complex matrix to its imaginary parts.
    pub fn plane_offset(&self) -> Option<i64> {
        let offset = self.descriptor?.get("planeOffset")?.value;
        (offset != 0 && self.get("type").is_some_and(is_complex)).then_some(offset)
    }

    /// A `cusparseIndexType_t` counts doublings of a byte. The legacy routines have `int`s.
    fn index_bits(&self, name: &str) -> Option<u64> {
        self.get(name).map_or(Some(32), |code| (1..=3).contains(&code).then(|| 8 << code))
    }

    fn need(&self, shape: Shape, elements: u64, bits: Option<u64>, stride: Option<i64>) -> Option<Need> {
        let batches = self.get("batches").filter(|_| stride.is_some()).unwrap_or(1);
        let last = batches.checked_sub(1)?.saturating_mul(stride.unwrap_or(0).max(0) as u64);
        let bytes = last.saturating_add(elements).saturating_mul(bits?).div_ceil(8);
        (elements > 0).then_some(Need { bytes, shape, batches })
    }

    fn strided(&self, shape: Shape, elements: u64) -> Option<Need> {
        self.need(shape, elements, self.bits(), self.own("stride"))
    }

    pub fn vector(&self, length: &str) -> Option<Need> {
        let (length, step) = (self.get(length)?, self.own("inc").map_or(1, i64::unsigned_abs));
        self.strided(Shape::Vector { length, step }, length.checked_sub(1)?.saturating_mul(step).saturating_add(1))
    }

    /// `lines` of `length` elements each, a leading dimension apart.
    fn lines(&self, rows: u64, cols: u64, (lines, length): (u64, u64)) -> Option<Need> {
        let leading = u64::try_from(self.own("ld")?).ok().filter(|_| length > 0)?;
        self.strided(
            Shape::Matrix { rows, cols, leading },
            lines.checked_sub(1)?.saturating_mul(leading).saturating_add(length),
        )
    }

    pub fn matrix(&self, rows: &str, cols: &str) -> Option<Need> {
        let (rows, cols) = (self.get(rows)?, self.get(cols)?);
        self.lines(rows, cols, (cols, rows))
    }

    /// A matrix that has this shape once `flag` has been applied to it.
    pub fn turned(&self, flag: &str, rows: &str, cols: &str) -> Option<Need> {
        self.matrix(self.either(flag, rows, cols), self.either(flag, cols, rows))
    }

    /// A banded matrix, which has a row for its diagonal and as many more as the arguments `widths` add up to.
    pub fn band(&self, widths: &[&str]) -> Option<Need> {
        let (rows, cols) =
            (widths.iter().try_fold(1, |sum: u64, name| sum.checked_add(self.get(name)?))?, self.get("n")?);
        self.lines(rows, cols, (cols, rows))
    }

    pub fn triangle(&self, side: &str) -> Option<Need> {
        let elements = self.get(side).map(|side| side.saturating_mul(side + 1) / 2)?;
        self.strided(Shape::Count(elements, "packed element"), elements)
    }

    /// A dense matrix in a descriptor. `by_columns` is its library's code for that order, and by rows is the next.
    pub fn laid_out(&self, by_columns: u64) -> Option<Need> {
        let (rows, cols) = (self.get("rows")?, self.get("cols")?);
        match self.get("order").unwrap_or(by_columns).checked_sub(by_columns)? {
            _ if self.get("batchMode").is_some_and(|mode| mode != 0) => None,
            0 => self.lines(rows, cols, (cols, rows)),
            1 => self.lines(rows, cols, (rows, cols)),
            _ => None,
        }
    }

    pub fn pointers(&self) -> Option<Need> {
        self.get("batches").and_then(|count| self.need(Shape::Count(count, "pointer"), count, Some(64), None))
    }

    /// A buffer whose size in bytes is the argument `size`.
    pub fn raw(&self, size: &str) -> Option<Need> {
        self.get(size).and_then(|bytes| self.need(Shape::Count(bytes, "declared byte"), bytes, Some(8), None))
    }

    pub fn offsets(&self, lines: &str) -> Option<Need> {
        let shape =
            Shape::Count(self.get(lines).filter(|count| *count > 0)?, if lines == "rows" { "row" } else { "column" });
        self.need(shape, self.get(lines)? + 1, self.index_bits("offsetType"), self.own("offsetStride"))
    }

    pub fn indices(&self) -> Option<Need> {
        self.get("nnz").and_then(|count| {
            self.need(Shape::Count(count, "non-zero"), count, self.index_bits("indexType"), self.own("stride"))
        })
    }

    pub fn entries(&self) -> Option<Need> {
        self.get("nnz").and_then(|count| self.strided(Shape::Count(count, "non-zero"), count))
    }
}
