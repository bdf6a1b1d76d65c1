//! The lives of objects, followed from whole calls to the findings about them.

use super::objects::MAX_DEAD;
use super::script::{CONTEXT, Script, model_after};
use crate::event::{Event, ProcessId};
use cutrace_wire::pool::{Pool, PoolChange};
use cutrace_wire::tensor::{ElementType, Shape, TensorType};
use proptest::prelude::*;

const A: u64 = 0x7000_0000;
const NONE: [&str; 0] = [];

#[test]
fn an_address_that_another_thread_gets_back_before_the_free_returns_is_alive() {
    let mut script = Script::new();
    script.allocate(A, 100).enter("cuMemFree_v2", &[("pointer", A)]);
    script.on(1).allocate(A, 100);
    script.on(0).exit(0, &[], vec![]);
    script.on(1).memset(A, 100).free(A);
    assert_eq!(script.findings(), NONE);
}

#[test]
fn a_free_counts_from_its_entry() {
    let mut script = Script::new();
    script.allocate(A, 100).enter("cuMemFree_v2", &[("pointer", A)]).on(1).memset(A, 100);
    assert_eq!(script.findings(), ["use-after-free"]);
}

#[test]
fn a_free_that_fails_frees_nothing() {
    let mut script = Script::new();
    script.allocate(A, 100).fail("cuMemFree_v2", &[("pointer", A)], 999).memset(A, 100).free(A);
    assert_eq!(script.findings(), ["api-error"]);
}

#[test]
fn a_reset_spares_what_another_thread_creates_before_it_returns() {
    let mut script = Script::new();
    script.enter("cuDevicePrimaryCtxReset_v2", &[]).on(1).allocate(A, 100).on(0).exit(0, &[], vec![]).free(A);
    assert_eq!(script.findings(), NONE);
}

#[test]
fn a_runtime_call_counts_when_its_driver_call_was_not_seen() {
    let mut script = Script::new();
    script.call("cudaMalloc", &[("pointer", A), ("size", 100)]).call("cudaFree", &[("pointer", A)]).memset(A, 100);
    assert_eq!(script.findings(), ["use-after-free"]);
}

#[test]
fn each_context_numbers_its_own_textures() {
    let mut script = Script::new();
    for symbol in ["cuTexObjectCreate", "cuTexObjectDestroy"] {
        for context in [CONTEXT, CONTEXT + 1] {
            script.context = context;
            script.call(symbol, &[("texture", 1)]);
        }
    }
    assert_eq!(script.findings(), NONE);
    assert_eq!(script.call("cuTexObjectDestroy", &[("texture", 1)]).findings(), ["use-after-destroy"]);
}

#[test]
fn a_borrowed_handle_is_not_the_dead_object_that_last_had_it() {
    let mut script = Script::new();
    script.call("cuGraphCreate", &[("graph", 8)]).call("cuGraphDestroy", &[("graph", 8)]);
    script.call("cuGraphChildGraphNodeGetGraph", &[("graph", 8)]).call("cuGraphGetNodes", &[("graph", 8)]);
    assert_eq!(script.findings(), NONE);
}

#[test]
fn ipc_memory_that_is_opened_twice_is_closed_twice() {
    let mut script = Script::new();
    let (open, close) = ([("pointer", A), ("size", 100)], [("pointer", A)]);
    script
        .call("cuIpcOpenMemHandle_v2", &open)
        .call("cuIpcOpenMemHandle_v2", &open)
        .call("cuIpcCloseMemHandle", &close);
    assert_eq!(script.memset(A, 100).call("cuIpcCloseMemHandle", &close).findings(), NONE);
    assert_eq!(script.memset(A, 100).findings(), ["use-after-free"]);
}

#[test]
fn a_reset_spares_a_librarys_kernels_and_not_a_modules() {
    let mut script = Script::new();
    script.call("cuLibraryLoadData", &[("library", 8)]).call("cuLibraryGetKernel", &[("library", 8), ("kernel", 16)]);
    script.call("cuModuleLoadData", &[("module", 24)]).call("cuModuleGetFunction", &[("module", 24), ("function", 32)]);
    script.call("cuDevicePrimaryCtxReset_v2", &[]);
    script.fail("cuLaunchKernel", &[("function", 16)], 400).fail("cuLaunchKernel", &[("function", 32)], 400);
    assert_eq!(script.findings(), ["api-error", "use-after-reset"]);
}

#[test]
fn only_so_many_dead_objects_are_remembered() {
    let mut script = Script::new();
    for at in 0..=MAX_DEAD as u64 {
        script.allocate(A + 256 * at, 100).free(A + 256 * at);
    }
    assert_eq!(script.memset(A, 1).memset(A + 256, 1).findings(), ["use-after-free"]);
}

#[test]
fn a_graph_still_knows_memory_that_was_freed_before_a_sweep() {
    let mut script = Script::new();
    script.allocate(A, 100).call("cuStreamCreate", &[("stream", 8)]).call("cuStreamBeginCapture_v2", &[("stream", 8)]);
    script.call("cuMemsetD8Async", &[("dst", A), ("size", 100), ("stream", 8)]);
    script.call("cuStreamEndCapture", &[("stream", 8), ("graph", 16)]);
    script.call("cuGraphInstantiateWithFlags", &[("exec", 24), ("graph", 16)]).free(A);
    for _ in 0..MAX_DEAD * 5 / 4 {
        script.allocate(A + 512, 200).free(A + 512);
    }
    let results = script.call("cuGraphLaunch", &[("exec", 24), ("stream", 8)]).analyze(Default::default());
    let [finding] = results.findings.in_order()[..] else { panic!("not one finding") };
    let expected =
        "the target of cuMemsetD8Async points to 100 bytes of device memory that cuMemFree had already freed";
    assert_eq!(finding.message.to_string(), expected);
}

#[test]
fn a_capture_goes_on_when_another_has_emptied_its_graph() {
    let fill = [("dst", A), ("size", 8), ("stream", 8)];
    let mut script = Script::new();
    script.allocate(A, 100).non_blocking_stream(8).non_blocking_stream(9).call("cuGraphCreate", &[("graph", 16)]);
    script.call("cuStreamBeginCaptureToGraph", &[("stream", 8), ("graph", 16)]);
    (0..3).for_each(|_| _ = script.call("cuMemsetD8Async", &fill));
    script.call("cuStreamBeginRecaptureToGraph", &[("stream", 9), ("graph", 16)]);
    script.call("cuMemsetD8Async", &fill).call("cuGraphAddEmptyNode", &[("node", 1), ("graph", 16)]);
    assert_eq!(script.call("cuGraphInstantiateWithFlags", &[("exec", 24), ("graph", 16)]).findings(), NONE);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cell {
    Unused,
    /// With the cell that its allocation starts at.
    Live(usize),
    Freed(usize),
    Reset,
}

proptest! {
    /// The reference keeps one state for each 256-byte cell of a small address space.
    #[test]
    fn findings_agree_with_a_naive_reference(steps in prop::collection::vec((0..10u8, 0..12usize, 1..5usize), 0..60)) {
        let (mut script, mut cells, mut expected) = (Script::new(), [Cell::Unused; 16], Vec::new());
        for (action, at, length) in steps {
            let address = A + 256 * at as u64;
            let mut replace = |from: &dyn Fn(Cell) -> bool, to| cells.iter_mut().filter(|cell| from(**cell)).for_each(|cell| *cell = to);
            if action == 0 {
                script.call("cuDevicePrimaryCtxReset_v2", &[]);
                replace(&|cell| matches!(cell, Cell::Live(_)), Cell::Reset);
                continue;
            }
            match (action, cells[at]) {
                (1..=4, _) if !cells[at..at + length].iter().any(|cell| matches!(cell, Cell::Live(_))) => {
                    script.allocate(address, 256 * length as u64);
                    cells[at..at + length].fill(Cell::Live(at));
                }
                (5..=7, Cell::Live(start)) if start == at => {
                    script.free(address);
                    for cell in cells.iter_mut().filter(|cell| **cell == Cell::Live(at)) { *cell = Cell::Freed(at); }
                }
                (5..=7, cell) => {
                    script.fail("cuMemFree_v2", &[("pointer", address)], 1);
                    expected.push(match cell {
                        Cell::Reset => "use-after-reset",
                        Cell::Freed(start) if start == at => "double-free",
                        _ => "invalid-free",
                    });
                }
                (8.., cell) if cell != Cell::Unused => {
                    script.memset(address, 1);
                    expected.extend(match cell {
                        Cell::Freed(_) => Some("use-after-free"),
                        Cell::Reset => Some("use-after-reset"),
                        _ => None,
                    });
                }
                _ => {}
            }
        }
        let results = script.analyze(Default::default());
        let found = results.findings.in_order();
        let mut found: Vec<_> = found.iter().flat_map(|finding| std::iter::repeat_n(finding.rule.id, finding.count as usize)).collect();
        found.sort_unstable();
        expected.sort_unstable();
        prop_assert_eq!(found, expected);
    }
}

#[test]
fn a_rundown_keeps_the_types_of_tensors() {
    let (mut script, tensor) = (Script::new(), TensorType { element: ElementType::Int32, shape: Shape::new([4]) });
    script.allocate(A, 4096).tensor(A, 16).pool(PoolChange::Typed { pool: Pool::PyTorch, address: A, tensor });
    let mut events = vec![Event::RundownBegins];
    let is_definition = |event: &&Event| !matches!(event, Event::Enter(_) | Event::Exit(_) | Event::Pool(_));
    events.extend(script.events.iter().filter(is_definition).cloned());
    events.extend(model_after(&script.events).rundown().map(|(process, state)| Event::State(process, Box::new(state))));
    let restored = model_after(&events);
    let block = restored.view(ProcessId(0)).unwrap().process.objects.memory(A).unwrap();
    assert_eq!(block.describe(), "an int32[4] tensor of 16 bytes");
}
