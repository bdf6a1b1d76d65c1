//! The assembly of the functions that the library exports.

use crate::arch::unwind_rule::Registers;

/// The symbol version of `dlsym` that every glibc for this processor has.
pub const DLSYM_VERSION: &std::ffi::CStr = c"GLIBC_2.2.5";

/// Exports `$name`, which jumps to the entry point with `$id` as its number.
macro_rules! define_export {
    ($name:ident, id: $id:expr, entry: $entry:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "mov r11d, {id}",
                "jmp {entry}",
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
                "cmp byte ptr [rip + {enabled}], 0",
                "je 5f",
                // Finds the route whose callers include the return address.
                "mov r10, [rsp]",
                "mov rax, [rip + {routes} + 8 * {id}]",
                "2: test rax, rax",
                "jz 5f",
                "cmp r10, [rax + {start}]",
                "jb 4f",
                "cmp r10, [rax + {end}]",
                "jae 4f",
                "push rdi",
                ".cfi_adjust_cfa_offset 8",
                "call [rax + {target}]",
                "pop rdi",
                ".cfi_adjust_cfa_offset -8",
                "test eax, eax",
                "jnz 5f",
                "ret",
                "4: mov rax, [rax + {earlier}]",
                "jmp 2b",
                "5: mov r11d, {id}",
                "jmp {entry}",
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

/// Exports `dlsym`, which follows the `Decision` that `$decide(handle, name, return address)` leaves in `rax` and `rdx`.
macro_rules! define_dlsym {
    ($decide:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn dlsym() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "mov rdx, [rsp]",
                "sub rsp, 24",
                ".cfi_adjust_cfa_offset 24",
                "mov [rsp], rdi",
                "mov [rsp + 8], rsi",
                "call {decide}",
                "mov rdi, [rsp]",
                "mov rsi, [rsp + 8]",
                "add rsp, 24",
                ".cfi_adjust_cfa_offset -24",
                "test rdx, rdx",
                "jz 2f",
                "jmp rdx",
                "2: ret",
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
                // The arguments in registers go where the return address was, in front of those on the stack.
                "mov r11, [rsp]",
                ".cfi_register rip, r11",
                "sub rsp, 40",
                ".cfi_adjust_cfa_offset 40",
                "mov [rsp], r11",
                ".cfi_offset rip, -48",
                "mov [rsp + 8], rsi",
                "mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx",
                "mov [rsp + 32], r8",
                "mov [rsp + 40], r9",
                "lea rsi, [rsp + 8]",
                "call {function}",
                "mov r11, [rsp]",
                "mov [rsp + 40], r11",
                ".cfi_offset rip, -8",
                "add rsp, 40",
                ".cfi_adjust_cfa_offset -40",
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
    pub arguments: [u64; 6],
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
                ".irp register, rbp, r9, r8, rcx, rdx, rsi, rdi",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                "mov rdi, rsp",
                "call {watch}",
                ".irp register, rdi, rsi, rdx, rcx, r8, r9, rbp",
                "pop \\register",
                ".cfi_adjust_cfa_offset -8",
                ".endr",
                "jmp rax",
                ".cfi_endproc",
                watch = sym $watch,
            )
        }
    };
}
pub(crate) use define_watching_export;
