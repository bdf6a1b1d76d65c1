//! Exports `longjmp` and its kin, so that the collector does not take a thread for stuck in a call that it has left.

use crate::arch::jump_buffer;
use crate::capture::thread_state::ThreadState;
use crate::os::loader::hidden_function;
use libc::c_int;
use std::ffi::CStr;
use std::mem::transmute;
use std::sync::atomic::AtomicUsize;

type Jump = unsafe extern "C" fn(*const u64, c_int) -> !;

macro_rules! define_jumps {
    ($($function:ident = $name:literal,)*) => {
        static NEXT: [(AtomicUsize, &CStr); [$($name),*].len()] = [$((AtomicUsize::new(0), $name)),*];

        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $function(buffer: *const u64, value: c_int) -> ! {
                // SAFETY: these are the caller's own arguments.
                unsafe { jump($name, buffer, value) }
            }
        )*
    };
}

define_jumps! {
    longjmp = c"longjmp",
    _longjmp = c"_longjmp",
    siglongjmp = c"siglongjmp",
    __longjmp_chk = c"__longjmp_chk",
}

/// Finds the functions that the exports hide, so that a signal handler never has to.
pub fn prepare() {
    for (cell, name) in &NEXT {
        hidden_function(cell, name);
    }
}

/// # Safety
/// As for the function of that name.
unsafe fn jump(name: &CStr, buffer: *const u64, value: c_int) -> ! {
    // SAFETY: the caller's promise.
    let (thread, target) = (ThreadState::get(), unsafe { jump_buffer::stack_pointer(buffer) });
    // Most jumps are on threads that are in no call, and must not start a recorder.
    if thread.with_warm_recorder(|recorder| recorder.leaves_all_calls_at(target)) == Some(true) {
        thread.with_recorder(false, |recorder| recorder.leave_all_calls());
    }
    let (cell, _) = NEXT.iter().find(|(_, known)| *known == name).expect("the macro lists every name");
    // SAFETY: that is the hidden function's signature, and no frame of ours has anything to drop.
    unsafe { transmute::<usize, Jump>(hidden_function(cell, name))(buffer, value) }
}
