//! The code that a signal has interrupted.

use crate::arch::unwind_rule::Registers;

/// A function may use this much below its stack pointer.
pub const RED_ZONE: usize = 128;

/// As if the interrupted instruction were a call.
pub fn frame(context: &libc::ucontext_t) -> Registers {
    let register = |name: libc::c_int| context.uc_mcontext.gregs[name as usize] as u64;
    Registers {
        return_address: register(libc::REG_RIP).wrapping_add(1),
        stack_pointer: register(libc::REG_RSP) as usize,
        frame_pointer: register(libc::REG_RBP),
    }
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
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rsi",
        "call rdx",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    );
}
