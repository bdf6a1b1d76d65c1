//! The calls that make and change graphs.

use super::clock::Stamp;
use super::conflicts::conflict;
use super::graphs::{Capture, Capturing, Graph, Item, SharedGraph};
use super::lanes::SharedStream;
use super::{Activity, Setting, State};
use crate::model::{Call, Certainty, Fact, Object, Step};
use cutrace_wire::api::{Effect, Kind, Role};
use rustc_hash::FxHashMap;
use std::rc::{Rc, Weak};

const WAIT_NODE: u64 = 6;
const RECORD_NODE: u64 = 7;
/// Semaphore waits, batches of memory operations, and conditionals, whose bodies are not followed.
const EXTERNAL_NODES: [u64; 3] = [9, 12, 13];
/// A graph is searched for races between its branches while its nodes times its copies stay below this.
const MAX_BRANCH_SEARCH: usize = 1 << 22;

/// The graphs that are being built.
#[derive(Default)]
pub struct Workshop {
    /// The captures in progress, each with the stream that it began on.
    captures: Vec<(SharedStream, Rc<Capture>)>,
    /// Every graph that can still be changed.
    graphs: Vec<Weak<std::cell::RefCell<Graph>>>,
}

fn graph_of(object: &Object) -> Option<SharedGraph> {
    match &*object.state.borrow() {
        State::Graph(graph) => Some(graph.clone()),
        _ => None,
    }
}

pub fn graph_argument(call: &Call, kind: Kind) -> Option<SharedGraph> {
    graph_of(call.object(Role::Use(kind))?)
}

fn listed(call: &Call, role: Role) -> impl Iterator<Item = u64> {
    call.elements().filter(move |(field, _)| field.role == role).map(|(_, handle)| handle)
}

impl Workshop {
    pub fn begin_capture(&mut self, call: &Call, stream: &SharedStream, at: &Setting<'_>) {
        let graph = graph_argument(call, Kind::Graph).unwrap_or_default();
        let frontier = graph.borrow_mut().positions(listed(call, Role::Dependency));
        let capture = Rc::new(Capture { begin: at.site, graph });
        stream.borrow_mut().capturing = Some(Capturing { capture: Rc::downgrade(&capture), frontier });
        self.captures.push((stream.clone(), capture));
    }

    pub fn end_capture(&mut self, stream: &SharedStream) -> Option<SharedGraph> {
        let at = self.captures.iter().position(|(origin, _)| Rc::ptr_eq(origin, stream))?;
        Some(self.captures.remove(at).1.graph.clone())
    }

    /// The capture that a refused call on `stream` most likely ran into.
    pub fn capture_near(&self, stream: Option<&SharedStream>) -> Option<Rc<Capture>> {
        let own = stream.and_then(|stream| stream.borrow().capturing.as_ref()?.capture.upgrade());
        own.or_else(|| self.captures.last().map(|(_, capture)| capture.clone()))
    }

    pub fn adopt(&mut self, graph: &SharedGraph) {
        if self.graphs.len() == self.graphs.capacity() {
            self.graphs.retain(|graph| graph.strong_count() > 0);
        }
        self.graphs.push(Rc::downgrade(graph));
    }

    /// The graph and the position of the node that a call changes.
    fn node(&self, call: &Call) -> Option<(SharedGraph, usize)> {
        let candidates: Vec<SharedGraph> = if call.api.has(Role::Use(Kind::GraphExec)) {
            graph_argument(call, Kind::GraphExec).into_iter().collect()
        } else {
            self.graphs.iter().rev().filter_map(Weak::upgrade).collect()
        };
        let handle = call.value(Role::Node)?;
        let found = candidates.iter().find_map(|graph| Some((graph.clone(), graph.borrow().position(handle)?)));
        if found.is_none() {
            // It is a captured or a cloned node, and there is no telling which.
            for graph in &candidates {
                graph.borrow_mut().has_unseen_changes = true;
            }
        }
        found
    }
}

impl Activity {
    /// What a node holds, and whether that is all there is to know.
    fn node_items(&mut self, call: &Call, at: &Setting<'_>) -> (Vec<Item>, bool) {
        let event = call.object(Role::Use(Kind::Event)).cloned();
        if let Some(child) = call.uses.iter().find(|found| found.name == "child") {
            let child = child.object.as_deref().and_then(graph_of);
            return child.map_or((Vec::new(), true), |child| {
                (child.borrow().items().cloned().collect(), !child.borrow().has_unseen_changes)
            });
        }
        let item = match call.value(Role::NodeType) {
            Some(WAIT_NODE) => event.map(Item::Wait),
            Some(RECORD_NODE) => event.map(|event| Item::Record(event, at.site)),
            Some(other) if EXTERNAL_NODES.contains(&other) => Some(Item::ExternalWait),
            _ => Some(Item::Work(self.work(call, call.context, true, at))),
        };
        (item.into_iter().collect(), true)
    }

    pub(super) fn edit_graph(&mut self, call: &Call, at: &Setting<'_>) -> Option<()> {
        match call.api.effect {
            Effect::AddNode => {
                let (items, is_whole) = self.node_items(call, at);
                let Some(graph) = graph_argument(call, Kind::Graph) else {
                    // It may be the graph that a capture is filling.
                    for (_, capture) in &self.workshop.captures {
                        capture.graph.borrow_mut().has_unseen_edges = true;
                    }
                    return None;
                };
                let mut graph = graph.borrow_mut();
                let after = graph.positions(listed(call, Role::Dependency));
                graph.add(call.value(Role::Node)?, items, after);
                graph.has_unseen_changes |= !is_whole;
            }
            Effect::SetNode => {
                let (items, is_whole) = self.node_items(call, at);
                let (graph, position) = self.workshop.node(call)?;
                let mut graph = graph.borrow_mut();
                graph.nodes[position].items = items;
                graph.has_unseen_changes |= !is_whole;
            }
            Effect::EnableNode => {
                let (graph, position) = self.workshop.node(call)?;
                let node = &mut graph.borrow_mut().nodes[position];
                node.is_enabled = call.value(Role::Flags)? != 0;
                if !call.api.has(Role::Use(Kind::GraphExec)) {
                    node.handle = 0;
                }
            }
            Effect::AddEdges | Effect::RemoveEdges => {
                let graph = graph_argument(call, Kind::Graph)?;
                let mut graph = graph.borrow_mut();
                let [from, to] = [Role::Dependency, Role::Node].map(|role| graph.positions(listed(call, role)));
                for (from, to) in from.into_iter().zip(to) {
                    graph.nodes[to].after.retain(|before| *before != from);
                    graph.nodes[to].after.extend((call.api.effect == Effect::AddEdges).then_some(from));
                }
            }
            // An update keeps the executable graph's own node handles, and which nodes are enabled.
            Effect::CopyGraph => {
                let exec = graph_argument(call, Kind::GraphExec)?;
                let mut new = graph_argument(call, Kind::Graph).map(|graph| graph.borrow().clone()).unwrap_or_default();
                for (new, old) in new.nodes.iter_mut().zip(&exec.borrow().nodes) {
                    (new.handle, new.is_enabled) = (old.handle, new.is_enabled && old.is_enabled);
                }
                *exec.borrow_mut() = new;
            }
            _ => {}
        }
        Some(())
    }

    /// Looks for a copy or a memset in one branch of a graph that conflicts with work in another.
    pub(super) fn check_branches(&mut self, graph: &Graph, at: &Setting<'_>) -> Option<()> {
        let mut by_object: FxHashMap<Step, Vec<_>> = FxHashMap::default();
        let mut transfers = Vec::new();
        for (position, node) in graph.nodes.iter().enumerate().filter(|(_, node)| node.is_enabled) {
            for item in &node.items {
                let work = match item {
                    Item::Work(work) => work,
                    // A wait for something outside the graph may be what orders two of its branches.
                    Item::Wait(_) | Item::ExternalWait => return None,
                    Item::Record(..) | Item::HostFunction => continue,
                };
                for access in work.accesses.iter().filter(|access| access.certainty <= Certainty::Likely) {
                    let Some(object) = access.object.as_ref().filter(|object| object.class.needs_release()) else {
                        continue;
                    };
                    let touch = access.touch(work, work.site, Stamp { lane: 0, step: Step::default() });
                    by_object.entry(object.born).or_default().push((position, touch));
                    transfers.extend(touch.region.map(|_| (position, touch, object)));
                }
            }
        }
        if graph.has_unseen_edges
            || graph.has_unseen_changes
            || transfers.len().saturating_mul(graph.nodes.len()) > MAX_BRANCH_SEARCH
        {
            return None;
        }
        let successors = graph.successors();
        let races = transfers.into_iter().flat_map(|(position, touch, object)| {
            let ordered = graph.ordered_with(position, &successors);
            let others = by_object[&object.born].iter().filter(move |(other, _)| !ordered[*other]);
            others.filter_map(move |(_, other)| {
                let (earlier, later) =
                    if touch.site.time < other.site.time { (touch, *other) } else { (*other, touch) };
                Some((conflict(&earlier, &later, object)?, Fact::Race { object: object.clone(), earlier, later }))
            })
        });
        let (certainty, fact) = races.min_by_key(|(certainty, _)| *certainty)?;
        self.observe(at.site, certainty, fact);
        Some(())
    }
}
