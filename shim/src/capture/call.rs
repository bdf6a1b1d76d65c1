//! A hooked call in progress.

use super::binding::Binding;
use super::plan::{ArgumentField, ContextNeed, KernelFields, Plan};
use crate::arch::abi;
use crate::arch::frame::Frame;
use crate::arch::unwind_rule::Registers;
use crate::cuda::driver::Driver;
use cutrace_wire::api::Api;

/// Streams up to this are the default ones, which belong to the current context.
const LAST_DEFAULT_STREAM: u64 = 2;

#[derive(Clone, Copy)]
pub struct Call {
    binding: &'static Binding,
    frame: Frame,
}

impl Call {
    /// # Safety
    /// `frame` must be that of a call to the binding's function, and the result must be used only during that call.
    #[inline(always)]
    pub unsafe fn new(binding: &'static Binding, frame: Frame) -> Self {
        Self { binding, frame }
    }

    #[inline(always)]
    pub fn binding(self) -> &'static Binding {
        self.binding
    }

    #[inline(always)]
    pub fn api(self) -> &'static Api {
        self.binding.api
    }

    #[inline(always)]
    pub fn plan(self) -> &'static Plan {
        &self.binding.plan
    }

    /// `None` unless this is a driver call.
    #[inline(always)]
    pub fn driver(self) -> Option<&'static Driver> {
        self.binding.driver
    }

    #[inline(always)]
    pub fn caller(self) -> Registers {
        self.frame.caller()
    }

    /// Argument word `index`. Panics if that is past those in registers and those that the call has on the stack.
    #[inline]
    pub fn argument(self, index: usize) -> u64 {
        assert!(index < abi::REGISTER_WORDS + usize::from(self.plan().stack_words));
        // SAFETY: the call has this word.
        unsafe { self.argument_unchecked(index) }
    }

    /// # Safety
    /// The call must have argument word `index`.
    #[inline(always)]
    pub(super) unsafe fn argument_unchecked(self, index: usize) -> u64 {
        // SAFETY: the caller's promise, and the call is in progress.
        unsafe { self.frame.at(abi::position(index)) }
    }

    /// All the inputs, if none of them is behind a pointer.
    #[inline(always)]
    pub fn plain_inputs(self) -> Option<impl ExactSizeIterator<Item = u64>> {
        Some(self.plan().plain_inputs()?.iter().map(move |bits| self.read(*bits)))
    }

    /// One input, if that is not behind a pointer.
    #[inline(always)]
    pub fn plain_input(self, index: usize) -> Option<u64> {
        Some(self.read(self.plan().plain_input(index)?))
    }

    /// The kernel's handle and the address of its parameter pointers, if each is just an argument.
    #[inline(always)]
    pub fn plain_launch(self) -> Option<[u64; 2]> {
        let Some(KernelFields { plain: Some([handle, pointers]), .. }) = self.plan().kernel else { return None };
        Some([self.read(handle), self.read(pointers)])
    }

    /// Whether what the call does, if it succeeds, depends on the thread's current context.
    #[inline(always)]
    pub fn needs_context(self) -> bool {
        match self.plan().context {
            ContextNeed::Never => false,
            ContextNeed::ForDefaultStream(stream) => self.read(stream) <= LAST_DEFAULT_STREAM,
            ContextNeed::Always => true,
        }
    }

    #[inline(always)]
    fn read(self, bits: ArgumentField) -> u64 {
        // SAFETY: the call is in progress, and `bits` is from its own plan.
        bits.extract(unsafe { self.frame.at(bits.position.into()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic = "assertion failed"]
    fn an_argument_past_the_last_is_not_read() {
        let binding = Box::leak(Box::new(Binding::new(Api::find(b"cuInit").unwrap(), 0, || None)));
        let stack = [7u64; 32];
        // SAFETY: a frame is a pointer to such words, and they outlive the call.
        let call = unsafe { Call::new(binding, std::mem::transmute::<*const u64, Frame>(stack.as_ptr())) };
        call.argument(abi::REGISTER_WORDS);
    }
}
