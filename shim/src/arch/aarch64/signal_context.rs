//! The code that a signal has interrupted.

use crate::arch::unwind_rule::Registers;

/// No function uses memory below its stack pointer.
pub const RED_ZONE: usize = 0;

/// As if the interrupted instruction were a call.
pub fn frame(context: &libc::ucontext_t) -> Registers {
    let libc::mcontext_t { pc, sp, regs, .. } = &context.uc_mcontext;
    Registers { return_address: pc.wrapping_add(1), stack_pointer: *sp as usize, frame_pointer: regs[29] }
}

/// Calls `run(work)` with another stack pointer.
///
/// # Safety
/// `stack` must be aligned, and the memory below it must be free.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(
    work: &mut &mut dyn FnMut(),
    stack: usize,
    run: extern "C" fn(&mut &mut dyn FnMut()),
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        super::abi::saved_registers!(push),
        "mov sp, x1",
        "blr x2",
        super::abi::saved_registers!(leave),
        "ret",
        ".cfi_endproc",
    );
}
