//! Reads the rule for one frame from `.eh_frame`.

use super::unwind_rule::{UnwindRule, UnwindStep};
use super::unwind_table::{FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER, VENDOR, return_slot};
use gimli::Operation::{Deref, RegisterOffset};
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, NativeEndian, Register, RegisterRule, UnwindContext,
    UnwindContextStorage, UnwindExpression, UnwindSection, UnwindTableRow,
};
use std::ops::ControlFlow;

/// The default storage takes more than a small thread's whole stack.
struct OnHeap;

impl UnwindContextStorage<usize> for OnHeap {
    type Rules = Vec<(Register, RegisterRule<usize>)>;
    type Stack = Vec<UnwindTableRow<usize, Self>>;
}

/// The step at `address`, from the entry at `offset` in `bytes`. `None` if it is an unusual one.
pub fn from_table(bytes: &[u8], offset: usize, address: u64) -> Option<UnwindStep> {
    let mut section = EhFrame::new(bytes, NativeEndian);
    section.set_vendor(VENDOR);
    let bases = BaseAddresses::default().set_eh_frame(bytes.as_ptr() as u64);
    let entry = section.fde_from_offset(&bases, EhFrameOffset(offset), EhFrame::cie_from_offset).ok()?;
    if entry.is_signal_trampoline() {
        return None;
    }
    let mut context = UnwindContext::<usize, OnHeap>::new_in();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
    let return_slot = match return_slot(row.register(RETURN_ADDRESS)) {
        ControlFlow::Continue(slot) => slot,
        ControlFlow::Break(step) => return Some(step),
    };
    if let (CfaRule::Expression(top), Some(RegisterRule::Expression(saved))) = (row.cfa(), row.register(FRAME_POINTER))
    {
        let operations = |rule: &UnwindExpression<usize>| {
            rule.get(&section).ok()?.operations(entry.cie().encoding()).collect::<Result<Vec<_>, _>>().ok()
        };
        let (
            [RegisterOffset { register: FRAME_POINTER, offset, .. }, Deref { size: 8, space: false, .. }],
            [RegisterOffset { register: FRAME_POINTER, offset: 0, .. }],
        ) = (&operations(top)?[..], &operations(&saved)?[..])
        else {
            return None;
        };
        return (return_slot == -8).then_some(UnwindStep::Realigned((*offset).try_into().ok()?));
    }
    let &CfaRule::RegisterAndOffset { register: base @ (STACK_POINTER | FRAME_POINTER), offset } = row.cfa() else {
        return None;
    };
    let saved_frame_pointer = match row.register(FRAME_POINTER) {
        None | Some(RegisterRule::Undefined | RegisterRule::SameValue) => None,
        Some(RegisterRule::Offset(offset @ ..0)) => Some(offset.try_into().ok()?),
        Some(_) => return None,
    };
    Some(UnwindStep::Simple(UnwindRule {
        offset: offset.try_into().ok()?,
        from_frame_pointer: base == FRAME_POINTER,
        saved_frame_pointer,
        return_slot,
    }))
}
