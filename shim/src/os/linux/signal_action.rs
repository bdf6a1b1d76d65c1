//! Puts a handler of ours in place of the program's action for SIGSEGV, and keeps that action for the program to read and
//! change.

use super::interruptions::DeferredSignals;
use super::loader::{hidden_function, hidden_functions};
use super::{fork, signal_mask, thread};
use libc::{SA_NODEFER, SA_RESETHAND, SA_SIGINFO, SIG_DFL, SIGSEGV, c_int, sigaction as Action};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

hidden_functions! {
    fn sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int;
}

/// The program's action. A change goes into the other copy, so that a fork never finds the current one half written.
struct Kept {
    copies: UnsafeCell<[MaybeUninit<Action>; 2]>,
    current: AtomicUsize,
}

// SAFETY: the copies are used only through `Lock`.
unsafe impl Sync for Kept {}

static KEPT: Kept = Kept { copies: UnsafeCell::new([MaybeUninit::zeroed(); 2]), current: AtomicUsize::new(0) };
/// The address of our handler, or 0 until [`take_over`].
static OWN_HANDLER: AtomicUsize = AtomicUsize::new(0);

/// The lock on the kept action. A forked child finds it free, whoever held it.
struct Lock {
    is_held: &'static AtomicU32,
    _signals: DeferredSignals,
}

impl Lock {
    /// `None` in a process that has never called CUDA, and so has not taken over.
    fn take() -> Option<Self> {
        let (is_held, _signals) = (&fork::existing_state()?.action_lock, DeferredSignals::begin());
        while is_held.swap(1, Acquire) != 0 {
            thread::pause();
        }
        Some(Self { is_held, _signals })
    }

    fn kept(&self) -> Action {
        // SAFETY: the lock is held, and zeroes are the default action.
        unsafe { (*KEPT.copies.get())[KEPT.current.load(Relaxed)].assume_init() }
    }

    fn keep(&self, action: Action) {
        let other = 1 - KEPT.current.load(Relaxed);
        // SAFETY: the lock is held.
        unsafe { (*KEPT.copies.get())[other].write(action) };
        KEPT.current.store(other, Release);
    }

    /// With the program's own mask and flags, the system prepares the thread as it would for the program's handler.
    fn install_in_place_of(&self, program: Action) {
        self.keep(program);
        let blocks_itself = program.sa_flags & SA_NODEFER == 0 || signal_mask::has(&program.sa_mask, SIGSEGV);
        let sa_mask = signal_mask::for_system(signal_mask::with(program.sa_mask, SIGSEGV, blocks_itself));
        let sa_flags = program.sa_flags & !SA_RESETHAND | SA_SIGINFO | SA_NODEFER;
        let ours = Action { sa_sigaction: OWN_HANDLER.load(Relaxed), sa_mask, sa_flags, ..program };
        // SAFETY: the action is valid.
        unsafe { next::sigaction(SIGSEGV, &ours, ptr::null_mut()) };
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.is_held.store(0, Release);
    }
}

pub fn prepare() {
    next::find_all();
}

pub fn default_action() -> Action {
    // SAFETY: zeroes are the default action.
    unsafe { MaybeUninit::zeroed().assume_init() }
}

/// The system's action for SIGSEGV, unless that is ours.
fn foreign_action() -> Option<Action> {
    let mut action = default_action();
    // SAFETY: the action is valid.
    unsafe { next::sigaction(SIGSEGV, ptr::null(), &mut action) };
    let is_ours = action.sa_sigaction != SIG_DFL && action.sa_sigaction == OWN_HANDLER.load(Relaxed);
    (!is_ours).then(|| Action { sa_mask: signal_mask::for_program(action.sa_mask), ..action })
}

/// Installs `handler`. It is called again for each use, since a raw system call may have replaced it.
pub fn take_over(handler: usize) -> bool {
    let Some(lock) = Lock::take() else { return false };
    OWN_HANDLER.store(handler, Relaxed);
    foreign_action().into_iter().for_each(|action| lock.install_in_place_of(action));
    true
}

pub fn has_taken_over() -> bool {
    OWN_HANDLER.load(Relaxed) != 0
}

/// `sigaction`, as the program sees it.
///
/// # Safety
/// As for `sigaction`.
pub unsafe fn change(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: the caller's promise. The program's memory is not touched under the lock, since that may fault.
    unsafe {
        if !signal_mask::uses_stand_in() && signal != SIGSEGV {
            return next::sigaction(signal, new, old);
        }
        let (new, mut before) = (new.as_ref().copied(), default_action());
        let lock = (signal == SIGSEGV).then(Lock::take).flatten();
        let kept = lock.as_ref().filter(|_| has_taken_over() && foreign_action().is_none()).map(Lock::kept);
        match (&lock, new) {
            // A `vfork` child shares the kept action with its parent, but has actions of its own in the system.
            (Some(lock), Some(new)) if kept.is_some() && !fork::is_vfork_child() => lock.install_in_place_of(new),
            _ => {
                let new = new.map(|new| Action { sa_mask: signal_mask::for_system(new.sa_mask), ..new });
                if next::sigaction(signal, new.as_ref().map_or(ptr::null(), ptr::from_ref), &mut before) != 0 {
                    return -1;
                }
            }
        }
        drop(lock);
        if !old.is_null() {
            old.write(kept.unwrap_or(Action { sa_mask: signal_mask::for_program(before.sa_mask), ..before }));
        }
    }
    0
}

/// The program's action, for a signal that is about to be delivered to it.
pub fn take_for_delivery() -> Action {
    let Some(lock) = Lock::take() else { return default_action() };
    let action = lock.kept();
    if action.sa_flags & SA_RESETHAND != 0 && !fork::is_vfork_child() {
        lock.keep(Action { sa_sigaction: SIG_DFL, ..action });
    }
    action
}

/// Lets the next SIGSEGV end the process.
pub fn restore_default() {
    // SAFETY: the action is valid.
    unsafe { next::sigaction(SIGSEGV, &default_action(), ptr::null_mut()) };
}
