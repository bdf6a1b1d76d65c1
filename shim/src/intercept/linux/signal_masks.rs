//! Exports every function that blocks signals, so that under `--verify` none blocks SIGSEGV. See [`signal_mask`].

use crate::os::loader::{hidden_function, hidden_functions};
use crate::os::signal_mask;
use crate::record::settings;
use cutrace_wire::checks::CheckId;
use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, SIGSEGV, c_int, sigset_t};
use std::ptr;

type Mask = *const sigset_t;

// Arguments that are only passed on are declared as words.
hidden_functions! {
    fn sigprocmask(how: c_int, new: Mask, old: *mut sigset_t) -> c_int;
    fn sigblock(bits: c_int) -> c_int;
    fn sigsetmask(bits: c_int) -> c_int;
    fn sighold(signal: c_int) -> c_int;
    fn sigrelse(signal: c_int) -> c_int;
    fn sigsuspend(mask: Mask) -> c_int;
    fn ppoll(files: usize, count: usize, timeout: usize, mask: Mask) -> c_int;
    fn pselect(count: usize, read: usize, write: usize, except: usize, timeout: usize, mask: Mask) -> c_int;
    fn epoll_pwait(poll: usize, events: usize, count: usize, timeout: usize, mask: Mask) -> c_int;
    fn pthread_attr_setsigmask_np(attributes: usize, mask: Mask) -> c_int;
}

pub fn prepare() {
    signal_mask::prepare();
    next::find_all();
    if settings::at_load().is_some_and(|settings| settings.checks & CheckId::Verify.bit() != 0) {
        signal_mask::use_stand_in();
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(how: c_int, new: Mask, old: *mut sigset_t) -> c_int {
    // SAFETY: these are the caller's own arguments.
    unsafe { signal_mask::change(how, new, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, new: Mask, old: *mut sigset_t) -> c_int {
    // SAFETY: these are the caller's own arguments. If they are refused, the real function does so again and sets `errno`.
    unsafe {
        let is_done = signal_mask::uses_stand_in() && signal_mask::change(how, new, old) == 0;
        if is_done { 0 } else { next::sigprocmask(how, new, old) }
    }
}

/// Changes the mask by the bits of the first 32 signals, and returns those that it had.
fn change_bits(how: c_int, bits: c_int) -> c_int {
    let (signals, mut old) = (1..c_int::BITS as c_int, signal_mask::only(&[]));
    let new = signals.clone().fold(old, |mask, signal| signal_mask::with(mask, signal, bits >> (signal - 1) & 1 != 0));
    // SAFETY: both masks are valid.
    unsafe { signal_mask::change(how, &new, &mut old) };
    signals.map(|signal| c_int::from(signal_mask::has(&old, signal)) << (signal - 1)).sum()
}

macro_rules! export_with_bits {
    ($($name:ident: $how:expr),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(bits: c_int) -> c_int {
            // SAFETY: this is the caller's own argument.
            if signal_mask::uses_stand_in() { change_bits($how, bits) } else { unsafe { next::$name(bits) } }
        }
    )*};
}
export_with_bits!(sigblock: SIG_BLOCK, sigsetmask: SIG_SETMASK);

macro_rules! export_with_signal {
    ($($name:ident: $how:expr),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(signal: c_int) -> c_int {
            // SAFETY: the mask is valid, and the signal is the caller's own argument.
            unsafe {
                match signal {
                    SIGSEGV => signal_mask::change($how, &signal_mask::only(&[SIGSEGV]), ptr::null_mut()),
                    _ => next::$name(signal),
                }
            }
        }
    )*};
}
export_with_signal!(sighold: SIG_BLOCK, sigrelse: SIG_UNBLOCK);

/// Exports functions whose last argument is a mask for the time of the call, or for a new thread.
macro_rules! export_with_mask {
    ($($name:ident($($word:ident),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($word: usize,)* mask: Mask) -> c_int {
            // Only a weak reference can reach a function that this C library lacks.
            if next::address::$name() == 0 {
                return libc::ENOSYS;
            }
            // SAFETY: these are the caller's own arguments.
            unsafe {
                let changed = (signal_mask::uses_stand_in() && !mask.is_null()).then(|| signal_mask::for_system(*mask));
                next::$name($($word,)* changed.as_ref().map_or(mask, ptr::from_ref))
            }
        }
    )*};
}
export_with_mask! {
    sigsuspend();
    ppoll(files, count, timeout);
    pselect(count, read, write, except, timeout);
    epoll_pwait(poll, events, count, timeout);
    pthread_attr_setsigmask_np(attributes);
}
