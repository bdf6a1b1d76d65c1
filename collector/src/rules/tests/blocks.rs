//! The rules on a pool's blocks.

use crate::event::{Address, Detail, Event, Kernel, KernelId, ModuleId, PYTHON_MODULE, Parameter, Symbol};
use crate::model::script::{Script, tensor};
use crate::rules::Options;
use cutrace_wire::pool::{Block, Pool, PoolChange};

const SEGMENT: u64 = 0x7000_0000;
const A: u64 = SEGMENT;
const B: u64 = SEGMENT + 4096;
const C: u64 = SEGMENT + 8192;
const MAIN: u64 = 0;
const SIDE: u64 = 0x100;
const EVENT: u64 = 0x200;
const FILL: &str = "_Z4fillPf";
const READ: &str = "_Z4readPKf";
const RANGE: &str = "_Z3sumPKfS0_";
const UNTYPED: &str = "triton_kernel";
const ELEMENTWISE: &str = "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_3AbsESt5arrayIPcLm2EEEEviT0_T1_";
const FOREACH: &str = "_ZN2at6native25multi_tensor_apply_kernelINS0_18TensorListMetadataILi1EEEEEvT_";
const NONE: [&str; 0] = [];

/// Three fresh tensors in a row.
fn with_tensors() -> Script {
    let mut script = Script::new();
    script.allocate(SEGMENT, 2 << 20).non_blocking_stream(SIDE).call("cuEventCreate", &[("event", EVENT)]);
    script.tensor(A, 4096).tensor(B, 4096).tensor(C, 1000);
    script
}

impl Script {
    /// Each parameter is a struct of the given words.
    fn launch_structs(&mut self, name: &str, stream: u64, parameters: &[&[u64]]) -> &mut Self {
        let (mut layout, mut bytes) = (Vec::new(), Vec::new());
        for words in parameters {
            layout.push(Parameter { offset: bytes.len() as u32, size: 8 * words.len() as u32 });
            bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        }
        let id = KernelId(self.events.iter().filter(|event| matches!(event, Event::Kernel(_))).count() as u32);
        self.events.push(Event::Kernel(Kernel { name: name.into(), parameters: layout }));
        self.enter("cuLaunchKernel", &[("stream", stream)]).exit(0, &[], vec![Detail::Parameters(id, bytes[..].into())])
    }

    fn elementwise(&mut self, stream: u64, output: u64, input: u64) -> &mut Self {
        self.launch_structs(ELEMENTWISE, stream, &[&[1024], &[0], &[output, input]])
    }

    fn record(&mut self, stream: u64) -> &mut Self {
        self.call("cuEventRecord", &[("event", EVENT), ("stream", stream)])
    }

    fn wait_stream(&mut self, waiting: u64, awaited: u64) -> &mut Self {
        self.record(awaited).call("cuStreamWaitEvent", &[("event", EVENT), ("stream", waiting)])
    }

    /// Fills A, lets the side stream read it, and drops it.
    fn drop_while_side_reads(&mut self) -> &mut Self {
        self.launch(FILL, MAIN, &[A]).wait_stream(SIDE, MAIN).launch(READ, SIDE, &[A]).drop_tensor(A)
    }

    fn capture_read_of(&mut self, address: u64) -> &mut Self {
        self.begin_capture().elementwise(SIDE, B, address).end_capture().instantiate()
    }

    fn in_python_file(&mut self, file: &str) -> &mut Self {
        let symbol = Symbol { function: None, file: Some(file.into()), line: Some(1) };
        self.events.insert(0, Event::Symbols(Address { module: Some(ModuleId(0)), offset: 1 }, vec![symbol]));
        self.with_stack(&[(PYTHON_MODULE, 1)])
    }

    /// The call that the only finding is at, and its help.
    fn blamed(&self) -> (&'static str, String) {
        let results = self.analyze(Options::default());
        let [finding] = results.findings.in_order()[..] else { panic!("{:?}", self.findings()) };
        (finding.site.api.name, finding.help.to_string())
    }
}

#[test]
fn bytes_that_are_reused_while_another_stream_has_them_are_the_drops_fault() {
    let mut script = with_tensors();
    script.drop_while_side_reads().tensor(A, 512).launch(FILL, MAIN, &[A]);
    assert_eq!(script.findings(), ["unordered-free"]);
    assert!(matches!(script.blamed(), ("pool free", help) if help.contains("record_stream")));
}

#[test]
fn a_block_that_no_work_gets_passes_the_danger_on_to_the_next() {
    let mut script = with_tensors();
    script.drop_while_side_reads().tensor(A, 4096).drop_tensor(A).tensor(A + 512, 512);
    assert_eq!(script.findings(), NONE);
    assert_eq!(script.launch(FILL, MAIN, &[A + 512]).findings(), ["unordered-free"]);
}

#[test]
fn a_query_or_a_wait_after_the_drop_orders_the_reuse() {
    let after = |order: fn(&mut Script) -> &mut Script| {
        order(with_tensors().drop_while_side_reads()).tensor(A, 4096).launch(FILL, MAIN, &[A]).findings()
    };
    assert_eq!(after(|script| script.record(SIDE).call("cuEventQuery", &[("event", EVENT)])), NONE);
    assert_eq!(after(|script| script.wait_stream(MAIN, SIDE)), NONE);
    let not_ready = after(|script| script.record(SIDE).fail("cuEventQuery", &[("event", EVENT)], 600));
    assert_eq!(not_ready, ["unordered-free", "note:api-error"]);
}

#[test]
fn a_copy_endangers_only_the_bytes_that_it_covers() {
    let reuse = |address| {
        let mut script = with_tensors();
        script.call("cuMemsetD8Async", &[("dst", A), ("size", 512), ("stream", SIDE)]).drop_tensor(A);
        script.tensor(address, 512).launch(FILL, MAIN, &[address]).findings()
    };
    assert_eq!(reuse(A), ["unordered-free"]);
    assert_eq!(reuse(A + 512), NONE);
}

#[test]
fn a_fresh_block_that_goes_to_another_stream_too_early_is_that_works_fault() {
    let mut script = with_tensors();
    script.launch(FILL, MAIN, &[A]).drop_tensor(A).tensor(A, 4096).launch(FILL, SIDE, &[A]);
    assert_eq!(script.findings(), ["unordered-free"]);
    assert!(matches!(script.blamed(), ("cuLaunchKernel", help) if help.contains("wait_stream")));
}

#[test]
fn a_pool_that_moves_bytes_to_another_stream_is_trusted() {
    let mut script = with_tensors();
    script.launch(FILL, MAIN, &[A]).drop_tensor(A);
    script.pool(PoolChange::Allocated(Block { stream: Some(SIDE), ..tensor(A, 4096) })).launch(FILL, SIDE, &[A]);
    assert_eq!(script.findings(), NONE);
}

#[test]
fn the_first_work_on_a_block_races_with_any_other_at_that_address() {
    let then = |kernel, address| with_tensors().launch(FILL, MAIN, &[A]).launch(kernel, SIDE, &[address]).findings();
    assert_eq!(then(READ, A), ["stream-race"]);
    assert_eq!(then(UNTYPED, A), ["stream-race"]);
    assert_eq!(then(FILL, A + 2048), ["note:stream-race"]);
    assert_eq!(then(FILL, B), NONE);
}

#[test]
fn later_work_on_a_block_is_a_writer_only_if_its_layout_says_so() {
    let filled = || {
        let mut script = with_tensors();
        script.launch(FILL, MAIN, &[A]).wait_stream(SIDE, MAIN);
        script
    };
    assert_eq!(filled().launch(UNTYPED, MAIN, &[A]).launch(UNTYPED, SIDE, &[A]).findings(), ["note:stream-race"]);
    assert_eq!(filled().elementwise(MAIN, B, A).elementwise(SIDE, C, A).findings(), NONE);
    assert_eq!(filled().elementwise(MAIN, A, A).elementwise(SIDE, C, A).findings(), ["stream-race"]);
}

#[test]
fn a_first_work_that_can_only_read_is_no_writer() {
    assert_eq!(with_tensors().launch(READ, MAIN, &[A]).launch(READ, SIDE, &[A]).findings(), NONE);
}

#[test]
fn a_struct_of_unknown_layout_fills_only_a_block_from_the_launching_line() {
    let mut script = with_tensors();
    assert_eq!(script.launch_structs(FOREACH, MAIN, &[&[0, A]]).launch(READ, SIDE, &[A]).findings(), ["stream-race"]);
    let mut script = with_tensors();
    script.launch_structs(FOREACH, MAIN, &[&[0, A]]).in_python_file("other_line.py");
    assert_eq!(script.launch(READ, SIDE, &[A]).findings(), NONE);
}

#[test]
fn a_dropped_block_is_reported_as_surely_as_the_argument_is_known() {
    let dropped = || {
        let mut script = with_tensors();
        script.drop_tensor(C);
        script
    };
    assert_eq!(dropped().launch(READ, MAIN, &[C]).findings(), ["use-after-free"]);
    assert_eq!(dropped().launch(UNTYPED, MAIN, &[C]).findings(), ["use-after-free"]);
    assert_eq!(dropped().elementwise(MAIN, B, C).findings(), ["use-after-free"]);
    assert_eq!(dropped().memset(C, 8).findings(), ["use-after-free"]);
    assert_eq!(dropped().launch_structs(FOREACH, MAIN, &[&[A, C]]).findings(), NONE);
    assert_eq!(dropped().launch(RANGE, MAIN, &[B, B + 4096]).findings(), NONE);
    assert_eq!(dropped().tensor(C, 8).launch(READ, MAIN, &[C]).findings(), NONE);
}

#[test]
fn a_graph_keeps_the_identity_of_a_block_that_it_captured() {
    let mut script = with_tensors();
    assert_eq!(script.capture_read_of(A).replay().synchronize().findings(), NONE);
    assert_eq!(script.drop_tensor(A).tensor(A, 4096).replay().findings(), ["use-after-free"]);
}

#[test]
fn a_graph_still_knows_its_block_after_many_others_have_come_and_gone() {
    let mut script = with_tensors();
    script.capture_read_of(A).drop_tensor(A);
    for _ in 0..2 * crate::model::MAX_DROPPED {
        script.tensor(A, 4096).drop_tensor(A);
    }
    assert_eq!(script.replay().findings(), ["use-after-free"]);
}

#[test]
fn a_private_pool_and_a_compiler_that_checks_addresses_are_exempt() {
    let private = C + 1024;
    let mut script = with_tensors();
    script.pool(PoolChange::Allocated(Block { may_be_private: true, ..tensor(private, 64) }));
    assert_eq!(script.capture_read_of(private).drop_tensor(private).replay().findings(), NONE);

    let mut script = with_tensors();
    script
        .capture_read_of(A)
        .drop_tensor(A)
        .tensor(A, 4096)
        .replay()
        .in_python_file("torch/_inductor/cudagraph_trees.py");
    assert_eq!(script.findings(), NONE);
}

#[test]
fn a_temporary_of_a_capture_is_a_note_until_another_array_has_its_bytes() {
    let temporary = Block { pool: Pool::CuPy, stream: Some(SIDE), ..tensor(C + 1024, 512) };
    let dropped = PoolChange::Freed { pool: Pool::CuPy, address: temporary.address, heap: None };
    let captured = || {
        let mut script = with_tensors();
        script.begin_capture().pool(PoolChange::Allocated(temporary)).launch(FILL, SIDE, &[temporary.address]);
        script.pool(dropped).end_capture().instantiate();
        script
    };
    assert_eq!(captured().replay().findings(), ["note:use-after-free"]);
    assert_eq!(captured().pool(PoolChange::Allocated(temporary)).replay().findings(), ["use-after-free"]);
    assert_eq!(captured().free(SEGMENT).replay().findings(), ["use-after-free"]);
}

#[test]
fn a_race_on_the_state_of_pytorchs_generator_is_a_note() {
    let allocated_by = |function: &str| {
        let mut script = with_tensors();
        let symbol = Symbol { function: Some(function.into()), file: None, line: None };
        script.events.push(Event::Symbols(Address { module: Some(ModuleId(0)), offset: 1 }, vec![symbol]));
        script.tensor(C + 1024, 8).with_stack(&[("libtorch_cuda.so", 1)]);
        script.launch(FILL, MAIN, &[C + 1024]).launch(FILL, SIDE, &[C + 1024]).findings()
    };
    assert_eq!(allocated_by("at::CUDAGeneratorState::register_graph(at::cuda::CUDAGraph*)"), ["note:stream-race"]);
    assert_eq!(allocated_by("at::native::empty_cuda"), ["stream-race"]);
}

#[test]
fn a_copy_is_measured_against_the_size_that_was_asked_for() {
    assert_eq!(with_tensors().memset(C, 1000).findings(), NONE);
    assert_eq!(with_tensors().memset(C, 1024).findings(), ["out-of-bounds"]);
    let array = Block { pool: Pool::CuPy, ..tensor(C + 1024, 1000) };
    let fill = |size| with_tensors().pool(PoolChange::Allocated(array)).memset(array.address, size).findings();
    assert_eq!(fill(1024), ["note:out-of-bounds"]);
    assert_eq!(fill(1025), ["out-of-bounds"]);
}

#[test]
fn an_operand_is_measured_against_its_block() {
    let scale =
        |n| with_tensors().call("cublasSscal_v2", &[("n", n), ("x", C), ("incx", 1), ("element", 4)]).findings();
    assert_eq!(scale(250), NONE);
    assert_eq!(scale(251), ["undersized-operand"]);
}

#[test]
fn a_freed_segment_takes_its_blocks_with_it() {
    let mut script = with_tensors();
    script.drop_tensor(A).free(SEGMENT).allocate(SEGMENT, 2 << 20).memset(A, 2 << 20).memset(B, 8192);
    assert_eq!(script.findings(), NONE);
}

#[test]
fn another_process_may_write_any_block_of_a_shared_segment() {
    let download = [("dst", 0x5000), ("src", B), ("size", 8)];
    assert_eq!(with_tensors().call("cuMemcpyDtoH_v2", &download).findings(), ["uninitialized-read"]);
    let mut script = with_tensors();
    script.call("cuIpcGetMemHandle", &[("pointer", SEGMENT)]);
    assert_eq!(script.call("cuMemcpyDtoH_v2", &download).findings(), NONE);
}

#[test]
fn the_summary_counts_neither_tensors_nor_what_their_framework_keeps() {
    let mut script = Script::new();
    script.allocate(SEGMENT, 2 << 20).with_stack(&[("libc10_cuda.so", 1)]).tensor(A, 64);
    script.allocate(0x8000_0000, 100).with_stack(&[("extension.so", 1), ("libtorch_cuda.so", 1)]);
    let leftovers = script.analyze(Options::default()).findings.leftovers;
    assert_eq!((leftovers.allocations, leftovers.bytes), (1, 100));
}
