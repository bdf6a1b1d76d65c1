//! Tells from a stack which of a framework's operators made a call.

use super::frames::Stack;
use crate::frameworks::{Step, step};
use serde::Serialize;

#[derive(Clone, Default, Serialize)]
pub struct Operation {
    /// The operator that the user called, such as `aten::embedding`.
    pub operator: Option<String>,
    pub in_backward_pass: bool,
    /// The node of the backward pass, such as `EmbeddingBackward0`.
    pub backward_node: Option<String>,
}

impl Operation {
    pub fn of(stack: &Stack) -> Self {
        let (mut found, mut is_inside_line) = (Self::default(), true);
        for frame in stack.frames() {
            is_inside_line &= !frame.is_users_python();
            found.in_backward_pass |= frame.is_backward_marker();
            match frame.function.as_deref().and_then(step) {
                // Operators call each other. The user's line, or the node, called the outermost one.
                Some(Step::Operator(namespace, name)) if is_inside_line && found.backward_node.is_none() => {
                    found.operator = Some(format!("{namespace}::{name}"));
                }
                Some(Step::BackwardNode(node)) => {
                    found.backward_node.get_or_insert_with(|| node.into());
                    found.in_backward_pass = true;
                }
                Some(Step::BackwardPass) => found.in_backward_pass = true,
                _ => {}
            }
        }
        found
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
