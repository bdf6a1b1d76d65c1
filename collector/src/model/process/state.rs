//! The state of one process, and what the entry and the exit of a call do to it.

use super::contexts::Contexts;
use super::lifetimes::{Lifetimes, begin_release};
use super::pools::Pools;
use crate::event::Variable;
use crate::model::calls::{Call, CallEnv, Use, shape};
use crate::model::change::Change;
use crate::model::driver_calls::{Device, enter_host_function, enter_nccl_call, exit_nccl_call, follow_call};
use crate::model::objects::Objects;
use crate::model::observations::Bound;
use crate::model::operands::Libraries;
use crate::model::order::Position;
use crate::model::site::{CallSite, Seq};
use crate::model::verify::Verifier;
use cutrace_wire::api::{Effect, Field, Kind, Layer, List, Memory, Role};
use cutrace_wire::pool::PoolChange;
use cutrace_wire::record::MAX_LIST_ELEMENTS;
use cutrace_wire::status::Status;

#[derive(Default)]
pub struct Process {
    pub objects: Objects,
    /// Records were lost, so nothing is known about objects any more.
    pub history_lost: bool,
    /// The call that first initialized the driver here, or in the process that this one is a fork of.
    pub initialized: Option<CallSite>,
    /// It is a fork of a process that had initialized the driver.
    pub inherited_driver: bool,
    /// See `Event::DumpRequested`.
    pub is_being_dumped: bool,
    pub device: Device,
    pub contexts: Contexts,
    pub libraries: Libraries,
}

impl Process {
    pub fn new(inherited_driver: bool, verifies: bool) -> Self {
        let device = Device { verifier: verifies.then(Verifier::default), ..Device::default() };
        Self { inherited_driver, device, ..Self::default() }
    }

    /// The call that reset or destroyed `context`, if it has not been retained since.
    pub fn reset_of(&self, context: u64) -> Option<CallSite> {
        self.contexts.resets.get(&context).copied()
    }

    pub fn device_of(&self, context: u64) -> Option<u32> {
        self.contexts.devices.get(&context).copied()
    }

    /// The `__device__` or `__constant__` variable whose host-side symbol has this address in it.
    pub fn variable_at(&self, address: u64) -> Option<&Variable> {
        self.device.variables.at(address)
    }

    pub fn has_variables(&self) -> bool {
        !self.device.variables.is_empty()
    }

    /// Whether its kernels can read ordinary host memory.
    pub fn reads_pageable(&self) -> bool {
        self.device.reads_pageable
    }

    /// Whether a kernel has faulted, with no reset since.
    pub fn has_faulted(&self) -> bool {
        self.device.has_faulted
    }

    /// Whether the host has waited for the launch at `position`.
    pub fn has_finished(&self, position: Position) -> bool {
        self.device.in_flight.launches_block || self.device.order.is_finished(position)
    }

    pub fn lose_history(&mut self, changes: &mut Vec<Change>) {
        changes.extend(self.objects.live_blocks().chain(self.objects.held()).map(|object| Change::Gone(object.id)));
        self.objects.unlist_all();
        self.device.lose_history(changes);
        (self.contexts, self.libraries) = Default::default();
        self.history_lost = true;
    }

    pub fn follow_pool(&mut self, change: PoolChange, site: CallSite, seq: Seq, changes: &mut Vec<Change>) {
        if !self.history_lost {
            Pools { objects: &mut self.objects, device: &mut self.device, changes, site, seq }.apply(change);
        }
    }

    pub fn enter(&mut self, call: &mut Call, env: &CallEnv<'_>, changes: &mut Vec<Change>) {
        if self.history_lost {
            return;
        }
        for &at in &call.field_index.referring {
            let found = call.field(at).and_then(|value| self.resolve(call, &call.api.fields[at], value));
            call.uses.extend(found);
        }
        if call.api.layer == Layer::Driver && call.field_index.changes_objects {
            begin_release(call, &mut self.objects, env);
        } else if call.api.effect == Effect::HostFunction {
            enter_host_function(&mut self.device, call);
        } else if call.api.layer == Layer::Nccl {
            enter_nccl_call(&mut self.device, call, &self.objects, env, changes);
        } else if call.api.layer.is_library() {
            let Device { contents, observations, .. } = &mut self.device;
            self.libraries.enter(call, env, &self.objects, contents, observations);
        }
    }

    /// `inner` are the calls that `call` made.
    pub fn exit(&mut self, call: &mut Call, inner: &[Call], env: &CallEnv<'_>, changes: &mut Vec<Change>) {
        if call.api.effect == Effect::Init && call.succeeded() {
            self.initialized.get_or_insert(env.site);
        }
        if self.history_lost {
            return;
        }
        if !call.api.lists.is_empty() {
            let listed: Vec<_> =
                call.elements().filter_map(|(field, value)| self.resolve(call, field, value)).collect();
            call.uses.extend(listed);
            let is_cut =
                |list: &List| call.values.get(list.count).is_some_and(|count| *count > MAX_LIST_ELEMENTS as u64);
            if call.succeeded() && call.api.lists.iter().any(is_cut) {
                self.device.passed_bounds.insert(Bound::ArrayElements);
            }
        }
        let Self { objects, contexts, device, libraries, .. } = self;
        if call.api.layer == Layer::Driver {
            let is_known = |context| {
                contexts.primary.values().any(|known| *known == context)
                    || objects.handle(Kind::Context, context, 0).is_some()
            };
            call.streams =
                follow_call(device, call, objects, env, is_known, |context| contexts.devices.get(&context).copied());
            device.typed_blocks.drain(..).for_each(|(id, tensor)| objects.set_tensor(id, tensor));
        } else if call.api.layer == Layer::Nccl {
            exit_nccl_call(device, call, objects, env, changes);
        }
        if !call.succeeded() {
            // It may have been meant to write something.
            if !call.api.probe && call.status() != Some(Status::NOT_READY) {
                device.contents.last_unseen_access = env.seq;
            }
            call.releasing.iter().for_each(|id| objects.retain(*id));
            return;
        }
        if call.api.layer.is_library() {
            libraries.exit(call, env.site);
        }
        if call.field_index.changes_objects
            || matches!(call.api.effect, Effect::ResetPrimary | Effect::ReleasePrimary | Effect::AttachContext)
        {
            Lifetimes { objects, contexts, device, changes, env }.apply(call, inner);
        }
    }

    /// What a field refers to, as of the call's entry.
    #[inline(always)]
    fn resolve(&self, call: &Call, field: &'static Field, value: u64) -> Option<Use> {
        let objects = &self.objects;
        let object = match field.role {
            _ if value == 0 => return None,
            Role::Use(kind) | Role::Destroy(kind) => objects.handle(kind, value, call.context),
            Role::Kernel => objects.handle(Kind::Function, value, 0),
            Role::Free(memory) => objects.at(memory, value).or_else(|| objects.allocation(value)),
            Role::Src(_) | Role::Dst(_) => objects.transferred(value, || {
                let region = shape::operands(call).into_iter().find(|operand| operand.pointer == value)?.region;
                Some(region.start..region.end)
            }),
            // Attributes, advice and handles for other processes are about the whole allocation.
            Role::Pointer => objects.allocation(value),
            Role::Alloc(Memory::Registered) => {
                let end = value.saturating_add(call.value(Role::Bytes).unwrap_or(0));
                objects.overlapping(Memory::Registered, value..end).find(|object| object.is_alive())
            }
            _ => return None,
        };
        let object = object.filter(|object| object.created_seq < call.seq);
        let release = object.and_then(|object| object.release).filter(|release| release.seq < call.seq);
        Some(Use { name: field.name, role: field.role, value, object: object.map(|object| object.id), release })
    }
}
