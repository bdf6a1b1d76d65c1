//! Tells a difference in rounding from a larger one.

use cutrace_wire::tensor::ElementType;
use cutrace_wire::values::Digest;

/// How many bits a floating-point type has after the point.
fn precision(element: ElementType) -> Option<i32> {
    match element.part() {
        ElementType::Float64 => Some(52),
        ElementType::Float32 => Some(23),
        ElementType::Float16 => Some(10),
        ElementType::BFloat16 => Some(7),
        other => other.is_floating().then_some(2),
    }
}

/// Whether the ranges agree in fewer than half of the type's digits. Long sums lose more than the last one.
pub fn has_drifted(element: ElementType, [first, second]: [Digest; 2]) -> bool {
    let Some(bits) = precision(element) else { return false };
    let is_apart = first.extremes.zip(second.extremes).is_some_and(|(one, other)| {
        let scale =
            [one.least, one.greatest, other.least, other.greatest].into_iter().map(f64::abs).fold(0.0, f64::max);
        let gap = (one.least - other.least).abs().max((one.greatest - other.greatest).abs());
        gap > scale * 0.5f64.powi(bits).sqrt()
    });
    is_apart || (first.nans > 0) != (second.nans > 0) || (first.infinities > 0) != (second.infinities > 0)
}
