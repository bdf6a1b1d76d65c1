//! An entry point for thunks whose function has an unknown signature.

/// Defines `$name`, which calls `$find` with the thunk's number and jumps to the address that it returns. Every register
/// that can hold an argument is kept, the floating-point ones and the address of a result too.
macro_rules! define_forwarder {
    ($name:ident, find: $find:path) => {
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                $crate::arch::aarch64::abi::saved_registers!(push),
                "str x8, [sp, #-144]!",
                ".irp number, 0, 1, 2, 3, 4, 5, 6, 7",
                "str q\\number, [sp, #16 + 16 * \\number]",
                ".endr",
                "mov w0, w9",
                "bl {find}",
                "mov x16, x0",
                ".irp number, 0, 1, 2, 3, 4, 5, 6, 7",
                "ldr q\\number, [sp, #16 + 16 * \\number]",
                ".endr",
                "ldr x8, [sp]",
                $crate::arch::aarch64::abi::saved_registers!(reload),
                $crate::arch::aarch64::abi::saved_registers!(leave),
                "br x16",
                ".cfi_endproc",
                find = sym $find,
            )
        }
    };
}
pub(crate) use define_forwarder;
