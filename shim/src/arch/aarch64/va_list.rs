//! C's `va_list`.

/// A function that takes a `va_list` gets a pointer to this. Copying it is `va_copy`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct VaList([usize; 4]);
