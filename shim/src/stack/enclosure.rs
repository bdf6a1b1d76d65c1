//! Tells whether a call is really made inside an earlier one that has not returned.
//!
//! The program may have left that one by `longjmp`, by an exception or for another coroutine, and what it left on the
//! stack proves nothing. Only unwinding does. But a library makes its inner calls from the same places and at the same
//! depths again and again, so each is unwound only once.

use super::unwinder::{Search, Trie};
use crate::arch::RETURN_ADDRESS_OFFSET;
use crate::arch::unwind_rule::Registers;
use crate::os;
use crate::os::memory_reader::MemoryReader;
use rustc_hash::FxHashSet;

/// A thread that has confirmed this many places forgets them all.
const MAX_PLACES: usize = 1 << 14;

/// The return address of an inner call, and how far below the enclosing call's stack pointer it is made.
type Place = (u64, usize);

#[derive(Default)]
pub struct Enclosures {
    confirmed: FxHashSet<Place>,
}

fn place(inner: Registers, outer: Registers) -> Place {
    (inner.return_address, outer.stack_pointer.wrapping_sub(inner.stack_pointer))
}

fn return_slot(caller: Registers) -> u64 {
    caller.stack_pointer as u64 - RETURN_ADDRESS_OFFSET
}

impl Enclosures {
    /// Whether `inner` is known to be inside `outer`. It neither allocates nor calls the system.
    #[inline(always)]
    pub fn is_known(&self, inner: Registers, outer: Registers, memory: &MemoryReader) -> bool {
        self.confirmed.contains(&place(inner, outer))
            && memory.thread_stack_word(return_slot(outer)).is_none_or(|word| word == outer.return_address)
    }

    /// Whether `inner` is inside `outer`.
    ///
    /// # Safety
    /// `inner` must be a frame that this thread is in.
    pub unsafe fn find(
        &mut self,
        inner: Registers,
        outer: Registers,
        trie: &mut Trie,
        memory: &mut MemoryReader,
    ) -> bool {
        // SAFETY: the caller's promise.
        unsafe { memory.begin(inner.stack_pointer) };
        let is_inside = inner.stack_pointer < outer.stack_pointer
            && memory.word(return_slot(outer)) == Some(outer.return_address)
            && match trie.search(inner, outer, memory) {
                Search::Found => true,
                Search::Passed => false,
                // Either a coroutine's stack has ended, or there is code without unwind tables between the two.
                Search::Ended => [inner, outer].iter().all(|at| memory.thread_stack_word(return_slot(*at)).is_some()),
                Search::Unusual => os::unwind::backtrace().contains(&outer.return_address),
            };
        if is_inside {
            if self.confirmed.len() == MAX_PLACES {
                self.confirmed.clear();
            }
            self.confirmed.insert(place(inner, outer));
        }
        is_inside
    }
}
