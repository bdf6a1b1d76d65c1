//! Compares the vector clocks with an explicit graph of all the work, and checks how queues are reused.

use super::stream_order::MAX_QUEUES;
use super::{Order, Position, Stream, StreamKind, StreamOrder};
use crate::event::ThreadId;
use crate::model::fixtures::{create, site, stream};
use crate::model::objects::Objects;
use crate::model::site::Seq;
use cutrace_wire::api::Kind;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeSet;

const STREAMS: usize = 7;
const EVENTS: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Action {
    Work(usize),
    Record(usize, usize),
    Wait(usize, usize),
    WaitForUnseen(usize),
    HostFunction(usize),
    SyncStream(usize),
    SyncEvent(usize),
    SyncContext(u64),
    /// Destroys a stream and makes another of the same kind.
    Replace(usize),
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        8 => (0..STREAMS).prop_map(Action::Work),
        6 => (0..STREAMS, 0..EVENTS).prop_map(|(stream, event)| Action::Record(stream, event)),
        6 => (0..STREAMS, 0..EVENTS).prop_map(|(stream, event)| Action::Wait(stream, event)),
        1 => (0..STREAMS).prop_map(Action::WaitForUnseen),
        1 => (0..STREAMS).prop_map(Action::HostFunction),
        2 => (0..STREAMS).prop_map(Action::SyncStream),
        2 => (0..EVENTS).prop_map(Action::SyncEvent),
        1 => (1..=2u64).prop_map(Action::SyncContext),
        2 => (3..STREAMS).prop_map(Action::Replace),
    ]
}

struct Node {
    stream: Stream,
    position: Position,
    after: Vec<usize>,
    waits_for_unseen: bool,
}

/// Every piece of work as a node, with an edge to each node that CUDA's documentation puts directly before it.
#[derive(Default)]
struct Reference {
    nodes: Vec<Node>,
    records: [Option<usize>; EVENTS],
    awaited_by_host: Vec<usize>,
    host_functions: Vec<usize>,
}

impl Reference {
    fn add(&mut self, stream: Stream, position: Position) -> usize {
        use StreamKind::{Blocking, Legacy};
        let comes_before = |other: Stream| {
            other.id == stream.id
                || other.context == stream.context
                    && matches!((other.kind, stream.kind), (Legacy, Blocking) | (Blocking, Legacy))
        };
        let after = (0..self.nodes.len()).filter(|at| comes_before(self.nodes[*at].stream)).collect();
        self.nodes.push(Node { stream, position, after, waits_for_unseen: false });
        self.nodes.len() - 1
    }

    fn reachable(&self, from: &[usize]) -> BTreeSet<usize> {
        let (mut found, mut pending) = (BTreeSet::new(), from.to_vec());
        while let Some(at) = pending.pop() {
            if found.insert(at) {
                pending.extend(&self.nodes[at].after);
            }
        }
        found
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: match ProptestConfig::default().rng_seed {
            RngSeed::Random => RngSeed::Fixed(1),
            given => given,
        },
        ..ProptestConfig::default()
    })]

    #[test]
    fn order_agrees_with_reachability_in_an_explicit_graph(actions in prop::collection::vec(action(), 0..50)) {
        let (mut objects, mut order, mut reference) = (Objects::default(), StreamOrder::default(), Reference::default());
        let blocking = |handle, context| Stream { context, kind: StreamKind::Blocking, ..stream(handle) };
        let mut streams: [Stream; STREAMS] = [
            Stream::default_of(1, None), Stream::default_of(1, Some(ThreadId(0))), Stream::default_of(2, None),
            blocking(3, 1), blocking(4, 2), stream(5), stream(6),
        ];
        let stream_object = create(&mut objects, Kind::Stream, 1).id;
        let events: [_; EVENTS] = std::array::from_fn(|at| create(&mut objects, Kind::Event, at as u64).id);
        events.iter().for_each(|event| order.add_event(*event));

        for (seq, action) in (100..).zip(actions) {
            let mut enqueue = |at: usize| {
                let position = order.enqueue(streams[at], Seq(seq));
                (position, reference.add(streams[at], position))
            };
            let added = match action {
                Action::Work(at) => Some(enqueue(at).1),
                Action::Record(at, event) => {
                    let (position, node) = enqueue(at);
                    order.record(events[event], site(seq), position);
                    reference.records[event] = Some(node);
                    Some(node)
                }
                Action::Wait(at, event) => {
                    let (position, node) = enqueue(at);
                    order.wait(events[event], position);
                    reference.nodes[node].after.extend(reference.records[event]);
                    Some(node)
                }
                Action::WaitForUnseen(at) => {
                    let (position, node) = enqueue(at);
                    order.wait_for_unseen(position);
                    reference.nodes[node].waits_for_unseen = true;
                    Some(node)
                }
                Action::HostFunction(at) => {
                    let (position, node) = enqueue(at);
                    order.signal_host(position);
                    reference.host_functions.push(node);
                    Some(node)
                }
                Action::SyncStream(at) => {
                    let (position, node) = enqueue(at);
                    order.finish_queue(position);
                    reference.awaited_by_host.push(node);
                    Some(node)
                }
                Action::SyncEvent(event) => {
                    order.finish_event(events[event]);
                    reference.awaited_by_host.extend(reference.records[event]);
                    None
                }
                Action::SyncContext(context) => {
                    order.finish_contexts(|other| other == context);
                    let nodes = &reference.nodes;
                    reference.awaited_by_host.extend((0..nodes.len()).filter(|at| nodes[*at].stream.context == context));
                    None
                }
                Action::Replace(at) => {
                    order.add_stream(stream_object, streams[at]);
                    order.remove_stream(stream_object);
                    streams[at].id = stream(seq).id;
                    None
                }
            };

            let finished = reference.reachable(&reference.awaited_by_host);
            for (at, node) in reference.nodes.iter().enumerate() {
                prop_assert_eq!(order.is_finished(node.position), finished.contains(&at), "node {}", at);
            }
            let Some(latest) = added else { continue };
            let (before, signalled) = (reference.reachable(&[latest]), reference.reachable(&reference.host_functions));
            let mut unseen_waits = before.iter().filter(|at| reference.nodes[**at].waits_for_unseen).peekable();
            let follows_unseen = unseen_waits.peek().is_some();
            // An unseen wait that has finished may be forgotten, along with the stream that it was on.
            let may_be_forgotten = unseen_waits.all(|at| finished.contains(at));
            for (at, node) in reference.nodes.iter().enumerate() {
                let found = order.between(node.position, Some(reference.nodes[latest].position));
                let allowed: &[Order] = match () {
                    _ if before.contains(&at) || finished.contains(&at) => &[Order::Before],
                    _ if signalled.contains(&at) => &[Order::Unknown],
                    _ if !follows_unseen => &[Order::Unordered],
                    _ if may_be_forgotten => &[Order::Unknown, Order::Unordered],
                    _ => &[Order::Unknown],
                };
                prop_assert!(allowed.contains(&found), "node {} to node {} is {:?}", at, latest, found);
            }
        }
    }
}

#[test]
fn a_destroyed_stream_gives_its_queue_back_once_its_work_has_finished() {
    let (mut order, id) = (StreamOrder::default(), create(&mut Objects::default(), Kind::Stream, 1).id);
    for seq in 1..1000 {
        order.add_stream(id, stream(seq));
        let position = order.enqueue(stream(seq), Seq(seq));
        assert_eq!(position.queue, 0);
        order.remove_stream(id);
        order.finish_queue(position);
    }
}

#[test]
fn with_too_many_busy_streams_the_one_idle_longest_is_taken_to_have_finished() {
    let mut order = StreamOrder::default();
    let positions: Vec<_> = (1..=MAX_QUEUES as u64 + 1).map(|seq| order.enqueue(stream(seq), Seq(seq))).collect();
    let finished: Vec<_> = positions.iter().filter(|position| order.is_finished(**position)).collect();
    assert_eq!(finished, [&positions[0]]);
    assert_eq!(positions[MAX_QUEUES].queue, positions[0].queue);
}

#[test]
fn reusing_a_destroyed_streams_queue_does_not_finish_the_work_before_a_peer_copy() {
    let (mut order, id) = (StreamOrder::default(), create(&mut Objects::default(), Kind::Stream, 1).id);
    let launch = order.enqueue(stream(1), Seq(1));
    order.add_stream(id, stream(2));
    let awaited = order.enqueue(stream(2), Seq(2));
    order.finish_queue(awaited);
    order.remove_stream(id);
    let copy = order.enqueue(stream(1), Seq(3));
    order.serialize(copy, &[stream(1).context]);
    assert_eq!(order.enqueue(stream(3), Seq(4)).queue, awaited.queue);
    assert!(!order.is_finished(launch) && !order.is_finished(copy));
}
