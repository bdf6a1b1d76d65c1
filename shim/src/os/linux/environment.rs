//! Reads an environment's array. Nothing here allocates or takes a lock, so it works inside `malloc` and after `vfork`.

use libc::c_char;
use std::ffi::CStr;
use std::marker::PhantomData;

unsafe extern "C" {
    static environ: *const *const c_char;
}

#[derive(Clone, Copy)]
pub struct Environment<'a>(*const *const c_char, PhantomData<&'a CStr>);

impl<'a> Environment<'a> {
    /// # Safety
    /// As for `getenv`: the program must not change its environment meanwhile.
    pub unsafe fn current() -> Self {
        // SAFETY: `environ` is null, or an array of C strings that ends in null.
        Self(unsafe { environ }, PhantomData)
    }

    /// Each is of the form `NAME=value`.
    pub fn entries(self) -> impl Iterator<Item = &'a CStr> {
        // SAFETY: the array is read only up to the null that ends it.
        (0..).map_while(move |index| unsafe {
            Some(CStr::from_ptr(self.0.as_ref().and_then(|_| (*self.0.add(index)).as_ref())?))
        })
    }

    pub fn get(self, name: &[u8]) -> Option<&'a CStr> {
        self.entries().find_map(|entry| value_in(entry, name))
    }
}

/// The value in `entry`, if that sets the variable `name`.
pub fn value_in<'a>(entry: &'a CStr, name: &[u8]) -> Option<&'a CStr> {
    entry.to_bytes().strip_prefix(name)?.starts_with(b"=").then(|| &entry[name.len() + 1..])
}
