//! What calls create and release.
//!
//! A release counts from a call's entry and a creation from its exit, so a handle that one thread frees and another gets
//! back at once is never alive twice. The driver is the truth about objects: a runtime call changes something only when
//! no driver call inside it has.

use super::contexts::Contexts;
use super::pools::Pools;
use crate::model::calls::{Call, CallEnv, Use, shape};
use crate::model::change::Change;
use crate::model::driver_calls::{Device, follow_creation, is_captured};
use crate::model::objects::{Cause, Class, Object, Objects, Release, frees};
use crate::model::site::Seq;
use cutrace_wire::api::{Api, Effect, Kind, Layer, Memory, Role, Side};

/// Marks what `call` frees or destroys as dead, and lists it in the call.
pub fn begin_release(call: &mut Call, objects: &mut Objects, env: &CallEnv<'_>) {
    let Some(&Use { role, value, object, .. }) = call.uses.iter().find(|found| found.releases()) else { return };
    match (role, object.map(|id| &objects[id])) {
        (Role::Free(Memory::Mapped), _) => {
            let range = value..value.saturating_add(call.value(Role::Bytes).unwrap_or(0));
            let found = objects.overlapping(Memory::Mapped, range);
            call.releasing.extend(found.filter(|it| it.class == Class::Memory(Memory::Mapped)).map(|it| it.id));
        }
        (Role::Free(deallocator), Some(object)) => {
            // Each launch of a graph allocates its memory again, at the same address.
            let takes = |memory| frees(deallocator, memory) && memory != Memory::Graph;
            if matches!(object.class, Class::Memory(memory) if takes(memory)) && object.address == value {
                call.releasing.push(object.id);
            }
        }
        _ => call.releasing.extend(object),
    }
    call.releasing.retain(|id| objects[*id].is_alive());
    for id in &call.releasing {
        objects.begin_release(*id, env.site, env.seq);
    }
}

/// Applies the creations and releases of one call that has succeeded.
pub struct Lifetimes<'a> {
    pub objects: &'a mut Objects,
    pub contexts: &'a mut Contexts,
    pub device: &'a mut Device,
    pub changes: &'a mut Vec<Change>,
    pub env: &'a CallEnv<'a>,
}

impl Lifetimes<'_> {
    /// `inner` are the calls that `call` made.
    pub fn apply(&mut self, call: &mut Call, inner: &[Call]) {
        if call.api.layer == Layer::Runtime && !inner.iter().flat_map(|call| &call.uses).any(Use::releases) {
            begin_release(call, self.objects, self.env);
        }
        for &id in &call.releasing {
            let object = &self.objects[id];
            if object.class == Class::Handle(Kind::Context) && !object.is_alive() {
                self.empty_context(object.address, call.seq);
            }
            self.objects.finish_release(id, self.env.site, self.env.seq);
        }
        if call.value(Role::Moved).is_some_and(|moved| moved != 0) {
            let named = |name| call.uses.iter().find(|found| found.name == name).and_then(|found| found.object);
            if let Some(child) = named("child") {
                self.objects.hand_over(child, named("graph"));
            }
        }
        self.apply_to_contexts(call);
        self.announce_gone();
        for (field, value) in call.fields().chain(call.elements()).filter(|(_, value)| *value != 0) {
            if let Some(class) = created_class(field.role) {
                self.create(class, value, call, inner);
            } else if let Role::Get(kind) = field.role
                && let Some(dead) = self.objects.handle(kind, value, 0).filter(|object| !object.is_alive())
            {
                // CUDA says that this handle is alive, so it is not the dead object that last had it.
                self.objects.unlist(dead.id);
            }
        }
    }

    fn announce_gone(&mut self) {
        for id in self.objects.take_gone() {
            let object = self.objects[id];
            if object.segment_of.is_some()
                && matches!(object.class, Class::Memory(memory) if memory != Memory::Reserved)
            {
                let Self { objects, device, changes, env, .. } = self;
                Pools { objects, device, changes, site: env.site, seq: env.seq }.end_segment(&object);
            }
            self.device.remove(&object);
            self.changes.push(Change::Gone(id));
        }
    }

    fn apply_to_contexts(&mut self, call: &Call) {
        let device = || call.value(Role::Device).unwrap_or(0);
        if call.api.has(Role::Pageable) {
            let context = call.value(Role::Get(Kind::Context)).or(call.value(Role::New(Kind::Context)));
            self.contexts.devices.extend(context.map(|context| (context, device() as u32)));
        }
        match call.api.effect {
            _ if call.api.layer != Layer::Driver => {}
            Effect::RetainPrimary => {
                let context = call.value(Role::Get(Kind::Context)).unwrap_or(0);
                self.contexts.primary.insert(device(), context);
                self.contexts.resets.remove(&context);
            }
            Effect::ResetPrimary | Effect::ReleasePrimary if call.value(Role::Flags).unwrap_or(0) == 0 => {
                if let Some(&context) = self.contexts.primary.get(&device()) {
                    self.empty_context(context, call.seq);
                }
            }
            Effect::AttachContext => {
                if let Some(context) = self.objects.handle(Kind::Context, call.context, 0).filter(|it| it.is_alive()) {
                    self.objects.retain(context.id);
                }
            }
            _ => {}
        }
    }

    /// Ends the objects that belong to `context`. Those created after `entered` are spared, since another thread may
    /// already be using the context's next life.
    fn empty_context(&mut self, context: u64, entered: Seq) {
        let is_owned = |it: &&Object| it.dies_with_context && it.context == context && it.created_seq < entered;
        for id in self.objects.held().filter(is_owned).map(|object| object.id).collect::<Vec<_>>() {
            self.objects.release(id, Release { site: self.env.site, cause: Cause::Reset, seq: self.env.seq });
        }
        self.contexts.resets.entry(context).or_insert(self.env.site);
    }

    fn create(&mut self, mut class: Class, address: u64, call: &Call, inner: &[Call]) {
        let env = self.env;
        let creates = |api: &Api| api.fields.iter().any(|it| created_class(it.role) == Some(class));
        if inner.iter().any(|call| call.succeeded() && creates(call.api)) || address == u64::MAX {
            return;
        }
        // A capture into a conditional node's body returns that body, which its parent owns.
        let is_borrowed = call.api.effect == Effect::EndCapture && self.device.captures.last_filled_borrowed_graph();
        let requested = creates(env.site.api) && !is_borrowed;
        if class == Class::Memory(Memory::StreamOrdered) && is_captured(self.device, call, env.site.thread) {
            class = Class::Memory(Memory::Graph);
        }
        let context = inner.last().unwrap_or(call).context;
        if self.returns_existing(class, address, context, call) {
            return;
        }
        let used = |kind| call.uses.iter().find(|found| found.role == Role::Use(kind));
        let mut object = Object::new(class, address, env.site, env.seq);
        object.parent = used(Kind::Module).or_else(|| used(Kind::Library)).and_then(|found| found.object);
        object.size = shape::allocated_bytes(class, call);
        object.context = context;
        object.dies_with_context = context != 0 && (class.belongs_to_context() || used(Kind::Module).is_some());
        object.device = call.value(Role::Device).map(|it| it as u32).or(self.contexts.devices.get(&context).copied());
        object.pitch = call.value(Role::Pitch(Side::Dst)).unwrap_or(0);
        object.flags = call.value(Role::Flags).unwrap_or(0) as u32;
        object.requested = requested;
        let id = self.objects.add(object, call.object(Role::Use(Kind::Physical)));
        follow_creation(self.device, &self.objects[id], call, self.objects, env);
        if class == Class::Handle(Kind::Context) {
            self.contexts.resets.remove(&address);
        }
        self.announce_gone();
        self.changes.push(Change::Created(id));
    }

    /// Some calls return an object that exists already. Returns whether this is one.
    fn returns_existing(&mut self, class: Class, address: u64, context: u64, call: &Call) -> bool {
        let existing = match class {
            Class::Handle(kind) => self.objects.handle(kind, address, context),
            Class::Memory(_) => self.objects.allocation(address),
        };
        let Some(existing) = existing.filter(|object| object.is_alive() || object.is_mapped()) else { return false };
        match class {
            Class::Handle(Kind::Physical) | Class::Memory(Memory::Ipc) if existing.class == class => {
                self.objects.retain(existing.id);
                true
            }
            Class::Handle(Kind::Graph) => call.api.effect == Effect::EndCapture,
            Class::Handle(Kind::Function) | Class::Memory(Memory::Global) => existing.class == class,
            Class::Memory(Memory::Alias) => true,
            _ => false,
        }
    }
}

fn created_class(role: Role) -> Option<Class> {
    match role {
        Role::New(kind) => Some(Class::Handle(kind)),
        Role::Alloc(memory) => Some(Class::Memory(memory)),
        _ => None,
    }
}
