//! Tells from a stack which of a framework's operators made a call.

use super::frames::Stack;
use super::source::Sources;
use crate::event::{Catalog, CompiledOperation, StackId};
use crate::frameworks::{Step, dynamo, is_generated_python, step};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::rc::Rc;

/// A fused kernel can have hundreds of source nodes.
const SOURCE_NODES_SHOWN: usize = 6;

#[derive(Clone, Default, Serialize)]
pub struct Operation {
    /// The operator that the user called, such as `aten::embedding`.
    pub operator: Option<String>,
    pub in_backward_pass: bool,
    /// The node of the backward pass, such as `EmbeddingBackward0`.
    pub backward_node: Option<String>,
    /// The function that was compiled, such as `gate at train.py:7`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compiled_function: Option<String>,
    /// The variables and operations in that function that the call computes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub source_nodes: Vec<String>,
}

/// Finds each stack's operator once.
#[derive(Default)]
pub struct Operators(FxHashMap<Option<StackId>, Option<Rc<str>>>);

impl Operators {
    /// The shortest name for what made the call: its operator, or else its backward node or its compiled function.
    pub fn of(&mut self, catalog: &Catalog, stack: Option<StackId>) -> Option<Rc<str>> {
        let name = || {
            let Operation { operator, backward_node, compiled_function, .. } =
                Operation::of(&Stack::of(catalog, stack));
            operator.or(backward_node).or(compiled_function.map(|it| format!("compiled {it}"))).map(Rc::from)
        };
        self.0.entry(stack).or_insert_with(name).clone()
    }
}

impl Operation {
    fn of_compiled(step: &CompiledOperation) -> Self {
        // Outside `jit`, JAX compiles a function for each operation, and names it after that.
        let is_alone = step.operator.as_ref().is_some_and(|name| name.rsplit("::").next() == Some(&step.function));
        let compiled_function = Some(step.function.clone()).filter(|function| !function.is_empty() && !is_alone);
        Self {
            operator: step.operator.clone(),
            in_backward_pass: step.is_gradient,
            compiled_function,
            ..Self::default()
        }
    }

    /// What the stack alone says, which is all but the source nodes.
    pub fn of(stack: &Stack) -> Self {
        if let Some(step) = stack.compiled_operation() {
            return Self::of_compiled(step);
        }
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
        Self { compiled_function: stack.compiled_function().map(ToString::to_string), ..found }
    }

    /// Also finds the source nodes, in the files that a compiler has generated. Thousands of stacks may pass through one
    /// large file, so the caller keeps `sources` from one stack to the next.
    pub fn with_source_nodes(stack: &Stack, sources: &mut Sources) -> Self {
        let function = stack.compiled_function().filter(|_| stack.compiled_operation().is_none());
        let source_nodes = function.and_then(|function| {
            let mut inside =
                stack.frames().iter().take_while(|frame| !frame.is_backward_marker() && *frame != function);
            inside.find_map(|frame| source_nodes(frame.file.as_deref()?, frame.line?, sources))
        });
        Self { source_nodes: source_nodes.unwrap_or_default(), ..Self::of(stack) }
    }

    /// `compiled gate at train.py:7 [hidden, tanh]`.
    fn describe_compiled(&self) -> Option<String> {
        let function = self.compiled_function.as_ref()?;
        Some(match self.source_nodes.split_at_checked(SOURCE_NODES_SHOWN) {
            _ if self.source_nodes.is_empty() => format!("compiled {function}"),
            Some((shown, [_, ..])) => format!("compiled {function} [{}, ...]", shown.join(", ")),
            _ => format!("compiled {function} [{}]", self.source_nodes.join(", ")),
        })
    }

    /// `aten::mm for AddmmBackward0 in the backward pass`, or as much of that as is known.
    pub fn describe(&self) -> Option<String> {
        let what = match (&self.operator, &self.backward_node) {
            (Some(operator), Some(node)) => Some(format!("{operator} for {node}")),
            (operator, node) => operator.as_ref().or(node.as_ref()).cloned(),
        };
        match what.into_iter().chain(self.describe_compiled()).reduce(|what, compiled| format!("{what} in {compiled}"))
        {
            Some(what) if self.in_backward_pass => Some(format!("{what} in the backward pass")),
            None if self.in_backward_pass => Some("the backward pass".into()),
            what => what,
        }
    }
}

fn source_nodes(file: &str, line: u32, sources: &mut Sources) -> Option<Vec<String>> {
    if !is_generated_python(file) {
        return None;
    }
    sources.load(file);
    dynamo::nodes_in_comment(&sources.get(file)?.text, line as usize)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::stacks::fixtures::{FORWARD, catalog_with_stack, generated_file};
    use cutrace_wire::record::BACKWARD_OF;

    #[test]
    fn compiled_code_is_named_by_its_function_and_its_source_nodes_in_both_passes() {
        let (generated, _folder) =
            generated_file("# Unsorted Source Nodes: [hidden, tanh], Original ATen: []\nkernel.run()");
        for (marker, pass) in [(&[][..], ""), (&[(BACKWARD_OF, "", 0)], " in the backward pass")] {
            let catalog = catalog_with_stack(&[&[("call", &*generated, 2)], marker, &FORWARD].concat());
            let stack = Stack::of(&catalog, Some(StackId(0)));
            assert_eq!(stack.lead().unwrap().to_string(), "main at train.py:20");
            assert_eq!(
                Operation::with_source_nodes(&stack, &mut Sources::default()).describe(),
                Some(format!("compiled gate at train.py:7 [hidden, tanh]{pass}"))
            );
        }
    }
}
