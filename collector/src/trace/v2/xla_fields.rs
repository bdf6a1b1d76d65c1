//! The stored types that describe functions which XLA has compiled. See `fields.rs` for how they may change.

use super::fields::{Operand, ScannedWork, Shape, Symbol, TensorType};
use super::framing::DecodeError;
use super::macros::{stored_enums, stored_structs};
use super::stored::{LoadContext, References, Stored};
use crate::event;
use cutrace_wire::values;
use serde::{Deserialize, Serialize};

stored_structs! {
    struct CompiledOperation<'a> for event::CompiledOperation {
        operator: Option<&'a str>,
        function: &'a str,
        is_gradient: bool,
        lines: Vec<Symbol<'a>>,
        operands: Option<Vec<Option<TensorType>>>,
        results: Vec<Option<TensorType>>,
        writes_nan: bool,
        writes_infinity: bool,
        decides: bool,
    }
    struct ArrayScan for values::ArrayScan {
        number: u64,
        work: ScannedWork,
        place: ScanPlace,
        begins_call: bool,
        arrays: Vec<ScannedArray>,
    }
    struct ScannedArray for values::ScannedArray { operand: Operand, shape: Option<Shape> }
}

stored_enums! {
    enum ScanPlace for values::ScanPlace { Stream, Node, GraphStart }
}
