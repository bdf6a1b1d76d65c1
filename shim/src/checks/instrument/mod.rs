//! The one subscriber to NVIDIA's Sanitizer API. It chooses the launches to be checked, patches their kernels, and gives
//! the patches their data. What a patch does is up to a [`Client`].

mod callbacks;
pub mod client;
pub mod code;
pub mod context;
mod counts;
mod gate;
mod launch_data;
mod launcher;
mod names;
pub mod ordering;
mod past_sample;
pub mod sanitizer;
pub mod selection;
mod shared_state;

use super::check::Check;
use super::checked_call::{CheckedCall, SucceededCall};
use super::device::own_work::{IS_OWN_WORK, as_own_work};
use super::messages::send;
use crate::capture::call::Call;
use crate::cuda::driver::Driver;
use crate::cuda::functions::CallResult;
use crate::os::{self, sync::lock};
use crate::record::per_session::PerSession;
use crate::record::settings;
use crate::record::shield::shielded;
use client::Clients;
use cutrace_wire::api::{Effect, Kind, Role};
use cutrace_wire::checks::CheckId;
use cutrace_wire::message::Message;
use cutrace_wire::pool::{Block, Pool, PoolChange};
use cutrace_wire::status::Status;
use launcher::Launcher;
use names::Names;
use regex_lite::Regex;
use sanitizer::Sanitizer;
use selection::{Kernel, Selection};
use shared_state::{CURRENT, CurrentCall, SharedState};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

struct Instrument {
    clients: Clients,
    /// The first `cuInit` sets the state.
    state: OnceLock<CallResult<&'static SharedState>>,
    launcher: Launcher,
    /// XLA's allocator has handed out a block.
    has_xla: AtomicBool,
}

/// The state, for the code that no hook calls.
static RUNNING: PerSession<&SharedState> = PerSession::new();

/// The check that serves these clients, if there are any, under the id of the first.
pub fn shared_by(clients: Clients) -> Option<(CheckId, Box<dyn Check>)> {
    Some((
        clients.first()?.0,
        Box::new(Instrument {
            clients,
            state: OnceLock::new(),
            launcher: Launcher::new(),
            has_xla: AtomicBool::new(false),
        }),
    ))
}

/// The patched kernel that has the instruction at `pc`, and the instruction's offset.
pub fn kernel_at(pc: u64) -> Option<(Arc<Kernel>, u64)> {
    RUNNING.get()?.selection().kernel_at(pc)
}

extern "C" fn finish() {
    if let Some(state) = RUNNING.get() {
        shielded(|| state.clients().for_each(|client| client.collect(None)));
    }
}

impl Check for Instrument {
    fn before_call(&'static self, call: &CheckedCall) -> Option<Status> {
        if IS_OWN_WORK.get() {
            return None;
        }
        if call.api.effect == Effect::Init
            && let Err(error) = self.state.get_or_init(|| as_own_work(|| self.start(call.driver)))
        {
            self.clients.iter().for_each(|(id, _)| call.failures.report(*id, *error));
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
            Effect::LaunchGraph => {
                // XLA replays a graph over new blocks, and no call shows which of them its copies will write.
                if self.has_xla.load(Relaxed) {
                    state.clients().for_each(|client| client.all_given_unseen());
                }
                begin(Launcher::before_graph_launch);
            }
            // A client hears of a launch through `Client::prepare`.
            _ => return state.clients().find_map(|client| client.before_call(call)),
        }
        None
    }

    fn after_success(&'static self, call: &SucceededCall) -> CallResult {
        let Some(state) = self.state().filter(|_| !IS_OWN_WORK.get()) else { return Ok(()) };
        end_launch(call);
        self.launcher.names.get().inspect(|names| lock(names).follow(call));
        for (id, client) in &self.clients {
            client.collect(Some(call.driver));
            client.after_success(call).unwrap_or_else(|error| call.failures.report(*id, error));
        }
        match call.api.effect {
            Effect::Launch | Effect::LaunchGraph => counts::send(state, call.api.effect),
            Effect::None if call.api.has(Role::New(Kind::GreenContext)) => context::note_green(),
            Effect::None if call.api.has(Role::Destroy(Kind::Stream)) => {
                let context = context::current(call.driver);
                self.launcher.contexts.with_ready(context, |slots| slots.forget_stream(call.argument(0)));
            }
            _ => {}
        }
        Ok(())
    }

    fn before_skipped_work(&'static self, call: &CheckedCall) {
        if let Some(state) = self.state().filter(|_| !IS_OWN_WORK.get()) {
            state.clients().for_each(|client| client.all_given_unseen());
            if matches!(call.api.effect, Effect::Launch | Effect::LaunchGraph) {
                self.launcher.before_skipped_launch(state, call);
            }
        }
    }

    fn after_skipped_work(&'static self, call: &SucceededCall) -> CallResult {
        if let Some(state) = self.state().filter(|_| !IS_OWN_WORK.get()) {
            end_launch(call);
            state.clients().for_each(|client| client.collect(Some(call.driver)));
        }
        Ok(())
    }

    fn pause(&self) {
        self.state().into_iter().flat_map(SharedState::clients).for_each(|client| client.set_warm(true));
    }

    fn resume(&self) {
        for client in self.state().into_iter().flat_map(SharedState::clients) {
            client.set_warm(false);
        }
    }

    fn after_failure(&self, call: &CheckedCall, status: Status) {
        let Some(state) = self.state().filter(|_| !IS_OWN_WORK.get()) else { return };
        end_launch(call);
        if status.is_sticky() {
            state.clients().for_each(|client| client.collect(None));
        }
        state.clients().for_each(|client| client.after_failure(call, status));
    }

    fn before_library_call(&self, call: Call) {
        self.state().into_iter().flat_map(SharedState::clients).for_each(|client| client.before_library_call(call));
    }

    /// The driver serves one tool, and so refuses the profiler.
    fn before_profiler(&self) {
        if self.state().is_some() {
            send(Message::ProfilerHeld);
        }
    }

    fn after_context_ended(&self, driver: &Driver, context: u64) {
        let Some(state) = self.state() else { return };
        state.clients().for_each(|client| client.collect(None));
        state.selection().forget(|module| module.context == context);
        state.past_sample.clear();
        self.launcher.end_context(context);
        state.clients().for_each(|client| client.after_context_ended(driver, context));
    }

    fn pool_changed(&self, change: &PoolChange) {
        if let PoolChange::Allocated(Block { pool: Pool::Xla | Pool::TensorFlow, .. }) = change {
            self.has_xla.store(true, Relaxed);
        }
        if self.state().is_some() {
            self.clients.iter().for_each(|(_, client)| client.pool_changed(change));
        }
    }

    fn follows_pointers(&self) -> bool {
        self.clients.iter().any(|(_, client)| client.follows_pointers())
    }

    /// The patches do not see what an unchecked kernel does with its arguments.
    fn needs_parameters(&self) -> bool {
        CURRENT.get().writes_unseen
    }

    fn kernel_parameters(&self, words: &[u64]) {
        if let Some(state) = self.state().filter(|_| self.needs_parameters()) {
            // A driver before CUDA 12.4 does not describe the parameters.
            state.clients().for_each(|client| match words {
                [] => client.all_given_unseen(),
                _ => client.given_unseen(words, CURRENT.get().context),
            });
        }
    }
}

impl Instrument {
    fn start(&'static self, driver: &Driver) -> CallResult<&'static SharedState> {
        let options = settings::kernel_options();
        // The collector has refused a pattern that is not valid.
        let pattern = |check| Some((check, Regex::new(options.pattern(check)?).ok()?));
        if Names::is_needed(driver.version()) {
            self.launcher.names.get_or_init(Mutex::default);
        }
        let selection =
            Selection::new(self.clients.iter().filter_map(|(id, _)| pattern(*id)).collect(), options.sample);
        let state =
            &*Box::leak(Box::new(SharedState::new(Sanitizer::open(driver.version())?, selection, &self.clients)));
        state.sanitizer.listen(callbacks::on_event, std::ptr::from_ref(state).addr())?;
        RUNNING.get_or_init(|_| state);
        os::at_exit(finish);
        state.clients().for_each(|client| client.start(&state.sanitizer));
        Ok(state)
    }

    fn state(&self) -> Option<&'static SharedState> {
        self.state.get()?.ok()
    }
}

fn end_launch(call: &CheckedCall) {
    if matches!(call.api.effect, Effect::Launch | Effect::LaunchGraph) {
        CurrentCall::update(|current| (current.launch_data, current.is_unpatched) = (0, false));
        gate::leave();
    }
}
