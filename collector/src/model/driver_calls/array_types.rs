//! Gives a block of XLA's the type of the array that a compiled function takes it for. The pool itself knows only sizes.

use crate::event::CompiledOperation;
use crate::model::objects::Object;
use crate::model::work::{Access, AccessRole};
use cutrace_wire::api::Side;
use cutrace_wire::tensor::TensorType;

/// The new type of `block`, if the access is to all of it. The last thunk to write it decides, or else the first to read it.
pub fn type_of(block: &Object, access: &Access, operation: &CompiledOperation) -> Option<TensorType> {
    let fits = |tensor: &TensorType| access.address == block.address && tensor.bytes() == Some(block.size);
    let any_result = || operation.results.iter().flatten().copied().find(fits);
    let tensor = match (access.role, &operation.operands) {
        (AccessRole::Argument(word), Some(operands)) => match usize::from(word.parameter).checked_sub(operands.len()) {
            Some(result) => *operation.results.get(result)?,
            None => operands[usize::from(word.parameter)].filter(|_| block.tensor.is_none()),
        },
        (AccessRole::Operand { is_written: true } | AccessRole::Transfer(Side::Dst, _), _) => any_result(),
        // A library's kernel does not say which pointer is which, but only a result is new.
        (AccessRole::Argument(_), None) if access.is_first => any_result(),
        _ => None,
    };
    tensor.filter(|tensor| fits(tensor) && block.tensor != Some(*tensor))
}
