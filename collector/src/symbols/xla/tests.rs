//! The files in `thunks/` hold the six texts of a thunk of JAX 0.11.2, without folders and the ends of `backend_config`.

use super::*;
use cutrace_wire::tensor::TensorType;
use proptest::prelude::*;

const NORM: &str = include_str!("thunks/gradient-of-a-norm.txt");
const LOG: &str = include_str!("thunks/log-outside-jit.txt");

fn texts(file: &str) -> Texts<'_> {
    Vec::from_iter(file.trim_end().split("\n~~~").map(|text| text.strip_prefix('\n').unwrap_or(text)))
        .try_into()
        .unwrap()
}

fn frame(function: &str, file: &str, line: u32) -> Symbol {
    Symbol { function: Some(function.into()), file: Some(file.into()), line: Some(line) }
}

/// The operator, and the lines of its frames.
fn lead(texts: Texts<'_>, callers: &[Symbol]) -> (String, Vec<u32>) {
    let (operation, frames) = describe(texts, &Vec::from_iter(callers));
    (operation.operator.unwrap(), frames.iter().map(|frame| frame.line.unwrap()).collect())
}

fn names(types: &[Option<TensorType>]) -> String {
    Vec::from_iter(types.iter().map(|tensor| tensor.map_or("?".into(), |it| it.to_string()))).join(" ")
}

/// A fusion with one operation on each line from 1 up. Each of `body` is like `b = f32[8] log(a)`, with JAX's name for it.
fn fusion(body: &[(&str, &str)]) -> CompiledOperation {
    let (mut tree, mut called) = (String::new(), String::from("fused {\na = f32[8] parameter(0)\n"));
    for ((instruction, name), line) in body.iter().zip(1..) {
        tree += &format!("- a.py:{line}[f] jit(f)/{name}\n");
        called += &format!("{instruction}, metadata={{op_name=\"jit(f)/{name}\" stack_frame_id={line}}}\n");
    }
    describe(["", "", "Thunk:#hlo_op=fusion#", &tree, "fusion = f32[8] fusion(x)", &called], &[]).0
}

#[test]
fn a_fusion_leads_with_the_operation_that_is_likeliest_to_make_a_nan_and_lists_all_its_lines() {
    let callers = [frame("<module>", "dist.py", 31)];
    assert_eq!(lead(texts(NORM), &callers), ("jax::div".into(), vec![19, 23, 26]));
    let (operation, _) = describe(texts(NORM), &[&callers[0]]);
    assert_eq!(BTreeSet::from_iter(operation.lines.iter().filter_map(|it| it.line)), [15, 19, 23].into());
    assert_eq!(operation.function, "<lambda>");
    assert!(names(&operation.operands.unwrap()).starts_with("float32[64] float32[64] float32[64, 3] float32[64] "));
}

#[test]
fn the_frames_of_the_call_that_traced_a_function_are_dropped() {
    let first = [frame("helper", "e.py", 4), frame("main", "e.py", 6), frame("<module>", "e.py", 23)];
    let later = [frame("helper", "e.py", 5), frame("main", "e.py", 7), frame("<module>", "e.py", 24)];
    let other_program = [frame("<module>", "other.py", 1)];
    for callers in [&first[..], &later, &other_program, &[]] {
        assert_eq!(lead(texts(LOG), callers), ("jax::log".into(), vec![]));
        assert_eq!(lead(texts(NORM), callers).1, [19, 23, 26]);
    }
    assert_eq!(lead(texts(include_str!("thunks/object.txt")), &later), ("jax::div".into(), vec![12]));
}

#[test]
fn a_loop_has_its_own_line_and_not_those_of_its_body() {
    let (operation, _) = describe(texts(include_str!("thunks/loop.txt")), &[]);
    assert_eq!((operation.operator.as_deref(), operation.lines.len()), (Some("jax::while"), 0));
}

#[test]
fn pallas_has_its_operands_and_cudnn_only_its_results() {
    let (pallas, _) = describe(texts(include_str!("thunks/pallas.txt")), &[]);
    assert_eq!(names(&[pallas.operands.unwrap(), pallas.results].concat()), ["float32[32, 32]"; 3].join(" "));
    let (attention, _) = describe(texts(include_str!("thunks/attention.txt")), &[]);
    assert_eq!((attention.operands, attention.is_gradient), (None, true));
    assert_eq!(names(&attention.results[2..]), "bfloat16[2, 4, 128, 64] uint8[266496]");
}

#[test]
fn nested_tuples_have_a_result_for_each_leaf_and_an_argmax_decides() {
    let (operation, _) = describe(texts(include_str!("thunks/argmax.txt")), &[]);
    assert_eq!((&*names(&operation.results), operation.decides), ("float32[] float32[] int32[]", true));
}

#[test]
fn of_two_divisions_the_one_by_a_variable_leads() {
    let [by_constant, by_variable] = ["c = f32[8] multiply(a, a)", "d = f32[8] divide(a, a)"].map(|it| (it, "div"));
    assert_eq!(fusion(&[by_constant, by_variable]).lines[0].line, Some(2));
    assert_eq!(fusion(&[by_variable, by_constant]).lines[0].line, Some(1));
    let guarded =
        [("e = f32[] constant(1e-05)", "add"), ("s = f32[8] add(a, e)", "add"), ("r = f32[8] rsqrt(s)", "rsqrt")];
    assert_eq!(fusion(&[&[("l = f32[8] log(a)", "log")][..], &guarded].concat()).lines[0].line, Some(1));
}

#[test]
fn a_constant_counts_as_asked_for_only_if_it_can_reach_the_result() {
    let writes = |constant: &str, root: &str, name: &str| {
        let operation = fusion(&[
            (&format!("c = f32[] constant({constant})"), "where"),
            (&format!("ROOT r = f32[8] {root}"), name),
        ]);
        (operation.writes_nan, operation.writes_infinity)
    };
    assert_eq!(writes("-inf", "select(a, a, c)", "select_n"), (false, true));
    assert_eq!(writes("-inf", "reduce(a, c)", "reduce_max"), (false, false));
    assert_eq!(writes("nan", "select(a, a, c)", "select_n"), (true, false));
    assert_eq!(writes("nan", "select(a, a, c)", "jit(_take)/select_n"), (false, false));
}

#[test]
fn a_path_may_have_colons_and_a_title_alone_gives_the_operation() {
    let tree = "\n- /a:1b/x y.py:7:2[f]\n-- C:/lib.py:9[&lt;lambda&gt;] log\n";
    let (_, frames) = describe(["", "", "Thunk:#name=jit(f),hlo_op=x#", tree, "", ""], &[]);
    assert_eq!(frames, [frame("<lambda>", "C:/lib.py", 9), frame("f", "/a:1b/x y.py", 7)]);
    assert_eq!(
        lead(["", "", "Thunk:#name=jit(f)/exp,hlo_op=x#", "[error]", "?", "?"], &[]),
        ("jax::exp".into(), vec![])
    );
}

proptest! {
    #[test]
    fn damaged_texts_are_read_without_a_panic(at in 0..NORM.len() - 9, length in 0..9usize, new in "[\\]\\[(){}=:,\"/ é0-9-]{0,4}") {
        let damaged = [&NORM[..at], &new, &NORM[at + length..]].concat();
        let mut pieces = damaged.split("~~~\n");
        let (operation, _) = describe(std::array::from_fn(|_| pieces.next().unwrap_or_default()), &[]);
        prop_assert!(operation.lines.len() <= MAX_LINES);
    }
}
