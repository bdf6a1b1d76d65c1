//! How to get from one frame to the next, boiled down from the unwind tables.

use super::Registers;
use super::shortcut::Witness;
use crate::os;
use crate::peek::Peek;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, NativeEndian, RegisterRule, UnwindContext, UnwindSection, X86_64,
};

#[derive(Clone, Copy)]
pub enum Step {
    Simple(Rule),
    /// The outermost frame, or code with no unwind table.
    Last,
    /// A signal frame, or one that takes an expression or another register to unwind.
    Unusual,
}

#[derive(Clone, Copy)]
pub struct Rule {
    /// The caller's stack pointer is this far above one of the two registers.
    offset: u32,
    from_frame_pointer: bool,
    /// How far below that the caller's frame pointer is saved, or 0 if it is still in its register.
    saved_frame_pointer: u16,
}

impl Rule {
    /// The caller's registers, unless the stack ends here or makes no sense.
    #[inline]
    pub fn apply(self, frame: Registers, peek: &mut Peek, witness: &mut Witness) -> Option<Registers> {
        let mut base = frame.stack_pointer as u64;
        if self.from_frame_pointer {
            base = frame.frame_pointer;
            witness.used_frame_pointer(base);
        }
        let top = base.wrapping_add(self.offset.into());
        let return_address = peek.word(top.wrapping_sub(8)).unwrap_or(0);
        witness.read(top.wrapping_sub(8), return_address);
        if return_address == 0 {
            return None;
        }
        let mut frame_pointer = frame.frame_pointer;
        if self.saved_frame_pointer != 0 {
            let slot = top.wrapping_sub(self.saved_frame_pointer.into());
            frame_pointer = peek.word(slot).unwrap_or(0);
            witness.loaded_frame_pointer(slot);
        }
        Some(Registers { return_address, stack_pointer: top as usize, frame_pointer })
    }
}

impl Step {
    pub fn at(return_address: u64) -> Self {
        // The return address itself may belong to the next function.
        let address = return_address.wrapping_sub(1);
        os::unwind::find_entry(address)
            .map_or(Self::Last, |(bytes, offset)| Self::from_table(bytes, offset, address).unwrap_or(Self::Unusual))
    }

    fn from_table(bytes: &[u8], offset: usize, address: u64) -> Option<Self> {
        let section = EhFrame::new(bytes, NativeEndian);
        let bases = BaseAddresses::default().set_eh_frame(bytes.as_ptr() as u64);
        let entry = section.fde_from_offset(&bases, EhFrameOffset(offset), EhFrame::cie_from_offset).ok()?;
        if entry.is_signal_trampoline() {
            return None;
        }
        let mut context = Box::new(UnwindContext::new());
        let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
        match row.register(X86_64::RA) {
            Some(RegisterRule::Offset(-8)) => {}
            None | Some(RegisterRule::Undefined) => return Some(Self::Last),
            Some(_) => return None,
        }
        let &CfaRule::RegisterAndOffset { register: base @ (X86_64::RSP | X86_64::RBP), offset } = row.cfa() else {
            return None;
        };
        let saved_frame_pointer = match row.register(X86_64::RBP) {
            None | Some(RegisterRule::Undefined | RegisterRule::SameValue) => 0,
            Some(RegisterRule::Offset(offset @ ..0)) => u16::try_from(offset.unsigned_abs()).ok()?,
            Some(_) => return None,
        };
        Some(Self::Simple(Rule {
            offset: offset.try_into().ok()?,
            from_frame_pointer: base == X86_64::RBP,
            saved_frame_pointer,
        }))
    }
}
