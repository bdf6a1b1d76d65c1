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
mod launch;
mod layout;
mod memory_map;
mod news;
mod past_sample;
mod reports;
mod sanitizer;
mod selection;
mod shared_state;
pub mod spacing;

use super::check::Check;
use super::checked_call::{CheckedCall, SucceededCall};
use super::messages::send;
use crate::capture::addresses::is_among_allocations;
use crate::cuda::driver::Driver;
use crate::cuda::functions::{CallError, CallResult};
use crate::os;
use crate::os::sync::lock;
use crate::record::per_session::PerSession;
use crate::record::settings;
use crate::record::shield::shielded;
use allocations::Held;
use cutrace_wire::api::{Effect, Kind, Role};
use cutrace_wire::kernel_check::Coverage;
use cutrace_wire::message::{self, Message};
use cutrace_wire::pool::PoolChange;
use cutrace_wire::status::Status;
use devices::{Devices, Rings};
use launch::Launch;
use news::News;
use past_sample::LaunchKey;
use regex_lite::Regex;
use sanitizer::Sanitizer;
use selection::{Description, Kernel, Selection};
use shared_state::{CURRENT, CurrentCall, IS_OWN_WORK, SharedState, as_own_work};
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

/// The system may put this much before a block's own shared memory.
const RESERVED_SHARED_BYTES: u64 = 1024;
const ILLEGAL_ADDRESS: Status = Status(700);

pub struct Kernels {
    /// Set at the first `cuInit`.
    state: OnceLock<CallResult<&'static SharedState>>,
    devices: Mutex<Devices>,
    rings: Rings,
    held: Held,
    is_capturing: AtomicBool,
    /// The context of the first launch, and whether there has been another.
    first_context: AtomicU64,
    has_several_contexts: AtomicBool,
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
        shielded(|| kernels.collect(None));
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
        let begin = |work: fn(&'static Self, &SharedState, &CheckedCall)| {
            CURRENT.take();
            as_own_work(|| work(self, state, call));
        };
        match call.api.effect {
            Effect::Launch => self.before_launch(state, call),
            Effect::AddNode | Effect::SetNode if call.api.has(Role::Kernel) => begin(Self::add_to_graph),
            Effect::CopyGraph => begin(Self::patch_graphs),
            Effect::LaunchGraph => begin(Self::before_graph_launch),
            Effect::BeginCapture => self.is_capturing.store(true, Relaxed),
            Effect::SyncContext => {
                let context = call.driver.current_context();
                QUEUED_AT_WAIT.set(lock(&self.devices).existing_shadow(context).map_or(0, |shadow| shadow.queued()));
            }
            Effect::None => return self.answer(state, call),
            _ => {}
        }
        None
    }

    fn after_success(&'static self, call: &SucceededCall) -> CallResult {
        let Some(state) = self.state().filter(|_| !IS_OWN_WORK.get()) else { return Ok(()) };
        self.collect(Some(call.driver));
        match call.api.effect {
            Effect::Launch | Effect::LaunchGraph => {
                device_query::open_shortcut(call.driver);
                self.after_launch(state, call.api.effect);
            }
            Effect::EndCapture => self.is_capturing.store(call.captures.is_any(), Relaxed),
            Effect::SyncContext => {
                let (context, mut devices) = (call.driver.current_context(), lock(&self.devices));
                devices.conclude(state, false);
                if (call.api.fields.is_empty() || [0, context].contains(&call.argument(0)))
                    && let Some(shadow) = devices.existing_shadow(context)
                {
                    shadow.settle(QUEUED_AT_WAIT.get());
                }
            }
            Effect::None if call.api.has(Role::Destroy(Kind::Stream)) => {
                if let Some(shadow) = lock(&self.devices).existing_shadow(call.driver.current_context()) {
                    shadow.forget_stream(call.argument(0));
                }
            }
            _ if allocations::touches_memory(call) => self.follow_memory(state, call),
            _ => {}
        }
        Ok(())
    }

    fn after_failure(&self, _: &CheckedCall, status: Status) {
        CurrentCall::update(|current| current.is_unpatched = false);
        if let Some(state) = self.state().filter(|_| !IS_OWN_WORK.get() && status.is_sticky()) {
            device_query::close_shortcut();
            self.collect(None);
            lock(&self.devices).conclude(state, status == ILLEGAL_ADDRESS);
        }
    }

    fn before_context_ends(&self, _: &CheckedCall, _: u64) {
        device_query::close_shortcut();
    }

    fn after_context_ended(&self, _: &Driver, context: u64) {
        let Some(state) = self.state() else { return };
        self.collect(None);
        self.held.forget(|(_, owner)| *owner == context);
        state.selection().forget(|module| module.context == context);
        state.past_sample.clear();
        lock(&self.devices).end_context(state, context);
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
        CURRENT.get().writes_unseen || self.has_several_contexts.load(Relaxed)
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
        Self {
            state: OnceLock::new(),
            devices: Mutex::default(),
            rings: Rings::new(),
            held: Held::new(),
            is_capturing: false.into(),
            first_context: 0.into(),
            has_several_contexts: false.into(),
        }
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

    fn collect(&self, driver: Option<&Driver>) {
        if let Some(state) = self.state().filter(|_| self.rings.have_news()) {
            as_own_work(|| lock(&self.devices).collect(state, &self.rings, driver));
        }
    }

    fn tell_within_limit(&self, state: &SharedState, news: Option<News>) {
        let mut backlog = state.backlog();
        news.into_iter().for_each(|news| backlog.add(news));
        if backlog.is_full() {
            drop(backlog);
            lock(&self.devices).catch_up(state);
        }
    }

    fn follow_memory(&self, state: &SharedState, call: &SucceededCall) {
        let is_captured = call.api.has(Role::Use(Kind::Stream)) && call.running_stream().is_none();
        let padding = PADDING_GIVEN.take();
        let Some(news) = call.values().and_then(|it| allocations::news_of(&it, padding, is_captured)) else { return };
        if let News::Freed { address, size: None, stays_mapped: false } = news {
            self.held.note_free(address);
        }
        self.tell_within_limit(state, Some(news));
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
            // The program has freed it once already.
            "cuMemFree" | "cuMemFreeAsync" if self.held.has(|(address, _)| *address == call.argument(0)) => {
                Some(Status::INVALID_VALUE)
            }
            _ => None,
        }
    }

    fn kernel_of(&self, state: &SharedState, call: &CheckedCall, handle: u64) -> Option<Arc<Kernel>> {
        let context = call.driver.current_context();
        CurrentCall::update(|current| (current.writes_unseen, current.context) = (true, context));
        if self.first_context.load(Relaxed) != context
            && self.first_context.compare_exchange(0, context, Relaxed, Relaxed).is_err_and(|first| first != context)
        {
            self.has_several_contexts.store(true, Relaxed);
        }
        let known = state.selection().kernel(context, handle).cloned();
        known.or_else(|| {
            // SAFETY: the handle is from the call in progress.
            let description = (handle != 0).then(|| unsafe { Description::ask(call.driver, handle) })??;
            Some(state.selection().add_kernel(context, handle, description))
        })
    }

    fn before_launch(&'static self, state: &SharedState, call: &CheckedCall) {
        let context = call.driver.current_context();
        let Some(values) = call.inputs() else { return CURRENT.set(CurrentCall::default()) };
        let launch = Launch::of(&values);
        let key = state.past_sample.key((context, launch.kernel, launch.shape));
        if state.past_sample.contains(key) && !call.captures.is_any() {
            state.tell_all_written();
            let outlook = Some(Coverage::PastSample);
            return CURRENT.set(CurrentCall { context, outlook, is_unpatched: true, ..CurrentCall::default() });
        }
        CURRENT.take();
        as_own_work(|| self.decide_on_launch(state, call, &launch, key));
    }

    #[inline(never)]
    fn decide_on_launch(&'static self, state: &SharedState, call: &CheckedCall, launch: &Launch, key: LaunchKey) {
        let Some(stream) = call.stream_unless_captured(launch.stream) else {
            return self.add_to_graph(state, call);
        };
        let Some(kernel) = self.kernel_of(state, call, launch.kernel) else {
            return CurrentCall::update(|current| current.outlook = Some(Coverage::NotPatched));
        };
        let mut selection = state.selection();
        let mut coverage = selection.choose(&kernel, launch.shape);
        let is_warm = selection.is_warm();
        drop(selection);
        spacing::set_delaying(!is_warm);
        if kernel.module.is_idle_after(coverage.is_checked()) {
            self.unpatch(state, call, &kernel);
        }
        if coverage.is_checked() {
            // With both kinds, only the device knows how the second is aligned.
            let (fixed, dynamic) = (kernel.static_shared_bytes, launch.shared_bytes);
            let shared_end = if fixed == 0 || dynamic == 0 { RESERVED_SHARED_BYTES + fixed + dynamic } else { 0 };
            coverage = self.arm(state, call, stream, Some(&kernel), shared_end).unwrap_or(coverage);
        } else {
            // In a warm program, that is cheaper than looking at each argument.
            self.tell_within_limit(state, is_warm.then_some(News::AllWritten));
        }
        let is_unpatched = !kernel.module.is_patched.load(Relaxed);
        if !is_warm {
            state.past_sample.clear();
        } else if coverage == Coverage::PastSample && is_unpatched {
            state.past_sample.insert(key);
        }
        CurrentCall::update(|current| {
            (current.module, current.outlook) = (Some(kernel.module.handle), Some(coverage));
            current.is_unpatched = is_unpatched;
            current.writes_unseen = coverage != Coverage::Checked && !is_warm;
        });
    }

    fn before_graph_launch(&'static self, state: &SharedState, call: &CheckedCall) {
        if let Some(stream) = call.stream_unless_captured(call.argument(1)) {
            let outlook = self.arm(state, call, stream, None, 0).unwrap_or(Coverage::Checked);
            CurrentCall::update(|current| current.outlook = Some(outlook));
        }
    }

    /// Makes the next launch on `stream` a checked one. Returns the obstacle, if there is one.
    fn arm(
        &'static self,
        state: &SharedState,
        call: &CheckedCall,
        stream: u64,
        kernel: Option<&Arc<Kernel>>,
        shared_end: u64,
    ) -> Option<Coverage> {
        let (driver, context) = (call.driver, call.driver.current_context());
        let mut devices = lock(&self.devices);
        let is_ready = devices.has_shadow(context) && kernel.is_none_or(|it| it.module.is_patched.load(Relaxed));
        if call.captures.is_any() && !is_ready {
            return Some(Coverage::DuringCapture);
        }
        let mut prepare = || {
            devices.set_up(state, driver, &self.rings, context).inspect_err(|error| report_failure(call, *error))?;
            kernel.map_or(Ok(()), |kernel| devices.patch(state, kernel))?;
            devices.prepare(state, driver, (context, stream), shared_end)
        };
        let cuda = &driver.device_api;
        match if call.captures.is_any() { cuda.in_relaxed_capture_mode(prepare) } else { prepare() } {
            Ok((number, launch_data)) => {
                drop(devices);
                send(Message::Checking(number));
                CurrentCall::update(|current| current.launch_data = launch_data);
                None
            }
            Err(error) if error.status == Status::OUT_OF_MEMORY && error.function.starts_with("cu") => {
                Some(Coverage::NoMemory)
            }
            Err(_) => Some(Coverage::NotPatched),
        }
    }

    fn after_launch(&self, state: &SharedState, effect: Effect) {
        let CurrentCall { mut kernels, outlook: Some(outlook), .. } = CURRENT.get() else { return };
        CurrentCall::update(|current| {
            (current.outlook, current.launch_data, current.is_unpatched) = (None, 0, false);
        });
        if effect == Effect::Launch && kernels.iter().all(|count| *count == 0) {
            kernels[if outlook.is_checked() { Coverage::NotPatched } else { outlook } as usize] = 1;
        }
        for (coverage, count) in Coverage::ALL.into_iter().zip(kernels).filter(|(_, count)| *count > 0) {
            send(Message::KernelsLaunched(coverage, count));
            // What a graph's kernels are given is no longer known, and a launch was expected to be checked.
            if coverage != Coverage::Checked && (effect == Effect::LaunchGraph || coverage != outlook) {
                state.tell(News::AllWritten);
            }
        }
    }

    /// A graph keeps the code that it has when it is instantiated, so it is patched before that.
    fn add_to_graph(&'static self, state: &SharedState, call: &CheckedCall) {
        let handle = call.inputs().map(|values| Launch::of(&values).kernel).filter(|handle| *handle != 0);
        let Some(kernel) = handle.and_then(|handle| self.kernel_of(state, call, handle)) else { return };
        if kernel.coverage.is_checked() {
            kernel.module.is_in_graph.store(true, Relaxed);
            lock(&self.devices).unpatched.push(kernel);
            self.patch_graphs(state, call);
        }
    }

    fn patch_graphs(&'static self, state: &SharedState, call: &CheckedCall) {
        let (cuda, driver) = (&call.driver.device_api, call.driver);
        call.captures.without_any(|| {
            let mut devices = lock(&self.devices);
            for kernel in std::mem::take(&mut devices.unpatched) {
                // A kernel that stays unpatched is counted at each replay.
                let _ = cuda.in_context(kernel.module.context, || {
                    let set_up = devices.set_up(state, driver, &self.rings, kernel.module.context);
                    set_up.inspect_err(|error| report_failure(call, *error))?;
                    devices.patch(state, &kernel)
                });
            }
        });
    }

    /// A patch that checks nothing costs as much as one that does.
    fn unpatch(&self, state: &SharedState, call: &CheckedCall, kernel: &Kernel) {
        call.captures.without_any(|| {
            // The module's kernels must not be running.
            if call.driver.device_api.wait_for_device().is_ok() {
                let _serialized = lock(&self.devices);
                if state.sanitizer.unpatch_module(kernel.module.handle).is_ok() {
                    kernel.module.note_unpatched();
                }
            }
        });
    }
}

/// Without a live context, it is the program's launch that is at fault.
fn report_failure(call: &CheckedCall, error: CallError) {
    if call.driver.current_context() != 0 {
        call.failures.report(message::Check::Kernels, error);
    }
}
