//! Whole reports on scripted runs of a framework.

use super::{Policy, Report};
use crate::event::{Event, PYTHON_MODULE, ProcessId, Symbol, ThreadId};
use crate::model::script::Script;
use crate::rules::Options;
use cutrace_wire::message::{Action, Annotation, DeviceAssertion, Message};
use serde_json::{Value, json};

const A: u64 = 0x7000_0000;
const ASSERTION_FAILED: u32 = 710;
const TORCH: &str = "/v/site-packages/torch/lib/libtorch_cpu.so";
const ELEMENTWISE: &str = "_ZN2at6native18elementwise_kernelILi128ELi2EEEvi";

/// Gives the latest call these frames, innermost first. `file.py:3` is Python's, and any other is a function of PyTorch.
fn called_from(script: &mut Script, frames: &[&str]) {
    let first_offset = script.events.len() as u64 * 100;
    let module = |frame: &str| if frame.contains(".py:") { PYTHON_MODULE } else { TORCH };
    script.with_stack(&frames.iter().map(|frame| module(frame)).zip(first_offset..).collect::<Vec<_>>());
    let Some(Event::Stack(addresses)) = script.events.iter().rfind(|it| matches!(it, Event::Stack(_))).cloned() else {
        panic!("no call")
    };
    for (address, frame) in addresses.into_iter().zip(frames) {
        let symbol = match frame.split_once(".py:") {
            Some((file, line)) => {
                Symbol { function: Some("f".into()), file: Some(format!("{file}.py")), line: line.parse().ok() }
            }
            None => Symbol { function: Some((*frame).into()), ..Symbol::default() },
        };
        script.events.push(Event::Symbols(address, vec![symbol]));
    }
}

fn launch(script: &mut Script, kernel: &str, line: u32) {
    called_from(script.launch(kernel, 0, &[]), &["at::_ops::embedding::call", &format!("train.py:{line}")]);
}

fn nvtx(script: &mut Script, action: Action, text: &str) {
    let annotation = Annotation { tid: script.thread, time: 0, action, domain: String::new(), text: text.into() };
    script.events.push(Event::Message(ThreadId(script.thread), Message::Annotation(annotation)));
}

/// `threads` counts all the failures of the process so far.
fn fail_assertion(script: &mut Script, function: &str, threads: u64) {
    let (file, function, text) = ("k.cu".into(), function.into(), "i < n".into());
    let assertion = DeviceAssertion { file, line: 16, function, block: [3, 0, 0], thread: [1, 0, 0], text };
    script.events.push(Event::Message(ThreadId(2), Message::DeviceAssertion(assertion)));
    script.events.push(Event::FailedAssertions(ProcessId(0), threads));
}

fn synchronize_fails(script: &mut Script, status: u32) {
    called_from(script.fail("cuCtxSynchronize", &[], status), &["train.py:99"]);
}

/// The findings in JSON, and the terminal's text.
fn report(script: &Script) -> (Vec<Value>, String) {
    let report = Report::new(&[script.analyze(Options::default())], &Policy::default());
    let findings = serde_json::to_value(&report).unwrap()["findings"].as_array().unwrap().clone();
    (findings, anstream::adapter::strip_str(&report.render()).to_string())
}

fn line_of(place: &Value) -> u64 {
    place["stack"].as_array().unwrap().iter().find_map(|frame| frame["line"].as_u64()).unwrap()
}

fn related_lines(finding: &Value) -> Vec<u64> {
    finding["related"].as_array().unwrap().iter().map(line_of).collect()
}

fn fault_from(frames: &[&str]) -> (Value, String) {
    let mut script = Script::new();
    called_from(script.launch(ELEMENTWISE, 0, &[]), frames);
    synchronize_fails(&mut script, 700);
    let (mut findings, text) = report(&script);
    (findings.remove(0), text)
}

#[test]
fn the_operator_is_the_outermost_one_inside_the_users_line() {
    let (finding, text) = fault_from(&[
        "at::_ops::copy_::call",
        "at::_ops::to_dtype_layout::call",
        "/v/site-packages/torch/_tensor.py:5",
        "hook.py:7",
        "at::_ops::linear::call",
        "train.py:3",
    ]);
    assert_eq!((&finding["operator"], &finding["in_backward_pass"]), (&json!("aten::to"), &json!(false)));
    assert_eq!(finding["related"][0]["operator"], Value::Null);
    assert!(finding["message"].as_str().unwrap().starts_with("kernel `at::native::elementwise_kernel<128, 2>`"));
    assert!(text.starts_with("error[kernel-fault]: aten::to: kernel `at::native::elementwise_kernel<...>`"), "{text}");
    assert!(text.contains("--> f at hook.py:7"), "{text}");
}

#[test]
fn autograds_thread_names_its_node_and_gets_no_advice_to_compile() {
    let (finding, text) = fault_from(&["at::_ops::mm::call", "torch::autograd::generated::AddmmBackward0::apply"]);
    assert_eq!(finding["backward_node"], "AddmmBackward0");
    assert!(text.contains("launched here (in aten::mm for AddmmBackward0 in the backward pass)"), "{text}");
    assert!(!text.contains("compile with -g"), "{text}");
}

#[test]
fn calls_from_one_line_of_the_users_are_told_apart_by_the_packages_lines() {
    for (second_line, is_told) in [("train.py:3", true), ("train.py:4", false)] {
        let mut script = Script::new();
        called_from(script.allocate(A, 8).free(A), &["/v/site-packages/cache.py:10", "train.py:3"]);
        called_from(script.fail("cuMemFree_v2", &[("pointer", A)], 1), &["/v/site-packages/cache.py:20", second_line]);
        let text = report(&script).1;
        assert_eq!(text.contains("inside f at /v/site-packages/cache.py:10"), is_told, "{text}");
    }
}

#[test]
fn only_the_users_own_binary_gets_advice_to_compile() {
    for (module, is_advised) in [("/home/app", true), ("/home/.triton/cache/X/__triton_launcher.so", false)] {
        let mut script = Script::new();
        script.allocate(A, 8).free(A).fail("cuMemFree_v2", &[("pointer", A)], 1).with_stack(&[(module, 1)]);
        assert_eq!(report(&script).1.contains("compile with -g"), is_advised, "{module}");
    }
}

#[test]
fn each_place_keeps_its_own_threads_range_through_a_long_run() {
    let mut script = Script::new();
    let long_run = |script: &mut Script, name: &str| {
        for step in 0..10_000 {
            nvtx(script, Action::Push, &format!("{name} {step}"));
            nvtx(script, Action::Pop, "");
        }
    };
    nvtx(&mut script, Action::Push, "setup");
    script.call("cuInit", &[]);
    nvtx(&mut script, Action::Push, "weights\x1b[2J");
    script.allocate(A, 8);
    nvtx(&mut script, Action::Pop, "");
    long_run(&mut script, "before");
    script.on(1).free(A).on(0).fail("cuMemFree_v2", &[("pointer", A)], 1);
    nvtx(&mut script, Action::Pop, "");
    long_run(&mut script, "after");
    let (findings, text) = report(&script);
    let places = [&findings[0]].into_iter().chain(findings[0]["related"].as_array().unwrap());
    let mut ranges: Vec<_> = places.map(|place| place["nvtx_range"].as_str()).collect();
    ranges[1..].sort();
    assert_eq!(ranges, [Some("setup"), None, Some("setup > weights\x1b[2J")]);
    assert!(text.contains(r#"(in NVTX range "setup > weights\u{1b}[2J")"#), "{text}");
}

#[test]
fn no_range_is_named_after_its_pop_may_have_been_lost() {
    let mut script = Script::new();
    nvtx(&mut script, Action::Push, "setup");
    script.events.push(Event::Loss(ProcessId(0), 1));
    script.fail("cuMemAlloc_v2", &[("size", 1)], 2);
    assert_eq!(report(&script).0[0]["nvtx_range"], Value::Null);
}

#[test]
fn an_assertion_blames_its_kernel_whenever_its_text_comes() {
    for order in [&["text", "error"][..], &["error", "text"], &["text"]] {
        let mut script = Script::new();
        for line in 1..=30 {
            launch(&mut script, if line == 20 { "gather" } else { ELEMENTWISE }, line);
        }
        for step in order {
            if *step == "text" {
                fail_assertion(&mut script, "gather", 40);
            } else {
                // This launch has only met the error, and never ran.
                let kernel = script.kernel("gather", &[]);
                script.enter("cuLaunchKernel", &[]).exit(ASSERTION_FAILED, &[], vec![kernel]);
                called_from(&mut script, &["train.py:31"]);
            }
        }
        let (findings, text) = report(&script);
        let [finding] = &findings[..] else { panic!("{text}") };
        assert_eq!(finding["message"], "assertion `i < n` failed in kernel `gather`");
        assert_eq!((line_of(finding), related_lines(finding)), (20, vec![31; order.len() - 1]), "{order:?}");
        let assertion = json!({ "text": "i < n", "file": "k.cu", "line": 16, "function": "gather",
            "block": [3, 0, 0], "thread": [1, 0, 0], "failed_threads": 40 });
        assert_eq!(finding["assertion"], assertion);
        assert!(text.starts_with("error[kernel-fault]: assertion `i < n` failed in aten::embedding\n"), "{text}");
        assert!(!text.contains("--core"), "{text}");
    }
}

#[test]
fn the_earliest_unfinished_of_several_lines_leads() {
    let mut script = Script::new();
    launch(&mut script, "gather", 1);
    script.call("cuCtxSynchronize", &[]);
    for (kernel, line) in [("scale", 2), ("gather", 3), ("scale", 4), ("gather", 5)] {
        launch(&mut script, kernel, line);
    }
    fail_assertion(&mut script, "void gather(int *)", 1);
    synchronize_fails(&mut script, ASSERTION_FAILED);
    let finding = &report(&script).0[0];
    assert_eq!((line_of(finding), related_lines(finding)), (3, vec![99, 5]));
}

#[test]
fn an_assertion_in_a_device_function_leaves_every_suspect_and_the_terminal_shows_three() {
    let mut script = Script::new();
    (1..=30).for_each(|line| launch(&mut script, ELEMENTWISE, line));
    fail_assertion(&mut script, "int checked(int)", 1);
    synchronize_fails(&mut script, ASSERTION_FAILED);
    let (findings, text) = report(&script);
    assert_eq!(findings[0]["message"], "assertion `i < n` failed on the device");
    assert_eq!((line_of(&findings[0]), related_lines(&findings[0])), (1, [99].into_iter().chain(2..=30).collect()));
    assert!(text.contains("suspect 3") && !text.contains("suspect 4"), "{text}");
    assert!(text.contains("--json has 27 more related calls") && text.lines().count() <= 40, "{text}");
}

#[test]
fn a_fault_after_a_reset_has_only_its_own_assertion() {
    let mut script = Script::new();
    for (line, threads) in [(1, Some(40)), (2, None), (3, Some(42))] {
        launch(&mut script, "gather", line);
        threads.into_iter().for_each(|threads| fail_assertion(&mut script, "gather", threads));
        synchronize_fails(&mut script, if threads.is_some() { ASSERTION_FAILED } else { 700 });
        script.call("cuDevicePrimaryCtxReset_v2", &[]);
        script.call("cuDevicePrimaryCtxRetain", &[("context", script.context)]);
    }
    let findings = report(&script).0;
    let threads: Vec<_> = findings.iter().map(|finding| finding["assertion"]["failed_threads"].as_u64()).collect();
    assert_eq!(threads, [Some(40), None, Some(2)]);
}

#[test]
fn no_suppression_is_generated_that_would_hide_a_whole_rule() {
    let mut script = Script::new();
    script.fail("cuMemFree_v2", &[("pointer", A)], 1);
    called_from(script.fail("cuMemFree_v2", &[("pointer", 2 * A)], 1), &["train.py:7"]);
    let report = Report::new(&[script.analyze(Options::default())], &Policy::default());
    assert_eq!(report.findings.len(), 2);
    assert_eq!(Vec::from_iter(report.suppressions().map(|entry| entry.file)), [Some("train.py".into())]);
}
