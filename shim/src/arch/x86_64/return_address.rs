//! The form in which a frame keeps its return address.

/// The address in a saved word. This processor signs none.
#[inline(always)]
pub fn without_signature(word: u64) -> u64 {
    word
}

/// The address under which the system unwinder lists a frame.
pub fn as_system_lists(return_address: u64) -> u64 {
    return_address
}
