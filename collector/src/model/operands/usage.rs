//! Which operands an operation leaves alone, because a size or a scalar is 0.

use super::descriptor::{Descriptors, signed};
use super::scalars::Scalars;
use super::table::Operand;
use crate::model::calls::Call;
use cutrace_wire::api::{Role, Routine};

#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    Used,
    MaybeUnused,
    Unused,
}

/// Whether the routine returns at once, without looking at any operand.
pub fn does_nothing(routine: Routine, call: &Call, descriptors: &Descriptors) -> bool {
    let is_empty = |descriptor| {
        let descriptor = call.named(descriptor).and_then(|handle| descriptors.get(handle));
        descriptor.is_some_and(|it| {
            ["rows", "cols", "size"].iter().any(|name| it.get(name).is_some_and(|size| size.value == 0))
        })
    };
    let steps_back = || call.fields().any(|(field, value)| field.name == "incx" && signed(field.role, value) <= 0);
    match routine {
        Routine::LtMatmul => is_empty("DLayout"),
        Routine::SpMV => is_empty("y"),
        Routine::SpMM => is_empty("C"),
        Routine::OneVector if steps_back() => true,
        _ => call.fields().any(|(field, value)| value == 0 && ["m", "n", "rows", "batches"].contains(&field.name)),
    }
}

pub fn is_written(routine: Routine, operand: &Operand, call: &Call) -> bool {
    match routine {
        Routine::SpMV | Routine::SpMM => matches!(operand.descriptor, Some("y" | "C")),
        _ => call.api.fields.iter().any(|field| field.role == Role::Output && field.name == operand.pointer),
    }
}

pub fn of(routine: Routine, operand: &Operand, call: &Call, scalars: &Scalars) -> Usage {
    let is_zero = |scalar| scalars.is_zero(call, scalar);
    // Programs often turn these terms off, as when geam only transposes, so an unknown factor may well be 0.
    let optional_term = |scalar| match is_zero(scalar) {
        Some(true) => Usage::Unused,
        Some(false) => Usage::Used,
        None => Usage::MaybeUnused,
    };
    match (routine, operand.pointer) {
        (Routine::Geam, "A") => optional_term("alpha"),
        (Routine::Geam, "B") => optional_term("beta"),
        (Routine::LtMatmul, "C") if is_zero("beta").is_none() && call.named("C") == call.named("D") => Usage::Used,
        (Routine::LtMatmul, "C") => optional_term("beta"),
        (Routine::PointerArrays, "A" | "B") if call.named("k") == Some(0) => Usage::Unused,
        _ if is_zero("alpha") != Some(true) => Usage::Used,
        (Routine::Triangular, _) if is_written(routine, operand, call) => Usage::Used,
        // When alpha is 0, the result is still scaled by beta.
        (_, "C" | "D" | "y" | "workspace") if call.named("beta").is_some() => Usage::Used,
        // The reference BLAS leaves the other operands alone when alpha is 0, but cuBLAS does not promise to. Its trsm
        // and trmm do read them.
        _ => Usage::MaybeUnused,
    }
}
