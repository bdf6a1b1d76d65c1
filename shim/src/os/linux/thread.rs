//! The calling thread.

pub use crate::arch::local_block::LOCAL_BYTES;
pub use crate::arch::thread_pointer::local_block;
use libc::{c_void, pthread_key_t};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;
use std::sync::OnceLock;
use std::time::Duration;

/// How long a thread sleeps at a time while it waits for the collector.
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// Sleeps for a moment. Unlike the C library's ways to sleep, it is no cancellation point.
pub fn pause() {
    let interval = libc::timespec { tv_sec: 0, tv_nsec: POLL_INTERVAL.subsec_nanos().into() };
    // SAFETY: it only reads the interval.
    unsafe { libc::syscall(libc::SYS_nanosleep, &raw const interval, 0) };
}

pub fn id() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

pub fn name() -> Vec<u8> {
    rustix::thread::name().unwrap_or_default().into_bytes()
}

/// Runs `handler` when this thread exits, in place of any earlier one.
pub fn at_exit(handler: fn()) {
    if let Some(key) = exit_key() {
        // SAFETY: the key exists, and its destructor takes the value for what it is.
        unsafe { libc::pthread_setspecific(key, handler as *const c_void) };
    }
}

/// A key's destructor runs after those of C++ thread-locals, and again if a later one calls CUDA.
pub fn exit_key() -> Option<pthread_key_t> {
    unsafe extern "C" fn finish(handler: *mut c_void) {
        // SAFETY: only `at_exit` sets the key's value.
        let handler = unsafe { std::mem::transmute::<*mut c_void, fn()>(handler) };
        handler();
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

/// Runs `work` with every signal blocked. A thread or a process that it starts inherits that.
pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `all` is filled in before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let result = work();
    // SAFETY: `before` was filled in above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    result
}
