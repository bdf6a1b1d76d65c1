//! Asks the C library's own `dlsym`, which our export of that name hides.

use crate::arch::exports::DLSYM_VERSION;
use libc::{RTLD_NEXT, c_char, c_void};
use std::ffi::{CStr, CString};
use std::mem::transmute;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> usize;

/// Finds an address once. It takes no lock and allocates nothing, because a `malloc` wrapper calls `dlsym` to start up.
fn once(cell: &AtomicUsize, find: impl FnOnce() -> usize) -> usize {
    if cell.load(Relaxed) == 0 {
        cell.store(find(), Relaxed);
    }
    cell.load(Relaxed)
}

/// `dlsym(RTLD_NEXT, name)`, with us as the caller.
pub fn look_up_next(name: &CStr) -> usize {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: every glibc has this version of `dlsym`, with this signature.
    let found = unsafe {
        let real = once(&REAL, || libc::dlvsym(RTLD_NEXT, c"dlsym".as_ptr(), DLSYM_VERSION.as_ptr()) as usize);
        transmute::<usize, Dlsym>(real)(RTLD_NEXT, name.as_ptr())
    };
    // A tail call would make someone else the caller.
    std::hint::black_box(found)
}

/// The function that our export of the C library's `name` hides. It may be another preloaded wrapper.
pub fn hidden_function(cell: &AtomicUsize, name: &CStr) -> usize {
    once(cell, || look_up_next(name))
}

/// The first definition of `symbol` after ours in the global scope.
pub fn next_definition(symbol: &str) -> Option<usize> {
    let found = look_up_next(&CString::new(symbol).ok()?);
    clear_error();
    (found != 0).then_some(found)
}

/// Keeps the program's `dlerror` from reporting one of our own lookups.
pub fn clear_error() {
    // SAFETY: it has no preconditions.
    unsafe { libc::dlerror() };
}

/// Defines a module `next` with the C library's functions that exports hide, and `next::find_all`. The constructor calls
/// that, so that neither a signal handler nor a `vfork` child has to look one up. [`hidden_function`] must be in scope.
macro_rules! hidden_functions {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {
        mod next {
            use super::*;
            use std::sync::atomic::AtomicUsize;

            pub mod address {
                $(pub fn $name() -> usize {
                    static CELL: super::AtomicUsize = super::AtomicUsize::new(0);
                    let name = std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes());
                    super::hidden_function(&CELL, name.unwrap_or_default())
                })*
            }

            $(#[allow(dead_code, reason = "an export that jumps needs only the address")]
            pub unsafe fn $name($($parameter: $type),*) -> $result {
                type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                // SAFETY: that is its signature, and the arguments are the caller's concern.
                unsafe { std::mem::transmute::<usize, Function>(address::$name())($($parameter),*) }
            })*

            pub fn find_all() {
                $(address::$name();)*
            }
        }
    };
}
pub(crate) use hidden_functions;
