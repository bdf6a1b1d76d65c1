//! Gives each thread its recorder, from its first call until it exits.

use super::{errno_location, session, shielded_at};
use crate::checks::Checks;
use crate::recorder::Recorder;
use libc::{c_int, c_void, pthread_key_t};
use std::arch::{asm, global_asm};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;
use std::sync::OnceLock;

/// The thread is inside our own work.
const BUSY: *mut Recorder = ptr::dangling_mut();

/// What a hook needs of its thread, found with one lookup.
pub struct Local {
    recorder: Cell<*mut Recorder>,
    errno: Cell<*mut c_int>,
    checks: Cell<Option<&'static Checks>>,
}

// A zeroed `Local` at a fixed distance from each thread's pointer. `thread_local!` would go through the loader on every
// call, and slowly in a program that has loaded many libraries. It has no destructor, so it still works in others'.
global_asm!(
    ".pushsection .tbss, \"awT\", @nobits",
    ".balign 32",
    ".hidden cutrace_local",
    ".globl cutrace_local",
    "cutrace_local: .zero {size}",
    ".popsection",
    size = const size_of::<Local>(),
);

pub fn id() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

impl Local {
    #[inline(always)]
    pub fn get() -> &'static Self {
        let address: *const Self;
        // SAFETY: zeroes are a valid `Local`, it lasts as long as its thread, and a reference cannot be sent to another.
        let local = unsafe {
            asm!("mov {0}, fs:0", "add {0}, [rip + cutrace_local@GOTTPOFF]", out(reg) address, options(nostack, pure, readonly));
            &*address
        };
        if local.errno.get().is_null() {
            local.errno.set(errno_location());
        }
        local
    }

    /// Those that were asked for, as of the last [`Self::with_recorder`]. Our own work is not subject to them.
    #[inline(always)]
    pub fn checks(&self) -> Option<&'static Checks> {
        self.checks.get().filter(|_| self.recorder.get() != BUSY)
    }

    /// Runs `work` on this thread's recorder, unless the process is not being traced.
    #[inline(always)]
    pub fn with_recorder<T>(&self, is_query: bool, work: impl FnOnce(&mut Recorder) -> Option<T>) -> Option<T> {
        let mut recorder = self.recorder.replace(BUSY);
        if recorder == BUSY {
            // A signal handler called CUDA, or one of our own questions came back to us through a wrapper library.
            session::existing().filter(|_| !is_query).inspect(|session| session.count_lost_record());
            return None;
        }
        let result = shielded_at(self.errno.get(), || {
            // SAFETY: the pointer is null or this thread's own box, and `BUSY` keeps it from being used twice at once.
            if !unsafe { recorder.as_ref() }.is_some_and(Recorder::is_current) {
                // One from before a fork is left as it is.
                self.checks.set(None);
                recorder = start()?;
                self.checks.set(session::existing()?.checks.as_ref());
            }
            // SAFETY: as above.
            work(unsafe { &mut *recorder })
        });
        self.recorder.set(recorder);
        result
    }
}

#[cold]
fn start() -> Option<*mut Recorder> {
    let recorder = Box::into_raw(Box::new(Recorder::new(session::attach()?)));
    if let Some(key) = exit_key() {
        // SAFETY: the key exists. Its value only has to be other than null for its destructor to run.
        unsafe { libc::pthread_setspecific(key, recorder.cast()) };
    }
    Some(recorder)
}

/// A key's destructor runs after those of C++ thread-locals, and again if a later one calls CUDA.
pub fn exit_key() -> Option<pthread_key_t> {
    unsafe extern "C" fn finish(_: *mut c_void) {
        let recorder = Local::get().recorder.replace(ptr::null_mut());
        if !recorder.is_null() && recorder != BUSY {
            // SAFETY: it came from `start`, and nothing else refers to it.
            drop(unsafe { Box::from_raw(recorder) });
        }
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
