//! How to get from one frame to the next, boiled down from the unwind tables.

use super::Registers;
use super::shortcut::Witness;
use crate::peek::Peek;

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
    pub offset: u32,
    pub from_frame_pointer: bool,
    /// Where the caller's frame pointer is saved, counted from that, unless it is still in its register.
    pub saved_frame_pointer: Option<i32>,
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
        if let Some(distance) = self.saved_frame_pointer {
            let slot = top.wrapping_add_signed(distance.into());
            frame_pointer = peek.word(slot).unwrap_or(0);
            witness.loaded_frame_pointer(slot);
        }
        Some(Registers { return_address, stack_pointer: top as usize, frame_pointer })
    }
}
