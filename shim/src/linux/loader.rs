//! Wraps `dlsym`, to hand out hooks, and `dlclose`, to forget what was known about unloaded code.
//!
//! `dlopen` is left alone: a wrapper would become its caller, and the real caller's `RUNPATH` would be lost.

use super::{modules, resolve};
use crate::binding;
use crate::local::shielded;
use cutrace_wire::api::Api;
use libc::{RTLD_DEFAULT, RTLD_NEXT, c_char, c_int, c_void};
use std::arch::naked_asm;
use std::ffi::{CStr, CString};
use std::mem::transmute;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> usize;

/// Finds an address once. It takes no lock and allocates nothing, because a `malloc` wrapper calls `dlsym` to start up.
fn once(cell: &AtomicUsize, find: impl FnOnce() -> usize) -> usize {
    if cell.load(Relaxed) == 0 {
        cell.store(find(), Relaxed);
    }
    cell.load(Relaxed)
}

/// Asks the C library's own `dlsym`, with us as the caller.
fn look_up(handle: *mut c_void, name: &CStr) -> usize {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: every glibc for x86-64 has this version of `dlsym`, with this signature.
    let found = unsafe {
        let real = once(&REAL, || libc::dlvsym(RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()) as usize);
        transmute::<usize, Dlsym>(real)(handle, name.as_ptr())
    };
    // A tail call would make someone else the caller.
    std::hint::black_box(found)
}

/// The function that our export of the C library's `name` hides. It may be another preloaded wrapper.
pub fn hidden_function(cell: &AtomicUsize, name: &CStr) -> usize {
    once(cell, || look_up(RTLD_NEXT, name))
}

/// The first definition of `symbol` after ours in the global scope.
pub fn next_definition(symbol: &str) -> Option<usize> {
    let found = look_up(RTLD_NEXT, &CString::new(symbol).ok()?);
    clear_error();
    (found != 0).then_some(found)
}

/// Keeps the program's `dlerror` from reporting one of our own lookups.
pub fn clear_error() {
    // SAFETY: it has no preconditions.
    unsafe { libc::dlerror() };
}

/// Comes back in `rax` and `rdx`.
#[repr(C)]
struct Decision {
    answer: usize,
    /// If not 0, the function to jump to instead of answering.
    jump_to: usize,
}

unsafe extern "C" fn decide(handle: *mut c_void, name: *const c_char, caller: usize) -> Decision {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let next = hidden_function(&NEXT, c"dlsym");
    let answer = shielded(|| {
        // SAFETY: `dlsym` takes a C string.
        let name = unsafe { CStr::from_ptr(name.as_ref()?) };
        // Whoever asks for the next definition is a wrapper: it finds our export, or has been called through it.
        let api = Api::find(name.to_bytes()).filter(|_| handle != RTLD_NEXT && !modules::is_ours(caller))?;
        // SAFETY: these are the program's own arguments to that function.
        let found = unsafe { transmute::<usize, Dlsym>(next)(handle, name.as_ptr()) };
        let real = match found {
            0 => return Some(0),
            _ if !modules::is_ours(found) => Some(found),
            _ if handle == RTLD_DEFAULT => resolve::in_scope(api, caller),
            _ => next_definition(api.symbol),
        };
        // Our export must not pass for CUDA where there is none. Looking again fails, and sets `dlerror`.
        let Some(real) = real else { return Some(look_up(RTLD_NEXT, name)) };
        let hook = binding::substitute(api, real, || resolve::driver_at(real));
        clear_error();
        Some(hook)
    });
    answer.map_or(Decision { answer: 0, jump_to: next }, |answer| Decision { answer, jump_to: 0 })
}

/// Jumps to the real function instead of calling it, since `RTLD_NEXT` and `RTLD_DEFAULT` depend on the caller.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym() {
    naked_asm!(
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
        decide = sym decide,
    )
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    type Dlclose = unsafe extern "C" fn(*mut c_void) -> c_int;
    // SAFETY: this is the program's own argument to that function.
    let result = unsafe { transmute::<usize, Dlclose>(hidden_function(&NEXT, c"dlclose"))(handle) };
    if modules::count_unloads() {
        resolve::forget_routes();
    }
    result
}
