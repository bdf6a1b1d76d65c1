//! Exports `getenv`, through which each copy of NVTX asks for the library of its tool. It also knows
//! cutrace's own variables after they have been hidden or cleared.
//!
//! The environment itself is left as it is. Programs write into its strings, take them for one block that can hold their
//! title, and find the auxiliary vector behind its array.

use crate::os::environment::Environment;
use crate::os::{inheritance, loader};
use libc::c_char;
use std::ffi::CStr;
use std::mem::transmute;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

const NVTX_VARIABLE: &CStr = c"NVTX_INJECTION64_PATH";

/// A bare name finds the library that is loaded already. It is writable, as the environment's strings are.
static mut OWN_NAME: [u8; 14] = *b"libcutrace.so\0";
static NEXT: AtomicUsize = AtomicUsize::new(0);

pub fn prepare() {
    loader::hidden_function(&NEXT, c"getenv");
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: this is the caller's own argument, and that is the hidden function's signature.
    unsafe {
        let value = match NEXT.load(Relaxed) {
            // An allocator reads its options before any constructor runs, and looking up a symbol may allocate.
            0 => Environment::current().get(CStr::from_ptr(name).to_bytes()).map_or(ptr::null(), CStr::as_ptr),
            next => transmute::<usize, unsafe extern "C" fn(*const c_char) -> *const c_char>(next)(name),
        };
        match CStr::from_ptr(name) {
            _ if !value.is_null() => value,
            name if name == NVTX_VARIABLE => (&raw const OWN_NAME).cast(),
            name => inheritance::get().and_then(|own| own.value(name.to_bytes())).map_or(ptr::null(), CStr::as_ptr),
        }
    }
}
