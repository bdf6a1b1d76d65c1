//! The one subscriber to NVIDIA's Sanitizer API. It chooses the launches to be checked, patches their kernels, and gives
//! the patches their data. What a patch does is up to a [`Client`].

mod callbacks;
pub mod client;
mod code;
pub mod device_query;
mod gate;
mod launch_data;
mod launcher;
mod past_sample;
pub mod sanitizer;
pub mod selection;
mod shared_state;

use super::check::Check;
use super::checked_call::{CheckedCall, SucceededCall};
use super::device::own_work::{IS_OWN_WORK, as_own_work};
use crate::cuda::driver::Driver;
use crate::cuda::functions::CallResult;
use crate::os;
use crate::record::per_session::PerSession;
use crate::record::settings;
use crate::record::shield::shielded;
use client::{Client, Clients};
use cutrace_wire::api::{Effect, Kind, Role};
use cutrace_wire::checks::CheckId;
use cutrace_wire::pool::PoolChange;
use cutrace_wire::status::Status;
use launcher::Launcher;
use regex_lite::Regex;
use sanitizer::Sanitizer;
use selection::{Kernel, Selection};
use shared_state::{CURRENT, CurrentCall, SharedState};
use std::sync::{Arc, OnceLock};

struct Instrument {
    clients: Clients,
    /// The first `cuInit` sets the state.
    state: OnceLock<CallResult<&'static SharedState>>,
    launcher: Launcher,
}

/// The state, for the code that no hook calls.
static RUNNING: PerSession<&SharedState> = PerSession::new();

/// The check that serves these clients, if there are any, under the id of the first.
pub fn shared_by(clients: Clients) -> Option<(CheckId, Box<dyn Check>)> {
    Some((clients.first()?.0, Box::new(Instrument { clients, state: OnceLock::new(), launcher: Launcher::new() })))
}

/// The patched kernel that has the instruction at `pc`, and the instruction's offset.
pub fn kernel_at(pc: u64) -> Option<(Arc<Kernel>, u64)> {
    RUNNING.get()?.selection().kernel_at(pc)
}

extern "C" fn finish() {
    device_query::close_shortcut();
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
            && let Err(error) = self.state.get_or_init(|| as_own_work(|| self.start()))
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
            Effect::LaunchGraph => begin(Launcher::before_graph_launch),
            // A client hears of a launch through `Client::prepare`.
            _ => return state.clients().find_map(|client| client.before_call(call)),
        }
        None
    }

    fn after_success(&'static self, call: &SucceededCall) -> CallResult {
        let Some(state) = self.state().filter(|_| !IS_OWN_WORK.get()) else { return Ok(()) };
        end_launch(call);
        for (id, client) in &self.clients {
            client.collect(Some(call.driver));
            client.after_success(call).unwrap_or_else(|error| call.failures.report(*id, error));
        }
        match call.api.effect {
            Effect::Launch | Effect::LaunchGraph => {
                device_query::open_shortcut(call.driver);
                launcher::count_kernels(state, call.api.effect);
            }
            Effect::None if call.api.has(Role::Destroy(Kind::Stream)) => {
                let context = call.driver.current_context();
                self.launcher.contexts.with_ready(context, |slots| slots.forget_stream(call.argument(0)));
            }
            _ => {}
        }
        Ok(())
    }

    fn after_failure(&self, call: &CheckedCall, status: Status) {
        let Some(state) = self.state().filter(|_| !IS_OWN_WORK.get()) else { return };
        end_launch(call);
        if status.is_sticky() {
            device_query::close_shortcut();
            state.clients().for_each(|client| client.collect(None));
        }
        state.clients().for_each(|client| client.after_failure(call, status));
    }

    fn before_context_ends(&self, _: &CheckedCall, _: u64) {
        device_query::close_shortcut();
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
        if self.state().is_some() {
            self.clients.iter().for_each(|(_, client)| client.pool_changed(change));
        }
    }

    fn follows_pointers(&self) -> bool {
        self.clients.iter().any(|(_, client)| client.follows_pointers())
    }

    /// The patches do not see what an unchecked kernel does with its arguments, nor any access to another context's memory.
    fn needs_parameters(&self) -> bool {
        CURRENT.get().writes_unseen || self.launcher.has_several_contexts()
    }

    fn kernel_parameters(&self, words: &[u64]) {
        let CurrentCall { writes_unseen, context, .. } = CURRENT.get();
        if let Some(state) = self.state().filter(|_| self.needs_parameters()) {
            state.clients().for_each(|client| client.given_unseen(words, (!writes_unseen).then_some(context)));
        }
    }
}

impl Instrument {
    fn start(&'static self) -> CallResult<&'static SharedState> {
        let options = settings::kernel_options();
        // The collector has refused a pattern that is not valid.
        let pattern = options.pattern.as_deref().and_then(|pattern| Regex::new(pattern).ok());
        let selection = Selection::new(pattern, options.sample);
        let state = &*Box::leak(Box::new(SharedState::new(Sanitizer::open()?, selection, &self.clients)));
        state.sanitizer.listen(callbacks::on_event, std::ptr::from_ref(state).addr())?;
        RUNNING.get_or_init(|_| state);
        os::at_exit(finish);
        state.clients().for_each(Client::start);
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
