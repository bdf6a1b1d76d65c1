//! The calling thread.

use crate::local::{Local, shielded};
use std::ops::Range;
use std::ptr;
use std::sync::OnceLock;
use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::System::Threading::{
    GetCurrentThread, GetCurrentThreadId, GetCurrentThreadStackLimits, GetThreadDescription, TlsAlloc, TlsGetValue,
    TlsSetValue,
};

fn slot() -> u32 {
    static SLOT: OnceLock<u32> = OnceLock::new();
    // SAFETY: it has no preconditions.
    *SLOT.get_or_init(|| unsafe { TlsAlloc() })
}

pub fn id() -> u32 {
    // SAFETY: it has no preconditions.
    unsafe { GetCurrentThreadId() }
}

pub fn name() -> Vec<u8> {
    let mut text = ptr::null_mut();
    // SAFETY: on success `text` is ours to free, and ends in 0.
    unsafe {
        if GetThreadDescription(GetCurrentThread(), &mut text) < 0 {
            return Vec::new();
        }
        let units: Vec<u16> = (0..).map(|at| *text.add(at)).take_while(|unit| *unit != 0).collect();
        LocalFree(text.cast());
        String::from_utf16_lossy(&units).into()
    }
}

#[inline]
pub fn local() -> &'static Local {
    // SAFETY: the slot is null or holds this thread's box, which lasts until the thread ends outside any hook.
    let find = || unsafe {
        TlsGetValue(slot()).cast::<Local>().as_ref().or_else(|| {
            let made = Box::into_raw(Box::<Local>::default());
            TlsSetValue(slot(), made.cast());
            made.as_ref()
        })
    };
    // Reading the slot clears the last error.
    shielded(find).unwrap_or_else(|| Box::leak(Box::default()))
}

/// The loader tells the library of every thread's end.
pub fn finish_at_exit() {}

pub fn finish() {
    // SAFETY: as in `local`.
    unsafe {
        let local = TlsGetValue(slot()).cast::<Local>();
        if !local.is_null() {
            TlsSetValue(slot(), ptr::null());
            Box::from_raw(local).finish();
        }
    }
}

/// The addresses of this thread's stack.
pub fn stack_bounds() -> Range<u64> {
    let (mut start, mut end) = (0, 0);
    // SAFETY: it only stores the two.
    unsafe { GetCurrentThreadStackLimits(&mut start, &mut end) };
    start as u64..end as u64
}
