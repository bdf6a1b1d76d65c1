//! Operators and `record_function`'s ranges in `dump`, `stats` and the timeline, and the filters of `dump`.

use crate::lab::{Lab, SHARED_RUNTIME, finish, tests_path};
use serde_json::{Value, json};

/// A linear layer on a side stream, from a real GPU.
const RECORDED: &str = "recorded/tensors/prefetched-batch-dropped-too-early.cutrace";

fn output(lab: &Lab, arguments: &[&str]) -> String {
    finish(lab.cutrace(arguments).arg(tests_path(RECORDED))).assert_success().stdout
}

#[test]
fn dump_stats_and_the_timeline_name_the_operator_beside_its_kernel() {
    let lab = Lab::new();
    let dump = output(&lab, &["dump", "--kernel", "^aten::linear$"]);
    let kernels = Vec::from_iter(dump.lines().filter(|line| line.contains("(kernel=")));
    assert!(!kernels.is_empty() && kernels.iter().all(|line| line.contains(", operator=aten::linear, ")), "{dump}");

    let stats = output(&lab, &["stats", "--top", "99", "--json", "stats.json"]);
    assert!(stats.contains("  aten::linear: ") && stats.contains("\nOperators\n"), "{stats}");
    let rows = lab.json("stats.json")["operators"].as_array().unwrap().clone();
    assert_eq!(rows.iter().find(|row| row["name"] == "aten::linear").unwrap()["launches"], kernels.len());

    output(&lab, &["timeline", "-o", "t.json"]);
    let events = lab.json("t.json")["traceEvents"].as_array().unwrap().clone();
    let is_linear = |event: &&Value| event["name"].as_str().unwrap().starts_with("aten::linear");
    let count = |category: &str| events.iter().filter(is_linear).filter(|event| event["cat"] == category).count();
    assert!(count("submission") >= kernels.len() && (1..=kernels.len()).contains(&count("operator")), "{dump}");
}

#[test]
fn dump_keeps_the_calls_that_pass_every_filter() {
    let lab = Lab::with_app("ranges/script.c", SHARED_RUNTIME);
    lab.trace(&["./app", "y=2x", "y=0/0", "x=2x", "get-y", "x=0"]);
    let dump = |filter: &[&str]| finish(lab.cutrace(&["dump", "out.cutrace"]).args(filter)).assert_success().stdout;
    let names = |filter: &[&str]| {
        let text = dump(filter);
        Vec::from_iter(text.lines().map(|line| line.split([' ', '(']).nth(2).unwrap())).join(" ")
    };
    let hex_after = |text: &str, start: &str| {
        let digits = text.rsplit_once(start).unwrap().1.split(|c: char| !c.is_ascii_hexdigit()).next().unwrap();
        u64::from_str_radix(digits, 16).unwrap()
    };
    let inside_y = (hex_after(&dump(&["--function", "Alloc"]), "=0x") + 5).to_string();
    let stream = format!("{:#x}", hex_after(&dump(&["--function", "StreamCreate"]), "stream=0x"));
    assert_eq!(names(&["--function", "Memset|DtoH"]), "cuMemcpyDtoH cuMemsetD8");
    assert_eq!(names(&["--kernel", "^scale$"]), "cuLaunchKernel cuLaunchKernel");
    assert_eq!(names(&["--address", &inside_y]), "cuMemAlloc cuLaunchKernel cuLaunchKernel cuMemcpyDtoH");
    assert_eq!(names(&["--address", &inside_y, "--kernel", "scale"]), "cuLaunchKernel");
    assert_eq!(names(&["--stream", &stream]), "cuStreamCreate cuLaunchKernel cuLaunchKernel cuLaunchKernel");
    assert_eq!(names(&["--stream", "0"]), "cuMemcpyHtoD cuMemcpyHtoD cuMemcpyDtoH cuMemsetD8");
    assert!(finish(&mut lab.cutrace(&["dump", "--address", "7f", "out.cutrace"])).stderr.contains("give a number"));
}

#[test]
fn dump_follows_an_address_through_the_blocks_that_held_it() {
    let lab = Lab::new();
    let whole = output(&lab, &["dump"]);
    let address = whole.split_once("block freed: address=").unwrap().1.split(',').next().unwrap();
    let history = output(&lab, &["dump", "--address", address]);
    for change in ["allocated", "freed"] {
        let line = format!("block {change}: address={address}");
        assert_eq!(history.matches(&line).count(), whole.matches(&line).count(), "{history}");
    }
    assert!(history.matches("block allocated").count() < whole.matches("block allocated").count(), "{history}");
}

#[test]
fn record_function_s_ranges_are_named_however_they_end_and_can_be_the_capture_range() {
    let (lab, source) = (Lab::new(), "ranges/record-function.cpp");
    lab.build(source, "libtorch_cpu.so", &[&["-shared", "-DLIBRARY", "-lstdc++"]]);
    lab.build(source, "app", &[&["-L.", "-Wl,-rpath,$ORIGIN", "-ltorch_cpu", "-lstdc++"], SHARED_RUNTIME]);
    let traced = lab.trace(&["--notes", "--capture-range", "nvtx:inner", "./app"]);
    assert_eq!(traced.run.stdout, finish(&mut lab.command("./app")).assert_success().stdout);
    let ranges =
        Value::from_iter(traced.report["findings"].as_array().unwrap().iter().map(|it| it["nvtx_range"].clone()));
    assert_eq!(ranges, json!(["step", "step > outer > inner", "step > inner", "step > last", null]));
    assert_eq!(traced.report["summary"]["complete"], true);
}
