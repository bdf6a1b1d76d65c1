//! How to get from one frame to its caller, boiled down from the unwind tables.

/// The state of a frame at the instruction that a call returns to.
#[derive(Clone, Copy)]
pub struct Registers {
    pub return_address: u64,
    pub stack_pointer: usize,
    pub frame_pointer: u64,
}

#[derive(Clone, Copy)]
pub enum UnwindStep {
    Simple(UnwindRule),
    /// GCC has aligned the frame for a local such as a tensor map, as in cuDNN's launchers. The caller's stack pointer is
    /// saved this far from the frame pointer, which points to the caller's.
    #[cfg_attr(windows, expect(dead_code, reason = "Windows's tables have no such rule"))]
    Realigned(i32),
    /// The outermost frame, or code with no unwind table.
    Last,
    /// A signal frame, or one that takes another expression or register to unwind.
    Unusual,
}

#[derive(Clone, Copy)]
pub struct UnwindRule {
    /// The caller's stack pointer is this far above one of the two registers.
    pub offset: u32,
    pub from_frame_pointer: bool,
    /// Where the caller's frame pointer is saved, counted from that, unless it is still in its register.
    pub saved_frame_pointer: Option<i32>,
    /// Where the return address is saved, counted likewise.
    pub return_slot: i32,
}
