//! Pairs each hook with the real function behind it. A process can hold several runtimes, so one call may have many.

use crate::driver::Driver;
use crate::os;
use crate::plan::Plan;
use cutrace_wire::api::{Api, Layer};
use cutrace_wire::shared::Gap;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// Room for the driver, the libraries and about fifteen runtimes.
pub const SLOTS: usize = 8192;

#[repr(align(128))]
pub struct Binding {
    pub api: &'static Api,
    pub target: usize,
    /// The driver that `target` belongs to, for a driver call.
    pub driver: Option<&'static Driver>,
    pub plan: Plan,
}

/// A position in the table of bindings, and so the number of a thunk.
#[derive(Clone, Copy)]
pub struct Slot(pub u16);

// Entries are added without a lock and never removed: a lock could be held across a fork.
static TABLE: [AtomicPtr<Binding>; SLOTS] = [const { AtomicPtr::new(ptr::null_mut()) }; SLOTS];
static USED: AtomicUsize = AtomicUsize::new(0);

impl Binding {
    pub fn new(api: &'static Api, target: usize) -> Self {
        let driver = (api.layer == Layer::Driver).then(|| {
            let known = all().filter_map(|(_, binding)| binding.driver).find(|driver| driver.holds(target));
            known.or_else(|| Driver::at(target).map(|driver| &*Box::leak(Box::new(driver))))
        });
        Self { api, target, driver: driver.flatten(), plan: Plan::new(api) }
    }
}

impl Slot {
    pub fn reserve() -> Option<Self> {
        let taken = USED.fetch_update(AcqRel, Acquire, |used| (used < SLOTS).then_some(used + 1));
        taken.inspect_err(|_| os::session::note_gap(Gap::OutOfThunks)).ok().map(|slot| Self(slot as u16))
    }

    pub fn fill(self, binding: Binding) {
        TABLE[usize::from(self.0)].store(Box::into_raw(Box::new(binding)), Release);
    }

    #[inline]
    pub fn binding(self) -> Option<&'static Binding> {
        // SAFETY: an entry is null, or a box that is never freed.
        unsafe { TABLE.get(usize::from(self.0))?.load(Acquire).as_ref() }
    }
}

fn all() -> impl Iterator<Item = (Slot, &'static Binding)> {
    (0..USED.load(Acquire)).map(|at| Slot(at as u16)).filter_map(|slot| Some((slot, slot.binding()?)))
}

/// The real function behind `symbol` in a static library that has been patched.
pub fn patched(symbol: &str) -> Option<usize> {
    all().find(|(_, binding)| binding.api.symbol == symbol).map(|(_, binding)| binding.target)
}

/// The slot whose hook records `api` and then calls `target`.
pub fn bind(api: &'static Api, target: usize) -> Option<Slot> {
    let known = all().find(|(_, binding)| binding.target == target && binding.api == api);
    known.map(|(slot, _)| slot).or_else(|| Slot::reserve().inspect(|slot| slot.fill(Binding::new(api, target))))
}

/// The address to give a program that asked for `target`.
pub fn substitute(api: &'static Api, target: usize) -> usize {
    bind(api, target).map_or(target, os::abi::thunk)
}
