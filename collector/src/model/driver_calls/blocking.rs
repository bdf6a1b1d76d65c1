//! What a call waits for, as CUDA's "API synchronization behavior" and the peer copies' documentation say.

use crate::model::calls::{Call, CallEnv};
use crate::model::objects::{Class, Object, ObjectId, Objects};
use crate::model::work::Work;
use cutrace_wire::api::{Effect, Kind, Memory, Role, Side};
use rustc_hash::{FxHashMap, FxHashSet};

/// `CU_POINTER_ATTRIBUTE_SYNC_MEMOPS`.
const POINTER_SYNC_MEMOPS: u64 = 6;
/// `CU_CTX_SYNC_MEMOPS`.
const CONTEXT_SYNC_MEMOPS: u64 = 0x80;
const STREAM: Role = Role::Use(Kind::Stream);

/// When a copy or a memset lets the host go on.
#[derive(PartialEq)]
pub enum Returns {
    AtOnce,
    /// Perhaps only after the stream's earlier work. CUDA does not promise that, so it orders nothing.
    MaybeLate,
    /// After the stream's earlier work, with the last bytes still on their way from a staging buffer.
    WhenStaged,
    WhenFinished,
}

/// Where `SYNC_MEMOPS` is set, which makes every copy and memset without a stream finish before it returns.
#[derive(Default)]
pub struct SyncMemops {
    allocations: FxHashSet<ObjectId>,
    contexts: FxHashSet<u64>,
    /// The devices whose primary context has the flag, which can be set before that context exists.
    devices: FxHashSet<u64>,
    /// The device of each primary context.
    primary: FxHashMap<u64, u64>,
}

fn set<T: std::hash::Hash + Eq>(members: &mut FxHashSet<T>, member: T, is_member: bool) {
    if is_member {
        members.insert(member);
    } else {
        members.remove(&member);
    }
}

impl SyncMemops {
    /// Follows a call that queues nothing. Returns the allocation that it has set the attribute on, if any.
    pub fn follow(&mut self, call: &Call) -> Option<ObjectId> {
        let has_flag = || call.value(Role::Flags).is_some_and(|flags| flags & CONTEXT_SYNC_MEMOPS != 0);
        match call.api.name {
            "cuPointerSetAttribute" if call.named("attribute") == Some(POINTER_SYNC_MEMOPS) => {
                let is_cleared = call.named("hasValue") == Some(1) && call.value(Role::Flags) == Some(0);
                let allocation = call.object(Role::Pointer)?;
                set(&mut self.allocations, allocation, !is_cleared);
                return (!is_cleared).then_some(allocation);
            }
            "cuCtxCreate" => set(&mut self.contexts, call.value(Role::New(Kind::Context))?, has_flag()),
            "cuCtxSetFlags" => match self.primary.get(&call.context) {
                Some(device) => set(&mut self.devices, *device, has_flag()),
                None => set(&mut self.contexts, call.context, has_flag()),
            },
            "cuDevicePrimaryCtxSetFlags" => set(&mut self.devices, call.value(Role::Device)?, has_flag()),
            "cuDevicePrimaryCtxRetain" => {
                self.primary.insert(call.value(Role::Get(Kind::Context))?, call.value(Role::Device)?);
            }
            _ => {}
        }
        None
    }

    pub fn remove(&mut self, id: ObjectId) {
        self.allocations.remove(&id);
    }

    fn applies_to(&self, work: &Work, context: u64, objects: &Objects) -> bool {
        self.contexts.contains(&context)
            || self.primary.get(&context).is_some_and(|device| self.devices.contains(device))
            || work.objects().any(|id| self.allocations.contains(&objects[id].allocation()))
    }
}

/// Where the source or the target of a transfer is.
#[derive(Clone, Copy)]
enum Location<'a> {
    /// It is a CUDA array, or the transfer has no such side.
    NoPointer,
    Pageable,
    Allocated(&'a Object),
}

impl<'a> Location<'a> {
    /// Those of the source and of the target.
    fn of(work: &Work, objects: &'a Objects) -> [Self; 2] {
        [Side::Src, Side::Dst].map(|side| match work.side(side).next() {
            Some((access, _)) => access.live_object(objects).map_or(Self::Pageable, Self::Allocated),
            None => Self::NoPointer,
        })
    }

    fn object(self) -> Option<&'a Object> {
        if let Self::Allocated(object) = self { Some(object) } else { None }
    }

    fn is_pageable(self) -> bool {
        matches!(self, Self::Pageable)
    }

    fn is_on_host(self) -> bool {
        self.is_pageable() || self.object().is_some_and(|object| object.class.is_host_memory())
    }

    fn is_pinned_or_managed(self) -> bool {
        self.object().is_some_and(|it| it.class.is_host_memory() || it.class == Class::Memory(Memory::Managed))
    }
}

pub fn returns(call: &Call, work: &Work, sync_memops: &SyncMemops, objects: &Objects) -> Returns {
    let [source, target] = Location::of(work, objects);
    let is_batch = !call.api.lists.is_empty();
    if target.is_pageable() || source.is_on_host() && target.is_on_host() && !is_batch {
        Returns::WhenFinished
    } else if call.api.has(STREAM) {
        if source.is_pageable() { Returns::MaybeLate } else { Returns::AtOnce }
    } else if source.is_pinned_or_managed()
        || target.is_pinned_or_managed()
        || sync_memops.applies_to(work, call.context, objects)
    {
        Returns::WhenFinished
    } else if source.is_pageable() {
        Returns::WhenStaged
    } else {
        Returns::AtOnce
    }
}

/// Whether releasing such an object waits for the device.
pub fn release_waits(class: Class) -> bool {
    matches!(
        class,
        Class::Memory(Memory::Device | Memory::Pinned | Memory::Managed | Memory::Registered)
            | Class::Handle(Kind::Array | Kind::MipmappedArray | Kind::Context)
    )
}

/// Whether the host may have stood still in a finished driver call until the device had caught up.
pub fn may_block(call: &Call, objects: &Objects) -> bool {
    match call.api.effect {
        Effect::SyncContext | Effect::SyncStream | Effect::SyncEvent => !call.api.name.ends_with("Query"),
        Effect::ResetPrimary => true,
        _ if call.streams.queued_on.is_some() => call.streams.may_block,
        // The model has not followed this copy, which may have waited until it failed or the process was killed.
        Effect::Copy => !call.api.has(STREAM),
        _ => !call.api.has(STREAM) && call.releasing.iter().any(|id| release_waits(objects[*id].class)),
    }
}

/// A peer copy without a stream does not block the host, but runs after all earlier work and before all later work of
/// the current context and of both sides. For such a copy, returns those contexts.
pub fn serialized_contexts(call: &Call, work: &Work, objects: &Objects, env: &CallEnv<'_>) -> Option<Vec<u64>> {
    if call.api.effect != Effect::Copy || call.api.has(STREAM) {
        return None;
    }
    let sides = Location::of(work, objects).map(|side| side.object().filter(|object| object.is_on_device()));
    let crosses_devices = matches!(sides.map(|side| side?.device), [Some(from), Some(to)] if from != to);
    // The runtime may turn a peer copy into an ordinary one.
    if !crosses_devices && !call.api.name.ends_with("Peer") && !env.site.api.name.ends_with("Peer") {
        return None;
    }
    let named = call.fields().filter(|(field, _)| field.role == Role::Use(Kind::Context)).map(|(_, context)| context);
    // The streams of green contexts are in context 0.
    Some(sides.into_iter().flatten().map(|object| object.context).chain(named).chain([call.context, 0]).collect())
}
