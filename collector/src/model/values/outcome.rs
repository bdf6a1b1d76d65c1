//! Finishes a step whose digests have come: follows its bad values, and brings its tensors up to date.

use super::kernel::LaunchFacts;
use super::origins::Flow;
use super::taint::Source;
use super::tensor::SharedTensor;
use crate::model::observations::{BadValue, Step};
use cutrace_wire::values::{ScannedWork, Usage};
use std::rc::Rc;

pub struct Outcome {
    pub step: Rc<Step>,
    pub is_origin: bool,
    pub harm: Option<BadValue>,
}

impl Outcome {
    /// `tensors` hold the past of the step's own. A compiled function's step needs no `facts`, since its operation has them.
    pub fn of(step: Step, facts: Option<LaunchFacts>, tensors: &[SharedTensor]) -> Self {
        let (step, call) = (Rc::new(step), |step: &Step| step.compiled.as_ref().map_or(0, |compiled| compiled.call));
        let facts =
            step.compiled.as_ref().map(|it| LaunchFacts::of_operation(&it.operation)).or(facts).unwrap_or_default();
        let mut taints = Vec::from_iter(tensors.iter().map(|tensor| std::mem::take(&mut tensor.borrow_mut().taint)));
        for ((seen, tensor), taint) in step.tensors.iter().zip(tensors).zip(&mut taints) {
            let is_from_earlier_call = seen.usage == Usage::Read && tensor.borrow().call < call(&step);
            if let (Source::Made(trail), true) = (&mut taint.nans, is_from_earlier_call) {
                trail.outlived_call = trail.outlived_call.or(seen.writer.map(|writer| [writer, step.site]));
            }
        }
        let (is_origin, harm) = Flow { step: &step, facts, taints: &mut taints }.follow();
        // A copy within one block has it twice. Its first operand has had the taint, and its last may be the written one.
        for ((seen, tensor), taint) in step.tensors.iter().zip(tensors).zip(taints).rev() {
            let mut tensor = tensor.borrow_mut();
            tensor.taint = taint;
            if seen.after.is_some() && step.work != ScannedWork::Download {
                (tensor.digest, tensor.element, tensor.shape) = (seen.after, seen.element, seen.shape);
                if seen.is_written() {
                    (tensor.writer, tensor.call) = (Some(step.site), call(&step));
                }
            }
        }
        Self { step, is_origin, harm }
    }
}
