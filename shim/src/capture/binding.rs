//! Pairs each hook with the real function behind it. A process can hold several runtimes, so one call may have many.

use super::plan::Plan;
use crate::cuda::driver::Driver;
use crate::record::session;
use cutrace_wire::api::{Api, Layer};
use cutrace_wire::shared::HookFailure;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize, fence};

/// Room for the driver, the libraries and about fifteen runtimes.
pub const SLOTS: usize = 8192;

#[repr(C, align(128))]
pub struct Binding {
    pub api: &'static Api,
    pub target: usize,
    /// The driver that `target` belongs to, for a driver call.
    pub driver: Option<&'static Driver>,
    pub plan: Plan,
    /// Where the function is in its module. `target` may be a trampoline.
    pub origin: usize,
}

/// A position in the table of bindings, and so the number of a thunk.
#[derive(Clone, Copy, PartialEq)]
pub struct Slot(pub u16);

// Entries are added without a lock and never freed: a lock could be held across a fork.
static TABLE: [AtomicPtr<Binding>; SLOTS] = [const { AtomicPtr::new(ptr::null_mut()) }; SLOTS];
static USED: AtomicUsize = AtomicUsize::new(0);

impl Binding {
    /// `driver` is asked only for a driver call.
    pub fn new(api: &'static Api, target: usize, driver: impl FnOnce() -> Option<&'static Driver>) -> Self {
        let driver = (api.layer == Layer::Driver).then(driver).flatten();
        Self { api, target, driver, plan: Plan::new(api), origin: target }
    }
}

impl Slot {
    pub fn reserve() -> Option<Self> {
        let taken = USED.fetch_update(AcqRel, Acquire, |used| (used < SLOTS).then_some(used + 1));
        taken.inspect_err(|_| session::note_hook_failure(HookFailure::OutOfThunks)).ok().map(|slot| Self(slot as u16))
    }

    pub fn fill(self, binding: Binding) {
        TABLE[usize::from(self.0)].store(Box::into_raw(Box::new(binding)), Release);
        // The program may hand the thunk's address to another thread with a plain store.
        fence(Release);
    }

    #[inline]
    pub fn binding(self) -> Option<&'static Binding> {
        // SAFETY: an entry is null, or a box that is never freed.
        unsafe { TABLE.get(usize::from(self.0))?.load(Acquire).as_ref() }
    }
}

pub fn all() -> impl Iterator<Item = (Slot, &'static Binding)> {
    (0..USED.load(Acquire)).map(|at| Slot(at as u16)).filter_map(|slot| Some((slot, slot.binding()?)))
}

/// The driver that was loaded last, for a question that comes with no call.
pub fn latest_driver() -> Option<&'static Driver> {
    (0..USED.load(Acquire)).rev().find_map(|at| Slot(at as u16).binding()?.driver)
}

/// The real function behind `symbol` in a static library that has been patched.
pub fn patched(symbol: &str) -> Option<usize> {
    all().find(|(_, binding)| binding.api.symbol == symbol).map(|(_, binding)| binding.target)
}

/// The slot whose hook records `api` and then calls `target`.
pub fn bind(api: &'static Api, target: usize, driver: impl FnOnce() -> Option<&'static Driver>) -> Option<Slot> {
    let known = all().find(|(_, binding)| binding.target == target && binding.api == api);
    known.map(|(slot, _)| slot).or_else(|| Slot::reserve().inspect(|slot| slot.fill(Binding::new(api, target, driver))))
}
