//! Sorts driver calls by their effect.

use super::blocking::release_waits;
use super::exports::{follow_export, follow_import_or_mapping};
use super::state::Device;
use super::{graph_calls, stream_calls};
use crate::event::ThreadId;
use crate::model::calls::{Call, CallEnv, StreamLinks};
use crate::model::objects::{Class, Object, ObjectId, Objects};
use crate::model::observations::{DeviceReport, Fact};
use crate::model::order::{LEGACY_STREAM, PER_THREAD_STREAM, Stream, StreamId, StreamKind};
use crate::model::work::{Doubts, QueuedAccess};
use cutrace_wire::api::{Effect, Kind, Memory, Role};
use cutrace_wire::message::CallInfo;

/// `CU_STREAM_NON_BLOCKING`.
const NON_BLOCKING: u32 = 1;

/// Follows a driver call that has returned, before its creations and releases take effect.
pub fn follow_call(
    device: &mut Device,
    call: &Call,
    objects: &Objects,
    env: &CallEnv<'_>,
    is_known_context: impl Fn(u64) -> bool,
    device_of: impl Fn(u64) -> Option<u32>,
) -> StreamLinks {
    // A library whose own calls are not traced may have been given any pointer. NVRTC only initializes the driver.
    if !env.site.api.layer.is_library() && env.by_library() && call.api.effect != Effect::Init {
        device.contents.last_unseen_access = env.seq;
    }
    let (stream, mut links) = (stream_of(device, call, env.site.thread), StreamLinks::default());
    if device.stalls.follow_call(call, env.site) {
        device.reports.push(DeviceReport::Resumed);
    }
    if !call.succeeded() {
        follow_failure(device, call, stream, objects, env);
        return links;
    }
    expose_pointers(device, call, objects);
    device.communicators.in_progress.follow_call(call, stream, env, &mut device.observations);
    match (call.api.effect, stream) {
        (Effect::BeginCapture, Some(stream)) => graph_calls::begin_capture(device, call, stream, objects, env),
        (Effect::EndCapture, Some(stream)) => graph_calls::end_capture(device, stream),
        (_, Some(stream)) => {
            if !graph_calls::capture(device, call, stream, objects, env) {
                links = stream_calls::queue(device, call, stream, objects, env);
            }
        }
        (Effect::Launch | Effect::Copy | Effect::Memset | Effect::LaunchGraph, None) => {
            stream_calls::queue_on_unknown_stream(device, call, objects, env);
        }
        (Effect::RecordEvent, None) => stream_calls::record_on_unknown_stream(device, call, env.site),
        (Effect::SyncEvent | Effect::ElapsedTime | Effect::WaitEvent, None) => {
            links.awaited_record = stream_calls::finish_events(device, call, objects);
        }
        (Effect::SyncContext, None) => {
            let own = call.value(Role::Use(Kind::Context)).filter(|context| *context != 0).unwrap_or(call.context);
            device.order.finish_contexts(|other| other == own || !is_known_context(own) || !is_known_context(other));
        }
        (Effect::SyncStream, None) => device.order.finish_all(),
        (Effect::ResetPrimary, None) => {
            finish_gpus(device, [call.value(Role::Device).map(|gpu| gpu as u32)], device_of);
            clear_fault(device);
        }
        (Effect::RetainPrimary | Effect::None, None) => follow_management(device, call, objects, env, device_of),
        _ => graph_calls::edit_graph(device, call, objects, env),
    }
    links
}

/// Tells the owners of a new object. A stream is ordered with the default streams of `context`.
pub fn add_object(device: &mut Device, object: &Object, is_guarded: bool, context: u64) {
    device.contents.add(object.id, is_guarded);
    match object.class {
        Class::Handle(Kind::Stream) => {
            let id = StreamId::Made(object.address, object.created_seq);
            let kind = if object.flags & NON_BLOCKING == 0 { StreamKind::Blocking } else { StreamKind::NonBlocking };
            device.order.add_stream(object.id, Stream { id, context, kind });
        }
        Class::Handle(Kind::Event) => device.order.add_event(object.id),
        _ => {}
    }
}

/// Tells the owners of an object that `call` has just created, and of what that call says about it.
pub fn follow_creation(device: &mut Device, object: &Object, call: &Call, objects: &Objects, env: &CallEnv<'_>) {
    let is_guarded = matches!(object.class, Class::Memory(_)) && call.info.contains(&CallInfo::Guarded);
    let context = if call.api.has(Role::Use(Kind::GreenContext)) { 0 } else { object.context };
    add_object(device, object, is_guarded, context);
    follow_import_or_mapping(device, object, call);
    match object.class {
        Class::Handle(Kind::Graph | Kind::GraphExec) => graph_calls::create_graph(device, object, call, objects, env),
        Class::Handle(_) => {}
        Class::Memory(memory) => {
            if memory == Memory::StreamOrdered
                && let Some(stream) = stream_of(device, call, env.site.thread)
            {
                device.history.allocate(object.id, device.order.enqueue(stream, env.seq));
            }
            // The result may have been stored where a kernel can read it.
            if call.value(Role::ResultSlot).is_some_and(|slot| objects.memory(slot).is_some()) {
                device.contents.expose(object.id);
            }
        }
    }
}

/// Whether the call's stream is being captured.
pub fn is_captured(device: &Device, call: &Call, thread: ThreadId) -> bool {
    stream_of(device, call, thread).is_some_and(|stream| device.captures.is_capturing(stream.id))
}

/// The stream that a call is ordered on, unless the trace did not see it made.
fn stream_of(device: &Device, call: &Call, thread: ThreadId) -> Option<Stream> {
    let is_work = matches!(call.api.effect, Effect::Copy | Effect::Memset | Effect::Launch);
    let handle = match call.field_index.streams.iter().find_map(|at| call.field(*at)).or(is_work.then_some(0))? {
        0 if call.api.per_thread => PER_THREAD_STREAM,
        handle => handle,
    };
    stream_with_handle(device, (handle, call.object(Role::Use(Kind::Stream))), call.context, thread)
}

/// The stream that a handle names. A default stream belongs to `context` and `thread`, and any other is found by its
/// object.
#[inline]
pub(super) fn stream_with_handle(
    device: &Device,
    (handle, object): (u64, Option<ObjectId>),
    context: u64,
    thread: ThreadId,
) -> Option<Stream> {
    match handle {
        0 | LEGACY_STREAM => Some(Stream::default_of(context, None)),
        PER_THREAD_STREAM => Some(Stream::default_of(context, Some(thread))),
        _ => device.order.stream(object?),
    }
}

/// The call has been given addresses for a purpose other than a transfer, such as a texture or an IPC handle.
fn expose_pointers(device: &mut Device, call: &Call, objects: &Objects) {
    // Neither call hands the allocation to another process, though both may be given its start. A pool calls
    // `cuMemSetAccess` for each segment that it maps, and a tensor may lie at its segment's start.
    let stays_in_process = call.api.name == "cuMemSetAccess" || call.api.name.starts_with("cuTensorMap");
    for argument in call.uses.iter().filter(|argument| argument.role == Role::Pointer) {
        let Some(allocation) = argument.object else { continue };
        device.contents.expose(allocation);
        if let Some(block) = objects.blocks.at(argument.value) {
            device.contents.expose(block);
        }
        if objects[allocation].address == argument.value && !stays_in_process {
            device.contents.share(allocation);
        }
    }
}

/// The host has waited for all the work on these GPUs, and for no other. A GPU that is not known may be any.
fn finish_gpus<const N: usize>(device: &mut Device, gpus: [Option<u32>; N], device_of: impl Fn(u64) -> Option<u32>) {
    let is_among = |gpu| gpus.iter().any(|it| it.is_none_or(|it| it == gpu));
    device.order.finish_contexts(|context| device_of(context).is_none_or(is_among));
}

fn clear_fault(device: &mut Device) {
    device.has_faulted = false;
    device.assertions.clear();
}

/// Follows a call that queues nothing, such as a free.
fn follow_management(
    device: &mut Device,
    call: &Call,
    objects: &Objects,
    env: &CallEnv<'_>,
    device_of: impl Fn(u64) -> Option<u32>,
) {
    device.reads_pageable |= call.value(Role::Pageable).is_some_and(|can| can != 0);
    device.has_managed_variables |= call.api.name == "cuLibraryGetManaged";
    follow_export(device, call, objects);
    if let Some(id) = device.sync_memops.follow(call) {
        // Setting the attribute waits for the synchronous copies and memsets that are pending.
        let is_synchronous = |it: &&QueuedAccess| it.region().is_some() && !it.site.api.has(Role::Use(Kind::Stream));
        let pending = device.history.accesses(id).iter().filter(is_synchronous);
        pending.for_each(|access| device.order.finish_queue(access.position));
    }
    if call.api.has(Role::Node) {
        graph_calls::follow_node_call(device, call);
    }
    for object in call.releasing.iter().map(|id| &objects[*id]) {
        match object.class {
            Class::Memory(Memory::StreamOrdered) | Class::Handle(Kind::Texture | Kind::Surface) => {
                device.history.release(object, env.site, None, &device.order, &mut device.observations);
            }
            Class::Handle(Kind::Context) => {
                finish_gpus(device, [device_of(object.address)], &device_of);
                clear_fault(device);
            }
            // These wait for the GPU that they belong to, and perhaps for the current one.
            class if release_waits(class) => {
                finish_gpus(device, [object.device, device_of(call.context).or(object.device)], &device_of);
            }
            _ => {}
        }
    }
}

fn follow_failure(device: &mut Device, call: &Call, stream: Option<Stream>, objects: &Objects, env: &CallEnv<'_>) {
    let Some(status) = call.status() else { return };
    if status.is_about_capture()
        && let Some(begin) = device.captures.nearest_begin(stream.map(|stream| stream.id))
    {
        device.observations.add(env.site, Doubts::NONE, Fact::FailedInCapture { begin });
    }
    match (call.api.effect, stream) {
        // A capture that went wrong ends with an error, but it ends.
        (Effect::EndCapture, Some(stream)) => {
            device.captures.end(stream.id, &mut device.graphs);
            device.captures.take_ended();
        }
        // The launch itself has run, and has faulted.
        (Effect::Launch | Effect::LaunchGraph, _)
            if status.is_sticky() && device.in_flight.launches_block && !device.has_faulted =>
        {
            stream_calls::queue_on_unknown_stream(device, call, objects, env);
        }
        (Effect::ElapsedTime, _) => {
            for id in call.objects(Role::Use(Kind::Event)) {
                let Some(event) = device.order.event(id) else { continue };
                let is_finished = device.order.is_all_finished(&event.clock);
                let fact = Fact::Untimed { event: objects[id], last_record: event.last_record, is_finished };
                device.observations.add(env.site, Doubts::NONE, fact);
            }
        }
        _ => {}
    }
}
