//! The assembly of the functions that the library exports.

/// The symbol version of `dlsym` that every glibc for this processor has.
pub const DLSYM_VERSION: &std::ffi::CStr = c"GLIBC_2.2.5";

/// What the exported `dlsym` is to do. It comes back in `rax` and `rdx`.
#[repr(C)]
pub struct Decision {
    pub answer: usize,
    /// If not 0, the function to jump to instead of answering.
    pub jump_to: usize,
}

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
///
/// The word `$shortcut`, masked by the route, is a function to call in place of the real one, unless it is 0.
macro_rules! define_direct_export {
    (
        $name:ident, id: $id:expr, enabled: $enabled:path, shortcut: $shortcut:path,
        routes: $routes:path, route: $route:ty, entry: $entry:path
    ) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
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
                "mov r10, [rip + {shortcut}]",
                "and r10, [rax + {shortcut_mask}]",
                "cmovz r10, [rax + {target}]",
                "push rdi",
                ".cfi_adjust_cfa_offset 8",
                "call r10",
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
                shortcut_mask = const std::mem::offset_of!($route, shortcut_mask),
                earlier = const std::mem::offset_of!($route, earlier),
                enabled = sym $enabled,
                shortcut = sym $shortcut,
                routes = sym $routes,
                entry = sym $entry,
            )
        }
    };
}
pub(crate) use define_direct_export;

/// Exports `dlsym`, which follows the [`Decision`] of `$decide(handle, name, return address)`.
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
