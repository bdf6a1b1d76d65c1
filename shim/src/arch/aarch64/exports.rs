//! The assembly of the functions that the library exports.

use crate::arch::unwind_rule::Registers;

/// The symbol version of `dlsym` that every glibc for this processor has.
pub const DLSYM_VERSION: &std::ffi::CStr = c"GLIBC_2.17";

/// Exports `$name`, which jumps to the entry point with `$id` as its number.
macro_rules! define_export {
    ($name:ident, id: $id:expr, entry: $entry:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "mov w9, #{id}",
                "b {entry}",
                ".cfi_endproc",
                id = const $id,
                entry = sym $entry,
            )
        }
    };
}
pub(crate) use define_export;

/// Exports `$name`, a function of one argument that calls the real function directly, and jumps to the entry point only
/// if that fails, if the flag `$enabled` is false, or if `$routes[$id]` has no `$route` for the caller.
macro_rules! define_direct_export {
    ($name:ident, id: $id:expr, enabled: $enabled:path, routes: $routes:path, route: $route:ty, entry: $entry:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        #[unsafe(link_section = ".text$hot")]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "adrp x9, {enabled}",
                "ldrb w9, [x9, :lo12:{enabled}]",
                "cbz w9, 5f",
                // Finds the route whose callers include the return address.
                "adrp x9, {routes} + 8 * {id}",
                "add x9, x9, :lo12:{routes} + 8 * {id}",
                "ldar x9, [x9]",
                "2: cbz x9, 5f",
                "ldr x10, [x9, #{start}]",
                "ldr x11, [x9, #{end}]",
                "cmp x30, x10",
                "b.lo 4f",
                "cmp x30, x11",
                "b.hs 4f",
                "ldr x16, [x9, #{target}]",
                "stp x29, x30, [sp, #-32]!",
                ".cfi_def_cfa_offset 32",
                ".cfi_offset x29, -32",
                ".cfi_offset x30, -24",
                "mov x29, sp",
                "str x0, [sp, #16]",
                "blr x16",
                "ldr x9, [sp, #16]",
                "ldp x29, x30, [sp], #32",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x29",
                ".cfi_restore x30",
                "cbnz w0, 3f",
                "ret",
                "4: ldr x9, [x9, #{earlier}]",
                "b 2b",
                "3: mov x0, x9",
                "5: mov w9, #{id}",
                "b {entry}",
                ".cfi_endproc",
                id = const $id,
                start = const std::mem::offset_of!($route, callers.start),
                end = const std::mem::offset_of!($route, callers.end),
                target = const std::mem::offset_of!($route, target),
                earlier = const std::mem::offset_of!($route, earlier),
                enabled = sym $enabled,
                routes = sym $routes,
                entry = sym $entry,
            )
        }
    };
}
pub(crate) use define_direct_export;

/// Exports `dlsym`, which follows the `Decision` that `$decide(handle, name, return address)` leaves in `x0` and `x1`.
macro_rules! define_dlsym {
    ($decide:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn dlsym() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                $crate::arch::aarch64::abi::saved_registers!(push),
                "mov x2, x30",
                "bl {decide}",
                "mov x9, x0",
                "mov x16, x1",
                $crate::arch::aarch64::abi::saved_registers!(reload),
                $crate::arch::aarch64::abi::saved_registers!(leave),
                "cbz x16, 2f",
                "br x16",
                "2: mov x0, x9",
                "ret",
                ".cfi_endproc",
                decide = sym $decide,
            )
        }
    };
}
pub(crate) use define_dlsym;

/// Exports `$name(first, ...)`, whose arguments are all words. It returns `$function(first, the array of the others)`.
macro_rules! define_variadic_export {
    ($name:ident, $function:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                // The arguments in registers go right in front of those on the stack.
                "stp x29, x30, [sp, #-80]!",
                ".cfi_def_cfa_offset 80",
                ".cfi_offset x29, -80",
                ".cfi_offset x30, -72",
                "mov x29, sp",
                "stp x0, x1, [sp, #16]",
                "stp x2, x3, [sp, #32]",
                "stp x4, x5, [sp, #48]",
                "stp x6, x7, [sp, #64]",
                "add x1, sp, #24",
                "bl {function}",
                "ldp x29, x30, [sp], #80",
                ".cfi_def_cfa_offset 0",
                ".cfi_restore x29",
                ".cfi_restore x30",
                "ret",
                ".cfi_endproc",
                function = sym $function,
            )
        }
    };
}
pub(crate) use define_variadic_export;

/// The call of an export of [`define_watching_export`].
#[repr(C)]
pub struct WatchedCall {
    pub arguments: [u64; 8],
    frame_pointer: u64,
    return_address: u64,
}

impl WatchedCall {
    pub fn caller(&self) -> Registers {
        let stack_pointer = std::ptr::from_ref(self).addr() + size_of::<Self>();
        Registers { return_address: self.return_address, stack_pointer, frame_pointer: self.frame_pointer }
    }
}

/// Exports `$name`, which jumps to the function that `$watch(&WatchedCall)` returns, and so leaves no frame of its own.
macro_rules! define_watching_export {
    ($name:ident, $watch:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                $crate::arch::aarch64::abi::saved_registers!(push),
                "mov x0, sp",
                "bl {watch}",
                "mov x16, x0",
                $crate::arch::aarch64::abi::saved_registers!(reload),
                $crate::arch::aarch64::abi::saved_registers!(leave),
                "br x16",
                ".cfi_endproc",
                watch = sym $watch,
            )
        }
    };
}
pub(crate) use define_watching_export;
