//! Hands NCCL's calls to the communicators, and puts their operations on streams.
//!
//! An operation is work of its own, beside the kernels that NCCL launches for it. Those may come from another thread, serve a
//! whole group, or be left out, and their parameters have no known layout.

use super::build_work::Runs;
use super::dispatch::stream_with_handle;
use super::run_work::Run;
use super::state::Device;
use crate::model::calls::{Call, CallEnv};
use crate::model::change::Change;
use crate::model::communicators::Launch;
use crate::model::graphs::Item;
use crate::model::objects::Objects;
use crate::model::work::{Doubts, Work};
use std::rc::Rc;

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
    for launch in device.communicators.exit(call, env, changes) {
        queue(device, launch, objects, env);
    }
}

fn queue(device: &mut Device, launch: Launch, objects: &Objects, env: &CallEnv<'_>) {
    let Launch { call, handle, stream, accesses } = launch;
    let work = Rc::new(Work::of_accesses(call.site, accesses));
    // A default stream is that of the communicator's device, where the buffers are.
    let context = work.objects().next().map_or(0, |buffer| objects[buffer].context);
    let Some(stream) = stream_with_handle(device, stream, context, env.site.thread) else { return };
    if device.captures.is_capturing(stream.id) {
        device.captures.add_node(stream.id, vec![Item::Work(work)], &mut device.graphs, &device.order);
        return;
    }
    let position = device.order.enqueue(stream, env.seq);
    if let Some(communicator) = device.communicators.all.get_mut(&handle) {
        // NCCL runs a communicator's operations one after another, whatever their streams.
        device.order.wait_for_clock(&communicator.clock, position);
        communicator.clock.clone_from(device.order.clock(position));
    }
    device.stalls.follow_nccl(call, env.site, position, &device.order);
    // Its own call stands for it, also where the end of a group has queued it.
    let env = &CallEnv { site: call.site, ..*env };
    Run { work: &work, position, runs: Runs::Now, is_staged: false, doubts: Doubts::NONE, objects, env }.apply(device);
}
