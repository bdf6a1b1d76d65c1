//! Calls of cuBLAS and cuSPARSE with operands that are too small, and with scalars in the wrong place.

use crate::event::{Detail, Event, Kernel, KernelId, ThreadId};
use crate::model::script::Script;
use cutrace_wire::api::{APIS, Api, Effect, Role};
use cutrace_wire::message::Message;
use cutrace_wire::scalar::ScalarFacts;

type Fields = Vec<(&'static str, u64)>;

const HANDLE: u64 = 0xb1a5;
const ON_STACK: u64 = 0x7ffc_0000;
/// Room for one float, and for 64 x 64 of them.
const SMALL: u64 = 0x10_0000;
const LARGE: [u64; 2] = [0x20_0000, 0x30_0000];
const LARGE_BYTES: u64 = 64 * 64 * 4;
const OPERATION: u64 = 0xde5c;
const LAYOUT: u64 = 0x1a70;

const UNDERSIZED: &str = "undersized-operand";
const MAYBE_UNDERSIZED: &str = "note:undersized-operand";
const MISPLACED: &str = "host-pointer-argument";
const SILENT: &str = "";

fn script() -> Script {
    let mut script = Script::new();
    script.allocate(SMALL, 4).allocate(LARGE[0], LARGE_BYTES).allocate(LARGE[1], LARGE_BYTES);
    script
}

/// Scalars on the host's stack.
fn scalars(alpha: &[u8], beta: &[u8]) -> Fields {
    let (alpha, beta) = (ScalarFacts::of(alpha).0, ScalarFacts::of(beta).0);
    vec![("alpha", ON_STACK), ("*alpha", alpha), ("beta", ON_STACK), ("*beta", beta)]
}

fn floats(alpha: f32, beta: f32) -> Fields {
    scalars(&alpha.to_le_bytes(), &beta.to_le_bytes())
}

/// Calls a routine on large 64 x 64 operands, except as `given` says.
fn operate(script: &mut Script, symbol: &str, given: &[(&'static str, u64)], status: u32) -> String {
    let sizes = ["m", "n", "k", "lda", "ldb", "ldc"].map(|name| (name, 64));
    let operands =
        [("A", LARGE[0]), ("B", LARGE[0]), ("x", LARGE[0]), ("C", LARGE[1]), ("D", LARGE[1]), ("y", LARGE[1])];
    let layouts = ["ALayout", "BLayout", "CLayout", "DLayout"].map(|name| (name, LAYOUT));
    let others = [("handle", HANDLE), ("operation", OPERATION), ("element", 4), ("incx", 1), ("incy", 1)];
    let mut fields = [given, &sizes, &operands, &layouts, &others].concat();
    let api = Api::find(symbol.as_bytes()).unwrap();
    fields.retain(|(name, _)| api.fields.iter().any(|field| field.name == *name));
    script.fail(symbol, &fields, status).findings().join(" ")
}

fn with_small(script: &mut Script, symbol: &str, operand: &'static str, given: &[(&'static str, u64)]) -> String {
    operate(script, symbol, &[&[(operand, SMALL)], given].concat(), 0)
}

fn with_mode(mode: u64) -> Script {
    let mut script = script();
    script.call("cublasSetPointerMode_v2", &[("handle", HANDLE), ("mode", mode)]);
    script
}

fn with_matmul(mode: u64, data_type: u64) -> Script {
    let mut script = script();
    script
        .call("cublasLtMatmulDescCreate", &[("operation", OPERATION)])
        .call(
            "cublasLtMatmulDescSetAttribute",
            &[("operation", OPERATION), ("matmulAttribute", 2), ("pointerMode", mode)],
        )
        .call(
            "cublasLtMatrixLayoutCreate",
            &[("layout", LAYOUT), ("type", data_type), ("rows", 64), ("cols", 64), ("ld", 64)],
        );
    script
}

#[test]
fn a_zero_scalar_excuses_only_the_operands_that_it_multiplies() {
    for (symbol, operand, [alpha, beta], expected) in [
        ("cublasSgeam", "A", [0.0, 1.0], SILENT),
        ("cublasSgeam", "A", [1.0, 0.0], UNDERSIZED),
        ("cublasSgeam", "B", [1.0, -0.0], SILENT),
        ("cublasSgeam", "B", [0.0, 1.0], UNDERSIZED),
        ("cublasSgeam", "C", [0.0, 0.0], UNDERSIZED),
        ("cublasStrsm_v2", "A", [0.0, 0.0], MAYBE_UNDERSIZED),
        ("cublasStrsm_v2", "B", [0.0, 0.0], UNDERSIZED),
        ("cublasStrmm_v2", "B", [0.0, 0.0], MAYBE_UNDERSIZED),
        ("cublasStrmm_v2", "B", [1.0, 0.0], UNDERSIZED),
        ("cublasSgemm_v2", "A", [0.0, 1.0], MAYBE_UNDERSIZED),
        ("cublasSgemm_v2", "A", [1.0, 0.0], UNDERSIZED),
        ("cublasSgemm_v2", "C", [0.0, 0.0], UNDERSIZED),
        ("cublasSaxpy_v2", "y", [0.0, 0.0], MAYBE_UNDERSIZED),
        ("cublasSscal_v2", "x", [0.0, 0.0], UNDERSIZED),
        ("cublasLtMatmul", "C", [1.0, 0.0], SILENT),
        ("cublasLtMatmul", "C", [1.0, 1.0], UNDERSIZED),
        ("cublasLtMatmul", "D", [0.0, 0.0], UNDERSIZED),
    ] {
        let found = with_small(&mut with_matmul(0, 0), symbol, operand, &floats(alpha, beta));
        assert_eq!(found, expected, "{operand} of {symbol} with alpha {alpha} and beta {beta}");
    }
}

#[test]
fn a_scalar_is_read_as_its_own_type() {
    // The first four bytes of this double are those of a float's 0.
    let one = scalars(&1f64.to_le_bytes(), &[]);
    let gemm = |compute_type| [&one[..], &[("computeType", compute_type)]].concat();
    assert_eq!(with_small(&mut script(), "cublasDgeam", "A", &one), UNDERSIZED);
    assert_eq!(with_small(&mut script(), "cublasGemmEx", "A", &gemm(70)), UNDERSIZED);
    assert_eq!(with_small(&mut script(), "cublasGemmEx", "A", &gemm(68)), MAYBE_UNDERSIZED);
}

#[test]
fn an_unknown_scalar_leaves_a_doubt_only_about_optional_terms() {
    let (on_device, in_old_trace) = ([("alpha", SMALL), ("beta", SMALL)], [("handle", 0), ("operation", 0)]);
    for unknown in [on_device, in_old_trace] {
        assert_eq!(with_small(&mut with_mode(1), "cublasSgemm_v2", "A", &unknown), UNDERSIZED);
        assert_eq!(with_small(&mut with_mode(1), "cublasSgeam", "A", &unknown), MAYBE_UNDERSIZED);
        assert_eq!(with_small(&mut with_matmul(1, 0), "cublasLtMatmul", "C", &unknown), MAYBE_UNDERSIZED);
    }
    assert_eq!(with_small(&mut with_matmul(3, 0), "cublasLtMatmul", "C", &on_device), SILENT);
}

#[test]
fn a_size_of_zero_excuses_the_operands_that_are_then_unused() {
    let backwards = u64::from(-1i32 as u32);
    for (symbol, operand, given, expected) in [
        ("cublasSgemm_v2", "B", ("m", 0), SILENT),
        ("cublasSgemm_v2", "A", ("k", 0), SILENT),
        ("cublasSgemm_v2", "C", ("k", 0), UNDERSIZED),
        ("cublasSgemv_v2", "x", ("m", 0), SILENT),
        ("cublasStrsm_v2", "A", ("n", 0), SILENT),
        ("cublasSnrm2_v2", "x", ("incx", backwards), SILENT),
        ("cublasSdot_v2", "x", ("incx", backwards), UNDERSIZED),
    ] {
        assert_eq!(with_small(&mut script(), symbol, operand, &[given]), expected, "{operand} of {symbol}, {given:?}");
    }
}

#[test]
fn each_plane_of_a_planar_complex_matrix_is_measured_by_itself() {
    const COMPLEX_HALF: u64 = 6;
    const PLANE: i64 = LARGE_BYTES as i64 / 2;
    for (start, offset, expected) in
        [(0, PLANE, SILENT), (PLANE, -PLANE, SILENT), (0, PLANE + 2, UNDERSIZED), (PLANE + 2, -PLANE, UNDERSIZED)]
    {
        let mut script = with_matmul(0, COMPLEX_HALF);
        let attribute = [("layout", LAYOUT), ("attribute", 7), ("size", 8), ("wideValue", offset as u64)];
        script.call("cublasLtMatrixLayoutSetAttribute", &attribute);
        let operands = ["A", "B", "C", "D"].map(|name| (name, LARGE[0] + start as u64));
        assert_eq!(operate(&mut script, "cublasLtMatmul", &operands, 0), expected, "{start}, {offset}");
    }
}

#[test]
fn the_table_says_which_operands_a_routine_writes() {
    let written = |api: &Api| {
        let outputs = api.fields.iter().filter(|field| field.role == Role::Output);
        outputs.map(|field| field.name).collect::<String>()
    };
    let expected = [
        ("dot", ""),
        ("ger", "A"),
        ("scal", "x"),
        ("trsm", "B"),
        ("trmm", "C"),
        ("swap", "xy"),
        ("trmv", "x"),
        ("syr2", "A"),
    ];
    for (routine, operands) in expected {
        assert_eq!(written(Api::find(format!("cublasS{routine}_v2").as_bytes()).unwrap()), operands, "{routine}");
    }
    for api in APIS.iter().filter(|api| matches!(api.effect, Effect::Operation(_)) && api.name.contains("gemm")) {
        let has_pointer_arrays = api.name.contains("Batched") && !api.name.contains("Strided");
        assert_eq!(written(api), if has_pointer_arrays { "" } else { "C" }, "{}", api.symbol);
    }
}

#[test]
fn only_a_written_operand_races_with_a_read_on_another_stream() {
    let races = |symbol, operand| {
        let mut script = script();
        script.events.push(Event::Kernel(Kernel { name: "library".into(), parameters: Vec::new() }));
        script
            .call("cuStreamCreate", &[("stream", 0x51), ("flags", 1)])
            .call("cuStreamCreate", &[("stream", 0x52), ("flags", 1)])
            .enter(symbol, &[(operand, LARGE[0]), ("n", 64), ("incx", 1), ("element", 4)])
            .enter("cuLaunchKernel", &[("stream", 0x51)])
            .exit(0, &[], vec![Detail::Parameters(KernelId(0), Default::default())])
            .exit(0, &[], Vec::new())
            .call(
                "cuMemcpyDtoDAsync_v2",
                &[("dst", LARGE[1]), ("src", LARGE[0]), ("size", LARGE_BYTES), ("stream", 0x52)],
            );
        script.findings().iter().any(|finding| finding.ends_with("stream-race"))
    };
    assert!(races("cublasSscal_v2", "x") && races("cublasScopy_v2", "y"));
    assert!(!races("cublasSdot_v2", "y") && !races("cublasScopy_v2", "x"));
}

#[test]
fn a_host_scalar_is_a_mistake_only_while_its_own_handle_is_in_device_mode() {
    let gemv = |script: &mut Script| operate(script, "cublasSgemv_v2", &floats(1.0, 0.0), 0);
    assert_eq!(gemv(&mut with_mode(1)), MISPLACED);
    assert_eq!(gemv(with_mode(1).call("cublasSetPointerMode_v2", &[("handle", HANDLE), ("mode", 0)])), SILENT);
    assert_eq!(gemv(script().call("cublasSetPointerMode_v2", &[("handle", HANDLE + 8), ("mode", 1)])), SILENT);
    let mut reused = with_mode(1);
    reused.events.push(Event::Message(ThreadId(0), Message::LibraryHandleDestroyed(HANDLE)));
    assert_eq!(gemv(&mut reused), SILENT);
    assert_eq!(gemv(with_mode(1).call("cuMemHostRegister_v2", &[("pointer", ON_STACK), ("size", 4096)])), SILENT);
    let reads_pageable = [("context", 0xc100), ("device", 1), ("pageable", 1)];
    assert_eq!(gemv(with_mode(1).call("cuDevicePrimaryCtxRetain", &reads_pageable)), format!("note:{MISPLACED}"));
}

#[test]
fn results_and_the_other_libraries_follow_the_mode_too() {
    let result = [("result", ON_STACK), ("*result", ScalarFacts::ON_HOST.0)];
    assert_eq!(operate(&mut with_mode(1), "cublasSdot_v2", &result, 0), MISPLACED);
    let mut sparse = script();
    sparse.call("cusparseSetPointerMode", &[("handle", HANDLE), ("mode", 1)]);
    assert_eq!(operate(&mut sparse, "cusparseSpMV", &floats(1.0, 0.0), 0), MISPLACED);
    let device_alpha = [&[("alpha", LARGE[0]), ("*alpha", 0)], &floats(1.0, 0.0)[..]].concat();
    for (mode, expected) in [(1, MISPLACED), (2, MISPLACED), (3, SILENT), (4, SILENT)] {
        assert_eq!(operate(&mut with_matmul(mode, 0), "cublasLtMatmul", &device_alpha, 0), expected, "mode {mode}");
    }
}

#[test]
fn a_device_scalar_in_host_mode_is_blamed_only_for_a_call_that_goes_wrong() {
    const EXECUTION_FAILED: u32 = 13;
    let dot = |mut script: Script, status| operate(&mut script, "cublasSdot_v2", &[("result", SMALL)], status);
    assert_eq!(dot(script(), EXECUTION_FAILED), MISPLACED);
    assert_eq!(dot(script(), 0), SILENT);
    assert_eq!(dot(with_mode(1), EXECUTION_FAILED), "api-error");
}
