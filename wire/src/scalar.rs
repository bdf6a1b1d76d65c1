//! What the shim finds behind a pointer to a scalar, such as cuBLAS's `alpha`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarType {
    Half,
    /// Also stands for a 32-bit integer, whose zero is the same.
    Float,
    Double,
    ComplexFloat,
    ComplexDouble,
    /// One of the above, as another argument or a descriptor says.
    Declared,
    /// Its value makes no operand unused, so it is not read.
    Unread,
}

/// The types with a size, each with the bytes in one real number and how many of those it has. Trace files depend on
/// their order.
const LAYOUTS: [(ScalarType, usize, usize); 5] = [
    (ScalarType::Half, 2, 1),
    (ScalarType::Float, 4, 1),
    (ScalarType::Double, 8, 1),
    (ScalarType::ComplexFloat, 4, 2),
    (ScalarType::ComplexDouble, 8, 2),
];

/// Whether a scalar is in ordinary host memory, and as which types its bytes are zero. The shim does not always know
/// its type. Nothing is known of one whose facts are 0, as they are in traces from before they were recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScalarFacts(pub u64);

impl ScalarFacts {
    pub const MAX_BYTES: usize = 16;
    pub const UNKNOWN: Self = Self(0);
    /// In ordinary host memory, and not read.
    pub const ON_HOST: Self = Self(1);
    const WAS_READ: u64 = 2;
    const FIRST_ZERO: u64 = 4;

    /// The facts of a scalar in ordinary host memory, whose value is at the start of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        // The sign is the last bit, and -0 is zero too.
        let is_zero = |real: &[u8]| matches!(real, [low @ .., 0 | 0x80] if low.iter().all(|byte| *byte == 0));
        let mut bits = Self::ON_HOST.0 | Self::WAS_READ;
        for (at, (_, real_bytes, reals)) in LAYOUTS.into_iter().enumerate() {
            if bytes.get(..real_bytes * reals).is_some_and(|value| value.chunks(real_bytes).all(is_zero)) {
                bits |= Self::FIRST_ZERO << at;
            }
        }
        Self(bits)
    }

    pub fn is_on_host(self) -> bool {
        self.0 & Self::ON_HOST.0 != 0
    }

    /// `None` if it was not read, or the type has no size.
    pub fn is_zero(self, scalar_type: ScalarType) -> Option<bool> {
        let at = LAYOUTS.iter().position(|(known, ..)| *known == scalar_type)?;
        (self.0 & Self::WAS_READ != 0).then_some(self.0 & Self::FIRST_ZERO << at != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::ScalarType::*;
    use super::*;

    #[test]
    fn zero_depends_on_the_type_and_not_on_the_sign_or_the_bytes_after() {
        let zero_as = |parts: &[&[u8]]| {
            let facts = ScalarFacts::of(&parts.concat());
            LAYOUTS
                .map(|(known, ..)| known)
                .into_iter()
                .filter(|it| facts.is_zero(*it) == Some(true))
                .collect::<Vec<_>>()
        };
        assert_eq!(zero_as(&[&(-0f32).to_le_bytes(), &1f32.to_le_bytes()]), [Half, Float]);
        assert_eq!(zero_as(&[&1f32.to_le_bytes()]), [Half]);
        assert_eq!(zero_as(&[&0f64.to_le_bytes(), &1f64.to_le_bytes()]), [Half, Float, Double, ComplexFloat]);
        assert!(zero_as(&[&0f64.to_le_bytes(), &(-0f64).to_le_bytes()]).contains(&ComplexDouble));
        assert_eq!([ScalarFacts::UNKNOWN, ScalarFacts::ON_HOST].map(|facts| facts.is_zero(Float)), [None; 2]);
    }
}
