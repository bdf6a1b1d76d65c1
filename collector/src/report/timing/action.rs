//! Sorts driver calls by how they take time.

use crate::event::KernelId;
use crate::model::{Call, Class, Object, ProcessView, may_block, shape};
use cutrace_wire::api::{Api, Effect, Kind, Layer, Role, Side};

/// The driver keeps an upload of up to this size in the stream itself, so it waits for nothing.
const SMALL_COPY: u64 = 64 << 10;

#[derive(Clone, Copy)]
pub enum Action<'a> {
    Launch(Option<KernelId>),
    LaunchGraph,
    /// A copy or a memset.
    Transfer(Transfer),
    Wait,
    Allocate,
    Release(&'a Object),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Transfer {
    /// The host goes on at once.
    Queued,
    /// The host waits for the device.
    Awaited,
    /// The host moves this many bytes through the driver's own pinned buffer, and waits for the device meanwhile.
    Pageable(u64),
}

/// Whether the call only asks, so that a thread may repeat it while it waits.
pub fn is_query(api: &Api) -> bool {
    api.query || api.name.ends_with("Query")
}

fn is_memory(class: Class) -> bool {
    matches!(class, Class::Memory(_) | Class::Handle(Kind::Physical | Kind::Array | Kind::MipmappedArray))
}

fn transfer(call: &Call, view: ProcessView<'_>) -> Transfer {
    if !call.streams.may_block {
        return Transfer::Queued;
    }
    let operands = shape::operands(call);
    let pageable = |side| {
        let is_unknown = |pointer| !view.process.objects.memory(pointer).is_some_and(Object::is_alive);
        let own = operands.iter().filter(|operand| operand.side == side && is_unknown(operand.pointer));
        own.fold(0u64, |sum, operand| sum.saturating_add(operand.moved_bytes()))
    };
    match (pageable(Side::Src), pageable(Side::Dst)) {
        (bytes, 0) | (0, bytes) if bytes > SMALL_COPY => Transfer::Pageable(bytes),
        (1.., 0) if call.api.has(Role::Use(Kind::Stream)) => Transfer::Queued,
        _ => Transfer::Awaited,
    }
}

impl<'a> Action<'a> {
    /// Returns `None` for a call that takes no time in these ways, for one that has failed, and for work that goes into a graph.
    pub fn of(call: &Call, view: ProcessView<'a>) -> Option<Self> {
        if call.api.layer != Layer::Driver || !call.succeeded() {
            return None;
        }
        let makes_memory = |role| match role {
            Role::Alloc(_) => true,
            Role::New(kind) => is_memory(Class::Handle(kind)),
            _ => false,
        };
        match call.api.effect {
            Effect::Launch => call.streams.queued_on.map(|_| Self::Launch(call.parameters().map(|(id, _)| id))),
            Effect::LaunchGraph => call.streams.queued_on.map(|_| Self::LaunchGraph),
            Effect::Copy | Effect::Memset => call.streams.queued_on.map(|_| Self::Transfer(transfer(call, view))),
            Effect::SyncContext | Effect::SyncStream | Effect::SyncEvent => {
                may_block(call, &view.process.objects).then_some(Self::Wait)
            }
            Effect::None if call.api.fields.iter().any(|it| makes_memory(it.role)) => Some(Self::Allocate),
            Effect::None if call.api.name == "cuMemSetAccess" => Some(Self::Allocate),
            Effect::None => {
                call.releasing.iter().map(|id| view.object(*id)).find(|it| is_memory(it.class)).map(Self::Release)
            }
            _ => None,
        }
    }
}
