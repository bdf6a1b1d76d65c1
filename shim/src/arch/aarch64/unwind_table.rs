//! What the rows of `.eh_frame` mean on this processor.

use crate::arch::unwind_rule::UnwindStep;
use gimli::{AArch64, Register, RegisterRule, Vendor};
use std::ops::ControlFlow::{self, Break, Continue};

/// It has an instruction that says where the return address is signed.
pub const VENDOR: Vendor = Vendor::AArch64;
pub const STACK_POINTER: Register = AArch64::SP;
pub const FRAME_POINTER: Register = AArch64::X29;
pub const RETURN_ADDRESS: Register = AArch64::X30;

/// Where `rule` says that the return address is, or else the frame's step.
pub fn return_slot(rule: Option<RegisterRule<usize>>) -> ControlFlow<UnwindStep, i32> {
    match rule {
        Some(RegisterRule::Offset(offset @ -0x8000_0000..0)) => Continue(offset as i32),
        Some(RegisterRule::Undefined) => Break(UnwindStep::Last),
        // Without a rule it is still in its register, as in a leaf that a signal has interrupted.
        _ => Break(UnwindStep::Unusual),
    }
}
