//! Gives each thread its recorder, from its first call until it exits.

use super::block_request::BlockRequest;
use super::recorder::Recorder;
use crate::os::interruptions::without_cancellation;
use crate::record::session;
use crate::record::shield::{shielded, shielded_at};
use crate::stack::cells;
use crate::{arch, os};
use cutrace_wire::message::Message;
use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

/// What a hook needs of its thread, found with one lookup. It starts as zeroes.
pub struct ThreadState {
    recorder: Cell<*mut Recorder>,
    /// While the thread is inside our own work, the stack pointer at which that began. Otherwise 0.
    busy_at: Cell<usize>,
    errno: Cell<*mut c_int>,
    has_checks: Cell<bool>,
    ignores_answers: Cell<bool>,
    #[cfg_attr(windows, allow(dead_code))]
    pub block_request: Cell<BlockRequest>,
}

impl ThreadState {
    #[inline(always)]
    pub fn get() -> &'static Self {
        const { assert!(size_of::<Self>() <= os::thread::LOCAL_BYTES) };
        // SAFETY: zeroes are a valid value, the block lasts as long as its thread, and a `Cell` cannot be shared with another.
        unsafe { &*os::thread::local_block().cast() }
    }

    /// The thread is exiting. A later call starts afresh.
    fn finish() {
        let thread = Self::get();
        if thread.is_busy() {
            return thread.abandon_recorder();
        }
        let recorder = thread.recorder.replace(ptr::null_mut());
        if !recorder.is_null() {
            // SAFETY: it came from `start`, and nothing else refers to it.
            drop(unsafe { Box::from_raw(recorder) });
        }
    }

    #[inline(always)]
    pub fn is_busy(&self) -> bool {
        self.busy_at.get() != 0
    }

    /// A call from `caller_stack_pointer` has found the thread busy. Either a signal handler has interrupted our work, or one has
    /// jumped out of it, and the work will never end. In that case the thread starts afresh.
    #[cold]
    #[inline(never)]
    pub fn recover_from_jump(&self, caller_stack_pointer: usize) {
        if shielded(|| os::unwind::is_in_own_frame(self.busy_at.get(), caller_stack_pointer)) == Some(false) {
            self.abandon_recorder();
        }
    }

    /// It may be half changed, so it is never freed.
    fn abandon_recorder(&self) {
        // SAFETY: the pointer is null or this thread's own box.
        match unsafe { self.recorder.replace(ptr::null_mut()).as_ref() } {
            Some(recorder) => recorder.abandon(),
            None => session::count_lost_record(),
        }
        self.busy_at.set(0);
    }

    /// Keeps a signal handler from using the recorder during `work`.
    #[inline(always)]
    fn while_busy<T>(&self, work: impl FnOnce() -> T) -> T {
        self.busy_at.set(arch::stack_pointer());
        compiler_fence(SeqCst);
        let result = work();
        compiler_fence(SeqCst);
        self.busy_at.set(0);
        result
    }

    /// Whether any check was asked for, as of the last [`Self::with_recorder`]. Our own work is not subject to them.
    #[inline(always)]
    pub fn has_checks(&self) -> bool {
        self.has_checks.get() && !self.is_busy()
    }

    /// Whether a query of the driver is known to be of no interest unless it fails.
    #[inline(always)]
    pub fn ignores_answers(&self) -> bool {
        self.ignores_answers.get()
    }

    /// Runs `work` on this thread's recorder, if that is ready. The work must neither panic nor call the system.
    #[inline(always)]
    pub fn with_warm_recorder<T>(&self, work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
        if self.is_busy() {
            return None;
        }
        // SAFETY: the pointer is null or this thread's own box, and being busy keeps it from being used twice at once.
        self.while_busy(|| unsafe { self.recorder.get().as_mut() }.filter(|recorder| recorder.is_current()).map(work))
    }

    /// Runs `work` on this thread's recorder, unless the process is not being traced.
    #[inline(always)]
    pub fn with_recorder<T>(&self, is_query: bool, work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
        if self.is_busy() {
            // A signal handler called CUDA, or one of our own questions came back to us through a wrapper library.
            if let Some(session) = session::existing().filter(|_| !is_query) {
                session.count_lost_record();
            }
            return None;
        }
        if self.errno.get().is_null() {
            self.errno.set(os::errno_location());
        }
        let record = || {
            // SAFETY: the pointer is null or this thread's own box, and being busy keeps it from being used twice at once.
            if !unsafe { self.recorder.get().as_ref() }.is_some_and(Recorder::is_current) {
                // One from before a fork is left as it is.
                self.has_checks.set(false);
                self.recorder.set(start()?);
                let settings = session::existing()?.settings;
                self.has_checks.set(settings.checks != 0);
                self.ignores_answers.set(!settings.needs_answers());
            }
            // SAFETY: as above.
            Some(work(unsafe { &mut *self.recorder.get() }))
        };
        self.while_busy(|| {
            // SAFETY: the location is this thread's.
            unsafe { shielded_at(self.errno.get(), record) }.unwrap_or_else(|| {
                // After a panic, the thread may know a stack or a kernel that the collector was never told of.
                // SAFETY: as above.
                unsafe { self.recorder.get().as_mut() }?.forget_definitions();
                None
            })
        })
    }
}

/// Records `message` on this thread.
pub fn send(message: Message) {
    ThreadState::get().with_recorder(false, |recorder| recorder.message(&message));
}

#[cold]
fn start() -> Option<*mut Recorder> {
    let recorder = without_cancellation(|| session::attach().map(|session| Box::new(Recorder::new(session))))?;
    os::thread::at_exit(ThreadState::finish);
    let _ = cells::SEND_BACKLOG.set(|| _ = ThreadState::get().with_recorder(true, Recorder::send_backlog));
    Some(Box::into_raw(recorder))
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;
    use std::io::Write;
    use std::sync::atomic::Ordering::Relaxed;

    /// Accepts every connection, and never reads a ring.
    fn start_collector() {
        let (listener, name) = cutrace_wire::os::listen().unwrap();
        os::connection::use_collector(name);
        std::thread::spawn(move || {
            let mut open = Vec::new();
            for mut socket in listener.incoming().flatten() {
                // A thread hangs up without waiting for the answer.
                let _ = socket.write_all(&[0]);
                open.push(socket);
            }
        });
    }

    #[test]
    fn a_panic_counts_as_a_lost_record_and_the_thread_goes_on_recording() {
        start_collector();
        let lost = || session::existing().unwrap().control.dropped.load(Relaxed);
        let record = |panics: bool| ThreadState::get().with_recorder(false, |_| assert!(!panics));
        assert_eq!(shielded(|| panic!("before there is a session")), None::<()>);
        assert_eq!((record(false), lost()), (Some(()), 1));
        assert_eq!((record(true), lost()), (None, 2));
        assert_eq!((record(false), lost()), (Some(()), 2));
    }
}
