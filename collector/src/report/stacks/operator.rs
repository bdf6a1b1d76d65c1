//! Tells from a stack which of PyTorch's operators made a call.

use super::frames::{Frame, Stack};
use serde::Serialize;

/// C++ joins an operator and its overload with `_`: `add.Tensor` is `at::_ops::add_Tensor`. Most overloads start with a
/// capital letter or are one of these.
const COMMON_OVERLOADS: [&str; 5] = ["_out", "_grad_input", "_dimname", "_int", "_vec"];
/// The entries of PyTorch 2.11's `native_functions.yaml` that those two rules would cut in the wrong place.
const OTHER_OVERLOADS: &str = include_str!("operator_overloads.txt");

#[derive(Clone, Default, Serialize)]
pub struct Operation {
    /// Such as `aten::embedding`.
    pub operator: Option<String>,
    pub in_backward_pass: bool,
    /// Such as `EmbeddingBackward0`.
    pub backward_node: Option<String>,
}

impl Operation {
    pub fn of(stack: &Stack) -> Self {
        let functions = || stack.frames().iter().filter_map(|frame| frame.function.as_deref());
        // Operators call each other. The user called the outermost one inside their line.
        let is_inside =
            |frame: &&Frame| !frame.is_users_python() && frame.function.as_deref().and_then(backward_node).is_none();
        let inside = stack.frames().iter().take_while(is_inside);
        let operator = inside.filter_map(|frame| operator(frame.function.as_deref()?)).last();
        let backward_node = functions().find_map(backward_node).map(String::from);
        let in_engine = functions().any(|name| name.starts_with("torch::autograd::Engine::evaluate_function"));
        Self {
            operator: operator.map(|name| format!("aten::{name}")),
            in_backward_pass: in_engine || backward_node.is_some(),
            backward_node,
        }
    }

    /// `aten::mm for AddmmBackward0 in the backward pass`, or as much of that as is known.
    pub fn describe(&self) -> Option<String> {
        let what = match (&self.operator, &self.backward_node) {
            (Some(operator), Some(node)) => Some(format!("{operator} for {node}")),
            (operator, node) => operator.as_ref().or(node.as_ref()).cloned(),
        };
        match what {
            Some(what) if self.in_backward_pass => Some(format!("{what} in the backward pass")),
            None if self.in_backward_pass => Some("the backward pass".into()),
            what => what,
        }
    }
}

fn operator(function: &str) -> Option<&str> {
    let (joined, method) = function.strip_prefix("at::_ops::")?.split_once("::")?;
    // The frame of `call` is missing when the compiler has turned its last call into a jump.
    (method.starts_with("call") || method.starts_with("redispatch")).then(|| without_overload(joined))
}

fn without_overload(joined: &str) -> &str {
    for entry in OTHER_OVERLOADS.split_whitespace().filter(|entry| entry.len() == joined.len()) {
        if entry.replace('.', "_") == joined {
            return &joined[..entry.find('.').unwrap_or(entry.len())];
        }
    }
    let is_before_capital = |at: &usize| joined[at + 1..].starts_with(|c: char| c.is_ascii_uppercase());
    match joined.match_indices('_').map(|(at, _)| at).find(is_before_capital) {
        Some(at) => &joined[..at],
        None => COMMON_OVERLOADS.iter().find_map(|overload| joined.strip_suffix(overload)).unwrap_or(joined),
    }
}

fn backward_node(function: &str) -> Option<&str> {
    let name = function.strip_prefix("torch::autograd::")?;
    let (node, _) = name.strip_prefix("generated::").unwrap_or(name).split_once("::apply")?;
    let is_node = node.contains("Backward") || node == "AccumulateGrad";
    (is_node && node.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')).then_some(node)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operator_loses_its_overload_and_keeps_its_underscores() {
        let names = [
            ("add_Tensor", "add"),
            ("add__Tensor", "add_"),
            ("_to_copy", "_to_copy"),
            ("copy_", "copy_"),
            ("__and___Tensor", "__and__"),
            ("linalg_eig_out", "linalg_eig"),
            ("sum_dim_IntList", "sum"),
            ("to_dtype_layout", "to"),
            ("empty_memory_format", "empty"),
            ("empty_strided", "empty_strided"),
            ("max_dim", "max"),
            ("sparse_dim", "sparse_dim"),
            ("numpy_T", "numpy_T"),
        ];
        for (joined, name) in names {
            assert_eq!(operator(&format!("at::_ops::{joined}::call")), Some(name));
        }
        assert_eq!(operator("at::native::add"), None);
    }
}
