//! The structures in shared memory: one [`Control`] for each process, and one [`ThreadRing`] for each thread.
//!
//! Either side may find any bits in them, so they hold atomics only.

use crate::checks;
use crate::marks::{Bank, LARGEST_PAGE, Marks};
use crate::ring::{Positions, Ring};
use crate::settings::Settings;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};

/// 2 MiB: room for several milliseconds of calls at the highest rate, which covers the collector's longest sleep.
const RING_WORDS: usize = 1 << 18;

/// The driver takes no longer path for a core dump.
pub const MAX_CORE_PATH_BYTES: usize = 1023;

/// Added to the path of a core dump, it names the pipe through which the driver is asked for one.
pub const CORE_PIPE_EXTENSION: &str = "pipe";

/// A structure that may be placed in shared memory.
///
/// # Safety
/// Every bit pattern must be a valid value, and every access must be atomic.
pub unsafe trait Shareable: Sync {
    /// The byte that announces one to the collector.
    const HANDSHAKE: u8;
}

/// A boolean that, unlike `AtomicBool`, survives any bit pattern.
#[repr(transparent)]
pub struct Flag(AtomicU8);

impl Flag {
    pub fn raise(&self) {
        self.0.store(1, Ordering::Release);
    }

    #[inline]
    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Acquire) == 1
    }
}

/// Up to `N` bytes, none of them 0.
#[repr(transparent)]
pub struct Text<const N: usize>([AtomicU8; N]);

impl<const N: usize> Text<N> {
    pub fn store(&self, text: &[u8]) {
        for (slot, byte) in self.0.iter().zip(text) {
            slot.store(*byte, Ordering::Relaxed);
        }
    }

    pub fn load(&self) -> Vec<u8> {
        self.0.iter().map(|byte| byte.load(Ordering::Relaxed)).take_while(|byte| *byte != 0).collect()
    }
}

/// Something that the shim could not hook or find out. [`Control::hook_failures`] is a set of these bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookFailure {
    /// Other threads were running when the library was loaded, so a static runtime could not be patched.
    ThreadsBeforeStart = 1,
    PatchFailed = 2,
    OutOfThunks = 4,
    /// On Windows, the driver had been initialized before its functions were patched.
    CudaBeforeStart = 8,
    /// A forked child could not join this process's collector.
    ChildNotTraced = 1 << 8,
    /// The collector did not answer in time, and the environment had lost its options.
    SettingsUnknown = 1 << 9,
    PythonUnsupported = 1 << 10,
    /// A forked child may have called a static runtime that has no hooks.
    ForkedWithStrippedRuntime = 1 << 11,
}

/// [`Settings`] in shared memory.
#[repr(C)]
pub struct SharedSettings {
    all_calls: Flag,
    no_pools: Flag,
    checks: AtomicU32,
    limits: [AtomicU64; checks::COUNT],
}

impl SharedSettings {
    pub fn store(&self, Settings { all_calls, no_pools, checks, limits }: Settings) {
        if all_calls {
            self.all_calls.raise();
        }
        if no_pools {
            self.no_pools.raise();
        }
        self.checks.store(checks, Ordering::Relaxed);
        self.limits.iter().zip(limits).for_each(|(shared, limit)| shared.store(limit, Ordering::Relaxed));
    }

    pub fn load(&self) -> Settings {
        Settings {
            all_calls: self.all_calls.is_raised(),
            no_pools: self.no_pools.is_raised(),
            checks: self.checks.load(Ordering::Relaxed),
            limits: self.limits.each_ref().map(|limit| limit.load(Ordering::Relaxed)),
        }
    }
}

#[repr(C)]
pub struct Control {
    // Written by the shim before it connects to the collector.
    /// The fingerprint stays first in every version.
    pub fingerprint: AtomicU64,
    /// The token tells this process from every other, as its pid does not.
    pub token: AtomicU64,
    /// The token of the process that this one was forked from, if that one had called CUDA; otherwise 0.
    pub parent_token: AtomicU64,
    /// The driver had been initialized before that fork.
    pub inherited_driver: Flag,

    // Written by the collector before it answers.
    pub settings: SharedSettings,
    pub core_path: Text<MAX_CORE_PATH_BYTES>,
    /// The collector raises this after it has written the settings and the path.
    pub admitted: Flag,

    // Written by the shim as it runs.
    pub hook_failures: AtomicU32,
    pub dropped: AtomicU64,
    /// How many failed assertions the driver has printed.
    pub failed_assertions: AtomicU64,
    /// Where the dump goes if it had to be set up before the collector gave `core_path`.
    pub fallback_core_path: Text<MAX_CORE_PATH_BYTES>,
    pub exit_code: AtomicU32,
    /// The last exit handler has run, and `exit_code` is set.
    pub exiting: Flag,
    /// The process has begun a test, so its descendants' calls belong to its tests.
    pub runs_tests: Flag,

    // Written by the collector as it runs.
    /// The heartbeat advances for as long as the collector is worth waiting for.
    pub heartbeat: AtomicU64,
    /// The report is out, and nothing reads the rings any more.
    pub closed: Flag,

    /// This puts the marks at the start of a page of any size. `repr(align)` could not, since it would also demand that
    /// alignment of the mapping, which has only that of the system's own pages.
    _rest_of_page: [AtomicU8; LARGEST_PAGE - align_of::<Marks>()],

    // Written by the device.
    pub marks: Marks,
}

const _: () = assert!(std::mem::offset_of!(Control, marks) == LARGEST_PAGE && size_of::<Bank>() == LARGEST_PAGE);

// SAFETY: only integers behind atomics.
unsafe impl Shareable for Control {
    const HANDSHAKE: u8 = b'P';
}

#[repr(C)]
pub struct ThreadRing {
    pub thread_id: AtomicU32,
    pub name: Text<16>,
    /// The thread has exited, after its last record.
    pub finished: Flag,
    positions: Positions,
    words: [AtomicU64; RING_WORDS],
}

// SAFETY: only integers behind atomics.
unsafe impl Shareable for ThreadRing {
    const HANDSHAKE: u8 = b'T';
}

impl ThreadRing {
    #[inline]
    pub fn ring(&self) -> Ring<'_> {
        Ring { positions: &self.positions, words: &self.words }
    }
}
