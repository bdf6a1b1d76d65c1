//! One step of a function that XLA has compiled.

use super::definitions::Symbol;
use cutrace_wire::tensor::TensorType;

/// The path of the made-up module that holds these steps. In a stack, a step's address comes just before the frames of
/// its line.
pub const OPERATION_MODULE: &str = "<xla>";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CompiledOperation {
    /// The operation that leads, such as `jax::div`. The launch of a whole graph has none.
    pub operator: Option<String>,
    /// The name of the compiled function.
    pub function: String,
    /// The operation that leads is a part of its line's gradient.
    pub is_gradient: bool,
    /// The user's line of each operation in the kernel, with that operation as its function. The first leads. There are none
    /// if the user did not write the compiled function.
    pub lines: Vec<Symbol>,
    /// What the kernel's first arguments point to, if the others are `results`.
    pub operands: Option<Vec<Option<TensorType>>>,
    pub results: Vec<Option<TensorType>>,
    /// The kernel selects a constant NaN or infinity, and has no operation that would be a likelier source of one.
    pub writes_nan: bool,
    pub writes_infinity: bool,
    /// The kernel turns the order of all its input's elements into integers, as `argmax` does.
    pub decides: bool,
}

impl CompiledOperation {
    /// Whether one of its results may have this size.
    pub fn has_result_of(&self, bytes: u64) -> bool {
        self.results.iter().any(|result| result.and_then(|it| it.bytes()).is_none_or(|known| known == bytes))
    }
}
