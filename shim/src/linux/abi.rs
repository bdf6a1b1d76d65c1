//! The entry points, and the System V x86-64 calling convention.
//!
//! No hooked function takes a floating-point argument, so integer words are all there is to forward.

use super::resolve;
use crate::binding::Slot;
use crate::frame::Frame;
use crate::hook::{self, Pending};
use crate::local::shielded;
use crate::thunks::FIRST_SLOT;
use cutrace_wire::api::ApiId;
use std::arch::naked_asm;

const REGISTER_WORDS: usize = 6;

macro_rules! leaf_unwind_info {
    (start) => {
        ".cfi_startproc"
    };
    (end) => {
        ".cfi_endproc"
    };
}
pub(crate) use leaf_unwind_info;

/// What [`common`] leaves on the stack. The caller's stack arguments follow.
#[repr(C)]
pub struct Spill {
    registers: [u64; REGISTER_WORDS],
    pub frame_pointer: u64,
    pub return_address: u64,
}

/// Where argument word `index` is, in words from the start of the [`Spill`].
#[inline]
pub fn position(index: usize) -> usize {
    if index < REGISTER_WORDS { index } else { index + size_of::<Spill>() / 8 - REGISTER_WORDS }
}

unsafe extern "C" fn begin(frame: Frame, number: u32, pending: &mut Pending) -> usize {
    let binding = match number.checked_sub(FIRST_SLOT) {
        Some(slot) => Slot(slot as u16).binding(),
        None => resolve::recall(ApiId(number as u16), frame.caller().return_address as usize),
    };
    // SAFETY: `common` has just made the frame from a call to this entry point.
    unsafe {
        match binding {
            Some(binding) => hook::begin(binding, frame, pending),
            None => begin_unresolved(frame, number, pending),
        }
    }
}

#[cold]
unsafe extern "C" fn begin_unresolved(frame: Frame, number: u32, pending: &mut Pending) -> usize {
    let id = u16::try_from(number).ok().map(ApiId);
    match shielded(|| resolve::learn(id?, frame.caller().return_address as usize)) {
        // SAFETY: as in `begin`.
        Some(binding) => unsafe { hook::begin(binding, frame, pending) },
        // Only a weak reference can reach an export that no library defines.
        None => pending.refuse(),
    }
}

#[unsafe(naked)]
pub unsafe extern "C" fn common() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "push r9",
        "push r8",
        "push rcx",
        "push rdx",
        "push rsi",
        "push rdi",
        "mov rdi, rsp",
        "mov esi, r11d",
        "sub rsp, {pending}",
        "mov rdx, rsp",
        "call {begin}",
        "mov rdi, [rbp - 48]",
        "mov rsi, [rbp - 40]",
        "mov rdx, [rbp - 32]",
        "mov rcx, [rbp - 24]",
        "mov r8, [rbp - 16]",
        "mov r9, [rbp - 8]",
        "mov r10, [rsp]",
        "test r10, r10",
        "js 4f",
        "jz 3f",
        // Copy the stack's words, after one of padding if their number is odd.
        "lea r11, [r10 * 8]",
        "and r11, 8",
        "sub rsp, r11",
        "2: push qword ptr [rbp + r10 * 8 + 8]",
        "dec r10",
        "jnz 2b",
        "3: call rax",
        "lea rdi, [rbp - 48 - {pending}]",
        "mov rsi, rax",
        "call {end}",
        ".cfi_remember_state",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_restore_state",
        "4: leave",
        ".cfi_def_cfa rsp, 8",
        "jmp rax",
        ".cfi_endproc",
        pending = const size_of::<Pending>(),
        begin = sym begin,
        end = sym hook::end,
    )
}

macro_rules! exports {
    ($($symbol:ident = $id:literal,)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $symbol() {
            naked_asm!(".cfi_startproc", "mov r11d, {id}", "jmp {common}", ".cfi_endproc", id = const $id, common = sym common)
        }
    )*};
}

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
