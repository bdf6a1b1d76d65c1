//! Hands NCCL's calls to the communicators, and puts their operations on streams.
//!
//! An operation is work of its own, beside the kernels that NCCL launches for it. Those may come from another thread, serve a
//! whole group, or be left out, and their parameters have no known layout.

use super::build_work::Runs;
use super::dispatch::stream_with_handle;
use super::run_work::Run;
use super::state::Device;
use crate::event::{Meeting, Rendezvous};
use crate::model::calls::{Call, CallEnv};
use crate::model::change::Change;
use crate::model::communicators::{Communicator, Launch, Operation, check_shared_buffers};
use crate::model::graphs::Item;
use crate::model::objects::Objects;
use crate::model::observations::{CommunicatorChange, LaunchedCollective, NcclCall};
use crate::model::order::Stream;
use crate::model::work::Doubts;
use cutrace_wire::message::CallInfo;
use rustc_hash::FxHashMap;

pub fn enter_nccl_call(
    device: &mut Device,
    call: &Call,
    objects: &Objects,
    env: &CallEnv<'_>,
    changes: &mut Vec<Change>,
) {
    device.communicators.enter(call, env, (objects, &mut device.contents), (&mut device.observations, changes));
}

pub fn exit_nccl_call(
    device: &mut Device,
    call: &Call,
    objects: &Objects,
    env: &CallEnv<'_>,
    changes: &mut Vec<Change>,
) {
    let mut launches = device.communicators.exit(call, env, changes);
    // NCCL launches a group's communicators one by one, in the order of their first operations.
    let mut turns = FxHashMap::default();
    for (turn, launch) in launches.iter().enumerate() {
        turns.entry(launch.handle).or_insert(turn);
    }
    launches.sort_by_key(|launch| turns[&launch.handle]);
    let mut queued = Vec::new();
    for launches in launches.chunk_by(|one, other| one.handle == other.handle) {
        if launches.len() > 1 {
            check_shared_buffers(launches, objects, &mut device.observations);
        }
        let with_stream = |launch| Some((launch, stream_of(device, launch, objects)?));
        let (captured, running): (Vec<_>, Vec<_>) =
            launches.iter().filter_map(with_stream).partition(|(_, stream)| device.captures.is_capturing(stream.id));
        capture(device, &captured);
        queue(device, &running, objects, env);
        changes.extend(running.iter().filter_map(|(launch, stream)| launched(launch.call, *stream, env)));
        queued.extend(running);
    }
    if call.info.contains(&CallInfo::InProgress) {
        let operation =
            |(launch, stream): (&Launch, _)| Operation { handle: launch.handle, stream, work: launch.work.clone() };
        device.communicators.in_progress.add(env.site, queued.into_iter().map(operation).collect());
    }
}

fn stream_of(device: &Device, launch: &Launch, objects: &Objects) -> Option<Stream> {
    // A default stream is that of the communicator's device, where the buffers are.
    let context = launch.work.objects().next().map_or(0, |buffer| objects[buffer].context);
    stream_with_handle(device, launch.stream, context, launch.call.site.thread)
}

fn capture(device: &mut Device, launches: &[(&Launch, Stream)]) {
    let mut streams = Vec::from_iter(launches.iter().map(|(_, stream)| stream.id));
    streams.dedup();
    device.captures.join(&streams);
    for (launch, stream) in launches {
        device.captures.add_node(stream.id, vec![Item::Work(launch.work.clone())], &mut device.graphs, &device.order);
    }
    device.captures.join(&streams);
}

/// What one communicator has in a group is one operation. It waits for all its streams, and they all wait for it.
fn queue(device: &mut Device, launches: &[(&Launch, Stream)], objects: &Objects, env: &CallEnv<'_>) {
    let Some((first, _)) = launches.first() else { return };
    let positions = Vec::from_iter(launches.iter().map(|(_, stream)| device.order.enqueue(*stream, env.seq)));
    if let Some(Communicator { clock, .. }) = device.communicators.all.get_mut(&first.handle) {
        // NCCL also runs a communicator's groups one after another, whatever their streams.
        positions.iter().for_each(|position| clock.join(device.order.clock(*position)));
        positions.iter().for_each(|position| device.order.wait_for_clock(clock, *position));
    }
    for ((Launch { call, work, .. }, _), position) in launches.iter().zip(positions) {
        device.stalls.follow_nccl(*call, env.site, position, &device.order);
        // Findings point at the operation's own call, even if the end of a group has queued it.
        let env = &CallEnv { site: call.site, ..*env };
        Run { work, position, runs: Runs::Now, is_staged: false, doubts: Doubts::NONE, objects, env }.apply(device);
    }
}

fn launched(NcclCall { meeting, operation, site }: NcclCall, stream: Stream, env: &CallEnv<'_>) -> Option<Change> {
    let Meeting { member, rendezvous: Rendezvous::Collective(number) } = meeting else { return None };
    let (context, stream, waits_for_all) = (stream.context, stream.id, operation.root.is_none());
    let launched = LaunchedCollective { member, number, site, launched_at: env.seq, stream, context, waits_for_all };
    (member.size > 1).then(|| Change::Communicator(Box::new(CommunicatorChange::Launched(launched))))
}
