//! The stored types that describe functions which XLA has compiled. See `fields.rs` for how they may change.

use super::fields::{Symbol, TensorType};
use super::framing::DecodeError;
use super::macros::stored_structs;
use super::stored::{LoadContext, References, Stored};
use crate::event;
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
}
