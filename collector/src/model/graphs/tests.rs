//! Captures, updates of executable graphs, and changes to nodes that are not known.

use super::{CaptureInto, Captures, Graph, Graphs, update_executable};
use crate::model::fixtures::{create, site, stream};
use crate::model::objects::Objects;
use crate::model::order::StreamOrder;
use crate::model::site::Seq;
use cutrace_wire::api::Kind;
use std::rc::Rc;

fn graph_of(handles: &[u64]) -> Graph {
    let mut graph = Graph::default();
    for handle in handles {
        graph.add(Some(*handle), Vec::new(), Vec::new());
    }
    graph
}

#[test]
fn a_capture_that_forks_and_joins_makes_a_diamond() {
    let (mut captures, graphs) = (Captures::default(), &mut Graphs::default());
    let (main, side, event) = (stream(1).id, stream(2).id, create(&mut Objects::default(), Kind::Event, 8).id);
    let order = StreamOrder::default();
    captures.begin(main, (site(0), Seq(1)), CaptureInto::NewGraph, std::iter::empty(), graphs);
    captures.add_node(main, Vec::new(), graphs, &order);
    captures.record(main, event);
    captures.wait(side, event);
    captures.add_node(main, Vec::new(), graphs, &order);
    captures.add_node(side, Vec::new(), graphs, &order);
    captures.record(side, event);
    captures.wait(main, event);
    captures.add_node(main, Vec::new(), graphs, &order);
    captures.end(main, graphs);

    let graph = captures.take_ended().unwrap();
    let edges: Vec<_> = graph.nodes.iter().map(|node| &node.after[..]).collect();
    assert_eq!(edges, [&[][..], &[0], &[0], &[1, 2]]);
    assert_eq!(graph.ordered_with(1, &graph.successors()), [true, true, false, true]);
    captures.wait(side, event);
    assert!(!captures.is_capturing(side));
}

#[test]
fn an_update_keeps_the_executable_graphs_handles_and_disabled_nodes() {
    let mut executable = graph_of(&[1, 2]);
    executable.nodes[1].is_enabled = false;
    update_executable(&mut executable, &graph_of(&[3, 4]));
    assert_eq!([1, 2, 3].map(|handle| executable.find(handle)), [Some(0), Some(1), None]);
    assert!(executable.nodes[0].is_enabled && !executable.nodes[1].is_enabled);
}

#[test]
fn a_change_to_an_unknown_node_casts_doubt_on_graphs_and_not_on_what_was_instantiated_from_them() {
    let (mut objects, mut graphs, nodes) = (Objects::default(), Graphs::default(), Rc::new(graph_of(&[1])));
    let both = [Kind::Graph, Kind::GraphExec].map(|kind| create(&mut objects, kind, 8));
    both.iter().for_each(|object| graphs.add(object, nodes.clone()));
    let doubted = |graphs: &Graphs| both.map(|object| graphs.get(object.id).unwrap().has_unseen_changes);
    assert!(graphs.template_node(1).is_some());
    assert_eq!(doubted(&graphs), [false, false]);
    assert!(graphs.template_node(2).is_none());
    assert_eq!(doubted(&graphs), [true, false]);
}
