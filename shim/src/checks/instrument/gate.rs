//! Keeps one thread's launch apart from another's patching and unpatching.
//!
//! Whether a launch needs data for the patch is decided before the driver picks its code, and unpatching frees code that
//! a launch may just have picked.
//!
//! This is no lock, because it is held across the program's own call, which may be left by `longjmp` or wait for another
//! thread's launch. No wait here lasts for ever: after one has run out, the gate is *broken*, and nobody waits again.

use crate::os;
use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Contexts beyond this many share the last gate.
const GATES: usize = 64;

/// Each context has its own gate, since the kernels of different GPUs often wait for each other.
pub struct Gates([Gate; GATES]);

#[derive(Default)]
pub struct Gate {
    context: AtomicU64,
    /// How many threads are launching.
    inside: AtomicU32,
    is_closed: AtomicBool,
    is_broken: AtomicBool,
}

thread_local! {
    static ENTERED: Cell<Option<&'static Gate>> = const { Cell::new(None) };
}

impl Gates {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| Gate::default()))
    }

    #[inline]
    pub fn of(&self, context: u64) -> &Gate {
        let is_its = |gate: &&Gate| {
            let _ = gate.context.fetch_update(Relaxed, Relaxed, |owner| (owner == 0).then_some(context));
            gate.context.load(Relaxed) == context
        };
        self.0.iter().find(is_its).unwrap_or(&self.0[GATES - 1])
    }
}

/// Ends the thread's launch, if it is in one.
#[inline]
pub fn leave() {
    if let Some(gate) = ENTERED.take() {
        gate.inside.fetch_sub(1, SeqCst);
    }
}

impl Gate {
    /// Begins a launch.
    #[inline]
    pub fn enter(&'static self) {
        leave();
        self.count_in();
        while self.is_closed.load(SeqCst) && !self.is_broken() {
            leave();
            self.wait_until(|| !self.is_closed.load(SeqCst));
            self.count_in();
        }
    }

    /// Runs `work` while no other thread launches, unless the gate is broken.
    ///
    /// If this thread is launching, another may get its turn before `work`, but none between `work` and that launch's end.
    pub fn alone<T>(&'static self, work: impl FnOnce() -> T) -> T {
        struct Reopen(&'static Gate);
        impl Drop for Reopen {
            fn drop(&mut self) {
                self.0.is_closed.store(false, SeqCst);
            }
        }
        let entered = ENTERED.get();
        leave();
        self.wait_until(|| !self.is_closed.swap(true, SeqCst));
        os::interruptions::while_holding(Reopen(self), || {
            self.wait_until(|| self.inside.load(SeqCst) == 0);
            entered.inspect(|gate| gate.count_in());
            work()
        })
    }

    /// Once the gate is broken, other threads may be launching at any time.
    pub fn is_broken(&self) -> bool {
        self.is_broken.load(SeqCst)
    }

    /// Waits, and breaks the gate if that takes too long.
    #[cold]
    pub fn wait_until(&self, is_done: impl Fn() -> bool) {
        let start = Instant::now();
        while !self.is_broken() && !is_done() {
            os::thread::pause();
            self.is_broken.fetch_or(start.elapsed() > LONGEST_WAIT, SeqCst);
        }
    }

    #[inline]
    fn count_in(&'static self) {
        self.inside.fetch_add(1, SeqCst);
        ENTERED.set(Some(self));
    }
}
