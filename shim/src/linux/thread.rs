//! The calling thread.

use crate::local::Local;
use libc::{c_void, pthread_key_t};
use std::arch::{asm, global_asm};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;
use std::sync::OnceLock;

// A zeroed `Local` at a fixed distance from each thread's pointer. `thread_local!` would go through the loader on every
// call, and slowly in a program that has loaded many libraries. It has no destructor, so it still works in others'.
global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".balign 32",
    ".hidden cutrace_local",
    ".globl cutrace_local",
    "cutrace_local: .zero {size}",
    ".popsection",
    size = const size_of::<Local>(),
);

pub fn id() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

pub fn name() -> Vec<u8> {
    rustix::thread::name().unwrap_or_default().into_bytes()
}

#[inline(always)]
pub fn local() -> &'static Local {
    let address: *const Local;
    // SAFETY: zeroes are a valid `Local`, it lasts as long as its thread, and a reference cannot be sent to another.
    unsafe {
        asm!("mov {0}, fs:0", "add {0}, [rip + cutrace_local@GOTTPOFF]", out(reg) address, options(nostack, pure, readonly));
        &*address
    }
}

pub fn finish_at_exit() {
    if let Some(key) = exit_key() {
        // SAFETY: the key exists. Its value only has to be other than null for its destructor to run.
        unsafe { libc::pthread_setspecific(key, ptr::dangling()) };
    }
}

/// A key's destructor runs after those of C++ thread-locals, and again if a later one calls CUDA.
pub fn exit_key() -> Option<pthread_key_t> {
    unsafe extern "C" fn finish(_: *mut c_void) {
        local().finish();
    }
    static KEY: OnceLock<Option<pthread_key_t>> = OnceLock::new();
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: both arguments are valid.
        (unsafe { libc::pthread_key_create(&mut key, Some(finish)) } == 0).then_some(key)
    })
}

/// The addresses of this thread's stack, or an empty range.
pub fn stack_bounds() -> Range<u64> {
    let (mut attributes, mut start, mut size) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once they have been filled in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    start as u64..start as u64 + size as u64
}
