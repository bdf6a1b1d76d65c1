//! The type and shape of what a block or a buffer holds.

use serde::{Deserialize, Serialize};
use std::fmt;

/// It prints as PyTorch and NumPy name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum ElementType {
    Float64,
    Float32,
    Float16,
    BFloat16,
    #[strum(serialize = "float8_e4m3fn")]
    Float8E4M3,
    #[strum(serialize = "float8_e4m3fnuz")]
    Float8E4M3Fnuz,
    #[strum(serialize = "float8_e5m2")]
    Float8E5M2,
    #[strum(serialize = "float8_e5m2fnuz")]
    Float8E5M2Fnuz,
    #[strum(serialize = "float8_e8m0fnu")]
    Float8E8M0,
    Complex128,
    Complex64,
    Complex32,
    Int64,
    Int32,
    Int16,
    Int8,
    UInt64,
    UInt32,
    UInt16,
    UInt8,
    Bool,
}

impl ElementType {
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    pub fn bytes(self) -> u64 {
        use ElementType::*;
        match self {
            Complex128 => 16,
            Float64 | Complex64 | Int64 | UInt64 => 8,
            Float32 | Complex32 | Int32 | UInt32 => 4,
            Float16 | BFloat16 | Int16 | UInt16 => 2,
            Float8E4M3 | Float8E4M3Fnuz | Float8E5M2 | Float8E5M2Fnuz | Float8E8M0 | Int8 | UInt8 | Bool => 1,
        }
    }

    /// The type of each part of a complex number. Any other type is its own part.
    pub fn part(self) -> Self {
        match self {
            Self::Complex128 => Self::Float64,
            Self::Complex64 => Self::Float32,
            Self::Complex32 => Self::Float16,
            real => real,
        }
    }

    /// The greatest finite value of a floating-point type, or of a complex type's part. Other types have `None`.
    pub fn greatest_finite(self) -> Option<f64> {
        match self.part() {
            Self::Float64 => Some(f64::MAX),
            Self::Float32 => Some(f32::MAX.into()),
            Self::Float16 => Some(65504.0),
            Self::BFloat16 => Some(f32::from_bits(0x7f7f_0000).into()),
            Self::Float8E4M3 => Some(448.0),
            Self::Float8E4M3Fnuz => Some(240.0),
            Self::Float8E5M2 | Self::Float8E5M2Fnuz => Some(57344.0),
            Self::Float8E8M0 => Some(2f64.powi(127)),
            _ => None,
        }
    }

    pub fn is_floating(self) -> bool {
        self.greatest_finite().is_some()
    }
}

/// The length of each dimension, outermost first. A scalar has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    rank: u8,
    lengths: [u32; Self::MAX_RANK],
}

impl Shape {
    pub const MAX_RANK: usize = 6;

    /// `None` if there are too many lengths, or if one is negative or needs more than 32 bits.
    pub fn new<T: TryInto<u32>>(lengths: impl IntoIterator<Item = T>) -> Option<Self> {
        let mut shape = Self { rank: 0, lengths: [0; Self::MAX_RANK] };
        for length in lengths {
            *shape.lengths.get_mut(usize::from(shape.rank))? = length.try_into().ok()?;
            shape.rank += 1;
        }
        Some(shape)
    }

    pub fn lengths(&self) -> &[u32] {
        &self.lengths[..Self::MAX_RANK.min(self.rank.into())]
    }
}

/// It prints as `float16[64, 1024]`, or as `float16` if its shape is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TensorType {
    pub element: ElementType,
    pub shape: Option<Shape>,
}

impl TensorType {
    /// The size of such a tensor if it is dense. `None` if its shape is not known.
    pub fn bytes(&self) -> Option<u64> {
        self.shape?.lengths().iter().try_fold(self.element.bytes(), |bytes, length| bytes.checked_mul((*length).into()))
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.element)?;
        self.shape.map_or(Ok(()), |shape| write!(out, "{:?}", shape.lengths()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tensor_prints_its_shape_if_that_fits() {
        let text = |lengths: &[i64]| {
            TensorType { element: ElementType::BFloat16, shape: Shape::new(lengths.iter().copied()) }.to_string()
        };
        assert_eq!([text(&[64, 1024]), text(&[])], ["bfloat16[64, 1024]", "bfloat16[]"]);
        assert_eq!([text(&[1; 7]), text(&[1 << 32]), text(&[-1])], ["bfloat16"; 3]);
    }
}
