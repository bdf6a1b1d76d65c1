//! Keeps `fork` from copying the process while the shim holds the loader's lock.
//!
//! glibc does not reset the lock of `dl_iterate_phdr` in a child. If another thread held it at the fork, the child hangs at
//! its first `dlopen` or CUDA call. So `fork` waits for the shim, and if it has to give up, the child frees the lock.

use super::interruptions::DeferredSignals;
use super::thread::pause;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// Each side gives up after this, because the other may be waiting for a lock that it holds, such as the allocator's.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// The address of the loader's lock, or 0.
static LOCK: AtomicUsize = AtomicUsize::new(0);

/// How many threads are in a [`NoFork`] section, and how many are forking.
static SECTIONS: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);
/// The thread that began to fork last. The program's own fork handlers run on it, and may call into the shim.
static FORKING_THREAD: AtomicUsize = AtomicUsize::new(0);

/// While one exists, `fork` waits. So do this thread's signal handlers, which might jump away with the lock held.
pub struct NoFork {
    _signals: DeferredSignals,
}

impl NoFork {
    pub fn begin() -> Self {
        let start = Instant::now();
        loop {
            let section = Self { _signals: DeferredSignals::begin() };
            SECTIONS.fetch_add(1, SeqCst);
            if FORKS.load(SeqCst) == 0 || FORKING_THREAD.load(SeqCst) == this_thread() || start.elapsed() > LONGEST_WAIT
            {
                return section;
            }
            drop(section);
            pause();
        }
    }
}

impl Drop for NoFork {
    fn drop(&mut self) {
        // A forked child starts from 0, even if its thread was in a section.
        let _ = SECTIONS.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    }
}

fn this_thread() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

pub fn install_fork_handlers(lock: Option<usize>) {
    extern "C" fn before() {
        FORKING_THREAD.store(this_thread(), SeqCst);
        FORKS.fetch_add(1, SeqCst);
        let start = Instant::now();
        while SECTIONS.load(SeqCst) != 0 && start.elapsed() < LONGEST_WAIT {
            pause();
        }
    }
    extern "C" fn in_parent() {
        FORKS.fetch_sub(1, SeqCst);
    }
    extern "C" fn in_child() {
        FORKS.store(0, SeqCst);
        let lock = LOCK.load(SeqCst) as *mut libc::pthread_mutex_t;
        if SECTIONS.swap(0, SeqCst) != 0 && !lock.is_null() {
            // SAFETY: no other thread is left, and the shim only reads the list that the lock guards.
            unsafe { lock.write(libc::PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP) };
        }
    }
    LOCK.store(lock.unwrap_or(0), SeqCst);
    // SAFETY: the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
