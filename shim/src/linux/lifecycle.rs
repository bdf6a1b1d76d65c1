//! The start and the end of the process.

use super::{link, loader, static_runtime, thread};
use crate::local::shielded;
use crate::session;
use libc::{c_int, c_void};
use std::sync::atomic::AtomicUsize;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = start;

static NEXT_EXIT: AtomicUsize = AtomicUsize::new(0);

extern "C" fn start() {
    shielded(|| {
        // Done now, so that neither a fork nor a signal handler can find them half done.
        link::inherited_socket_name();
        thread::exit_key();
        loader::hidden_function(&NEXT_EXIT, c"_exit");
        // SAFETY: the library is never unloaded. This is registered before the handler that runs all destructors, so
        // it runs after them, and after the calls that they make.
        unsafe { on_exit(finish, std::ptr::null_mut()) };
        // A bare name finds the library only where it is loaded already, so a child without it is left alone.
        // SAFETY: both are C strings, and the program's own code has not run yet.
        unsafe { libc::setenv(c"NVTX_INJECTION64_PATH".as_ptr(), c"libcutrace.so".as_ptr(), 0) };
        static_runtime::patch_all();
        Some(())
    });
}

extern "C" fn finish(code: c_int, _: *mut c_void) {
    shielded(|| session::existing().map(|session| link::exit(session, code)));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _exit(code: c_int) -> ! {
    finish(code, std::ptr::null_mut());
    let next = loader::hidden_function(&NEXT_EXIT, c"_exit");
    // SAFETY: that is its signature.
    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(c_int) -> !>(next)(code) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _Exit(code: c_int) -> ! {
    // SAFETY: the two are the same function.
    unsafe { _exit(code) }
}
