//! The stream captures in progress, and the streams and events that are part of each.

use super::escapes::{Escape, EscapeFinder};
use super::graph::{Graph, Item, Node};
use super::store::Graphs;
use crate::model::objects::ObjectId;
use crate::model::order::{Position, StreamId, StreamOrder};
use crate::model::site::{CallSite, Seq};
use crate::model::work::Work;
use rustc_hash::FxHashMap;
use std::rc::Rc;

struct Capture {
    /// When it began, which also identifies it.
    id: Seq,
    begin: CallSite,
    origin: StreamId,
    target: Target,
    /// The handle of its graph, once `cuStreamGetCaptureInfo` has given it to the program.
    handle: Option<u64>,
    /// It fills a graph that another graph owns.
    is_borrowed: bool,
    escapes: EscapeFinder,
}

enum Target {
    New(Graph),
    Existing(ObjectId),
}

/// The graph that a call which begins a capture asks to have filled.
#[derive(Clone, Copy, PartialEq)]
pub enum CaptureInto {
    NewGraph,
    Graph(ObjectId),
    /// The trace did not see this graph made, as with the body of a conditional node.
    UnknownGraph,
}

/// A stream's or an event's place in a capture.
#[derive(Clone)]
struct Place {
    capture: Seq,
    /// The nodes that the next one depends on.
    frontier: Vec<usize>,
}

#[derive(Default)]
pub struct Captures {
    /// Oldest first.
    active: Vec<Capture>,
    streams: FxHashMap<StreamId, Place>,
    events: FxHashMap<ObjectId, Place>,
    /// The graph of the capture that has just ended, until it gets its object.
    ended: Option<Graph>,
    ended_was_borrowed: bool,
    /// There was no room for some of the work that ran beside a capture.
    pub has_ignored_work: bool,
}

impl Capture {
    fn graph<'a>(&'a mut self, graphs: &'a mut Graphs) -> Option<&'a mut Graph> {
        match &mut self.target {
            Target::New(graph) => Some(graph),
            Target::Existing(id) => graphs.get_mut(*id),
        }
    }
}

impl Captures {
    /// Begins a capture on `stream`. Its first node will depend on the nodes with the handles `dependencies`.
    pub fn begin(
        &mut self,
        stream: StreamId,
        (begin, id): (CallSite, Seq),
        into: CaptureInto,
        dependencies: impl Iterator<Item = u64>,
        graphs: &mut Graphs,
    ) {
        let (target, is_borrowed) = match into {
            CaptureInto::Graph(graph) if graphs.get(graph).is_some() => (Target::Existing(graph), false),
            _ => (Target::New(Graph::default()), into != CaptureInto::NewGraph),
        };
        let mut capture =
            Capture { id, begin, origin: stream, target, handle: None, is_borrowed, escapes: EscapeFinder::default() };
        let frontier = capture.graph(graphs).map(|graph| graph.find_all(dependencies)).unwrap_or_default();
        self.streams.insert(stream, Place { capture: id, frontier });
        self.active.push(capture);
    }

    /// Ends the capture that began on `stream`. Returns the uncaptured work whose results it reads.
    pub fn end(&mut self, stream: StreamId, graphs: &mut Graphs) -> Vec<Rc<Escape>> {
        (self.ended, self.ended_was_borrowed) = (None, false);
        let Some(at) = self.active.iter().position(|capture| capture.origin == stream) else { return Vec::new() };
        let mut capture = self.active.remove(at);
        self.streams.retain(|_, place| place.capture != capture.id);
        self.events.retain(|_, place| place.capture != capture.id);
        let escapes = std::mem::take(&mut capture.escapes).finish();
        if let Some(graph) = capture.graph(graphs) {
            graph.escapes.extend(escapes.iter().cloned());
        }
        self.ended_was_borrowed = capture.is_borrowed;
        if let Target::New(graph) = capture.target {
            self.ended = Some(graph);
        }
        escapes
    }

    pub fn last_filled_borrowed_graph(&self) -> bool {
        self.ended_was_borrowed
    }

    pub fn take_ended(&mut self) -> Option<Graph> {
        self.ended.take()
    }

    pub fn is_any_active(&self) -> bool {
        !self.active.is_empty()
    }

    pub fn is_capturing(&self, stream: StreamId) -> bool {
        self.streams.contains_key(&stream)
    }

    pub fn is_capturing_handle(&self, handle: u64) -> bool {
        self.streams.keys().any(|stream| stream.has_handle(handle))
    }

    /// Where the capture began that a refused call on `stream` most likely ran into.
    pub fn nearest_begin(&self, stream: Option<StreamId>) -> Option<CallSite> {
        let place = stream.and_then(|stream| self.streams.get(&stream));
        let own = place.and_then(|place| self.active.iter().find(|capture| capture.id == place.capture));
        own.or(self.active.last()).map(|capture| capture.begin)
    }

    /// Adds a node after the stream's latest.
    pub fn add_node<'a>(
        &'a mut self,
        stream: StreamId,
        items: Vec<Item>,
        graphs: &'a mut Graphs,
        order: &StreamOrder,
    ) -> Option<&'a mut Node> {
        let (capture, place) = self.capture_of(stream)?;
        for work in items.iter().filter_map(Item::work) {
            capture.escapes.follow_captured(work, capture.begin, order);
        }
        let is_branch = stream != capture.origin;
        let graph = capture.graph(graphs)?;
        graph.has_unknown_edge_order |= is_branch;
        let index = graph.add(None, items, std::mem::take(&mut place.frontier));
        place.frontier.push(index);
        Some(&mut graph.nodes[index])
    }

    /// `work` has been queued on a stream that is not being captured.
    pub fn follow_uncaptured(&mut self, work: &Rc<Work>, position: Position) {
        for capture in self.active.iter_mut().filter(|capture| capture.begin.thread == work.site.thread) {
            self.has_ignored_work |= !capture.escapes.follow_uncaptured(work, position);
        }
    }

    /// The program has been told the handle of the graph that the stream's capture fills.
    pub fn learn_handle(&mut self, stream: StreamId, handle: u64) {
        if let Some((capture, _)) = self.capture_of(stream) {
            capture.handle = Some(handle);
        }
    }

    /// The graphs that are being filled and have no object yet, each with its handle if the program knows it.
    pub fn unfinished_graphs(&mut self) -> impl Iterator<Item = (Option<u64>, &mut Graph)> {
        self.active.iter_mut().filter_map(|capture| match &mut capture.target {
            Target::New(graph) => Some((capture.handle, graph)),
            Target::Existing(_) => None,
        })
    }

    pub fn record(&mut self, stream: StreamId, event: ObjectId) {
        self.events.extend(self.streams.get(&stream).map(|place| (event, place.clone())));
    }

    /// The event was recorded outside any capture, or destroyed.
    pub fn forget_event(&mut self, event: ObjectId) {
        if !self.events.is_empty() {
            self.events.remove(&event);
        }
    }

    /// A stream that waits for a captured event joins that capture, and its next node depends on the event's.
    pub fn wait(&mut self, stream: StreamId, event: ObjectId) {
        let Some(recorded) = self.events.get(&event) else { return };
        let place = self.streams.entry(stream).or_insert_with(|| recorded.clone());
        if place.capture == recorded.capture {
            place.frontier.extend(&recorded.frontier);
            place.frontier.sort_unstable();
            place.frontier.dedup();
        }
    }

    /// Makes the next node of each of these streams depend on the latest nodes of all that are in its capture.
    pub fn join(&mut self, streams: &[StreamId]) {
        let places = Vec::from_iter(streams.iter().filter_map(|stream| self.streams.get(stream).cloned()));
        for (_, place) in self.streams.iter_mut().filter(|(stream, _)| streams.contains(stream)) {
            let capture = place.capture;
            place.frontier.extend(places.iter().filter(|it| it.capture == capture).flat_map(|it| &it.frontier));
            place.frontier.sort_unstable();
            place.frontier.dedup();
        }
    }

    /// The program has changed the dependencies of the stream's capture in a way that is not followed.
    pub fn lose_edges(&mut self, stream: StreamId, graphs: &mut Graphs) {
        if let Some(graph) = self.capture_of(stream).and_then(|(capture, _)| capture.graph(graphs)) {
            graph.has_unseen_edges = true;
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        let filling = self.active.iter().filter_map(|capture| match &capture.target {
            Target::New(graph) => Some(graph),
            Target::Existing(_) => None,
        });
        filling.chain(&self.ended).flat_map(Graph::objects)
    }

    fn capture_of(&mut self, stream: StreamId) -> Option<(&mut Capture, &mut Place)> {
        let place = self.streams.get_mut(&stream)?;
        let capture = self.active.iter_mut().find(|capture| capture.id == place.capture)?;
        Some((capture, place))
    }
}
