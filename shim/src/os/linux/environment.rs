//! Reads an environment's array. Nothing here allocates or takes a lock, so it works inside `malloc` and after `vfork`.

use libc::c_char;
use std::ffi::CStr;
use std::marker::PhantomData;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// Null, or an array of C strings that ends in null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Environment<'a>(*const *const c_char, PhantomData<&'a CStr>);

impl<'a> Environment<'a> {
    /// # Safety
    /// `array` must be as the type says, and stay so.
    pub unsafe fn new(array: *const *const c_char) -> Self {
        Self(array, PhantomData)
    }

    /// # Safety
    /// As for `getenv`: the program must not change its environment meanwhile.
    pub unsafe fn current() -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::new(environ) }
    }

    pub fn array(self) -> *const *const c_char {
        self.0
    }

    /// Each is of the form `NAME=value`.
    pub fn entries(self) -> impl Iterator<Item = &'a CStr> {
        let length = if self.0.is_null() { 0 } else { usize::MAX };
        // SAFETY: the array is read only up to the null that ends it.
        (0..length).map_while(move |at| unsafe { (*self.0.add(at)).as_ref().map(|first| CStr::from_ptr(first)) })
    }

    pub fn get(self, name: &[u8]) -> Option<&'a CStr> {
        self.entries().find_map(|entry| value_in(entry, name))
    }
}

pub fn name_in(entry: &CStr) -> &[u8] {
    entry.to_bytes().split(|byte| *byte == b'=').next().unwrap_or_default()
}

/// The value in `entry`, if that sets the variable `name`.
pub fn value_in<'a>(entry: &'a CStr, name: &[u8]) -> Option<&'a CStr> {
    entry.to_bytes().strip_prefix(name)?.starts_with(b"=").then(|| &entry[name.len() + 1..])
}
