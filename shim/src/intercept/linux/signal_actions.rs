//! Exports every function that sets a signal's action, so that the program's action for SIGSEGV does not replace ours.

use crate::os::loader::{hidden_function, hidden_functions};
use crate::os::{signal_action, signal_mask};
use libc::{SA_NODEFER, SA_RESETHAND, SA_RESTART, SIG_ERR, SIG_IGN, SIGSEGV, c_int, sighandler_t};

const SIG_HOLD: sighandler_t = 2;

hidden_functions! {
    fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
    fn sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
    fn sigset(signal: c_int, handler: sighandler_t) -> sighandler_t;
    fn sigignore(signal: c_int) -> c_int;
}

pub fn prepare() {
    signal_action::prepare();
    next::find_all();
}

fn is_ours_to_keep(signal: c_int, handler: sighandler_t) -> bool {
    signal == SIGSEGV && handler != SIG_ERR && (signal_action::has_taken_over() || signal_mask::uses_stand_in())
}

/// Returns the handler that SIGSEGV had. Without a new one, nothing changes.
fn replace_handler(handler: Option<sighandler_t>, sa_flags: c_int) -> sighandler_t {
    let mut old = signal_action::default_action();
    let new = handler.map(|sa_sigaction| libc::sigaction { sa_sigaction, sa_flags, ..old });
    // SAFETY: both actions are valid.
    unsafe { signal_action::change(SIGSEGV, new.as_ref().map_or(std::ptr::null(), std::ptr::from_ref), &mut old) };
    old.sa_sigaction
}

macro_rules! export_sigaction {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
            // SAFETY: these are the caller's own arguments.
            unsafe { signal_action::change(signal, new, old) }
        }
    )*};
}
export_sigaction!(sigaction, __sigaction);

/// Exports the names of `$function`, which installs a handler with `$flags`.
macro_rules! export_signal {
    ($function:ident, $flags:expr, $($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(signal: c_int, handler: sighandler_t) -> sighandler_t {
            if is_ours_to_keep(signal, handler) {
                return replace_handler(Some(handler), $flags);
            }
            // SAFETY: these are the caller's own arguments.
            unsafe { next::$function(signal, handler) }
        }
    )*};
}
export_signal!(signal, SA_RESTART, signal, bsd_signal, ssignal);
// Under `-std=c11`, a call of `signal` goes to the second name.
export_signal!(sysv_signal, SA_RESETHAND | SA_NODEFER, sysv_signal, __sysv_signal);

#[unsafe(no_mangle)]
unsafe extern "C" fn sigset(signal: c_int, handler: sighandler_t) -> sighandler_t {
    if !is_ours_to_keep(signal, handler) {
        // SAFETY: these are the caller's own arguments.
        return unsafe { next::sigset(signal, handler) };
    }
    let old = replace_handler(Some(handler).filter(|handler| *handler != SIG_HOLD), 0);
    let (how, mut mask) =
        (if handler == SIG_HOLD { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK }, signal_mask::only(&[]));
    // SAFETY: both masks are valid.
    unsafe { signal_mask::change(how, &signal_mask::only(&[SIGSEGV]), &mut mask) };
    if signal_mask::has(&mask, SIGSEGV) { SIG_HOLD } else { old }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigignore(signal: c_int) -> c_int {
    if !is_ours_to_keep(signal, SIG_IGN) {
        // SAFETY: this is the caller's own argument.
        return unsafe { next::sigignore(signal) };
    }
    replace_handler(Some(SIG_IGN), 0);
    0
}
