//! Sends the calls of a function elsewhere, by replacing its first instruction with a jump.
//!
//! That jump reaches only 128 MiB, so it leads to an *island* nearby. The island has a jump to anywhere, and a *trampoline*
//! that does what the first instruction did and goes on with the second.

use super::instruction::{self, BRANCH_REACH, BYTES, JUMP_TO_X16, Relative};
use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};
use std::ops::Range;

/// The jump and the trampoline each have room for this many instructions.
const PART_WORDS: usize = 4;
type Island = [[u32; PART_WORDS]; 2];

/// It is a whole number of pages of any size, and has room for all the functions of a runtime.
const BLOCK_BYTES: usize = 64 << 10;
const SEARCH_STEP: usize = 1 << 20;

unsafe extern "C" {
    fn __clear_cache(start: usize, end: usize);
}

#[derive(Default)]
pub struct Detours {
    /// What is left of the latest block of islands.
    free: Range<usize>,
}

impl Detours {
    /// Makes `function` jump to `hook`, or returns `None` and leaves it as it is. Before that, `prepare` gets the address at which the
    /// function can still be called.
    ///
    /// # Safety
    /// `function` must be the start of a function that `hook` can stand for, and no other thread may exist.
    pub unsafe fn install(&mut self, function: usize, hook: usize, prepare: impl FnOnce(usize)) -> Option<()> {
        let place = self.place_near(function)?;
        let trampoline_at = place + size_of::<Island>() / 2;
        // SAFETY: the caller's promise, and the place is in a block of ours.
        unsafe {
            let first = (function as *const u32).read();
            let island: Island = [with_word(16, JUMP_TO_X16, hook), trampoline(first, function, trampoline_at)?];
            write_code(place, island.as_flattened())?;
            prepare(trampoline_at);
            write_code(function, &[instruction::jump(function, place)?])
        }
    }

    fn place_near(&mut self, function: usize) -> Option<usize> {
        if self.free.is_empty() || !is_near(self.free.start, function) {
            self.free = map_block_near(function).map(|start| start..start + BLOCK_BYTES)?;
        }
        self.free.start += size_of::<Island>();
        Some(self.free.start - size_of::<Island>())
    }
}

fn is_near(block: usize, function: usize) -> bool {
    block.abs_diff(function) < BRANCH_REACH - BLOCK_BYTES
}

/// It looks only below the function, since the heap and the stack grow into what lies above. An address is only a hint to
/// the system, so nothing that is mapped already can be replaced.
fn map_block_near(function: usize) -> Option<usize> {
    let mut hints = (1..function / SEARCH_STEP).rev().map(|step| step * SEARCH_STEP).take(BRANCH_REACH / SEARCH_STEP);
    hints.find_map(|hint| {
        // SAFETY: the mapping is new, and nothing else knows of it.
        unsafe {
            let block = libc::mmap(hint as _, BLOCK_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            if block != MAP_FAILED && !is_near(block.addr(), function) {
                libc::munmap(block, BLOCK_BYTES);
                return None;
            }
            (block != MAP_FAILED).then(|| block.addr())
        }
    })
}

/// Code that loads `word` into a register, and then runs the jump `next`.
fn with_word(register: u32, next: u32, word: usize) -> [u32; PART_WORDS] {
    [instruction::load_literal(register, 2), next, word as u32, (word >> 32) as u32]
}

/// The code for the address `place` that stands for `first`, the first instruction of `function`.
fn trampoline(first: u32, function: usize, place: usize) -> Option<[u32; PART_WORDS]> {
    let go_on = instruction::jump(place + BYTES, function + BYTES)?;
    match Relative::of(first, function) {
        Relative::No => Some([first, go_on, 0, 0]),
        Relative::Address { value, register } => Some(with_word(register, go_on, value)),
        Relative::Jump(target) => Some([instruction::jump(place, target)?, 0, 0, 0]),
        Relative::Conditional { target, bits } => {
            let to_third = first & !bits | 2 << bits.trailing_zeros();
            Some([to_third, go_on, instruction::jump(place + 2 * BYTES, target)?, 0])
        }
        // No compiler begins a function with one of these.
        Relative::Call(_) | Relative::Literal => None,
    }
}

/// The page loses its check of branch targets, as it must, since the instruction that is replaced may be a landing pad.
///
/// # Safety
/// `address` must be in a page of code that has room for `code`, and no other thread may be running that.
unsafe fn write_code(address: usize, code: &[u32]) -> Option<()> {
    // SAFETY: the caller's promise. The page stays executable, since the C library's own code may be in it.
    unsafe {
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let protect = |protection| libc::mprotect((address / size * size) as _, size, protection) == 0;
        protect(PROT_READ | PROT_WRITE | PROT_EXEC).then_some(())?;
        std::ptr::copy_nonoverlapping(code.as_ptr(), address as *mut u32, code.len());
        __clear_cache(address, address + size_of_val(code));
        protect(PROT_READ | PROT_EXEC);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    type Function = unsafe extern "C" fn(usize) -> usize;

    thread_local!(static REAL: Cell<usize> = const { Cell::new(0) });

    unsafe extern "C" fn adds_1000(argument: usize) -> usize {
        // SAFETY: it is the trampoline of a `Function`.
        unsafe { std::mem::transmute::<usize, Function>(REAL.get())(argument) + 1000 }
    }

    macro_rules! function {
        ($($line:literal),*) => {{
            #[unsafe(naked)]
            unsafe extern "C" fn function(_: usize) -> usize {
                std::arch::naked_asm!($($line),*)
            }
            function as Function
        }};
    }

    #[test]
    fn a_function_works_as_before_behind_its_hook_whatever_it_begins_with() {
        let cases = [
            (true, function!("add x0, x0, #7", "ret")),
            (true, function!("ret")),
            // `bti c`; and `paciasp` with `autiasp`.
            (true, function!("hint #34", "lsl x0, x0, #2", "ret")),
            (true, function!("hint #25", "add x0, x0, #3", "hint #29", "ret")),
            (true, function!("b 2f", "brk #0", "2: mov x0, #5", "ret")),
            (true, function!("cbz x0, 2f", "mov x0, #8", "ret", "2: mov x0, #9", "ret")),
            (true, function!("tbnz x0, #1, 2f", "mov x0, #10", "ret", "2: mov x0, #11", "ret")),
            (true, function!("adr x3, . - 13", "add x0, x0, x3", "ret")),
            (true, function!("adrp x4, . - 8192", "add x0, x0, x4", "ret")),
            (false, function!("ldr w0, 2f", "ret", "2: .word 12")),
        ];
        let mut detours = Detours::default();
        for (case, (can_be_patched, function)) in cases.into_iter().enumerate() {
            // SAFETY: each takes and returns a word, and only this thread runs it.
            let results = || [0, 1, 2].map(|argument| unsafe { std::hint::black_box(function)(argument) });
            let expected = results().map(|result| result + if can_be_patched { 1000 } else { 0 });
            // SAFETY: as above.
            let patched =
                unsafe { detours.install(function as usize, adds_1000 as Function as usize, |real| REAL.set(real)) };
            assert_eq!((patched.is_some(), results()), (can_be_patched, expected), "case {case}");
        }
    }

    #[test]
    fn a_jump_that_would_not_reach_is_refused() {
        let (function, backwards) = (1 << 40, instruction::jump(BRANCH_REACH, BYTES).unwrap());
        assert!(trampoline(backwards, function, function - 4096).is_some());
        assert_eq!(trampoline(backwards, function, function + 4096), None);
    }
}
