//! `--kernels`: has NVIDIA's Sanitizer API patch a check into each access of a kernel.
//!
//! The hooks tell a [`MemoryMap`](memory_map::MemoryMap) what happens to memory. Before each checked launch, a small kernel
//! on the same stream applies its changes to the shadow on the device. The patch looks each access up there, and writes
//! the bad ones to a ring in host memory, which later calls read.

mod allocations;
mod callbacks;
mod code;
pub mod device_query;
mod device_shadow;
mod devices;
mod gate;
mod launch;
mod launcher;
mod layout;
mod memory_map;
mod news;
mod past_sample;
mod reports;
mod sanitizer;
mod selection;
mod shadows;
mod shared_state;
pub mod spacing;

use super::check::Check;
use super::checked_call::{CheckedCall, SucceededCall};
use crate::capture::addresses::is_among_allocations;
use crate::cuda::driver::Driver;
use crate::cuda::functions::CallResult;
use crate::os;
use crate::record::per_session::PerSession;
use crate::record::settings;
use crate::record::shield::shielded;
use allocations::Held;
use cutrace_wire::api::{Effect, Kind, Role};
use cutrace_wire::message;
use cutrace_wire::pool::PoolChange;
use cutrace_wire::status::Status;
use launcher::Launcher;
use news::News;
use regex_lite::Regex;
use sanitizer::Sanitizer;
use selection::Selection;
use shared_state::{CURRENT, CurrentCall, IS_OWN_WORK, SharedState, as_own_work};
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const ILLEGAL_ADDRESS: Status = Status(700);

pub struct Kernels {
    /// Set at the first `cuInit`.
    state: OnceLock<CallResult<&'static SharedState>>,
    launcher: Launcher,
    held: Held,
    is_capturing: AtomicBool,
}

thread_local! {
    /// What had been queued when the thread began to wait for the device.
    static QUEUED_AT_WAIT: Cell<u64> = const { Cell::new(0) };
    /// To the allocation that the thread is making.
    static PADDING_GIVEN: Cell<u64> = const { Cell::new(0) };
}

/// For the exit handler.
static RUNNING: PerSession<&Kernels> = PerSession::new();

extern "C" fn finish() {
    device_query::close_shortcut();
    if let Some(kernels) = RUNNING.get() {
        shielded(|| kernels.state().inspect(|state| kernels.launcher.collect(state, None)));
    }
}

impl Check for Kernels {
    fn before_call(&'static self, call: &CheckedCall) -> Option<Status> {
        if IS_OWN_WORK.get() {
            return None;
        }
        if call.api.effect == Effect::Init {
            let started = self.state.get_or_init(|| as_own_work(|| self.start()));
            let _ = started.inspect_err(|error| call.failures.report(message::Check::Kernels, *error));
        }
        let state = self.state()?;
        let begin = |work: fn(&'static Launcher, &SharedState, &CheckedCall)| {
            CURRENT.take();
            as_own_work(|| work(&self.launcher, state, call));
        };
        match call.api.effect {
            Effect::Launch => self.launcher.before_launch(state, call),
            Effect::AddNode | Effect::SetNode if call.api.has(Role::Kernel) => begin(Launcher::add_to_graph),
            Effect::CopyGraph => begin(Launcher::patch_graphs),
            Effect::LaunchGraph => begin(Launcher::before_graph_launch),
            Effect::BeginCapture => self.is_capturing.store(true, Relaxed),
            Effect::SyncContext => {
                let context = call.driver.current_context();
                QUEUED_AT_WAIT.set(self.launcher.shadows.with_ready(context, |shadow| shadow.queued()).unwrap_or(0));
            }
            Effect::None => return self.answer(state, call),
            _ => {}
        }
        None
    }

    fn after_success(&'static self, call: &SucceededCall) -> CallResult {
        let Some(state) = self.state().filter(|_| !IS_OWN_WORK.get()) else { return Ok(()) };
        end_launch(call);
        self.launcher.collect(state, Some(call.driver));
        match call.api.effect {
            Effect::Launch | Effect::LaunchGraph => {
                device_query::open_shortcut(call.driver);
                launcher::count_kernels(state, call.api.effect);
            }
            Effect::EndCapture => self.is_capturing.store(call.captures.is_any(), Relaxed),
            Effect::SyncContext => {
                let context = call.driver.current_context();
                self.launcher.devices().conclude(state, false);
                if call.api.fields.is_empty() || [0, context].contains(&call.argument(0)) {
                    self.launcher.shadows.with_ready(context, |shadow| shadow.settle(QUEUED_AT_WAIT.get()));
                }
            }
            Effect::None if call.api.has(Role::Destroy(Kind::Stream)) => {
                let context = call.driver.current_context();
                self.launcher.shadows.with_ready(context, |shadow| shadow.forget_stream(call.argument(0)));
            }
            _ if allocations::touches_memory(call) => self.follow_memory(state, call),
            _ => {}
        }
        Ok(())
    }

    fn after_failure(&self, call: &CheckedCall, status: Status) {
        let Some(state) = self.state().filter(|_| !IS_OWN_WORK.get()) else { return };
        end_launch(call);
        if status.is_sticky() {
            device_query::close_shortcut();
            self.launcher.collect(state, None);
            self.launcher.devices().conclude(state, status == ILLEGAL_ADDRESS);
        }
    }

    fn before_context_ends(&self, _: &CheckedCall, _: u64) {
        device_query::close_shortcut();
    }

    fn after_context_ended(&self, _: &Driver, context: u64) {
        let Some(state) = self.state() else { return };
        self.launcher.collect(state, None);
        self.held.forget(|(_, owner)| *owner == context);
        state.selection().forget(|module| module.context == context);
        state.past_sample.clear();
        self.launcher.shadows.remove(context);
        self.launcher.devices().end_context(state, context);
    }

    fn pool_changed(&self, change: &PoolChange) {
        if let Some(state) = self.state() {
            state.tell(News::Pool { change: *change, is_capturing: self.is_capturing.load(Relaxed) });
        }
    }

    fn follows_pointers(&self) -> bool {
        true
    }

    /// Work that is not checked counts as writing all that it is given. So does a kernel that is given another context's.
    fn needs_parameters(&self) -> bool {
        CURRENT.get().writes_unseen || self.launcher.has_several_contexts()
    }

    fn kernel_parameters(&self, words: &[u64]) {
        let CurrentCall { writes_unseen, context, .. } = CURRENT.get();
        if let Some(state) = self.state().filter(|_| self.needs_parameters()) {
            let checked_in = (!writes_unseen).then_some(context);
            let addresses = words.iter().filter(|word| is_among_allocations(**word));
            addresses.for_each(|&address| state.tell(News::Given { address, checked_in }));
        }
    }
}

impl Kernels {
    pub fn new() -> Self {
        Self { state: OnceLock::new(), launcher: Launcher::new(), held: Held::new(), is_capturing: false.into() }
    }

    fn start(&'static self) -> CallResult<&'static SharedState> {
        let options = settings::kernel_options();
        // The collector has refused a pattern that is not valid.
        let pattern = options.pattern.as_deref().and_then(|pattern| Regex::new(pattern).ok());
        let state = Box::leak(Box::new(SharedState::new(Sanitizer::open()?, Selection::new(pattern, options.sample))));
        state.sanitizer.listen(callbacks::on_event, std::ptr::from_ref(state).addr())?;
        RUNNING.get_or_init(|_| self);
        os::at_exit(finish);
        spacing::start();
        Ok(state)
    }

    fn state(&self) -> Option<&'static SharedState> {
        self.state.get()?.ok()
    }

    fn follow_memory(&self, state: &SharedState, call: &SucceededCall) {
        let is_captured = call.api.has(Role::Use(Kind::Stream)) && call.running_stream().is_none();
        let padding = PADDING_GIVEN.take();
        let Some(news) = call.values().and_then(|it| allocations::news_of(&it, padding, is_captured)) else { return };
        if let News::Freed { address, size: None, stays_mapped: false } = news {
            self.held.note_free(address);
        }
        self.launcher.tell_within_limit(state, Some(news));
    }

    /// The status of an allocation or a free that the driver must not see.
    fn answer(&self, state: &'static SharedState, call: &CheckedCall) -> Option<Status> {
        match call.api.name {
            "cuMemAlloc" if call.argument(0) != 0 && allocations::is_spaced(call.argument(1)) => {
                let allocate = || allocations::allocate_spaced(call, call.argument(1), &self.held, state);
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
            // The program has freed it once already.
            "cuMemFree" | "cuMemFreeAsync" if self.held.has(|(address, _)| *address == call.argument(0)) => {
                Some(Status::INVALID_VALUE)
            }
            _ => None,
        }
    }
}

fn end_launch(call: &CheckedCall) {
    if matches!(call.api.effect, Effect::Launch | Effect::LaunchGraph) {
        CurrentCall::update(|current| (current.launch_data, current.is_unpatched) = (0, false));
        gate::leave();
    }
}
