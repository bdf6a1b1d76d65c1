//! The operands of the cuBLAS call that a thread is in. They say what its kernels' parameters do not.

use super::operands::{Pointer, Source};
use super::tensors::Declared;
use crate::checks::checked_call::LibraryCall;
use crate::os::sync::with_brief_lock;
use cutrace_wire::api::{self, Api, ApiId, Effect, Role, Routine};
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
pub struct Blas(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// The `cudaDataType` of each of cuBLASLt's matrix layouts.
    layouts: FxHashMap<u64, u64>,
    /// The operands of each routine that has been called.
    routines: FxHashMap<ApiId, [Option<OperandField>; OPERANDS]>,
}

#[derive(Clone, Copy)]
struct OperandField {
    index: u8,
    usage: Usage,
    typed_by: TypedBy,
}

#[derive(Clone, Copy)]
enum TypedBy {
    Routine(Declared),
    /// The index of a field that is a `cudaDataType`.
    DataType(u8),
    /// The index of a field that is a matrix layout.
    Layout(u8),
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
        let operands = with_brief_lock(&self.0, |Known { layouts, routines }| {
            let value = |index: u8| call.value_at(index.into());
            let numbers =
                |data_type: Option<u64>| data_type.and_then(of_data_type).map_or(Declared::Nothing, Declared::Numbers);
            let pointer = |OperandField { index, usage, typed_by }| {
                let declared = match typed_by {
                    TypedBy::Routine(declared) => declared,
                    TypedBy::DataType(at) => numbers(Some(value(at))),
                    TypedBy::Layout(at) => numbers(layouts.get(&value(at)).copied()),
                };
                Pointer { address: value(index), usage, declared, source: Source::Library }
            };
            routines.entry(call.api.id).or_insert_with(|| operands_of(call.api)).map(|field| field.map(pointer))
        });
        CURRENT.set(operands);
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
        with_brief_lock(&self.0, |Known { layouts, .. }| match data_type {
            Some(data_type) => layouts.insert(layout, data_type),
            None => layouts.remove(&layout),
        });
    }
}

fn operands_of(api: &Api) -> [Option<OperandField>; OPERANDS] {
    let inputs = &api.fields[..api.inputs];
    let mut operands = inputs.iter().enumerate().filter_map(|(index, field)| {
        let usage = match field.role {
            Role::Pointer => Usage::Read,
            Role::Output => Usage::Unknown,
            _ => return None,
        };
        let with_suffix = |suffix| {
            inputs.iter().position(|other| other.name.strip_prefix(field.name) == Some(suffix)).map(|at| at as u8)
        };
        let typed_by = match (with_suffix("Type"), with_suffix("Layout")) {
            _ if api.effect == Effect::Operation(Routine::PointerArrays) => TypedBy::Routine(Declared::Other),
            (Some(at), _) => TypedBy::DataType(at),
            (_, Some(at)) => TypedBy::Layout(at),
            _ => TypedBy::Routine(element_of(api).map_or(Declared::Nothing, Declared::Numbers)),
        };
        Some(OperandField { index: index as u8, usage, typed_by })
    });
    std::array::from_fn(|_| operands.next())
}

/// The type that a routine such as `cublasSgemm` has in its name.
fn element_of(api: &Api) -> Option<ElementType> {
    let api::Source::Constant(bytes) = api.fields.iter().find(|field| field.name == "element")?.source else {
        return None;
    };
    let starts_with = |letters: &str| api.name.trim_start_matches("cublas").starts_with(letters);
    Some(match bytes {
        2 if starts_with("T") => BFloat16,
        2 => Float16,
        4 => Float32,
        8 if ["C", "Sc", "Ic"].into_iter().any(starts_with) => Complex64,
        8 => Float64,
        _ => Complex128,
    })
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
