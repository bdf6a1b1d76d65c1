//! The calls that put something on a stream, or wait for it.

use super::blocking::{Returns, returns, serialized_contexts};
use super::build_work::{Runs, build_work};
use super::rebind::rebind;
use super::run_work::Run;
use super::state::Device;
use crate::model::calls::{Call, CallEnv, StreamLinks};
use crate::model::graphs::Item;
use crate::model::in_flight::Launched;
use crate::model::objects::{Object, ObjectId, Objects};
use crate::model::observations::DeviceReport;
use crate::model::order::{Position, Stream};
use crate::model::site::CallSite;
use crate::model::work::{Doubt, Doubts};
use cutrace_wire::api::{Effect, Kind, Memory, Role};
use cutrace_wire::message::CallInfo;

const INTERPROCESS_EVENT: u32 = 4;
const EVENT: Role = Role::Use(Kind::Event);
const EXECUTABLE: Role = Role::Use(Kind::GraphExec);

/// Another process may record such an event, where this one's trace does not see it.
fn is_interprocess(event: &Object) -> bool {
    event.flags & INTERPROCESS_EVENT != 0
}

/// Follows a call on a stream that is not being captured.
pub fn queue(device: &mut Device, call: &Call, stream: Stream, objects: &Objects, env: &CallEnv<'_>) -> StreamLinks {
    let mut links = StreamLinks::default();
    let mut enqueue = || device.order.enqueue(stream, env.seq);
    match call.api.effect {
        Effect::Launch | Effect::Copy | Effect::Memset => {
            links.queued_on = Some((stream.id, stream.context));
            links.may_block = queue_work(device, call, stream, objects, env) != Returns::AtOnce;
        }
        Effect::LaunchGraph => {
            let position = enqueue();
            links.queued_on = Some((stream.id, stream.context));
            links.awaited_record = replay(device, call, position, objects, env);
            add_launch(device, call, Launched::Graph(call.object(EXECUTABLE)), position, env);
        }
        Effect::RecordEvent => {
            let position = enqueue();
            call.objects(EVENT).for_each(|event| record(device, event, env.site, position));
        }
        Effect::WaitEvent => {
            let position = enqueue();
            links.awaited_record = wait(device, call.objects(EVENT).next(), position, objects, env.site);
        }
        Effect::ExternalWait => {
            let position = enqueue();
            device.order.wait_for_unseen(position);
            device.stalls.follow_queued(call, env.site, position, &device.order);
            // A batch of memory operations may also write, perhaps a flag that the host polls.
            if call.api.name == "cuStreamBatchMemOp" {
                device.order.signal_host(position);
                device.contents.last_unseen_access = env.seq;
            }
        }
        Effect::HostFunction => {
            let position = enqueue();
            if watched_host_function(device, call).is_none() {
                device.order.signal_host(position);
            }
            device.stalls.follow_queued(call, env.site, position, &device.order);
        }
        Effect::SyncStream => {
            let position = enqueue();
            device.order.finish_queue(position);
        }
        _ if call.api.has(Role::Free(Memory::StreamOrdered)) => {
            let position = Some(enqueue());
            for id in &call.releasing {
                device.history.release(&objects[*id], env.site, position, &device.order, &mut device.observations);
            }
        }
        _ => {}
    }
    links
}

/// The argument and the stream of a host function whose beginning will be reported.
fn watched_host_function(device: &Device, call: &Call) -> Option<(u64, ObjectId)> {
    device.host_functions.function.filter(|function| call.named("function") == Some(*function))?;
    call.named("data").zip(call.object(Role::Use(Kind::Stream)))
}

pub fn enter_host_function(device: &mut Device, call: &Call) {
    if let Some((data, stream)) = watched_host_function(device, call) {
        device.host_functions.queue(data, stream, &mut device.order);
    }
}

/// Follows work on a stream that the trace did not see made, so that nothing is known of its order.
pub fn queue_on_unknown_stream(device: &mut Device, call: &Call, objects: &Objects, env: &CallEnv<'_>) {
    device.history.last_transfer_race = env.seq;
    let launched = match call.api.effect {
        Effect::LaunchGraph => Launched::Graph(call.object(EXECUTABLE)),
        _ => Launched::Kernel(build_work(device, call, call.context, Runs::Now, objects, env)),
    };
    if matches!(call.api.effect, Effect::Launch | Effect::LaunchGraph) {
        let position = device.order.enqueue_alone(env.seq);
        add_launch(device, call, launched, position, env);
    }
}

/// Follows a record on a context, or on a stream that the trace did not see made.
pub fn record_on_unknown_stream(device: &mut Device, call: &Call, site: CallSite) {
    for event in call.objects(EVENT) {
        device.order.record_everything(event, site);
        device.captures.forget_event(event);
    }
}

/// The host has seen the call's events complete. Returns the record that it waited for, if it waited.
pub fn finish_events(device: &mut Device, call: &Call, objects: &Objects) -> Option<CallSite> {
    let mut arguments = call.uses.iter().filter(|found| found.role == EVENT);
    if arguments.all(|found| found.object.is_some_and(|event| !is_interprocess(&objects[event]))) {
        call.objects(EVENT).for_each(|event| device.order.finish_event(event));
    } else {
        device.order.finish_all();
    }
    let has_waited = call.api.name != "cuEventQuery" && call.api.effect != Effect::ElapsedTime;
    call.objects(EVENT).filter(|_| has_waited).find_map(|event| device.order.event(event)?.last_record)
}

fn add_launch(device: &mut Device, call: &Call, launched: Launched, position: Position, env: &CallEnv<'_>) {
    let mark = call.find_info(|info| if let CallInfo::Mark(mark) = info { Some(mark) } else { None });
    device.in_flight.add(launched, env.site, position, mark, &device.order);
}

fn queue_work(device: &mut Device, call: &Call, stream: Stream, objects: &Objects, env: &CallEnv<'_>) -> Returns {
    let work = build_work(device, call, stream.context, Runs::Now, objects, env);
    let is_launch = call.api.effect == Effect::Launch;
    let returns = if is_launch { Returns::AtOnce } else { returns(call, &work, &device.sync_memops, objects) };
    // A staged copy waits for what came before it, which takes a position of its own.
    let before = (returns == Returns::WhenStaged).then(|| {
        let position = device.order.enqueue(stream, call.seq);
        device.order.clock(position).clone()
    });
    let (position, is_staged) = (device.order.enqueue(stream, env.seq), before.is_some());
    if let Some(contexts) = serialized_contexts(call, &work, objects, env) {
        device.order.serialize(position, &contexts);
    }
    device.captures.follow_uncaptured(&work, position);
    Run { work: &work, position, runs: Runs::Now, is_staged, doubts: Doubts::NONE, objects, env }.apply(device);
    let harmful = device.checked_launches.add_work(&work, env.seq);
    device.reports.extend(harmful.into_iter().map(Box::new).map(DeviceReport::KernelAccess));
    if is_launch {
        add_launch(device, call, Launched::Kernel(work), position, env);
    } else {
        device.verify(objects, |verifier, inputs| verifier.transfer(&work, call, position, env, inputs));
    }
    if let Some(before) = &before {
        device.order.finish(before);
    }
    if returns == Returns::WhenFinished {
        device.order.finish_queue(position);
    }
    call.objects(EVENT).for_each(|event| record(device, event, env.site, position));
    returns
}

/// A graph runs as one piece of work: after all that any of its nodes waits for, and before all that any records.
/// Returns the last record that it waits for.
fn replay(
    device: &mut Device,
    call: &Call,
    position: Position,
    objects: &Objects,
    env: &CallEnv<'_>,
) -> Option<CallSite> {
    let executable = call.object(EXECUTABLE)?;
    if env.catalog.framework(env.site.stack).is_some_and(|framework| framework.rebinds_graphs) {
        rebind(device, executable, objects);
    }
    let (graph, mut awaited) = (device.graphs.get(executable)?.clone(), None);
    for item in graph.items() {
        match *item {
            Item::Wait(event) if device.order.event(event).is_some_and(|event| event.last_record.is_some()) => {
                awaited = wait(device, Some(event), position, objects, env.site).or(awaited);
            }
            Item::ExternalWait => device.order.wait_for_unseen(position),
            _ => {}
        }
    }
    graph.escapes.iter().for_each(|escape| escape.observe_if_stale(&mut device.observations));
    if graph.has_unseen_changes {
        // It may have got a host node.
        device.order.signal_host(position);
    }
    let doubts = Doubts::NONE.with_if(graph.has_unseen_changes, Doubt::GraphChangedUnseen);
    for item in graph.items() {
        match item {
            Item::Work(work) => {
                Run { work, position, runs: Runs::InGraph, is_staged: false, doubts, objects, env }.apply(device);
            }
            Item::Record(event, site) => record(device, *event, *site, position),
            Item::HostFunction => device.order.signal_host(position),
            // A batch of memory operations, or the body of a conditional node, may write anything.
            Item::ExternalWait => device.contents.last_unseen_access = env.seq,
            Item::Wait(_) => {}
        }
    }
    awaited
}

fn record(device: &mut Device, event: ObjectId, site: CallSite, position: Position) {
    device.order.record(event, site, position);
    device.captures.forget_event(event);
    device.history.early_waits.recorded(event, site, position, &mut device.observations);
}

/// Returns the record that the stream now waits for.
fn wait(
    device: &mut Device,
    event: Option<ObjectId>,
    position: Position,
    objects: &Objects,
    site: CallSite,
) -> Option<CallSite> {
    let known = event.and_then(|id| Some((id, device.order.event(id)?.last_record)));
    let Some((event, last_record)) = known.filter(|(id, _)| !is_interprocess(&objects[*id])) else {
        device.order.wait_for_unseen(position);
        return None;
    };
    if last_record.is_some() {
        device.order.wait(event, position);
        device.history.early_waits.waited_again(event, position);
    } else {
        device.history.early_waits.add(event, site, position);
    }
    last_record
}
