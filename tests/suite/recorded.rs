//! Traces from a real GPU, made by `scripts/record`. They check the rules against the real driver's behaviour, and that
//! stored traces keep opening.

use crate::lab::{Lab, files_in, finish, rules_in, tests_path};
use crate::rules::Case;
use serde_json::Value;
use std::fmt::Write;
use std::path::Path;

fn replay(lab: &Lab, trace: &Path) -> Value {
    finish(lab.cutrace(&["report", "--notes", "--json", "report.json"]).arg(trace)).assert_success();
    let report = lab.json("report.json");
    assert_eq!(report["notices"], serde_json::json!([]), "{}", trace.display());
    report
}

/// A call, and the innermost line of `file` in its stack.
fn place(entry: &Value, file: &str) -> String {
    let mut frames = entry["stack"].as_array().unwrap().iter();
    let frame = frames.find(|frame| frame["file"].as_str().is_some_and(|path| path.ends_with(file)));
    format!("{} at line {}", entry["call"].as_str().unwrap(), frame.map_or(&Value::Null, |frame| &frame["line"]))
}

fn describe(report: &Value, file: &str, out: &mut String) {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    for finding in report["findings"].as_array().unwrap() {
        let [severity, rule, message, label] = ["severity", "rule", "message", "label"].map(|key| text(&finding[key]));
        writeln!(out, "  {severity}[{rule}] x{}: {message}\n    {} ({label})", finding["count"], place(finding, file))
            .unwrap();
        for related in finding["related"].as_array().unwrap() {
            writeln!(out, "    {} ({})", place(related, file), text(&related["label"])).unwrap();
        }
        for note in finding["notes"].as_array().unwrap() {
            writeln!(out, "    note: {}", text(note)).unwrap();
        }
    }
}

/// Checks the recordings of the programs in one folder, and returns their findings as text.
fn check_programs(folder: &str, extensions: &[&str]) -> String {
    let (lab, mut snapshot) = (Lab::new(), String::new());
    for source in extensions.iter().flat_map(|extension| files_in(&format!("programs/{folder}"), extension)) {
        let (file, name) =
            (source.file_name().unwrap().to_str().unwrap(), source.file_stem().unwrap().to_str().unwrap());
        let mut replay_and_describe = |variant: &str| {
            let report = replay(&lab, &tests_path(&format!("recorded/{folder}/{name}{variant}.cutrace")));
            writeln!(snapshot, "{name}{variant}").unwrap();
            describe(&report, file, &mut snapshot);
            report
        };
        if let Some(case) = Case::read(&source) {
            case.assert_located(&replay_and_describe(""));
        }
        assert_eq!(rules_in(&replay_and_describe(".fixed")), [""; 0], "{name}");
    }
    snapshot
}

#[test]
fn each_mistake_is_located_and_each_near_miss_is_silent() {
    expect_test::expect_file![tests_path("recorded/findings.txt")].assert_eq(&check_programs("rules", &["c", "cu"]));
}

#[test]
fn each_mistake_with_tensors_and_arrays_is_located_and_each_near_miss_is_silent() {
    expect_test::expect_file![tests_path("recorded/tensors.txt")].assert_eq(&check_programs("tensors", &["py"]));
}

#[test]
fn each_mistake_in_a_jax_program_is_located_and_each_correct_one_is_silent() {
    expect_test::expect_file![tests_path("recorded/jax.txt")].assert_eq(&check_programs("jax", &["py"]));
}

#[test]
fn the_live_blocks_add_up_to_jax_s_own_bytes_in_use_at_each_step() {
    let (lab, trace) = (Lab::new(), tests_path("recorded/jax/graphs-follow-their-arrays.fixed.cutrace"));
    finish(lab.cutrace(&["timeline", "-o", "timeline.json"]).arg(trace)).assert_success();
    let mut events = lab.json("timeline.json")["traceEvents"].as_array().unwrap().clone();
    events.sort_by(|a, b| a["ts"].as_f64().unwrap_or(0.0).total_cmp(&b["ts"].as_f64().unwrap_or(0.0)));
    let (mut live, mut steps) = (0, Vec::new());
    for event in &events {
        let name = event["name"].as_str().unwrap_or_default();
        if name == "device 0 pool allocated" {
            live = event["args"]["in bytes"].as_u64().unwrap();
        } else if let Some(in_use) = name.strip_prefix("bytes_in_use=") {
            assert_eq!(in_use, live.to_string());
            steps.push(live);
        }
    }
    assert!(steps.len() == 6 && steps[0] < steps[5], "{steps:?}");
}

#[test]
fn each_bad_access_in_a_kernel_is_located_and_each_near_miss_is_silent() {
    let snapshot = check_programs("accesses", &["cu", "py"]);
    expect_test::expect_file![tests_path("recorded/accesses.txt")].assert_eq(&snapshot);
}

#[test]
fn each_race_in_a_kernel_is_located_and_each_lawful_kernel_is_silent() {
    expect_test::expect_file![tests_path("recorded/races.txt")].assert_eq(&check_programs("races", &["cu", "py"]));
}

#[test]
fn each_bad_value_is_located_and_each_near_miss_is_silent() {
    expect_test::expect_file![tests_path("recorded/values.txt")].assert_eq(&check_programs("values", &["cu", "py"]));
}

#[test]
fn real_frameworks_draw_no_error_and_no_warning() {
    let lab = Lab::new();
    for trace in files_in("recorded/frameworks", "cutrace") {
        let report = replay(&lab, &trace);
        assert_eq!(rules_in(&report), [""; 0], "{}", trace.display());
        assert!(report["summary"]["launches"].as_u64() > Some(0));
    }
}

#[test]
fn each_kind_of_fault_is_one_finding_that_says_as_much_as_its_flags_allow() {
    let (lab, mut snapshot) = (Lab::new(), String::new());
    for trace in files_in("recorded/faults", "cutrace") {
        let report = replay(&lab, &trace);
        assert_eq!(rules_in(&report), ["kernel-fault"], "{}", trace.display());
        writeln!(snapshot, "{}", trace.file_stem().unwrap().display()).unwrap();
        describe(&report, "faults.cu", &mut snapshot);
    }
    expect_test::expect_file![tests_path("recorded/faults.txt")].assert_eq(&snapshot);
}

#[test]
fn healthy_jobs_draw_nothing_and_stuck_ones_are_explained() {
    let (lab, mut snapshot) = (Lab::new(), String::new());
    for trace in files_in("recorded/jobs", "cutrace") {
        let mut report = replay(&lab, &trace);
        assert!(report["summary"]["launches"].as_u64() > Some(0));
        report["findings"].as_array_mut().unwrap().retain(|finding| finding["severity"] != "note");
        writeln!(snapshot, "{}", trace.file_stem().unwrap().display()).unwrap();
        describe(&report, if trace.ends_with("spin.cutrace") { "faults.cu" } else { "jobs.py" }, &mut snapshot);
    }
    expect_test::expect_file![tests_path("recorded/jobs.txt")].assert_eq(&snapshot);
}

/// Unlike the others, these files are never recorded again.
#[test]
fn the_traces_of_earlier_releases_open_whole_and_keep_their_findings() {
    let (lab, mut snapshot) = (Lab::new(), String::new());
    for trace in
        ["version-1", "version-2"].iter().flat_map(|it| files_in(&format!("recorded/released/{it}"), "cutrace"))
    {
        finish(lab.cutrace(&["report", "--json", "report.json"]).arg(&trace)).assert_success();
        let (report, name) = (lab.json("report.json"), trace.file_stem().unwrap().to_str().unwrap());
        let summary = &report["summary"];
        assert_eq!(summary["complete"], true, "{name}");
        writeln!(snapshot, "{name}: {} calls, {} launches", summary["calls"], summary["launches"]).unwrap();
        describe(&report, "", &mut snapshot);
    }
    expect_test::expect_file![tests_path("recorded/released/findings.txt")].assert_eq(&snapshot);
}
