//! C++ functions that build their result in the caller's memory. Its address is in `x8`, which Rust cannot name.

/// Defines such a function, whose first parameter is that address. The others may take up to seven words.
macro_rules! returning_in_memory {
    ($(#[$($attribute:tt)*])* unsafe extern "C-unwind" fn $name:ident $parameters:tt -> $result:ty $body:block) => {
        mod $name {
            use super::*;

            pub(super) unsafe extern "C-unwind" fn with_address_first $parameters -> $result $body
        }

        $(#[$($attribute)*])*
        #[unsafe(naked)]
        unsafe extern "C-unwind" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "mov x7, x6",
                "mov x6, x5",
                "mov x5, x4",
                "mov x4, x3",
                "mov x3, x2",
                "mov x2, x1",
                "mov x1, x0",
                "mov x0, x8",
                "b {function}",
                ".cfi_endproc",
                function = sym $name::with_address_first,
            )
        }
    };
}
pub(crate) use returning_in_memory;

/// Calls such a function, at the address `$function`. The word that it returns means nothing.
macro_rules! call_returning_in_memory {
    (@any $argument:expr) => { _ };
    ($function:expr, $result:expr $(, $argument:expr)*) => {
        std::mem::transmute::<
            unsafe extern "C-unwind" fn(),
            unsafe extern "C-unwind" fn(&[usize; 2] $(, call_returning_in_memory!(@any $argument))*) -> usize,
        >($crate::arch::aarch64::memory_result::jump)(&[$function, $result] $(, $argument)*)
    };
}
pub(crate) use call_returning_in_memory;

/// Its first argument points to a function and the address of a result. It passes the other seven words on.
#[unsafe(naked)]
#[unsafe(link_section = ".text$hot")]
pub unsafe extern "C-unwind" fn jump() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "ldp x16, x8, [x0]",
        "mov x0, x1",
        "mov x1, x2",
        "mov x2, x3",
        "mov x3, x4",
        "mov x4, x5",
        "mov x5, x6",
        "mov x6, x7",
        "br x16",
        ".cfi_endproc",
    )
}
