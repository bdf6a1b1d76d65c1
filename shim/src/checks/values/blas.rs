//! The operands of the cuBLAS call that a thread is in. They say what its kernels' parameters do not.

use super::operands::{Pointer, Source};
use super::tensors::Declared;
use crate::checks::checked_call::LibraryCall;
use crate::os::sync::with_brief_lock;
use cutrace_wire::api::{Effect, Role, Routine};
use cutrace_wire::tensor::ElementType::{self, *};
use cutrace_wire::values::Usage;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::Mutex;

/// No routine has more.
const OPERANDS: usize = 4;

thread_local! {
    static IS_IN_CALL: Cell<bool> = const { Cell::new(false) };
    static CURRENT: Cell<[Option<Pointer<'static>>; OPERANDS]> = const { Cell::new([None; OPERANDS]) };
}

#[derive(Default)]
pub struct Blas {
    /// The `cudaDataType` of each of cuBLASLt's matrix layouts.
    layouts: Mutex<FxHashMap<u64, u64>>,
}

pub fn is_in_call() -> bool {
    IS_IN_CALL.get()
}

/// Whether the thread is in a call whose operands are not arrays of pointers to more.
pub fn names_all_operands() -> bool {
    is_in_call() && current_operands().all(|operand| operand.declared != Declared::Other)
}

pub fn current_operands<'a>() -> impl Iterator<Item = Pointer<'a>> {
    (0..OPERANDS).map_while(|at| CURRENT.with(|operands| operands.as_array_of_cells()[at].get()))
}

impl Blas {
    pub fn begin(&self, call: &LibraryCall) {
        let Effect::Operation(routine) = call.api.effect else { return };
        let mut operands = call.fields().filter_map(|(field, address)| {
            let usage = match field.role {
                Role::Pointer => Usage::Read,
                Role::Output => Usage::Unknown,
                _ => return None,
            };
            let declared = match routine {
                Routine::PointerArrays => Declared::Other,
                _ => self.element_of(call, field.name).map_or(Declared::Nothing, Declared::Numbers),
            };
            Some(Pointer { address, usage, declared, source: Source::Library })
        });
        CURRENT.set(std::array::from_fn(|_| operands.next()));
        IS_IN_CALL.set(true);
    }

    pub fn end(&self) {
        CURRENT.set([None; OPERANDS]);
        IS_IN_CALL.set(false);
    }

    /// Follows a call about a descriptor that has succeeded.
    pub fn describe(&self, call: &LibraryCall) {
        const TYPE_ATTRIBUTE: u64 = 0;
        let Some(layout) = call.named("layout") else { return };
        let data_type = match call.api.effect {
            Effect::Amend if call.named("attribute") != Some(TYPE_ATTRIBUTE) => return,
            Effect::Amend => call.named("value"),
            _ => call.named("type"),
        };
        with_brief_lock(&self.layouts, |layouts| match data_type {
            Some(data_type) => layouts.insert(layout, data_type),
            None => layouts.remove(&layout),
        });
    }

    fn element_of(&self, call: &LibraryCall, operand: &str) -> Option<ElementType> {
        let with_suffix = |suffix| call.fields().find(|(field, _)| field.name.strip_prefix(operand) == Some(suffix));
        if let Some((_, data_type)) = with_suffix("Type") {
            return of_data_type(data_type);
        }
        if let Some((_, layout)) = with_suffix("Layout") {
            return of_data_type(with_brief_lock(&self.layouts, |layouts| layouts.get(&layout).copied())?);
        }
        let starts_with = |letters: &str| call.api.name.trim_start_matches("cublas").starts_with(letters);
        Some(match call.named("element")? {
            2 if starts_with("T") => BFloat16,
            2 => Float16,
            4 => Float32,
            8 if ["C", "Sc", "Ic"].into_iter().any(starts_with) => Complex64,
            8 => Float64,
            _ => Complex128,
        })
    }
}

/// The type that a `cudaDataType` names.
fn of_data_type(number: u64) -> Option<ElementType> {
    Some(match number {
        0 => Float32,
        1 => Float64,
        2 => Float16,
        3 => Int8,
        4 => Complex64,
        5 => Complex128,
        6 => Complex32,
        8 => UInt8,
        10 => Int32,
        14 => BFloat16,
        28 => Float8E4M3,
        29 => Float8E5M2,
        _ => return None,
    })
}
