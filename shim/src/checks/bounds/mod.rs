//! `--kernels`: checks each access of a kernel against the bounds of what is alive.
//!
//! Before each checked launch, a small kernel on the same stream applies the changes in the map of memory to a shadow on
//! the device. The patch looks each access up there, and writes the bad ones to a ring, which later calls read.

mod allocations;
mod change_log;
mod device_shadow;
mod follow_up;
mod layout;
mod patches;
mod reports;
pub mod spacing;
mod tensor_maps;

use super::check::Check;
use super::checked_call::{CheckedCall, LibraryCall, SucceededCall};
use super::device::own_work::as_own_work;
use super::device::per_context::PerContext;
use super::device::scratch::Scratch;
use super::instrument::client::{CheckedLaunch, Client};
use super::instrument::context;
use super::instrument::sanitizer::{Patch, Sanitizer};
use super::instrument::selection::Kernel;
use super::launch::read_parameters;
use super::memory::LiveMemory;
use super::memory::event::MemoryEvent;
use crate::capture::addresses::is_among_allocations;
use crate::capture::call::Call;
use crate::cuda::device_api::DeviceApi;
use crate::cuda::driver::Driver;
use crate::cuda::functions::{CallError, CallResult};
use crate::os::{self, sync::lock};
use cutrace_wire::api::{Effect, Kind, Layer, Role};
use cutrace_wire::pool::PoolChange;
use cutrace_wire::status::Status;
use device_shadow::DeviceShadow;
use follow_up::FollowUp;
use patches::Abilities;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};
use tensor_maps::TensorMaps;

const ILLEGAL_ADDRESS: Status = Status(700);
const MAX_GIVEN: usize = 1 << 14;

/// A thread locks its context's shadow first, and the map of memory after that.
#[derive(Default)]
pub struct Bounds {
    memory: LiveMemory<change_log::ChangeLog>,
    shadows: PerContext<DeviceShadow>,
    reports: reports::Reports,
    held: allocations::Held,
    abilities: OnceLock<Abilities>,
    maps: Mutex<TensorMaps>,
    has_unused_maps: AtomicBool,
    /// By the thread whose launch is in progress.
    follow_ups: Mutex<FxHashMap<u32, FollowUp>>,
    /// The context of the first allocation, and whether another context has allocated or launched.
    first_context: AtomicU64,
    has_several_contexts: AtomicBool,
    /// By context, what its kernels have been given since its last checked launch. A graph's kernels are among them.
    given: Mutex<FxHashMap<u64, FxHashSet<u64>>>,
}

/// What is known of the launch that a thread is making.
#[derive(Clone, Copy, Default)]
struct Prepared {
    stores_no_tiles: bool,
    has_follow_up: bool,
}

thread_local! {
    static PREPARED: Cell<Prepared> = const { Cell::new(Prepared { stores_no_tiles: false, has_follow_up: false }) };
    /// The version that had been queued when the thread began to wait for the device.
    static QUEUED_AT_WAIT: Cell<u64> = const { Cell::new(0) };
    /// Bytes of padding added to this thread's current allocation.
    static PADDING_GIVEN: Cell<u64> = const { Cell::new(0) };
}

impl Check for Bounds {
    fn before_call(&'static self, call: &CheckedCall) -> Option<Status> {
        match call.api.effect {
            Effect::SyncContext => {
                let context = context::current(call.driver);
                QUEUED_AT_WAIT.set(self.shadows.with_ready(context, |shadow| shadow.queued()).unwrap_or(0));
            }
            Effect::None => return self.answer(call),
            _ => self.memory.before_call(call),
        }
        None
    }

    fn after_success(&'static self, call: &SucceededCall) -> CallResult {
        match call.api.effect {
            Effect::SyncContext => {
                let context = context::current(call.driver);
                self.reports.conclude(false);
                // A green context waits only for its own streams.
                let is_whole = call.driver.current_context() == context;
                if is_whole && (call.api.fields.is_empty() || [0, context].contains(&call.argument(0))) {
                    self.shadows.with_ready(context, |shadow| shadow.settle(QUEUED_AT_WAIT.get()));
                }
            }
            Effect::None if call.api.has(Role::Destroy(Kind::Stream)) => {
                self.shadows.with_ready(context::current(call.driver), |shadow| shadow.forget_stream(call.argument(0)));
            }
            Effect::Launch | Effect::LaunchGraph => {
                self.memory.after_success(call, |_| ());
                return self.after_launch(call);
            }
            Effect::None if call.api.name.starts_with("cuTensorMap") => {
                lock(&self.maps).follow(call);
                self.has_unused_maps.store(true, Relaxed);
            }
            _ => self.memory.after_success(call, |event| match (event, PADDING_GIVEN.take()) {
                (Some(MemoryEvent::Allocated { padding, owner, .. }), given) => {
                    (*padding, owner.context) = (given, context::current(call.driver));
                    self.note_context(owner.context);
                }
                (Some(MemoryEvent::Freed { address, size: None, stays_mapped: false }), _) => {
                    _ = self.held.note_free(*address)
                }
                _ => {}
            }),
        }
        Ok(())
    }

    fn after_failure(&self, call: &CheckedCall, status: Status) {
        // After a fault there is nothing left to clean up.
        let _ = self.follow_up(&call.driver.device_api, false);
        if status.is_sticky() {
            self.reports.conclude(status == ILLEGAL_ADDRESS);
        }
    }

    /// NCCL's kernels do not always have their buffers among their parameters.
    fn before_library_call(&self, call: Call) {
        let Some(call) = (call.api().layer == Layer::Nccl).then(|| LibraryCall::before(call)).flatten() else { return };
        let outputs = call.fields().filter(|(field, _)| field.role == Role::Output);
        outputs.for_each(|(_, address)| self.memory.tell(MemoryEvent::Given { address, checked_in: None }));
    }

    fn after_context_ended(&self, _: &Driver, context: u64) {
        self.held.forget(|(_, owner)| *owner == context);
        self.shadows.remove(context);
        lock(&self.given).remove(&context);
        self.reports.rings.release(context);
        self.memory.tell(MemoryEvent::ContextEnded(context));
    }

    fn pool_changed(&self, change: &PoolChange) {
        self.memory.pool_changed(change);
    }

    fn follows_pointers(&self) -> bool {
        true
    }
}

impl Client for Bounds {
    fn part(&self) -> Range<u64> {
        0..layout::LAUNCH_BYTES
    }

    fn start(&self, api: &Sanitizer) {
        self.abilities.get_or_init(|| Abilities::of(api));
        spacing::start();
    }

    fn set_up(&'static self, cuda: &DeviceApi, api: &Sanitizer, context: u64, scratch: &mut Scratch) -> CallResult {
        let set_up = || {
            let ring = self.reports.rings.assign(context)?;
            api.load_patches(layout::PATCH, context)?;
            DeviceShadow::new(cuda, ring, scratch)
        };
        self.shadows.with(context, set_up, |_| ())
    }

    fn patches(&self, kernel: &Kernel) -> Vec<Patch> {
        self.abilities().patches(kernel)
    }

    fn misses_copies(&self, kernel: &Kernel) -> bool {
        self.abilities().misses_copies(kernel)
    }

    fn prepare(&self, cuda: &DeviceApi, launch: &CheckedLaunch, scratch: &mut Scratch) -> CallResult {
        self.note_context(launch.context);
        let has_peers = self.has_several_contexts.load(Relaxed);
        let mut given =
            Vec::from_iter(has_peers.then(|| lock(&self.given).remove(&launch.context)).flatten().unwrap_or_default());
        let mut follow_up = None;
        if let Some(kernel) = launch.kernel {
            let has_follow_up = follow_up::is_needed(kernel, self.abilities());
            let parameters = (has_peers || has_follow_up).then(|| read_parameters(launch.call, &kernel.parameters));
            let parameters = parameters.flatten().unwrap_or_default();
            if has_peers {
                let words = parameters.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
                for address in words.filter(|word| is_among_allocations(*word)) {
                    // The shadow of the memory's own context will not see this kernel's stores.
                    self.memory.tell(MemoryEvent::Given { address, checked_in: Some(launch.context) });
                    given.push(address);
                }
            }
            if has_follow_up {
                let maps = lock(&self.maps).among(&parameters);
                follow_up = Some(FollowUp::new(launch, kernel, self.abilities(), &maps, &self.memory.map()));
            }
        }
        let outcome = self.shadows.with_ready(launch.context, |shadow| {
            shadow.prepare(cuda, launch, &given, &self.memory, scratch)?;
            follow_up.iter().try_for_each(|follow_up| follow_up.queue_before(cuda, shadow))
        });
        // Another thread may have ended the context.
        outcome.unwrap_or(Err(CallError { function: "cuLaunchKernel", status: Status::INVALID_VALUE }))?;
        let stores_no_tiles = launch.kernel.is_some_and(|kernel| kernel.is_from_cublas || !kernel.may_store_tiles());
        PREPARED.set(Prepared { stores_no_tiles, has_follow_up: follow_up.is_some() });
        follow_up.map(|follow_up| lock(&self.follow_ups).insert(os::thread::id(), follow_up));
        Ok(())
    }

    fn collect(&self, driver: Option<&Driver>) {
        if self.reports.rings.has_reports() {
            as_own_work(|| self.reports.collect(&self.memory, &self.maps, driver));
        }
    }

    fn set_warm(&self, is_warm: bool) {
        spacing::set_delaying(!is_warm);
    }

    fn all_given_unseen(&self) {
        self.memory.tell_all_written();
    }

    /// Work that is not checked counts as writing all that it is given.
    fn given_unseen(&self, words: &[u64], context: u64) {
        let addresses = words.iter().copied().filter(|word| is_among_allocations(*word));
        addresses.clone().for_each(|address| self.memory.tell(MemoryEvent::Given { address, checked_in: None }));
        self.note_context(context);
        if self.has_several_contexts.load(Relaxed) {
            let mut given = lock(&self.given);
            let given = given.entry(context).or_default();
            given.extend(addresses.take(MAX_GIVEN.saturating_sub(given.len())));
        }
    }

    /// If the memory is the program's own allocation, its call's hook says so next.
    fn driver_allocated(&self, range: Range<u64>) {
        self.memory.tell(MemoryEvent::Foreign(range));
    }
}

impl Bounds {
    fn abilities(&self) -> Abilities {
        self.abilities.get().copied().unwrap_or_default()
    }

    fn note_context(&self, context: u64) {
        if ![0, self.first_context.load(Relaxed)].contains(&context)
            && self.first_context.compare_exchange(0, context, Relaxed, Relaxed).is_err_and(|first| first != context)
        {
            self.has_several_contexts.store(true, Relaxed);
        }
    }

    fn after_launch(&self, call: &SucceededCall) -> CallResult {
        let stores_no_tiles = PREPARED.get().stores_no_tiles;
        // A kernel may find a map in memory instead of among its parameters.
        if !stores_no_tiles && self.has_unused_maps.load(Relaxed) && self.has_unused_maps.swap(false, Relaxed) {
            let unused = std::mem::take(&mut lock(&self.maps).unused);
            unused.into_iter().for_each(|address| self.memory.tell(MemoryEvent::Given { address, checked_in: None }));
        }
        self.follow_up(&call.driver.device_api, true)
    }

    fn follow_up(&self, cuda: &DeviceApi, has_launched: bool) -> CallResult {
        let follow_up = PREPARED.take().has_follow_up.then(|| lock(&self.follow_ups).remove(&os::thread::id()));
        let Some(follow_up) = follow_up.flatten() else { return Ok(()) };
        let queue = |shadow: &mut DeviceShadow| {
            follow_up.queue_clean_up(cuda, shadow)?;
            if has_launched { follow_up.queue_after(cuda, shadow) } else { Ok(()) }
        };
        has_launched.then(|| follow_up.report_outside());
        as_own_work(|| self.shadows.with_ready(follow_up.context, queue)).unwrap_or(Ok(()))
    }

    /// The status of an allocation or a free that the driver must not see.
    fn answer(&self, call: &CheckedCall) -> Option<Status> {
        match call.api.name {
            "cuMemAlloc" if call.argument(0) != 0 && allocations::is_spaced(call.argument(1)) => {
                let allocate = || allocations::allocate_spaced(call, call.argument(1), &self.held, &self.memory);
                let address = as_own_work(|| call.captures.without_any(allocate))??;
                // SAFETY: the first argument is for the result.
                unsafe { (call.argument(0) as *mut u64).write_unaligned(address) };
                PADDING_GIVEN.set(spacing::PADDING);
                Some(Status::SUCCESS)
            }
            "cuMemAllocAsync" | "cuMemAllocFromPoolAsync" if allocations::is_spaced(call.argument(1)) => {
                as_own_work(|| allocations::allocate_padded_on_stream(call))?;
                PADDING_GIVEN.set(spacing::PADDING);
                Some(Status::SUCCESS)
            }
            // The program has freed this allocation once already.
            "cuMemFree" | "cuMemFreeAsync" if self.held.has(|(address, _)| *address == call.argument(0)) => {
                Some(Status::INVALID_VALUE)
            }
            _ => None,
        }
    }
}
