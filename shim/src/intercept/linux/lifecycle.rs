//! The start and the end of the process.

use super::{
    buffers, children, getenv, jumps, references, signal_actions, signal_masks, static_runtime, stripped_runtime,
};
use crate::checks;
use crate::os::environment::Environment;
use crate::os::{connection, inheritance, loader, loader_lock, modules, thread};
use crate::record::session::{self, Session};
use crate::record::settings;
use crate::record::shield::shielded;
use libc::{c_char, c_int, c_void};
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
static CONSTRUCTOR: extern "C" fn(c_int, *const *const c_char) = start;

static NEXT_EXIT: AtomicUsize = AtomicUsize::new(0);

extern "C" fn start(count: c_int, arguments: *const *const c_char) {
    shielded(|| {
        // SAFETY: glibc gives a constructor the program's arguments, and the first environment lies behind them.
        unsafe { inheritance::at_load(Environment::new(arguments.add(count as usize + 1))) };
        getenv::prepare();
        // Done now, so that neither a fork nor a signal handler can find them half done.
        connection::inherited_socket_name();
        settings::at_load();
        thread::exit_key();
        loader_lock::install_fork_handlers(modules::list_lock());
        loader::hidden_function(&NEXT_EXIT, c"_exit");
        signal_actions::prepare();
        signal_masks::prepare();
        children::prepare();
        buffers::prepare();
        jumps::prepare();
        loader::clear_error();
        // SAFETY: the library is never unloaded. This is registered before the handler that runs all destructors, so
        // it runs after them, and after the calls that they make.
        unsafe { on_exit(finish, std::ptr::null_mut()) };
        static_runtime::patch_all();
        references::review_new_modules();
    });
}

/// `_exit` may be called by a signal handler, so this takes no lock and allocates nothing.
extern "C" fn finish(code: c_int, _: *mut c_void) {
    stripped_runtime::at_exit();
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
