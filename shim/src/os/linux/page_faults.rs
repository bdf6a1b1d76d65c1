//! Protects pages, and takes the faults on them. Every other SIGSEGV goes where the program wants it.
//!
//! From the first protection on, the real action is ours, and [`signal_action`] keeps the program's own.

use super::{signal_action, signal_mask, thread};
use crate::arch::signal_context;
use crate::arch::unwind_rule::Registers;
use libc::{SIG_DFL, SIG_IGN, SIGSEGV, c_int, c_void, siginfo_t, ucontext_t};
use std::mem::transmute;
use std::ops::Range;
use std::sync::OnceLock;

const SEGV_ACCERR: c_int = 2;

pub struct Handler {
    /// Whether an address may be in a protected page. It gets very little stack.
    pub covers: fn(u64) -> bool,
    /// Gets the address and the interrupted frame. Returns whether the access should be tried again.
    pub handle: fn(u64, Registers) -> bool,
    /// Runs in each forked child.
    pub after_fork: extern "C" fn(),
}

static HANDLER: OnceLock<Handler> = OnceLock::new();

/// `pages` must be readable and writable. Only the first `handler` counts.
pub fn protect(pages: Range<u64>, handler: Handler) -> bool {
    HANDLER.get_or_init(|| {
        // SAFETY: the library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(handler.after_fork)) };
        handler
    });
    signal_action::take_over(on_signal as *const () as usize) && set_protection(pages, libc::PROT_NONE)
}

pub fn unprotect(pages: Range<u64>) {
    set_protection(pages, libc::PROT_READ | libc::PROT_WRITE);
}

fn set_protection(pages: Range<u64>, protection: c_int) -> bool {
    // SAFETY: an access to a protected page comes to `on_signal`, and is then tried again.
    unsafe { libc::mprotect(pages.start as *mut c_void, (pages.end - pages.start) as usize, protection) == 0 }
}

unsafe extern "C-unwind" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut ucontext_t) {
    // SAFETY: the system has filled in both.
    let (code, address, frame) =
        unsafe { ((*info).si_code, (*info).si_addr() as u64, signal_context::frame(&*context)) };
    // A jump into such a page would fault again for ever.
    if code == SEGV_ACCERR && address != frame.return_address - 1 && is_ours(address, frame) {
        return;
    }
    // SAFETY: as above.
    let is_blocked = signal_mask::has(&signal_mask::for_program(unsafe { (*context).uc_sigmask }), SIGSEGV);
    let was_sent = code <= 0;
    if is_blocked && was_sent {
        // SAFETY: as above.
        return signal_mask::hold_back(unsafe { &mut *context });
    }
    match if is_blocked { SIG_DFL } else { signal_action::take_for_delivery().sa_sigaction } {
        SIG_IGN if was_sent => {}
        // A real fault comes again after the return, and one that was sent is sent again.
        SIG_DFL | SIG_IGN => {
            signal_action::restore_default();
            if was_sent {
                // SAFETY: it has no preconditions.
                unsafe { libc::raise(signal) };
            }
        }
        // SAFETY: a handler without `SA_SIGINFO` ignores the other two arguments.
        handler => unsafe {
            transmute::<usize, unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut ucontext_t)>(handler)(
                signal, info, context,
            );
        },
    }
}

fn is_ours(address: u64, frame: Registers) -> bool {
    let Some(handler) = HANDLER.get().filter(|handler| (handler.covers)(address)) else { return false };
    let mut is_ours = false;
    // SAFETY: the location is this thread's, and so is the frame. A signal stack is too small for the handler.
    thread::with_signals_blocked(|| unsafe {
        let errno = *libc::__errno_location();
        run_on_stack_of(frame, &mut || is_ours = (handler.handle)(address, frame));
        *libc::__errno_location() = errno;
    });
    is_ours
}

/// Runs `work` on the stack of `interrupted`, unless this handler is on that stack already.
///
/// # Safety
/// `interrupted` must be what this thread's signal has interrupted, and other signals must be blocked.
unsafe fn run_on_stack_of(interrupted: Registers, mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    let mut stack = std::mem::MaybeUninit::<libc::stack_t>::zeroed();
    // SAFETY: zeroes are a valid value. Nothing below the red zone is in use while the handler is on another stack.
    unsafe {
        libc::sigaltstack(std::ptr::null(), stack.as_mut_ptr());
        let libc::stack_t { ss_sp, ss_size, ss_flags } = stack.assume_init();
        let was_on_it = (ss_sp.addr()..ss_sp.addr() + ss_size).contains(&interrupted.stack_pointer);
        if ss_flags & libc::SS_ONSTACK == 0 || was_on_it {
            return work();
        }
        signal_context::call_on_stack(&mut work, (interrupted.stack_pointer - signal_context::RED_ZONE) & !15, run);
    }
}
