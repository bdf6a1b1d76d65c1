//! The lines and the values inside functions that XLA has compiled, from a stand-in and from recordings of JAX.
//! `recorded.rs` has more of those.

use crate::lab::{DRIVER, Lab, finish, nvtx_headers, rules_in, tests_path};
use serde_json::{Value, json};

/// Its name makes its calls XLA's own. It has no pool.
const APP: &str = "./xla_cuda_plugin";
const WAYS: [&str; 2] = ["stream", "graph"];

fn lab() -> Lab {
    let include = nvtx_headers();
    let lab = Lab::new();
    lab.build("scans/xla.c", APP, &[DRIVER, &[&include, "-g0"]]);
    lab
}

/// The operator of a finding, and its frames in Python files.
fn place(finding: &Value) -> String {
    let frames = finding["stack"].as_array().unwrap().iter().filter(|frame| frame["module"] == "<python>");
    let lines = frames.map(|frame| format!(" {}:{}", frame["file"].as_str().unwrap(), frame["line"]));
    format!("{}{}", finding["operator"].as_str().unwrap_or("none"), String::from_iter(lines))
}

#[test]
#[ignore = "needs NVTX's headers; scripts/test runs it"]
fn each_launch_and_node_has_its_own_line_and_no_range() {
    let lab = lab();
    for (way, call) in WAYS.into_iter().zip(["cuLaunchKernel", "cuGraphAddKernelNode"]) {
        lab.trace(&["--no-pools", APP, way, "tuned"]).assert_clean();
        let dump = finish(&mut lab.cutrace(&["dump", "out.cutrace"])).assert_success().stdout;
        let calls = Vec::from_iter(dump.lines().filter(|line| line.contains(call)));
        for (line, number) in calls[calls.len() - 4..].iter().zip(10..) {
            assert!(line.contains(&format!("model at model.py:{number}")), "{line}");
        }
        let timeline = std::fs::read_to_string(lab.path("out.trace.json")).unwrap();
        assert!(timeline.contains("XlaCompile:") && !timeline.contains("Thunk:"));
    }
}

#[test]
#[ignore = "needs NVTX's headers; scripts/test runs it"]
fn a_nan_is_blamed_on_the_operation_that_made_it() {
    let lab = lab();
    let division = ("jax::div model.py:10", "kernel `quotient` makes 1 NaN in float32[4]");
    let library = ("jax::fft model.py:12", "kernel `scale` makes 1 NaN in float32[4]");
    for way in WAYS {
        for (what, (line, message)) in [("zero", division), ("moved", division), ("library", library)] {
            let traced = lab.trace(&["--values", "--no-pools", APP, way, what]);
            assert_eq!(rules_in(&traced.report), ["non-finite"], "{way} {what}: {}", traced.run.stderr);
            let finding = &traced.report["findings"][0];
            assert_eq!((&*place(finding), &finding["message"], &finding["count"]), (line, &json!(message), &json!(1)));
            assert_eq!((&finding["nvtx_range"], &traced.report["notices"]), (&Value::Null, &json!([])));
            assert_eq!(traced.run.stdout.replace('-', ""), "0\n0\nnan\n");
        }
    }
}

#[test]
#[ignore = "needs NVTX's headers; scripts/test runs it"]
fn a_nan_that_is_data_or_that_only_the_tuner_saw_is_no_finding() {
    let lab = lab();
    for way in WAYS {
        for what in ["nothing", "data", "tuned"] {
            let report = lab.trace(&["--values", "--no-pools", APP, way, what]).assert_clean().report;
            assert_eq!(report["summary"]["values"]["origins"], 0, "{way} {what}");
        }
    }
}

#[test]
#[ignore = "needs NVTX's headers; scripts/test runs it"]
fn shapes_that_are_not_understood_or_do_not_fit_make_the_run_incomplete_and_nothing_a_nan() {
    let lab = lab();
    for (way, what) in WAYS.into_iter().zip(["unknown-shapes", "wrong-shapes"]) {
        let traced = lab.trace(&["--values", "--no-pools", APP, way, what]);
        assert_eq!((rules_in(&traced.report), &traced.report["summary"]["complete"]), (vec![], &json!(false)));
        assert!(traced.run.stderr.contains("that XLA described in a way that cutrace does not understand"), "{what}");
    }
}

#[test]
#[ignore = "needs NVTX's headers; scripts/test runs it"]
fn diff_finds_the_first_step_that_differs_and_ignores_the_tuner() {
    let lab = lab();
    for way in WAYS {
        let record =
            |name, what| finish(&mut lab.cutrace(&["run", "--values", "-o", name, "--no-pools", APP, way, what]));
        record("a", "nothing").assert_success();
        let compare = |what| {
            record("b", what).assert_success();
            let run = finish(&mut lab.cutrace(&["diff", "--json", "diff.json", "a.cutrace", "b.cutrace"]));
            let findings = lab.json("diff.json")["findings"].as_array().unwrap().clone();
            (run, Vec::from_iter(findings.iter().map(|it| format!("{} {}", it["call"], place(it)))))
        };
        let (run, findings) = compare("tuned");
        assert!(findings.is_empty() && run.stdout.contains("values: the same"), "{run:?}");
        assert_eq!(compare("other-data").1, ["\"cuMemcpyHtoD\" none"]);
        assert!(compare("other-factor").1[0].ends_with("jax::fft model.py:12"));
    }
}

#[test]
#[ignore = "needs NVTX's headers; scripts/test runs it"]
fn a_nan_from_outside_the_capture_range_is_data() {
    let lab = lab();
    for way in WAYS {
        let trace =
            |what, from| lab.trace(&["--values", "--no-pools", "--capture-range=profiler", APP, way, what, from]);
        assert_eq!(trace("data", "call").assert_clean().report["summary"]["complete"], true, "{way}");
        assert_eq!(rules_in(&trace("zero", "uploads").report), ["non-finite"], "{way}");
    }
}

#[test]
fn diff_blames_a_real_scatter_inside_a_graph() {
    let (lab, runs) = (Lab::new(), ["a", "b"].map(|run| tests_path(&format!("recorded/xla/scatter-{run}.cutrace"))));
    finish(lab.cutrace(&["diff", "--json", "diff.json"]).args(runs));
    let finding = &lab.json("diff.json")["findings"][0];
    assert_eq!([&finding["rule"], &finding["operator"]], ["first-difference", "jax::scatter-add"]);
}

#[test]
fn a_timed_kernel_of_a_graph_has_its_own_operation() {
    const NAME: &str = "jax::scatter-add: input_scatter_fusion";
    let (lab, trace) = (Lab::new(), tests_path("recorded/xla/scatter-timed.cutrace"));
    assert!(finish(lab.cutrace(&["stats"]).arg(&trace)).assert_success().stdout.contains(NAME));
    finish(lab.cutrace(&["timeline", "-o", "t.json"]).arg(&trace)).assert_success();
    assert!(lab.json("t.json")["traceEvents"].as_array().unwrap().iter().any(|event| event["name"] == NAME));
}
