//! What the rows of `.eh_frame` mean on this processor.

use crate::arch::unwind_rule::UnwindStep;
use gimli::{Register, RegisterRule, Vendor, X86_64};
use std::ops::ControlFlow::{self, Break, Continue};

pub const VENDOR: Vendor = Vendor::Default;
pub const STACK_POINTER: Register = X86_64::RSP;
pub const FRAME_POINTER: Register = X86_64::RBP;
pub const RETURN_ADDRESS: Register = X86_64::RA;

/// Where `rule` says that the return address is, or else the frame's step.
pub fn return_slot(rule: Option<RegisterRule<usize>>) -> ControlFlow<UnwindStep, i32> {
    match rule {
        Some(RegisterRule::Offset(-8)) => Continue(-8),
        None | Some(RegisterRule::Undefined) => Break(UnwindStep::Last),
        Some(_) => Break(UnwindStep::Unusual),
    }
}
