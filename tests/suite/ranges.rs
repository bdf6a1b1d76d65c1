//! `--capture-range`, `--deep`, and the command that a run without a cause suggests.

use crate::lab::{Lab, SHARED_RUNTIME, SIMULATOR, Traced, finish, nvtx_headers, rules_in};
use serde_json::{Value, json};

const RANGE: &str = "--capture-range=profiler";

fn lab() -> Lab {
    Lab::with_app("ranges/script.c", SHARED_RUNTIME)
}

fn trace(lab: &Lab, flags: &[&str], script: &str) -> Traced {
    let traced = lab.trace(&[flags, &["./app"], &Vec::from_iter(script.split(' '))].concat());
    assert_eq!(traced.run.code, 0, "{script}: {}", traced.run.stderr);
    traced
}

#[track_caller]
fn assert_rules(lab: &Lab, flag: &str, cases: &[(&str, &[&str])]) {
    for (script, rules) in cases {
        let traced = trace(lab, &[flag, RANGE], script);
        let mut found = rules_in(&traced.report);
        found.dedup();
        assert_eq!(found, *rules, "{script}: {}", traced.run.stderr);
    }
}

fn timeline(lab: &Lab, category: &str) -> Vec<Value> {
    let mut events = lab.json("out.trace.json")["traceEvents"].as_array().unwrap().clone();
    events.retain(|event| event["cat"] == category);
    events
}

#[test]
fn only_the_range_is_checked_and_drawn_on_whichever_thread_and_the_summary_says_so() {
    let lab = lab();
    let traced = trace(&lab, &["--deep", RANGE], "overrun [ thread:y=2x ] overrun overrun [ [ y=2x ] overrun");
    let summary = &traced.report["summary"];
    let expected = json!({ "range": "profiler", "opened": 2, "launches_inside": 2, "launches_outside": 4, "processes_outside": 0 });
    assert_eq!((&summary["capture_range"], &summary["complete"]), (&expected, &json!(true)));
    assert_eq!((&summary["kernels"]["checked"], &summary["kernels"]["unchecked"]), (&json!(2), &json!({})));
    assert!(traced.run.last_line().ends_with("only the capture range was checked in full"));
    assert_eq!(timeline(&lab, "driver").iter().filter(|call| call["name"] == "cuLaunchKernel").count(), 2);
    assert_eq!(
        timeline(&lab, "lifetime").iter().filter(|it| it["name"] == "device memory" && it["ph"] == "b").count(),
        3
    );
    traced.assert_clean();
}

#[test]
fn a_range_that_never_opens_makes_the_run_incomplete() {
    let lab = lab();
    let run = finish(&mut lab.run(&["--require-complete", RANGE, "./app", "y=2x"]));
    assert!(run.code == 1 && run.stderr.contains("did not call cudaProfilerStart"), "{run:?}");
    let traced = trace(&lab, &["--capture-range", "nvtx:step*"], "[ y=2x ]");
    assert!(traced.run.stderr.contains("whose whole name matches `step*`"), "{}", traced.run.stderr);
    assert_eq!(traced.report["summary"]["complete"], false);
    for bad in ["nvtx:", "step"] {
        assert!(finish(&mut lab.run(&["--capture-range", bad, "./app"])).stderr.contains("give `profiler`, or"));
    }
}

#[test]
fn kernels_finds_what_is_inside_and_trusts_what_was_written_outside() {
    assert_rules(
        &lab(),
        "--kernels",
        &[
            ("y=2x [ thread:overrun ]", &["out-of-bounds"]),
            ("[ y=2x ] new-y y=2x [ x=2y ]", &[]),
            ("y=2x [ new-y x=2y ]", &["uninitialized-read"]),
            ("capture:overrun replay [ y=2x ] replay", &[]),
            ("capture:overrun replay [ replay ]", &["out-of-bounds"]),
            ("[ capture:y=2x ] replay [ x=2y ]", &[]),
        ],
    );
}

#[test]
fn a_module_loses_its_patches_at_its_first_launch_after_the_range() {
    let lab = lab();
    let mut command = lab.run(&["--kernels", RANGE, "./app", "y=2x", "[", "y=2x", "]", "y=2x"]);
    assert_eq!(finish(command.env("SIM_SHOW_PATCHES", "1")).stdout, "patch\nunpatch\n");
}

#[test]
fn values_blames_no_launch_for_the_nans_that_came_from_outside() {
    assert_rules(
        &lab(),
        "--values",
        &[
            ("x=0/0 [ y=2x get-y ]", &[]),
            ("x=0/0 [ x=2x get-x ]", &[]),
            ("[ x=2x ] upload:nan [ x=2x y=2x get-y get-x ]", &[]),
            ("[ y=0/0 ] y=2x [ x=2y get-x ]", &[]),
            ("[ y=0/0 ] upload:nan y=2x get-y", &[]),
            ("[ x=2x ] capture:x=2x replay upload:nan replay [ replay get-x ]", &[]),
            ("x=0 capture:y=x/x replay upload:1 x=2x upload:3 [ x=2x ] x=0 replay get-y", &[]),
        ],
    );
}

#[test]
fn values_finds_an_origin_inside_whose_harm_is_inside_or_just_after() {
    assert_rules(
        &lab(),
        "--values",
        &[
            ("y=2x [ y=0/0 get-y ]", &["non-finite"]),
            ("[ y=2x ] y=2x [ y=0/0 ] x=2x get-y", &["non-finite"]),
            ("[ y=0/0 ] x=2x [ x=2y get-x ]", &["non-finite"]),
            ("capture:y=x/x replay replay [ replay x=0 replay get-y ]", &["non-finite"]),
        ],
    );
}

#[test]
fn a_nan_that_the_range_leaves_behind_is_a_note() {
    let traced = trace(&lab(), &["--values", "--notes", RANGE], "x=0 [ x=x/x wait ] y=2x").assert_clean();
    assert!(traced.run.stderr.contains("still alive when the capture range ends"), "{}", traced.run.stderr);
}

#[test]
fn verify_forgets_what_was_copied_before_a_pause() {
    let traced = trace(&lab(), &["--verify", RANGE], "[ upload:1 ] upload:2 [ get-x ]");
    assert_eq!(traced.assert_clean().report["summary"]["notes"], 0);
}

#[test]
fn a_launch_outside_the_range_stays_a_suspect_though_its_line_has_had_digests() {
    let traced = trace(&lab(), &["--values", RANGE], "[ y=2x wait ] null-y y=2x [ x=0/0 ] wait");
    assert!(traced.run.stderr.contains("most likely in kernel `scale`"), "{}", traced.run.stderr);
}

#[test]
fn only_the_work_of_the_range_is_timed() {
    let lab = lab();
    let mut command = lab.run(&["--gpu", RANGE, "./app", "y=2x", "[", "y=2x", "wait", "]", "y=2x"]);
    lab.traced(finish(command.env("CUDA_HOME", SIMULATOR.join("toolkit")))).assert_clean();
    finish(&mut lab.cutrace(&["stats", "--json", "stats.json", "out.cutrace"])).assert_success();
    assert_eq!((timeline(&lab, "kernel").len(), &lab.json("stats.json")["kernels"][0]["runs"]), (1, &json!(1)));
}

#[test]
fn diff_blames_no_launch_for_a_difference_from_outside_and_needs_the_same_range() {
    let lab = lab();
    let diff = |runs: [(&[&str], &str); 2]| {
        for (name, (flags, script)) in ["a", "b"].into_iter().zip(runs) {
            finish(lab.cutrace(&["run", "--values", "-o", name]).args(flags).arg("./app").args(script.split(' ')));
        }
        finish(&mut lab.cutrace(&["diff", "a.cutrace", "b.cutrace"])).stdout
    };
    let range = &[RANGE][..];
    let text = diff([(range, "upload:1 [ y=2x get-y ]"), (range, "upload:2 [ y=2x get-y ]")]);
    assert!(text.contains("data from outside the capture range"), "{text}");
    let text = diff([(range, "y=2x [ upload:1 y=2x get-y ]"), (range, "y=2x [ upload:2 y=2x get-y ]")]);
    assert!(text.contains("uploads different data"), "{text}");
    let text = diff([(range, "x=2x [ y=2x get-y ]"); 2]);
    assert!(text.contains("values: no difference") && text.contains("only the capture range"), "{text}");
    let text = diff([(range, "x=2x [ y=2x ]"), (&[], "x=2x [ y=2x ]")]);
    assert!(text.contains("the same --capture-range"), "{text}");
}

#[test]
#[ignore = "needs NVTX's headers; scripts/test runs it"]
fn an_nvtx_range_counts_from_before_the_first_call_and_until_its_own_end() {
    let include = nvtx_headers();
    let lab = Lab::with_app("ranges/script.c", &[SHARED_RUNTIME, &["-DNVTX", &include]].concat());
    for (script, inside) in [
        ("push:step1 y=2x pop y=2x", 1),
        ("push:step1 pop y=2x push:step22 y=2x pop push:step2 y=2x pop", 1),
        ("push:all push:step1 push:inner pop pop-elsewhere y=2x push:step2 pop y=2x pop y=2x pop", 2),
        ("y=2x thread:start:step1 y=2x push:step2 end y=2x pop end y=2x", 2),
    ] {
        let summary = &trace(&lab, &["--kernels", "--capture-range", "nvtx:step?"], script).report["summary"];
        assert_eq!(
            [&summary["kernels"]["checked"], &summary["capture_range"]["launches_inside"]],
            [inside; 2],
            "{script}"
        );
    }
}

#[test]
fn deep_says_what_it_left_out_and_goes_on_without_the_sanitizer_api() {
    let lab = lab();
    let traced = trace(&lab, &["--deep", "--kernels-sample", "9"], "overrun y=0/0 get-y");
    assert!(["out-of-bounds", "non-finite"].iter().all(|rule| rules_in(&traced.report).contains(rule)));
    let left_out = "left out --core, which cannot work beside --kernels, and --guard, which gives way to --kernels";
    assert!(traced.run.stderr.contains(left_out), "{}", traced.run.stderr);

    let mut command = lab.run(&["--deep", "./app", "y=0/0", "get-y"]);
    let traced = lab.traced(finish(
        command.env_remove("CUTRACE_SANITIZER_LIBRARY").env("LD_LIBRARY_PATH", without_sanitizer(&lab)),
    ));
    assert_eq!((rules_in(&traced.report), &traced.report["summary"]["complete"]), (vec!["non-finite"], &json!(false)));
    assert!(traced.run.stderr.contains("pip install nvidia-cuda-sanitizer-api"), "{}", traced.run.stderr);
}

/// A folder that has only the simulated driver and runtime.
fn without_sanitizer(lab: &Lab) -> std::path::PathBuf {
    for name in ["libcuda.so.1", "libcudart.so.13"] {
        std::os::unix::fs::symlink(SIMULATOR.join(name), lab.path("bin").join(name)).unwrap();
    }
    lab.path("bin")
}

#[test]
fn a_run_without_a_cause_gives_one_command_to_try() {
    let lab = lab();
    let advice = |flags: &[&str], script| {
        let stderr = trace(&lab, flags, script).run.stderr;
        Vec::from_iter(stderr.lines().filter_map(|line| Some(line.split_once(", try: ")?.1))).join("\n")
    };
    assert_eq!(advice(&[], "y=2x"), "cutrace run --deep -- ./app 'y=2x'");
    assert_eq!(advice(&["--values", RANGE], "null-y y=2x"), "cutrace run --deep -- ./app null-y 'y=2x'");
    assert!(advice(&["--deep"], "y=2x").ends_with("cutrace diff a.cutrace b.cutrace"));
    assert_eq!([advice(&["--deep"], "overrun"), advice(&[], "wait")], ["", ""]);
}
