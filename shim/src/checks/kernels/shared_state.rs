//! What the hooks and the Sanitizer API's callbacks both use.
//!
//! A callback runs under the driver's locks. So none of these locks is ever held across a call to the driver.

use super::news::{Backlog, News};
use super::past_sample::PastSample;
use super::sanitizer::Sanitizer;
use super::selection::Selection;
use cutrace_wire::kernel_check::Coverage;
use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub struct SharedState {
    pub sanitizer: Sanitizer,
    /// To be cleared when the program is no longer warm, and when a module is patched or unloaded.
    pub past_sample: PastSample,
    selection: Mutex<Selection>,
    backlog: Mutex<Backlog>,
    /// The backlog has yet to be told of an `AllWritten`.
    is_all_written: AtomicBool,
}

/// What a thread's hook and the callbacks inside its call tell each other.
#[derive(Clone, Copy, Default)]
pub struct CurrentCall {
    /// For the patch, or 0.
    pub launch_data: u64,
    /// Those of a kernel's launch.
    pub context: u64,
    pub module: Option<u64>,
    /// The kernel that is being launched has no patch to be given data.
    pub is_unpatched: bool,
    /// How many kernels it has launched, by their `Coverage`.
    pub kernels: [u32; Coverage::ALL.len()],
    /// What becomes of those that are meant to be checked.
    pub outlook: Option<Coverage>,
    /// Its kernel may write memory without the patch seeing that.
    pub writes_unseen: bool,
}

thread_local! {
    pub static CURRENT: Cell<CurrentCall> = Cell::default();
    /// The thread's calls and callbacks are the check's own doing.
    pub static IS_OWN_WORK: Cell<bool> = const { Cell::new(false) };
}

impl CurrentCall {
    pub fn update(change: impl FnOnce(&mut Self)) {
        let mut current = CURRENT.get();
        change(&mut current);
        CURRENT.set(current);
    }
}

pub fn as_own_work<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_OWN_WORK.set(self.0);
        }
    }
    crate::os::interruptions::while_holding(Restore(IS_OWN_WORK.replace(true)), work)
}

impl SharedState {
    pub fn new(sanitizer: Sanitizer, selection: Selection) -> Self {
        Self {
            sanitizer,
            past_sample: PastSample::new(),
            selection: Mutex::new(selection),
            backlog: Mutex::default(),
            is_all_written: false.into(),
        }
    }

    /// Deferring signals would cost two system calls for each launch.
    pub fn selection(&self) -> MutexGuard<'_, Selection> {
        self.selection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The same goes for each of a pool's blocks.
    pub fn backlog(&self) -> MutexGuard<'_, Backlog> {
        let mut backlog = self.backlog.lock().unwrap_or_else(PoisonError::into_inner);
        if self.is_all_written.load(Relaxed) {
            self.is_all_written.store(false, Relaxed);
            backlog.add(News::AllWritten);
        }
        backlog
    }

    pub fn tell(&self, news: News) {
        let mut backlog = self.backlog();
        backlog.add(news);
        if backlog.is_full() {
            // Only a launch that is not in that set empties the backlog.
            self.past_sample.clear();
        }
    }

    /// Tells [`News::AllWritten`] without the lock.
    pub fn tell_all_written(&self) {
        self.is_all_written.store(true, Relaxed);
    }
}
