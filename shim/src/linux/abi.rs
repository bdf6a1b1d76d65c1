//! The entry points, and the System V x86-64 calling convention.
//!
//! Every entry point puts a number in `r11` and jumps to [`common`], which spills the argument registers and calls
//! Rust. No hooked function takes a floating-point argument, so integer words are all there is to forward.

use super::resolve;
use crate::binding::{SLOTS, Slot};
use crate::hook::{self, Call};
use crate::stack::Registers;
use cutrace_wire::api::{ApiId, MAX_STACK_WORDS};
use cutrace_wire::status::Status;
use std::arch::naked_asm;
use std::mem::transmute;

const REGISTER_WORDS: usize = 6;
const THUNK_BYTES: usize = 16;
/// Numbers from here up are slots. Those below are the ids of exported calls.
const FIRST_SLOT: u32 = 1 << 16;

/// What [`common`] leaves on the stack. The caller's stack arguments follow.
#[repr(C)]
struct Spill {
    registers: [u64; REGISTER_WORDS],
    frame_pointer: u64,
    return_address: u64,
}

/// The arguments and the caller of a hooked call on this thread's stack.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Frame(*const Spill);

#[repr(C)]
struct StackWords<const N: usize>([u64; N]);

impl Frame {
    /// Argument word `index`, which the table says that the call has.
    #[inline]
    pub fn word(self, index: usize) -> u64 {
        let skipped = if index < REGISTER_WORDS { 0 } else { size_of::<Spill>() / 8 - REGISTER_WORDS };
        // Volatile, because a wider load would stall on the narrow stores that have just put these words there.
        // SAFETY: this is part of the thread's stack.
        unsafe { self.0.cast::<u64>().add(index + skipped).read_volatile() }
    }

    #[inline]
    pub fn caller(self) -> Registers {
        // SAFETY: this is part of the thread's stack.
        let Spill { frame_pointer, return_address, .. } = unsafe { self.0.read() };
        Registers { return_address, frame_pointer, stack_pointer: self.0 as usize + size_of::<Spill>() }
    }

    /// Calls `target` with the same arguments.
    ///
    /// # Safety
    /// `target` must be the function that the program called, and take no more than `stack_words` on the stack.
    #[inline]
    pub unsafe fn forward(self, target: usize, stack_words: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            match stack_words {
                0 => self.forward_padded::<0>(target, 0),
                // The two commonest launches.
                2 => self.forward_padded::<2>(target, 2),
                5 => self.forward_padded::<5>(target, 5),
                1..=6 => self.forward_padded::<6>(target, stack_words),
                _ => self.forward_padded::<MAX_STACK_WORDS>(target, stack_words),
            }
        }
    }

    /// With the registers taken, a struct is passed on the stack, just where that many more arguments would be.
    #[inline]
    unsafe fn forward_padded<const N: usize>(self, target: usize, stack_words: usize) -> u64 {
        type Target<const N: usize> = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, StackWords<N>) -> u64;
        let rest = std::array::from_fn(|at| if at < stack_words { self.word(REGISTER_WORDS + at) } else { 0 });
        let [a, b, c, d, e, f] = std::array::from_fn(|at| self.word(at));
        // SAFETY: a function ignores the words that it does not take.
        unsafe { transmute::<usize, Target<N>>(target)(a, b, c, d, e, f, StackWords(rest)) }
    }
}

unsafe extern "C-unwind" fn enter_rust(frame: Frame, number: u32) -> u64 {
    let binding = match number.checked_sub(FIRST_SLOT) {
        Some(slot) => Slot(slot as u16).binding(),
        None => resolve::export(ApiId(number as u16), frame.caller().return_address as usize),
    };
    // Only a weak reference can reach an export that no library defines.
    let Some(binding) = binding else { return Status::SYMBOL_NOT_FOUND.0.into() };
    // SAFETY: `common` has just made the frame from a call to this binding's entry point.
    unsafe { hook::dispatch(Call { binding, frame }) }
}

#[unsafe(naked)]
unsafe extern "C" fn common() {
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
        "call {rust}",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        rust = sym enter_rust,
    )
}

/// One entry point for each slot. They are assembled ahead of time, so nothing writes code in a running program.
#[unsafe(naked)]
unsafe extern "C" fn thunks() {
    naked_asm!(
        ".cfi_startproc",
        ".set .Lthunk_number, {first}",
        ".rept {count}",
        "movl $.Lthunk_number, %r11d",
        // A jump with a 32-bit distance, spelled out so that the assembler cannot shorten it.
        ".byte 0xe9",
        ".long {common} - . - 4",
        ".fill {padding}, 1, 0xcc",
        ".set .Lthunk_number, .Lthunk_number + 1",
        ".endr",
        ".cfi_endproc",
        first = const FIRST_SLOT,
        count = const SLOTS,
        padding = const THUNK_BYTES - 11,
        common = sym common,
        options(att_syntax),
    )
}

pub fn thunk(slot: Slot) -> usize {
    thunks as *const () as usize + THUNK_BYTES * usize::from(slot.0)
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
