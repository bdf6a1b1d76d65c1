//! Graphs that are edited by hand, by a kernel or through a child, and work that escapes a capture.

use crate::event::{Event, ThreadId};
use crate::model::script::Script;
use crate::rules::Options;
use cutrace_wire::checks::CheckId;
use cutrace_wire::message::{CallInfo, Comparison, Message};

const A: u64 = 0x7000_0000;
const B: u64 = 0x7100_0000;
const C: u64 = 0x7200_0000;
const STREAM: u64 = 0x100;
const SIDE: u64 = 0x108;
const EVENT: u64 = 0x200;
const GRAPH: u64 = 0x300;
const OTHER_GRAPH: u64 = 0x308;
const EXEC: u64 = 0x400;
const FILL: &str = "_Z4fillPi";
const TWICE: &str = "_Z5twicePiPKi";
const ADD_ONE: &str = "_Z7add_onePiPKi";
const NONE: [&str; 0] = [];

fn with_buffers() -> Script {
    let mut script = Script::new();
    script.allocate(A, 64).allocate(B, 64).allocate(C, 64).non_blocking_stream(STREAM).non_blocking_stream(SIDE);
    script
}

impl Script {
    pub(super) fn begin_capture(&mut self) -> &mut Self {
        self.call("cuStreamBeginCapture_v2", &[("stream", STREAM)])
    }

    pub(super) fn end_capture(&mut self) -> &mut Self {
        self.call("cuStreamEndCapture", &[("stream", STREAM), ("graph", GRAPH)])
    }

    fn create_graph(&mut self, graph: u64) -> &mut Self {
        self.call("cuGraphCreate", &[("graph", graph)])
    }

    fn add_fill(&mut self, graph: u64, node: u64, after: &[u64], pointer: u64) -> &mut Self {
        let (kernel, fields) = (self.kernel(FILL, &[pointer]), [("graph", graph), ("node", node)]);
        let after = crate::event::Detail::List(0, after.to_vec());
        self.enter("cuGraphAddKernelNode_v2", &fields).exit(0, &fields, vec![kernel, after])
    }

    pub(super) fn instantiate(&mut self) -> &mut Self {
        self.call("cuGraphInstantiateWithFlags", &[("graph", GRAPH), ("exec", EXEC)])
    }

    pub(super) fn replay(&mut self) -> &mut Self {
        self.call("cuGraphLaunch", &[("exec", EXEC), ("stream", STREAM)])
    }

    pub(super) fn synchronize(&mut self) -> &mut Self {
        self.call("cuCtxSynchronize", &[])
    }
}

/// Two branches of a capture set one buffer, and `edit` runs before the capture ends.
fn captured_branches(edit: impl Fn(&mut Script) -> &mut Script) -> Script {
    let mut script = with_buffers();
    script.call("cuEventCreate", &[("event", EVENT)]).create_graph(OTHER_GRAPH).begin_capture();
    script.call("cuEventRecord", &[("event", EVENT), ("stream", STREAM)]);
    script.call("cuStreamWaitEvent", &[("event", EVENT), ("stream", SIDE)]);
    for stream in [STREAM, SIDE] {
        script.call("cuMemsetD8Async", &[("dst", A), ("size", 64), ("stream", stream)]);
    }
    edit(script.call("cuStreamGetCaptureInfo_v2", &[("stream", STREAM), ("graph", GRAPH)])).end_capture();
    script
}

fn add_edge(script: &mut Script, graph: u64) -> &mut Script {
    script.call_with_lists("cuGraphAddDependencies", &[("graph", graph)], &[&[1], &[2]])
}

#[test]
fn an_edge_that_is_added_by_hand_may_order_captured_branches() {
    assert_eq!(captured_branches(|it| add_edge(it, GRAPH)).instantiate().findings(), ["note:stream-race"]);
    assert_eq!(add_edge(&mut captured_branches(|it| it), GRAPH).instantiate().findings(), ["note:stream-race"]);
    let mut updated = captured_branches(|it| it.call("cuStreamUpdateCaptureDependencies", &[("stream", SIDE)]));
    assert_eq!(updated.instantiate().findings(), ["note:stream-race"]);
}

#[test]
fn an_edge_in_another_graph_or_a_node_without_edges_orders_nothing() {
    assert_eq!(captured_branches(|it| add_edge(it, OTHER_GRAPH)).instantiate().findings(), ["stream-race"]);
    assert_eq!(captured_branches(|it| it.add_fill(GRAPH, 1, &[], B)).instantiate().findings(), ["stream-race"]);
}

#[test]
fn a_node_that_is_added_by_hand_during_a_capture_is_part_of_the_graph() {
    let mut script = with_buffers();
    script.begin_capture().call("cuStreamGetCaptureInfo_v2", &[("stream", STREAM), ("graph", GRAPH)]);
    script.add_fill(GRAPH, 1, &[], B).end_capture().instantiate();
    assert_eq!(script.free(B).replay().findings(), ["use-after-free"]);
}

/// Under `--verify`, the pinned source of an upload changes while the graph that `build` makes is ahead of it.
fn source_changes_after(build: impl Fn(&mut Script) -> &mut Script) -> Vec<String> {
    const PINNED: u64 = 0x7300_0000;
    let mut script = with_buffers();
    let session = crate::event::Session { options: vec![CheckId::Verify.name().into()], ..Default::default() };
    script.events.insert(0, Event::Session(session));
    build(script.call("cuMemHostAlloc", &[("pointer", PINNED), ("size", 64)])).instantiate().replay();
    script.enter("cuMemcpyHtoDAsync_v2", &[("dst", A), ("src", PINNED), ("size", 64), ("stream", STREAM)]);
    script.events.push(Event::Message(ThreadId(0), Message::Call(CallInfo::Awaits(1))));
    script.exit(0, &[], vec![]);
    script.events.push(Event::Message(ThreadId(0), Message::Compared(1, Comparison::Source { changed: true })));
    script.findings()
}

fn add_host_node(script: &mut Script, graph: u64) -> &mut Script {
    script.call("cuGraphAddHostNode", &[("graph", graph), ("node", 9)])
}

fn add_child(script: &mut Script, is_moved: bool) -> &mut Script {
    let child = [("graph", GRAPH), ("node", 1), ("type", 4), ("child", OTHER_GRAPH), ("childMoved", is_moved.into())];
    script.create_graph(GRAPH).call("cuGraphAddNode_v2", &child)
}

#[test]
fn a_host_node_may_fill_the_source_of_a_later_copy() {
    assert_eq!(source_changes_after(|it| add_host_node(it.create_graph(GRAPH), GRAPH)), NONE);
    let generic = [("graph", GRAPH), ("node", 1), ("type", 3)];
    assert_eq!(source_changes_after(|it| it.create_graph(GRAPH).call("cuGraphAddNode_v2", &generic)), NONE);
    let function = [("stream", STREAM)];
    assert_eq!(source_changes_after(|it| it.begin_capture().call("cuLaunchHostFunc", &function).end_capture()), NONE);
    assert_eq!(
        source_changes_after(|it| add_child(add_host_node(it.create_graph(OTHER_GRAPH), OTHER_GRAPH), false)),
        NONE
    );
    assert_eq!(
        source_changes_after(|it| add_host_node(add_child(it.create_graph(OTHER_GRAPH), true), OTHER_GRAPH)),
        NONE
    );
}

#[test]
fn a_kernel_with_unknown_arguments_may_fill_the_source_of_a_later_copy() {
    assert_eq!(source_changes_after(|it| it.begin_capture().launch(FILL, STREAM, &[]).end_capture()), NONE);
}

#[test]
fn a_graph_that_cannot_write_the_source_does_not_explain_its_change() {
    let changed = ["host-buffer-changed"];
    assert_eq!(source_changes_after(|it| it.create_graph(GRAPH).add_fill(GRAPH, 1, &[], B)), changed);
    assert_eq!(
        source_changes_after(|it| add_host_node(add_child(it.create_graph(OTHER_GRAPH), false), OTHER_GRAPH)),
        changed
    );
}

#[test]
fn a_child_graph_that_is_moved_ends_with_its_parent_and_a_copied_one_does_not() {
    for (is_moved, leaks, after_use) in [(true, 0, &["use-after-destroy"][..]), (false, 1, &NONE)] {
        let mut script = Script::new();
        add_child(script.create_graph(OTHER_GRAPH), is_moved).call("cuGraphDestroy", &[("graph", GRAPH)]);
        assert_eq!(script.analyze(Options { leak_check: true }).findings.in_order().len(), leaks);
        assert_eq!(script.call("cuGraphGetNodes", &[("graph", OTHER_GRAPH)]).findings(), after_use);
    }
}

#[test]
fn a_kernel_may_have_replaced_the_arguments_of_a_device_updatable_node_only() {
    for (value, freed, expected) in [(1, A, &NONE[..]), (0, A, &["use-after-free"]), (1, B, &["use-after-free"])] {
        let mut script = with_buffers();
        script.create_graph(GRAPH).add_fill(GRAPH, 1, &[], A).add_fill(GRAPH, 2, &[], B);
        script.call("cuGraphKernelNodeSetAttribute", &[("node", 1), ("attribute", 13), ("deviceUpdatable", value)]);
        assert_eq!(script.instantiate().free(freed).replay().findings(), expected);
    }
}

#[test]
fn an_update_pairs_nodes_by_their_edges_and_not_by_when_they_were_added() {
    for (disabled, expected) in [(1, &NONE[..]), (2, &["use-after-free"])] {
        let mut script = with_buffers();
        script.create_graph(GRAPH).add_fill(GRAPH, 1, &[], A).add_fill(GRAPH, 2, &[1], B).instantiate();
        script.create_graph(OTHER_GRAPH).add_fill(OTHER_GRAPH, 12, &[], B).add_fill(OTHER_GRAPH, 11, &[], C);
        script.call_with_lists("cuGraphAddDependencies", &[("graph", OTHER_GRAPH)], &[&[11], &[12]]);
        script.call("cuGraphExecUpdate_v2", &[("exec", EXEC), ("graph", OTHER_GRAPH)]);
        script.call("cuGraphNodeSetEnabled", &[("exec", EXEC), ("node", disabled)]);
        assert_eq!(script.free(C).replay().findings(), expected);
    }
}

#[test]
fn a_captured_node_that_was_disabled_stays_so_through_an_update() {
    let mut script = with_buffers();
    script.begin_capture().launch(FILL, STREAM, &[A]).end_capture().instantiate();
    script.call("cuGraphNodeSetEnabled", &[("exec", EXEC), ("node", 1)]);
    script.call("cuGraphExecUpdate_v2", &[("exec", EXEC), ("graph", GRAPH)]);
    assert_eq!(script.free(A).replay().findings(), NONE);
}

/// `outside` runs during a capture whose last kernel reads `B`. Then the program sets `rewritten` and launches the graph.
fn capture_after(outside: impl Fn(&mut Script) -> &mut Script, rewritten: &[u64]) -> Vec<String> {
    let mut script = with_buffers();
    outside(script.begin_capture()).on(0).launch(ADD_ONE, STREAM, &[C, B]).end_capture().instantiate().synchronize();
    for buffer in rewritten {
        script.memset(*buffer, 64);
    }
    script.synchronize().replay().findings()
}

#[test]
fn a_launch_that_escapes_a_capture_is_reported_once_its_result_is_out_of_date() {
    assert_eq!(capture_after(|it| it.launch(TWICE, 0, &[B, A]), &[A]), ["capture-violation"]);
    assert_eq!(capture_after(|it| it.launch(FILL, STREAM, &[A]).launch(TWICE, 0, &[B, A]), &[]), ["capture-violation"]);
    let copy = [("dst", B), ("src", A), ("size", 64)];
    assert_eq!(capture_after(|it| it.call("cuMemcpyDtoDAsync_v2", &copy), &[A]), ["capture-violation"]);
}

#[test]
fn work_beside_a_capture_is_fine_if_its_result_stays_right_or_it_was_meant() {
    assert_eq!(capture_after(|it| it.launch(FILL, SIDE, &[B]), &[A]), NONE);
    assert_eq!(capture_after(|it| it.launch(TWICE, SIDE, &[B, A]), &[]), NONE);
    assert_eq!(capture_after(|it| it.launch(TWICE, SIDE, &[B, A]), &[A, B]), NONE);
    assert_eq!(capture_after(|it| it.on(1).launch(TWICE, SIDE, &[B, A]), &[A]), NONE);
    let wait = [("stream", SIDE)];
    assert_eq!(capture_after(|it| it.launch(TWICE, SIDE, &[B, A]).call("cuStreamSynchronize", &wait), &[A]), NONE);
    assert_eq!(capture_after(|it| it.launch(TWICE, SIDE, &[B, A]).launch(TWICE, STREAM, &[B, A]), &[A]), NONE);
    assert_eq!(capture_after(|it| it.launch(TWICE, STREAM, &[B, A]).launch(TWICE, SIDE, &[B, A]), &[A]), NONE);
}
