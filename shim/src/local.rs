//! Gives each thread its recorder, from its first call until it exits.

use crate::checks::Checks;
use crate::recorder::Recorder;
use crate::{os, session};
use std::cell::Cell;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

/// The thread is inside our own work. Every real address is higher.
const BUSY: *mut Recorder = ptr::dangling_mut();

/// What a hook needs of its thread, found with one lookup. It starts as zeroes.
#[derive(Default)]
pub struct Local {
    recorder: Cell<*mut Recorder>,
    errno: Cell<*mut c_int>,
    checks: Cell<Option<&'static Checks>>,
}

/// Runs our own work so that the program notices nothing: the system's last error is kept, and a panic ends as `None`.
pub fn shielded<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    shielded_at(os::errno_location(), work)
}

#[inline(always)]
fn shielded_at<T>(errno: *mut c_int, work: impl FnOnce() -> Option<T>) -> Option<T> {
    // SAFETY: the location is this thread's, and stays valid for as long as the thread.
    let before = unsafe { *errno };
    let result = catch_unwind(AssertUnwindSafe(work));
    // SAFETY: as above.
    unsafe { *errno = before };
    result.ok().flatten()
}

impl Local {
    #[inline(always)]
    pub fn get() -> &'static Self {
        os::thread::local()
    }

    /// The thread is exiting. A later call starts afresh.
    pub fn finish(&self) {
        let recorder = self.recorder.replace(ptr::null_mut());
        if !recorder.is_null() && recorder != BUSY {
            // SAFETY: it came from `start`, and nothing else refers to it.
            drop(unsafe { Box::from_raw(recorder) });
        }
    }

    /// Those that were asked for, as of the last [`Self::with_recorder`]. Our own work is not subject to them.
    #[inline(always)]
    pub fn checks(&self) -> Option<&'static Checks> {
        self.checks.get().filter(|_| self.recorder.get() != BUSY)
    }

    /// Runs `work` on this thread's recorder, if that is ready. The work must neither panic nor call the system.
    #[inline(always)]
    pub fn with_warm_recorder<T>(&self, work: impl FnOnce(&mut Recorder) -> Option<T>) -> Option<T> {
        let recorder = Some(self.recorder.get()).filter(|recorder| *recorder > BUSY)?;
        self.recorder.set(BUSY);
        compiler_fence(SeqCst);
        // SAFETY: the pointer is this thread's own box, and `BUSY` keeps a signal handler from using it too.
        let result = Some(unsafe { &mut *recorder }).filter(|recorder| recorder.is_current()).and_then(work);
        compiler_fence(SeqCst);
        self.recorder.set(recorder);
        result
    }

    /// Runs `work` on this thread's recorder, unless the process is not being traced.
    #[inline(always)]
    pub fn with_recorder<T>(&self, is_query: bool, work: impl FnOnce(&mut Recorder) -> Option<T>) -> Option<T> {
        let mut recorder = self.recorder.replace(BUSY);
        if recorder == BUSY {
            // A signal handler called CUDA, or one of our own questions came back to us through a wrapper library.
            if let Some(session) = session::existing().filter(|_| !is_query) {
                session.count_lost_record();
            }
            return None;
        }
        if self.errno.get().is_null() {
            self.errno.set(os::errno_location());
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
    let recorder = Box::new(Recorder::new(session::attach()?));
    os::thread::finish_at_exit();
    Some(Box::into_raw(recorder))
}
