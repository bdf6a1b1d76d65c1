//! `--kernels`: checks each access of a kernel against the bounds of what is alive.
//!
//! Before each checked launch, a small kernel on the same stream applies the changes in the map of memory to a shadow on
//! the device. The patch looks each access up there, and writes the bad ones to a ring, which later calls read.

mod allocations;
mod change_log;
mod device_shadow;
mod layout;
mod patches;
mod peers;
mod reports;
pub mod spacing;
mod surveys;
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
use patches::Abilities;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock};
use surveys::{Queued, Surveys};
use tensor_maps::TensorMaps;

const ILLEGAL_ADDRESS: Status = Status(700);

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
    surveys: Mutex<FxHashMap<u32, (Surveys, Queued)>>,
    peers: peers::Peers,
}

/// What is known of the launch that a thread is making.
#[derive(Clone, Copy, Default)]
struct Prepared {
    stores_no_tiles: bool,
    has_surveys: bool,
}

thread_local! {
    static PREPARED: Cell<Prepared> = const { Cell::new(Prepared { stores_no_tiles: false, has_surveys: false }) };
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
                    self.peers.note_context(owner.context);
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
        let _ = self.finish_surveys(&call.driver.device_api, false);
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
        self.peers.take_given(context);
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
        let has_peers = self.peers.note_context(launch.context);
        let mut given = if has_peers { self.peers.take_given(launch.context) } else { Default::default() };
        let surveyed = launch.kernel.filter(|kernel| surveys::are_needed(kernel, self.abilities()));
        let described = launch.kernel.filter(|_| has_peers).or(surveyed);
        let parameters = described.and_then(|it| read_parameters(launch.call, &it.parameters)).unwrap_or_default();
        for address in addresses_in(&parameters).filter(|_| has_peers) {
            // The shadow of the memory's own context will not see this kernel's stores.
            self.memory.tell(MemoryEvent::Given { address, checked_in: Some(launch.context) });
            given.insert(address);
        }
        let surveys = surveyed.map(|kernel| self.plan_surveys(kernel, &parameters));
        let outcome = self.shadows.with_ready(launch.context, |shadow| {
            shadow.prepare(cuda, launch, &given, &self.memory, scratch)?;
            surveys.iter().try_for_each(|surveys| surveys.queue_before(cuda, shadow, launch.into()))
        });
        // Another thread may have ended the context.
        outcome.unwrap_or(Err(CallError { function: "cuLaunchKernel", status: Status::INVALID_VALUE }))?;
        let stores_no_tiles = launch.kernel.is_some_and(|kernel| kernel.is_from_cublas || !kernel.may_store_tiles());
        PREPARED.set(Prepared { stores_no_tiles, has_surveys: surveys.is_some() });
        if let Some(surveys) = surveys {
            lock(&self.surveys).insert(os::thread::id(), (surveys, launch.into()));
        }
        Ok(())
    }

    fn add_to_graph(&self, call: &CheckedCall, kernel: &Kernel, number: &dyn Fn() -> u64) {
        if surveys::are_needed(kernel, self.abilities()) {
            let parameters = read_parameters(call, &kernel.parameters).unwrap_or_default();
            self.plan_surveys(kernel, &parameters).report_outside(number);
        }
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
        self.peers.note_given(context, addresses);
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

    fn plan_surveys(&self, kernel: &Kernel, parameters: &[u8]) -> Surveys {
        let maps = lock(&self.maps).among(parameters);
        Surveys::plan(kernel, self.abilities(), &maps, addresses_in(parameters), &self.memory.map())
    }

    fn after_launch(&self, call: &SucceededCall) -> CallResult {
        let stores_no_tiles = PREPARED.get().stores_no_tiles;
        // A kernel may find a map in memory instead of among its parameters.
        if !stores_no_tiles && self.has_unused_maps.load(Relaxed) && self.has_unused_maps.swap(false, Relaxed) {
            let unused = std::mem::take(&mut lock(&self.maps).unused);
            unused.into_iter().for_each(|address| self.memory.tell(MemoryEvent::Given { address, checked_in: None }));
        }
        self.finish_surveys(&call.driver.device_api, true)
    }

    fn finish_surveys(&self, cuda: &DeviceApi, has_run: bool) -> CallResult {
        let planned = PREPARED.take().has_surveys.then(|| lock(&self.surveys).remove(&os::thread::id()));
        let Some((surveys, launch)) = planned.flatten() else { return Ok(()) };
        let queue = |shadow: &mut DeviceShadow| surveys.queue_after(cuda, shadow, launch, has_run);
        let outcome = as_own_work(|| self.shadows.with_ready(launch.context, queue));
        if has_run {
            surveys.report_outside(|| launch.number);
        }
        outcome.unwrap_or(Ok(()))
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

fn addresses_in(parameters: &[u8]) -> impl Iterator<Item = u64> {
    parameters.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).filter(|word| is_among_allocations(*word))
}
