//! Where a stack begins when no hook's entry point has saved its registers.

use crate::arch::unwind_rule::Registers;

/// The registers of the function that this is inlined into.
#[inline(always)]
pub fn current_registers() -> Registers {
    let (return_address, stack_pointer, frame_pointer);
    // SAFETY: it only reads registers. Claiming the link register makes the function save its own return address first.
    unsafe {
        std::arch::asm!(
            "mov x10, sp",
            "mov x11, x29",
            "adr x9, .",
            out("x9") return_address,
            out("x10") stack_pointer,
            out("x11") frame_pointer,
            out("lr") _,
            options(nomem, preserves_flags),
        );
    }
    Registers { return_address, stack_pointer, frame_pointer }
}
