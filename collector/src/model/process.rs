//! What calls do to the objects of one process.
//!
//! A release counts from a call's entry and a creation from its exit, so a handle that one thread frees and another gets
//! back at once is never alive twice. The driver is the truth about objects: a runtime call changes something only when
//! no driver call inside it has.

use super::activity::{Activity, Setting};
use super::operands::Descriptors;
use super::{Call, Cause, Change, Class, Death, Object, Registry, Site, Step, Use, shape};
use crate::event::{Catalog, Event};
use cutrace_wire::api::{Effect, Field, Kind, Layer, Memory, Role, Side};
use cutrace_wire::status::Status;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::rc::Rc;

#[derive(Default)]
pub struct Process {
    pub objects: Registry,
    /// Records were lost, so nothing is known about objects any more.
    pub history_lost: bool,
    /// The call that first initialized the driver here, or in the process that this one is a fork of.
    pub initialized: Option<Site>,
    pub inherited_driver: bool,
    primary_contexts: FxHashMap<u64, u64>,
    /// By context.
    devices: FxHashMap<u64, u32>,
    /// The call that last emptied each context, until it is in use again.
    resets: FxHashMap<u64, Site>,
    pub activity: Activity,
    descriptors: Descriptors,
}

/// Where and when a change happens, and who is told.
pub(super) struct Moment<'a> {
    pub site: Site,
    pub step: Step,
    pub changes: &'a mut Vec<Change>,
    pub catalog: &'a Catalog,
    /// Those of the outermost call, if it is a library operation.
    pub operands: &'a [(u64, bool)],
}

impl<'a> Moment<'a> {
    fn setting<'b>(&self, objects: &'b Registry) -> Setting<'b>
    where
        'a: 'b,
    {
        let Self { site, step, catalog, operands, .. } = *self;
        Setting {
            objects,
            catalog,
            site,
            step,
            operands,
            by_library: site.api.layer.is_library() || catalog.is_from_nvidia(site.stack),
        }
    }

    fn death(&self, cause: Cause) -> Death {
        Death { site: self.site, cause, step: self.step }
    }
}

fn is_release(role: Role) -> bool {
    matches!(role, Role::Destroy(_) | Role::Free(_))
}

/// Whether the deallocator of `deallocator` takes `memory`.
pub fn frees(deallocator: Memory, memory: Memory) -> bool {
    use Memory::*;
    match deallocator {
        Device | StreamOrdered => matches!(memory, Device | Managed | StreamOrdered | Imported | Graph),
        _ => memory == deallocator,
    }
}

impl Process {
    pub(super) fn new(inherited_driver: bool, initialized: Option<Site>) -> Self {
        Self { inherited_driver, initialized, ..Self::default() }
    }

    /// The call that reset or destroyed `context`, if it has not been retained since.
    pub fn reset_of(&self, context: u64) -> Option<Site> {
        self.resets.get(&context).copied()
    }

    pub fn device_of(&self, context: u64) -> Option<u32> {
        self.devices.get(&context).copied()
    }

    /// Takes in an event about the whole process.
    #[inline(always)]
    pub(super) fn note(&mut self, event: &Event) {
        let variables = &mut self.activity.variables;
        match event {
            Event::Variable(_, variable)
                if variable.size > 0 && variable.address.checked_add(variable.size).is_some() =>
            {
                variables.insert(variable.address..variable.address + variable.size, Rc::new(variable.clone()));
            }
            Event::FileGone(_, file) => {
                let gone: Vec<_> = variables
                    .iter()
                    .filter(|(_, variable)| variable.file == *file)
                    .map(|(range, _)| range.clone())
                    .collect();
                for range in gone {
                    variables.remove(range);
                }
            }
            Event::Unreached(_, marks) => self.activity.finish_marks_other_than(marks),
            Event::ThreadEnd(thread) => self.activity.end_thread(*thread),
            _ => {}
        }
    }

    pub(super) fn lose_history(&mut self, changes: &mut Vec<Change>) {
        changes.extend(self.objects.live().cloned().map(Change::Gone));
        *self = Self { history_lost: true, ..Self::new(self.inherited_driver, self.initialized) };
    }

    /// What a field refers to, as of the call's entry.
    #[inline(always)]
    fn resolve(&self, call: &Call, field: &'static Field, value: u64) -> Option<Use> {
        let objects = &self.objects;
        let object = match field.role {
            _ if value == 0 => return None,
            Role::Use(kind) | Role::Destroy(kind) => objects.handle(kind, value, call.context),
            Role::Kernel => objects.handle(Kind::Function, value, 0),
            Role::Free(memory) => objects.at(memory, value).or_else(|| objects.memory(value)),
            Role::Src(_) | Role::Dst(_) | Role::Pointer => objects.memory(value),
            Role::Alloc(Memory::Registered) => {
                let end = value.saturating_add(call.value(Role::Bytes).unwrap_or(0));
                objects.overlapping(Memory::Registered, value..end).find(|object| object.death().is_none())
            }
            _ => return None,
        };
        let object = object.filter(|object| object.born < call.step).cloned();
        let death = object.as_ref().and_then(|object| object.death()).filter(|death| death.step < call.step);
        if let Some(object) = object.as_ref().filter(|_| death.is_some() || is_release(field.role)) {
            object.remembered.set(true);
        }
        Some(Use { name: field.name, role: field.role, value, object, death })
    }

    pub(super) fn enter(&mut self, call: &mut Call, now: &mut Moment<'_>) {
        if self.history_lost {
            return;
        }
        for &at in &call.digest.referring {
            let found = call.field(at).and_then(|value| self.resolve(call, &call.api.fields[at], value));
            call.uses.extend(found);
        }
        if call.api.layer == Layer::Driver && call.digest.changes_objects {
            self.begin_release(call, now);
        } else if call.api.layer.is_library() {
            self.descriptors.enter(call, &self.objects, now.site);
        }
    }

    /// `inner` are the calls that `call` made.
    pub(super) fn exit(&mut self, call: &mut Call, inner: &[Call], now: &mut Moment<'_>) {
        if call.api.effect == Effect::Init && call.succeeded() {
            self.initialized.get_or_insert(now.site);
        }
        if self.history_lost {
            return;
        }
        if !call.api.lists.is_empty() {
            let listed: Vec<Use> =
                call.elements().filter_map(|(field, value)| self.resolve(call, field, value)).collect();
            call.uses.extend(listed);
        }
        if call.api.layer == Layer::Driver {
            let is_known = |context| {
                self.primary_contexts.values().any(|known| *known == context)
                    || self.objects.handle(Kind::Context, context, 0).is_some()
            };
            self.activity.follow(call, &now.setting(&self.objects), is_known);
            self.activity.move_observations(&mut call.observations);
            call.trail = std::mem::take(&mut self.activity.trail);
        }
        if !call.succeeded() {
            if !call.api.probe && call.status() != Some(Status::NOT_READY) {
                self.activity.note_failure(now.step);
            }
            for object in &call.releasing {
                object.revive();
            }
            return;
        }
        if call.api.layer.is_library() {
            self.descriptors.follow(call, now.site);
        }
        if call.digest.changes_objects
            || matches!(call.api.effect, Effect::ResetPrimary | Effect::ReleasePrimary | Effect::AttachContext)
        {
            self.change_objects(call, inner, now);
        }
    }

    fn change_objects(&mut self, call: &mut Call, inner: &[Call], now: &mut Moment<'_>) {
        if call.api.layer == Layer::Runtime
            && !inner.iter().flat_map(|call| &call.uses).any(|found| is_release(found.role))
        {
            self.begin_release(call, now);
        }
        for object in &call.releasing {
            self.finish_release(object, call.step, now);
        }
        self.apply_to_contexts(call, now);
        for (field, value) in call.fields().chain(call.elements()).filter(|(_, value)| *value != 0) {
            match field.role {
                Role::New(kind) => self.create(Class::Handle(kind), value, call, inner, now),
                Role::Alloc(memory) => self.create(Class::Memory(memory), value, call, inner, now),
                Role::Get(kind) => self.note_alive(kind, value),
                _ => {}
            }
        }
        self.activity.move_observations(&mut call.observations);
    }

    fn begin_release(&mut self, call: &mut Call, now: &Moment<'_>) {
        let Some(Use { role, value, object, .. }) = call.uses.iter().find(|found| is_release(found.role)) else {
            return;
        };
        call.releasing = match (*role, object) {
            (Role::Free(Memory::Mapped), _) => {
                let range = *value..value.saturating_add(call.value(Role::Bytes).unwrap_or(0));
                let found = self.objects.overlapping(Memory::Mapped, range);
                found.filter(|object| object.class == Class::Memory(Memory::Mapped)).cloned().collect()
            }
            // Each launch of a graph allocates its memory again, at the same address.
            (Role::Free(deallocator), Some(object)) => match object.class {
                Class::Memory(memory)
                    if frees(deallocator, memory) && memory != Memory::Graph && object.address == *value =>
                {
                    vec![object.clone()]
                }
                _ => return,
            },
            (_, object) => object.iter().cloned().collect(),
        };
        call.releasing.retain(|object| object.death().is_none());
        for object in &call.releasing {
            object.references.update(|count| count.saturating_sub(1));
            if object.references.get() == 0 {
                object.death.set(Some(now.death(Cause::Released)));
            }
        }
    }

    fn finish_release(&mut self, object: &Rc<Object>, entered: Step, now: &mut Moment<'_>) {
        if object.death().is_some() {
            if object.class == Class::Handle(Kind::Context) {
                self.empty_context(object.address, entered, now);
            }
            self.bury(object, now);
        }
    }

    fn kill(&mut self, object: &Rc<Object>, cause: Cause, now: &mut Moment<'_>) {
        if object.death().is_none() {
            object.death.set(Some(now.death(cause)));
            self.bury(object, now);
        }
    }

    fn bury(&mut self, object: &Rc<Object>, now: &mut Moment<'_>) {
        if object.is_mapped() || !self.objects.bury(object) {
            return;
        }
        self.activity.buried(object);
        now.changes.push(Change::Gone(object.clone()));
        let cause = object.death().map(|death| death.cause).filter(|cause| *cause == Cause::Reset);
        for child in object.children.take() {
            self.kill(&child, cause.unwrap_or(Cause::Unloaded), now);
        }
        if let Some(physical) = &object.backing {
            physical.mappings.update(|count| count - 1);
            if physical.death().is_some() {
                self.bury(physical, now);
            }
        }
    }

    fn apply_to_contexts(&mut self, call: &Call, now: &mut Moment<'_>) {
        let device = || call.value(Role::Device).unwrap_or(0);
        if call.api.has(Role::Pageable) {
            let context = call.value(Role::Get(Kind::Context)).or(call.value(Role::New(Kind::Context)));
            self.devices.extend(context.map(|context| (context, device() as u32)));
        }
        match call.api.effect {
            _ if call.api.layer != Layer::Driver => {}
            Effect::RetainPrimary => {
                let context = call.value(Role::Get(Kind::Context)).unwrap_or(0);
                self.primary_contexts.insert(device(), context);
                self.resets.remove(&context);
            }
            Effect::ResetPrimary | Effect::ReleasePrimary if call.value(Role::Flags).unwrap_or(0) == 0 => {
                if let Some(&context) = self.primary_contexts.get(&device()) {
                    self.empty_context(context, call.step, now);
                }
            }
            Effect::AttachContext => {
                let context = self.objects.handle(Kind::Context, call.context, 0);
                if let Some(context) = &context {
                    context.references.update(|count| count.saturating_add(1));
                }
            }
            _ => {}
        }
    }

    /// Spares what was created after `entered`: another thread may already be using the context's next life.
    fn empty_context(&mut self, context: u64, entered: Step, now: &mut Moment<'_>) {
        let owned = self
            .objects
            .live()
            .filter(|object| object.context_owned && object.context == context && object.born < entered);
        for object in owned.cloned().collect::<Vec<_>>() {
            self.kill(&object, Cause::Reset, now);
        }
        self.resets.entry(context).or_insert(now.site);
    }

    /// CUDA says that this handle is alive, so it is not the dead object that last had it.
    fn note_alive(&mut self, kind: Kind, handle: u64) {
        if let Some(dead) = self.objects.handle(kind, handle, 0).filter(|object| object.death().is_some()).cloned() {
            self.objects.forget(&dead);
        }
    }

    fn create(&mut self, mut class: Class, address: u64, call: &Call, inner: &[Call], now: &mut Moment<'_>) {
        let creates =
            |call: &Call| call.succeeded() && call.api.fields.iter().any(|field| created(field.role) == Some(class));
        if inner.iter().any(creates) || address == u64::MAX {
            return;
        }
        let requested = now.site.api.fields.iter().any(|field| created(field.role) == Some(class));
        if class == Class::Memory(Memory::StreamOrdered) && self.activity.is_captured(call, now.site.thread) {
            class = Class::Memory(Memory::Graph);
        }
        let context = inner.last().unwrap_or(call).context;
        if self.take_again(class, address, context, call) {
            return;
        }
        let used = |kind| call.uses.iter().find(|found| found.role == Role::Use(kind));
        let backing = used(Kind::Physical).and_then(|found| found.object.clone());
        if let Some(physical) = &backing {
            physical.mappings.update(|count| count + 1);
        }
        let object = Rc::new(Object {
            born: now.step,
            class,
            address,
            size: shape::allocated_bytes(class, call),
            context,
            device: call.value(Role::Device).map(|device| device as u32).or(self.device_of(context)),
            pitch: call.value(Role::Pitch(Side::Dst)).unwrap_or(0),
            flags: call.value(Role::Flags).unwrap_or(0),
            birth: now.site,
            requested,
            context_owned: context != 0 && (class.belongs_to_context() || used(Kind::Module).is_some()),
            backing,
            death: Cell::new(None),
            references: Cell::new(1),
            mappings: Cell::new(0),
            children: Default::default(),
            remembered: Cell::new(false),
            state: Default::default(),
            usage: Default::default(),
        });
        self.activity.created(&object, call, &now.setting(&self.objects));
        if let Some(parent) = used(Kind::Module).or_else(|| used(Kind::Library)).and_then(|found| found.object.as_ref())
        {
            parent.children.borrow_mut().push(object.clone());
        }
        if class == Class::Handle(Kind::Context) {
            self.resets.remove(&address);
        }
        for displaced in self.objects.insert(object.clone()) {
            self.kill(&displaced, Cause::Released, now);
            self.objects.forget(&displaced);
        }
        now.changes.push(Change::Born(object));
    }

    /// Some calls return an object that exists already. Returns whether this is one.
    fn take_again(&mut self, class: Class, address: u64, context: u64, call: &Call) -> bool {
        let existing = match class {
            Class::Handle(kind) => self.objects.handle(kind, address, context),
            Class::Memory(_) => self.objects.memory(address),
        };
        let Some(existing) = existing.filter(|object| object.death().is_none() || object.is_mapped()) else {
            return false;
        };
        match class {
            Class::Handle(Kind::Physical) | Class::Memory(Memory::Ipc) if existing.class == class => existing.revive(),
            Class::Handle(Kind::Graph) => return call.api.effect == Effect::EndCapture,
            Class::Handle(Kind::Function) | Class::Memory(Memory::Global) => return existing.class == class,
            Class::Memory(Memory::Alias) => {}
            _ => return false,
        }
        true
    }
}

fn created(role: Role) -> Option<Class> {
    match role {
        Role::New(kind) => Some(Class::Handle(kind)),
        Role::Alloc(memory) => Some(Class::Memory(memory)),
        _ => None,
    }
}

impl Object {
    /// Gives it one more reference, which also undoes a release that failed.
    fn revive(&self) {
        self.references.update(|count| count.saturating_add(1));
        self.death.set(None);
    }
}
