//! The start and the end of the process.

use super::{getenv, signal_actions, static_runtime};
use crate::checks;
use crate::os::{connection, loader, loader_lock, thread};
use crate::record::session::{self, Session};
use crate::record::settings;
use crate::record::shield::shielded;
use libc::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// The most that an exiting program waits for its report.
const LONGEST_REPORT: Duration = Duration::from_secs(120);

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
        connection::inherited_socket_name();
        settings::at_load();
        thread::exit_key();
        loader_lock::install_fork_handlers();
        loader::hidden_function(&NEXT_EXIT, c"_exit");
        signal_actions::prepare();
        getenv::prepare();
        // SAFETY: the library is never unloaded. This is registered before the handler that runs all destructors, so
        // it runs after them, and after the calls that they make.
        unsafe { on_exit(finish, std::ptr::null_mut()) };
        static_runtime::patch_all();
    });
}

/// `_exit` may be called by a signal handler, so this takes no lock and allocates nothing.
extern "C" fn finish(code: c_int, _: *mut c_void) {
    if let Some(session) = session::existing().filter(|session| session.connection.is_of_this_process()) {
        shielded(|| announce_exit(session, code));
    }
}

fn announce_exit(session: &Session, code: c_int) {
    checks::before_exit();
    session.control.exit_code.store(code as u32 & 0xff, Relaxed);
    session.control.exiting.raise();
    if session.connection.owns_collector() {
        session.wait_for_collector(LONGEST_REPORT, || session.control.closed.is_raised());
    }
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
