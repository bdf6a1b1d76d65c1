//! Keeps SIGSEGV from being blocked in a process whose pages may be protected, since the kernel would kill a thread that
//! touched one.
//!
//! Where the program blocks SIGSEGV, a stand-in is blocked instead. Unlike a variable, the stand-in follows the real mask
//! into new threads, and out of `siglongjmp` and signal handlers.

use super::loader::{hidden_function, hidden_functions};
use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, SIGSEGV, c_int, sigset_t};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Linux never sends this signal, so blocking it changes nothing.
const STAND_IN: c_int = libc::SIGSTKFLT;

static USES_STAND_IN: AtomicBool = AtomicBool::new(false);

hidden_functions! {
    fn pthread_sigmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int;
}

pub fn prepare() {
    next::find_all();
}

/// It must be called before the program starts, since it cannot change another thread's mask.
pub fn use_stand_in() {
    let mut mask = only(&[]);
    // SAFETY: the mask is valid.
    unsafe {
        next::pthread_sigmask(SIG_BLOCK, ptr::null(), &mut mask);
        USES_STAND_IN.store(true, Relaxed);
        next::pthread_sigmask(SIG_SETMASK, &for_system(mask), ptr::null_mut());
    }
}

pub fn uses_stand_in() -> bool {
    USES_STAND_IN.load(Relaxed)
}

pub fn only(signals: &[c_int]) -> sigset_t {
    // SAFETY: zeroes are the empty set.
    let empty = unsafe { MaybeUninit::zeroed().assume_init() };
    signals.iter().fold(empty, |mask, signal| with(mask, *signal, true))
}

pub fn has(mask: &sigset_t, signal: c_int) -> bool {
    // SAFETY: the mask is valid.
    unsafe { libc::sigismember(mask, signal) == 1 }
}

pub fn with(mut mask: sigset_t, signal: c_int, is_in: bool) -> sigset_t {
    // SAFETY: the mask is valid.
    unsafe { if is_in { libc::sigaddset(&mut mask, signal) } else { libc::sigdelset(&mut mask, signal) } };
    mask
}

/// What the system gets in place of the program's `mask`.
pub fn for_system(mask: sigset_t) -> sigset_t {
    if uses_stand_in() { with(with(mask, STAND_IN, has(&mask, SIGSEGV)), SIGSEGV, false) } else { mask }
}

/// What the program gets in place of the system's `mask`.
pub fn for_program(mask: sigset_t) -> sigset_t {
    if uses_stand_in() && has(&mask, STAND_IN) { with(mask, SIGSEGV, true) } else { mask }
}

/// `pthread_sigmask`, as the program sees it.
///
/// # Safety
/// As for `pthread_sigmask`.
pub unsafe fn change(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the caller's promise.
    unsafe {
        if !uses_stand_in() {
            return next::pthread_sigmask(how, new, old);
        }
        // SIGSEGV itself is blocked while one that was sent is held back.
        let new = new.as_ref().map(|new| with(for_system(*new), SIGSEGV, how == SIG_UNBLOCK && has(new, SIGSEGV)));
        let error = next::pthread_sigmask(how, new.as_ref().map_or(ptr::null(), ptr::from_ref), old);
        if let Some(old) = old.as_mut().filter(|_| error == 0) {
            *old = for_program(*old);
        }
        error
    }
}

/// Keeps a SIGSEGV that was sent pending, from the end of its handler until the program unblocks it.
pub fn hold_back(context: &mut libc::ucontext_t) {
    // SAFETY: both masks are valid.
    unsafe {
        libc::sigaddset(&mut context.uc_sigmask, SIGSEGV);
        next::pthread_sigmask(SIG_BLOCK, &only(&[SIGSEGV]), ptr::null_mut());
        libc::raise(SIGSEGV);
    }
}
