//! Where a frame keeps its return address, and in what form.

/// It is always where the call has pushed it.
#[derive(Clone, Copy)]
pub struct ReturnSlot;

impl ReturnSlot {
    #[inline(always)]
    pub fn address(self, callers_stack_pointer: u64) -> u64 {
        callers_stack_pointer.wrapping_sub(super::RETURN_ADDRESS_OFFSET)
    }
}

/// The address in a saved word. This processor signs none.
#[inline(always)]
pub fn without_signature(word: u64) -> u64 {
    word
}

/// The address under which the system unwinder lists a frame.
pub fn as_system_lists(return_address: u64) -> u64 {
    return_address
}
