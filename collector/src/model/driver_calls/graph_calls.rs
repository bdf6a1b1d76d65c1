//! The calls that capture, build and change graphs.

use super::build_work::{Runs, build_work};
use super::state::Device;
use crate::model::calls::{Call, CallEnv};
use crate::model::graphs::{CaptureInto, Graph, Item, update_executable};
use crate::model::objects::{Class, Object, Objects};
use crate::model::observations::Bound;
use crate::model::order::Stream;
use crate::model::races::check_branches;
use cutrace_wire::api::{Effect, Kind, Role};
use std::rc::Rc;

/// Values of `CUgraphNodeType`.
const HOST_NODE: u64 = 3;
const WAIT_NODE: u64 = 6;
const RECORD_NODE: u64 = 7;
const SEMAPHORE_SIGNAL_NODE: u64 = 8;
const SEMAPHORE_WAIT_NODE: u64 = 9;
const MEMORY_OPERATIONS_NODE: u64 = 12;
const CONDITIONAL_NODE: u64 = 13;
const EXTERNAL_ENGINE_NODE: u64 = 17;
/// The flag of a captured record or wait that makes it a node of its own, and not an edge.
const EXTERNAL: u64 = 1;

const GRAPH: Role = Role::Use(Kind::Graph);
const EXECUTABLE: Role = Role::Use(Kind::GraphExec);
const EVENT: Role = Role::Use(Kind::Event);

fn listed(call: &Call, role: Role) -> impl Iterator<Item = u64> {
    call.elements().filter(move |(field, _)| field.role == role).map(|(_, handle)| handle)
}

pub fn begin_capture(device: &mut Device, call: &Call, stream: Stream, objects: &Objects, env: &CallEnv<'_>) {
    // A recapture makes every node again, with new parameters.
    if call.api.name == "cuStreamBeginRecaptureToGraph"
        && let Some(graph) = call.object(GRAPH).and_then(|id| device.graphs.get_mut(id))
    {
        *graph = Graph::default();
    }
    let dependencies = listed(call, Role::Dependency);
    let into = match call.object(GRAPH) {
        Some(graph) => CaptureInto::Graph(graph),
        None if call.api.has(GRAPH) => CaptureInto::UnknownGraph,
        None => CaptureInto::NewGraph,
    };
    if let Some(holder) = call.value(GRAPH).and_then(|handle| device.graphs.holder(handle)) {
        doubt_parents(device, holder, objects);
    }
    device.captures.begin(stream.id, (env.site, env.seq), into, dependencies, &mut device.graphs);
}

pub fn end_capture(device: &mut Device, stream: Stream) {
    let escapes = device.captures.end(stream.id, &mut device.graphs);
    escapes.iter().for_each(|escape| escape.observe_if_stale(&mut device.observations));
    if !device.escapes.add(escapes) {
        device.passed_bounds.insert(Bound::CaptureEscapes);
    }
}

fn makes_device_updatable(call: &Call) -> bool {
    call.fields().chain(call.elements()).any(|(field, value)| field.role == Role::DeviceUpdatable && value != 0)
}

/// A call on a stream that is being captured adds to a graph, and runs nothing. Returns whether this is such a call.
pub fn capture(device: &mut Device, call: &Call, stream: Stream, objects: &Objects, env: &CallEnv<'_>) -> bool {
    let (effect, is_external) = (call.api.effect, || call.value(Role::Flags) == Some(EXTERNAL));
    if effect == Effect::WaitEvent
        && !is_external()
        && let Some(event) = call.objects(EVENT).next()
    {
        device.captures.wait(stream.id, event);
    }
    if !device.captures.is_capturing(stream.id) {
        return false;
    }
    let node = match effect {
        Effect::Launch | Effect::Copy | Effect::Memset => {
            Some(vec![Item::Work(build_work(device, call, stream.context, Runs::InGraph, objects, env))])
        }
        Effect::RecordEvent if is_external() => {
            Some(call.objects(EVENT).map(|event| Item::Record(event, env.site)).collect())
        }
        Effect::WaitEvent if is_external() => Some(call.objects(EVENT).map(Item::Wait).collect()),
        Effect::LaunchGraph => {
            call.object(EXECUTABLE).and_then(|id| device.graphs.get(id)).map(|graph| graph.items().cloned().collect())
        }
        Effect::ExternalWait if call.api.name == "cuStreamBatchMemOp" => {
            Some(vec![Item::ExternalWait, Item::HostFunction])
        }
        Effect::ExternalWait => Some(vec![Item::ExternalWait]),
        Effect::HostFunction => Some(vec![Item::HostFunction]),
        _ => None,
    };
    if let Some(items) = node
        && let Some(node) = device.captures.add_node(stream.id, items, &mut device.graphs, &device.order)
        && makes_device_updatable(call)
    {
        node.make_device_updatable();
    }
    if let Some(handle) = call.value(Role::Get(Kind::Graph)).filter(|handle| *handle != 0) {
        device.captures.learn_handle(stream.id, handle);
    }
    match effect {
        Effect::EditCapture => device.captures.lose_edges(stream.id, &mut device.graphs),
        Effect::RecordEvent | Effect::Launch => {
            for event in call.objects(EVENT) {
                if device.order.event(event).is_some() {
                    device.order.record_in_capture(event, env.site);
                    device.captures.record(stream.id, event);
                }
            }
        }
        _ => {}
    }
    true
}

/// Gives a new graph or executable graph its nodes: those just captured, or those of the graph that it is made from.
pub fn create_graph(device: &mut Device, object: &Object, call: &Call, objects: &Objects, env: &CallEnv<'_>) {
    let original = call.object(GRAPH).and_then(|id| device.graphs.get(id)).cloned().unwrap_or_default();
    let graph = if object.class == Class::Handle(Kind::GraphExec) {
        let is_ordered = env.catalog.framework(env.site.stack).is_some_and(|it| it.orders_own_streams);
        if !is_ordered && !check_branches(&original, env.site, objects, &mut device.observations) {
            device.passed_bounds.insert(Bound::GraphBranches);
        }
        original
    } else {
        let captured = device.captures.take_ended().filter(|_| call.api.effect == Effect::EndCapture);
        Rc::new(captured.unwrap_or_else(|| original.clone_without_handles()))
    };
    device.graphs.add(object, graph);
}

/// Follows a call that names a node, and does not change what the node does.
pub fn follow_node_call(device: &mut Device, call: &Call) {
    if let Some((child, node)) = call.value(Role::Get(Kind::Graph)).zip(call.value(Role::Node)) {
        device.graphs.add_child(child, node);
    }
    if makes_device_updatable(call)
        && let Some((graph, index)) = find_node(device, call)
    {
        graph.nodes[index].make_device_updatable();
    }
}

pub fn edit_graph(device: &mut Device, call: &Call, objects: &Objects, env: &CallEnv<'_>) {
    let holder = match call.api.effect {
        Effect::AddNode | Effect::AddEdges | Effect::RemoveEdges => {
            call.value(GRAPH).and_then(|handle| device.graphs.holder(handle))
        }
        _ if call.api.has(EXECUTABLE) => None,
        _ => call.value(Role::Node).and_then(|node| device.graphs.holder_of_node(node, objects)),
    };
    if let Some(holder) = holder {
        doubt_parents(device, holder, objects);
    }
    match call.api.effect {
        Effect::AddNode => {
            let (items, is_complete) = node_items(device, call, objects, env);
            let Some(handle) = call.value(Role::Node) else { return };
            if let Some(child) = call.named("child").filter(|_| call.value(Role::Moved).is_some_and(|it| it != 0)) {
                device.graphs.add_child(child, handle);
            }
            let Some(graph) = find_graph(device, call) else { return };
            let after = graph.find_all(listed(call, Role::Dependency));
            graph.add(Some(handle), items, after);
            graph.has_unseen_changes |= !is_complete;
        }
        Effect::SetNode => {
            let (items, is_complete) = node_items(device, call, objects, env);
            let Some((graph, index)) = find_node(device, call) else { return };
            graph.nodes[index].set_items(items);
            graph.has_unseen_changes |= !is_complete;
        }
        // Destroying a node of a graph that is not executable has this effect too.
        Effect::EnableNode => {
            let Some(flags) = call.value(Role::Flags) else { return };
            if let Some((graph, index)) = find_node(device, call) {
                graph.nodes[index].is_enabled = flags != 0;
                if let Some(handle) = call.value(Role::Node).filter(|_| !call.api.has(EXECUTABLE)) {
                    graph.forget_handle(handle);
                }
            } else if let Some(executable) = call.object(EXECUTABLE).and_then(|id| device.graphs.get_mut(id)) {
                executable.has_unseen_disabling = true;
            }
        }
        Effect::AddEdges | Effect::RemoveEdges => {
            let Some(graph) = find_graph(device, call) else { return };
            let [from, to] = [Role::Dependency, Role::Node].map(|role| graph.find_all(listed(call, role)));
            for (from, to) in from.into_iter().zip(to) {
                graph.set_edge(from, to, call.api.effect == Effect::AddEdges);
            }
        }
        Effect::CopyGraph => {
            let new = call.object(GRAPH).and_then(|id| device.graphs.get(id)).cloned().unwrap_or_default();
            if let Some(executable) = call.object(EXECUTABLE).and_then(|id| device.graphs.get_mut(id)) {
                update_executable(executable, &new);
            }
        }
        _ => {}
    }
}

/// The child graph that the node `holder` runs is being edited. The graphs around it only have what it held before.
fn doubt_parents(device: &mut Device, holder: u64, objects: &Objects) {
    let mut next = Some(holder);
    while let Some(node) = next {
        next = device.graphs.holder_of_node(node, objects);
        let Some((parent, _)) = find_template_node(device, node) else { return };
        if std::mem::replace(&mut parent.has_unseen_changes, true) {
            return;
        }
    }
}

/// The graph that a call edits, which may be one that a capture is still filling.
fn find_graph<'a>(device: &'a mut Device, call: &Call) -> Option<&'a mut Graph> {
    let named = call.value(GRAPH);
    let unfinished = device.captures.unfinished_graphs().find(|(handle, _)| *handle == named);
    unfinished.map(|(_, graph)| graph).or_else(|| device.graphs.get_mut(call.object(GRAPH)?))
}

fn find_node<'a>(device: &'a mut Device, call: &Call) -> Option<(&'a mut Graph, usize)> {
    let handle = call.value(Role::Node)?;
    if call.api.has(EXECUTABLE) {
        device.graphs.executable_node(call.object(EXECUTABLE)?, handle)
    } else {
        find_template_node(device, handle)
    }
}

fn find_template_node(device: &mut Device, handle: u64) -> Option<(&mut Graph, usize)> {
    let Device { captures, graphs, .. } = device;
    if captures.unfinished_graphs().any(|(_, graph)| graph.find(handle).is_some()) {
        return captures.unfinished_graphs().find_map(|(_, graph)| graph.find(handle).map(|index| (graph, index)));
    }
    if !graphs.has_template_node(handle) {
        // It may be a node that has just been captured.
        captures.unfinished_graphs().for_each(|(_, graph)| graph.has_unseen_changes = true);
    }
    graphs.template_node(handle)
}

/// What the node that a call describes does, and whether that is all there is to know.
fn node_items(device: &mut Device, call: &Call, objects: &Objects, env: &CallEnv<'_>) -> (Vec<Item>, bool) {
    if let Some(child) = call.uses.iter().find(|found| found.name == "child") {
        let child = child.object.and_then(|id| device.graphs.get(id));
        return child.map_or((Vec::new(), true), |child| (child.items().cloned().collect(), !child.has_unseen_changes));
    }
    let node_type = if call.api.name == "cuGraphAddHostNode" { Some(HOST_NODE) } else { call.value(Role::NodeType) };
    let items = match node_type {
        Some(HOST_NODE | SEMAPHORE_SIGNAL_NODE) => vec![Item::HostFunction],
        Some(WAIT_NODE) => call.objects(EVENT).map(Item::Wait).collect(),
        Some(RECORD_NODE) => call.objects(EVENT).map(|event| Item::Record(event, env.site)).collect(),
        // The body of a conditional node is not followed.
        Some(SEMAPHORE_WAIT_NODE | CONDITIONAL_NODE | EXTERNAL_ENGINE_NODE) => vec![Item::ExternalWait],
        Some(MEMORY_OPERATIONS_NODE) => vec![Item::ExternalWait, Item::HostFunction],
        _ => vec![Item::Work(build_work(device, call, call.context, Runs::InGraph, objects, env))],
    };
    (items, true)
}
