//! Decides whether each launch is checked, and patches, arms and unpatches its kernel to match.

use super::client::{self, CheckedLaunch, Client};
use super::context;
use super::gate::Gates;
use super::launch_data::DataSlots;
use super::names::Names;
use super::past_sample::LaunchKey;
use super::sanitizer::BUSY;
use super::selection::{Description, Kernel, Module};
use super::shared_state::{CURRENT, CurrentCall, SharedState};
use crate::checks::checked_call::CheckedCall;
use crate::checks::device::own_work::as_own_work;
use crate::checks::device::per_context::PerContext;
use crate::checks::launch::Launch;
use crate::checks::messages::send;
use crate::cuda::functions::{CallError, CallResult, result_of};
use crate::os::sync::lock;
use cutrace_wire::api::Role;
use cutrace_wire::kernel_check::LaunchCoverage;
use cutrace_wire::message::Message;
use cutrace_wire::status::Status;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

const DISABLE_TIMING: u32 = 2;

pub struct Launcher {
    /// A context's lock is also held while its modules are patched or unpatched.
    pub contexts: PerContext<DataSlots>,
    /// A thread takes its turn at the gate first, then locks its context, and what the clients have last.
    gates: Gates,
    /// Kernels in graphs whose modules have yet to be patched.
    unpatched: Mutex<Vec<Arc<Kernel>>>,
    checked_launches: AtomicU64,
    /// It is set only for a driver that needs it.
    pub names: OnceLock<Mutex<Names>>,
}

impl Launcher {
    pub fn new() -> Self {
        Self {
            contexts: PerContext::default(),
            gates: Gates::new(),
            unpatched: Mutex::default(),
            checked_launches: 0.into(),
            names: OnceLock::new(),
        }
    }

    pub fn end_context(&self, context: u64) {
        self.contexts.remove(context);
        lock(&self.unpatched).retain(|kernel| kernel.module.context != context);
    }

    fn kernel_of(&self, state: &SharedState, call: &CheckedCall, handle: u64) -> Option<Arc<Kernel>> {
        let context = context::current(call.driver);
        CurrentCall::update(|current| (current.writes_unseen, current.context) = (true, context));
        let known = state.selection().kernel(context, handle).cloned();
        known.or_else(|| {
            let name = self.names.get().and_then(|names| lock(names).of(handle));
            // SAFETY: the handle is from the call in progress.
            let description = (handle != 0).then(|| unsafe { Description::ask(call.driver, handle, name) })??;
            let assess = |kernel: &mut _, selection: &_| client::assess(state.clients, kernel, selection);
            Some(state.selection().add_kernel(context, handle, description, assess))
        })
    }

    pub fn before_launch(&'static self, state: &SharedState, call: &CheckedCall) {
        let context = context::current(call.driver);
        let Some(values) = call.inputs() else { return CURRENT.set(CurrentCall::default()) };
        let launch = Launch::of(&values);
        self.gates.of(context).enter();
        let key = state.past_sample.key((context, launch.kernel, launch.shape));
        if state.past_sample.contains(key) && !call.captures.is_any() {
            state.clients().for_each(Client::all_given_unseen);
            let outlook = Some(LaunchCoverage::PastSample);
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
            return CurrentCall::update(|current| current.outlook = Some(LaunchCoverage::NotPatched));
        };
        let mut selection = state.selection();
        let mut coverage = selection.choose(&kernel, launch.shape);
        let is_warm = selection.is_warm();
        drop(selection);
        state.clients().for_each(|client| client.set_warm(is_warm));
        if kernel.module.is_idle_after(coverage.is_checked()) {
            self.unpatch(state, call, &kernel.module);
        }
        if coverage.is_checked() {
            coverage = self.arm(state, call, stream, Some((&kernel, launch))).unwrap_or(coverage);
        } else if is_warm {
            // This is cheaper than looking at each argument.
            state.clients().for_each(Client::all_given_unseen);
        }
        let is_unpatched = !kernel.module.is_patched.load(Relaxed);
        if !is_warm {
            state.past_sample.clear();
        } else if coverage == LaunchCoverage::PastSample && is_unpatched {
            state.past_sample.insert(key);
        }
        CurrentCall::update(|current| {
            (current.module, current.outlook) = (Some(kernel.module.handle), Some(coverage));
            (current.is_unpatched, current.marks) = (is_unpatched, kernel.marks);
            current.writes_unseen = (coverage != LaunchCoverage::Checked && !is_warm) || kernel.hides_writes;
        });
    }

    /// A launch outside the capture range gives its patches no data, and its module loses them as soon as that pays.
    pub fn before_skipped_launch(&'static self, state: &SharedState, call: &CheckedCall) {
        let context = context::current(call.driver);
        let at = call.api.fields.iter().position(|field| field.role == Role::Kernel);
        let handle = at.and_then(|at| call.call.plain_input(at).or_else(|| call.inputs()?.value(Role::Kernel)));
        self.gates.of(context).enter();
        let key = state.past_sample.key((context, handle));
        let unpatch = || {
            let module = &self.kernel_of(state, call, handle?)?.module;
            if module.was_never_unpatched() || module.is_idle_after(false) {
                self.unpatch(state, call, module);
            }
            (!module.is_patched.load(Relaxed)).then(|| state.past_sample.insert(key))
        };
        let is_unpatched = state.past_sample.contains(key) || as_own_work(unpatch).is_some();
        CURRENT.set(CurrentCall { context, is_unpatched, ..CurrentCall::default() });
    }

    pub fn before_graph_launch(&'static self, state: &SharedState, call: &CheckedCall) {
        if let Some(stream) = call.stream_unless_captured(call.argument(1)) {
            let context = context::current(call.driver);
            self.gates.of(context).enter();
            let outlook = self.arm(state, call, stream, None).unwrap_or(LaunchCoverage::Checked);
            CurrentCall::update(|current| (current.outlook, current.context) = (Some(outlook), context));
        }
    }

    /// Makes the next launch on `stream` a checked one. If it cannot be checked, returns why.
    fn arm(
        &'static self,
        state: &SharedState,
        call: &CheckedCall,
        stream: u64,
        launch: Option<(&Arc<Kernel>, &Launch)>,
    ) -> Option<LaunchCoverage> {
        let (cuda, context) = (&call.driver.device_api, context::current(call.driver));
        let kernel = launch.map(|(kernel, _)| kernel);
        let is_patched = kernel.is_none_or(|it| it.module.is_patched.load(Relaxed));
        if call.captures.is_any() && !(is_patched && self.contexts.with_ready(context, |_| ()).is_some()) {
            return Some(LaunchCoverage::DuringCapture);
        }
        let prepare = || {
            self.make_ready(state, call, context, kernel, |slots| {
                let data = slots.next(cuda, stream, state.clients().map(|it| it.part().end).max().unwrap_or(0))?;
                let number = self.checked_launches.fetch_add(1, Relaxed) + 1;
                let shared_bytes = launch.map(|(kernel, launch)| (kernel.static_shared_bytes, launch.shared_bytes));
                for client in state.clients() {
                    let (kernel, part) = (kernel.map(|kernel| &**kernel), data + client.part().start);
                    let launch = CheckedLaunch { call, kernel, context, stream, number, part, shared_bytes };
                    client.prepare(cuda, &launch, &mut slots.scratch)?;
                }
                Ok((number, data))
            })
        };
        match if call.captures.is_any() { cuda.in_relaxed_capture_mode(prepare) } else { prepare() } {
            Ok((number, launch_data)) => {
                send(Message::Checking(number));
                CurrentCall::update(|current| current.launch_data = launch_data);
                None
            }
            Err(error) if error.status == Status::OUT_OF_MEMORY && error.function.starts_with("cu") => {
                Some(LaunchCoverage::NoMemory)
            }
            Err(_) => Some(LaunchCoverage::NotPatched),
        }
    }

    /// A graph keeps the code that it has when it is instantiated, so it is patched before that.
    pub fn add_to_graph(&'static self, state: &SharedState, call: &CheckedCall) {
        let handle = call.inputs().map(|values| Launch::of(&values).kernel).filter(|handle| *handle != 0);
        let Some(kernel) = handle.and_then(|handle| self.kernel_of(state, call, handle)) else { return };
        // Another kernel of the module may have had the module patched.
        kernel.module.is_in_graph.store(true, Relaxed);
        if kernel.coverage.is_checked() {
            let number = || {
                let number = self.checked_launches.fetch_add(1, Relaxed) + 1;
                send(Message::Checking(number));
                number
            };
            state.clients().for_each(|client| client.add_to_graph(call, &kernel, &number));
            lock(&self.unpatched).push(kernel);
            self.patch_graphs(state, call);
        }
    }

    pub fn patch_graphs(&'static self, state: &SharedState, call: &CheckedCall) {
        call.captures.without_any(|| {
            let kernels = std::mem::take(&mut *lock(&self.unpatched));
            for kernel in kernels {
                let context = kernel.module.context;
                // A kernel that stays unpatched is counted at each replay.
                let patch = || self.make_ready(state, call, context, Some(&kernel), |_| Ok(()));
                let _ = call.driver.device_api.in_context(context, patch);
            }
        });
    }

    /// Sets the clients up in `context`, which must be the current one, and patches `kernel`. Then runs `work`.
    fn make_ready<T>(
        &'static self,
        state: &SharedState,
        call: &CheckedCall,
        context: u64,
        kernel: Option<&Arc<Kernel>>,
        work: impl FnOnce(&mut DataSlots) -> CallResult<T>,
    ) -> CallResult<T> {
        let set_up = || {
            let (cuda, mut slots) = (&call.driver.device_api, DataSlots::default());
            let mut each = || {
                slots.scratch.stream(cuda)?;
                state
                    .clients()
                    .try_for_each(|client| client.set_up(cuda, &state.sanitizer, context, &mut slots.scratch))
            };
            // What is made in a green context would end with it.
            if call.driver.current_context() == context { each() } else { cuda.in_context(context, each) }?;
            Ok(slots)
        };
        let work = |slots: &mut _| kernel.map_or(Ok(()), |kernel| patch(state, kernel)).and_then(|()| work(slots));
        let run =
            || self.contexts.with(context, set_up, work).inspect_err(|error| report_failure(state, call, *error))?;
        let is_settled = |module: &Module| module.is_patched.load(Relaxed) || module.was_refused.load(Relaxed);
        if kernel.is_none_or(|kernel| is_settled(&kernel.module)) { run() } else { self.gates.of(context).alone(run) }
    }

    /// A patch that checks nothing costs as much as one that does.
    fn unpatch(&'static self, state: &SharedState, call: &CheckedCall, module: &Module) {
        let (cuda, gate) = (&call.driver.device_api, self.gates.of(module.context));
        let is_wanted = || !gate.is_broken() && module.is_patched.load(Relaxed) && !module.is_in_graph.load(Relaxed);
        // The module's kernels must not be running. A plain wait would hang if some kernel runs until the host goes on.
        let wait_for_device = || {
            let event = result_of(|event| cuda.create_event(event, DISABLE_TIMING))?;
            let outcome = cuda.record_context(module.context, event).and_then(|()| {
                gate.wait_until(|| !cuda.query_event(event).is_err_and(|error| error.status == Status::NOT_READY));
                cuda.query_event(event)
            });
            cuda.destroy_event(event).and(outcome)
        };
        let unpatch = || {
            if is_wanted() && wait_for_device().is_ok() && is_wanted() {
                self.contexts.with_ready(module.context, |_| {
                    state.sanitizer.unpatch(module.handle).map(|()| module.note_unpatched())
                });
            }
        };
        if is_wanted() && !call.captures.is_any() {
            gate.alone(|| call.captures.without_any(unpatch));
        }
    }
}

/// The kernel's context must be set up and locked. A module that has refused is not asked again.
fn patch(state: &SharedState, kernel: &Arc<Kernel>) -> CallResult {
    let Module { handle, is_patched, was_refused, .. } = &*kernel.module;
    if was_refused.load(Relaxed) {
        return Err(CallError { function: "sanitizerPatchModule", status: Status::NOT_SUPPORTED });
    }
    if !is_patched.load(Relaxed) {
        let outcome = state.sanitizer.patch(*handle, client::joined(state.clients().flat_map(|it| it.patches(kernel))));
        outcome.inspect_err(|error| was_refused.store(error.status != BUSY.status, Relaxed))?;
        is_patched.store(true, Relaxed);
        state.past_sample.clear();
    }
    let (mut start, mut size) = (0, 0);
    if !kernel.is_located.swap(true, Relaxed)
        // SAFETY: the name ends with a 0.
        && unsafe { state.sanitizer.get_code(*handle, kernel.name.as_ptr(), &mut start, &mut size) }.is_ok()
    {
        state.selection().locate(kernel, start..start.saturating_add(size));
    }
    Ok(())
}

/// Without a live context, it is the program's launch that is at fault.
fn report_failure(state: &SharedState, call: &CheckedCall, error: CallError) {
    if call.driver.current_context() != 0 && error.status != BUSY.status {
        state.clients.iter().for_each(|(id, _)| call.failures.report(*id, error));
    }
}
