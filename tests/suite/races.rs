//! `--races`, with the device's own detector compiled for the simulator.

use crate::lab::{Lab, SIMULATOR, STATIC_RUNTIME, Traced, finish, rules_in, tests_path};
use serde_json::{Value, json};
use std::fmt::Write;

const WITH_LINES: &str = "ordering-sm_90";

fn lab() -> Lab {
    Lab::with_app("kernels/races.c", STATIC_RUNTIME)
}

/// The simulator passes `cubin` off as the program's code.
fn trace_with(lab: &Lab, cubin: &str, arguments: &[&str], is_old_release: bool) -> Traced {
    let mut run = lab.run(&[&["--notes"], arguments].concat());
    run.env("SIM_CUBIN", tests_path(&format!("recorded/{cubin}.cubin")));
    if is_old_release {
        run.env("CUTRACE_SANITIZER_LIBRARY", SIMULATOR.join("older/libsanitizer-public.so"));
    }
    lab.traced(finish(&mut run).assert_success())
}

fn trace(lab: &Lab, arguments: &[&str]) -> Traced {
    trace_with(lab, WITH_LINES, arguments, false)
}

fn findings(traced: &Traced) -> &[Value] {
    traced.report["findings"].as_array().unwrap()
}

#[test]
fn no_schedule_makes_a_lawful_kernel_race_and_most_show_a_racy_one() {
    let lab = Lab::new();
    lab.build("kernels/interleavings.c", "app", &[&["-O1", "-I", tests_path("sim").to_str().unwrap()]]);
    let printed = finish(&mut lab.command("./app")).assert_success().stdout;
    assert_eq!(printed.lines().count(), 29);
    for line in printed.lines() {
        let [schedules, racy, lawful] = [1, 2, 3].map(|at| line.split(' ').nth(at).unwrap().parse::<u32>().unwrap());
        assert!(lawful == 0 && 2 * racy > schedules, "{line}");
    }
}

#[test]
fn each_kind_of_race_is_one_finding_with_its_lines_and_threads() {
    let (lab, mut all) = (lab(), String::new());
    for way in [
        "blocks",
        "values",
        "warps",
        "lanes",
        "lane_overwrites",
        "lane_then_warp",
        "atomic",
        "copy",
        "many",
        "replayed",
        "lawful",
    ] {
        let traced = trace(&lab, &["--races", "./app", way]);
        assert_eq!(traced.report["summary"]["complete"], true, "{}", traced.run.stderr);
        writeln!(all, "{way}").unwrap();
        for finding in findings(&traced) {
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            writeln!(all, "  {} x{}: {}", text(&finding["severity"]), finding["count"], text(&finding["message"]))
                .unwrap();
            let in_kernel = finding["related"].as_array().unwrap().iter().filter(|it| it["call"] == "device code");
            let lines = in_kernel.map(|it| format!("line {}: {}", it["stack"][0]["line"], text(&it["label"])));
            for line in
                lines.chain(finding["notes"].as_array().unwrap().iter().map(text)).chain([text(&finding["help"])])
            {
                writeln!(all, "    {line}").unwrap();
            }
        }
    }
    expect_test::expect_file![tests_path("recorded/simulated-races.txt")].assert_eq(&all);
}

#[test]
fn the_json_has_both_accesses_and_a_saved_trace_gives_the_same_finding() {
    let lab = lab();
    let traced = trace(&lab, &["--races", "./app", "blocks"]);
    let (second, first) = (&findings(&traced)[0]["device"], &findings(&traced)[0]["device"]["races_with"]);
    assert_eq!(
        [&first["access"]["kind"], &second["access"]["kind"], &first["access"]["memory"]],
        ["write", "read", "global"]
    );
    assert_eq!([&first["threads"][0], &second["block"]], [&json!([3, 0, 0]), &json!([1, 0, 0])]);
    finish(&mut lab.cutrace(&["report", "--json", "saved.json", "out.cutrace"])).assert_success();
    assert_eq!(lab.json("saved.json")["findings"], traced.report["findings"]);
    let dump = finish(&mut lab.cutrace(&["dump", "out.cutrace"])).stdout;
    assert!(dump.contains("race at global") && dump.contains("read at +0x50, block [1, 0, 0]"), "{dump}");
}

#[test]
fn volatile_accesses_are_no_race_and_an_old_sanitizer_api_says_what_it_lacks() {
    let lab = lab();
    for is_old in [false, true] {
        for kernel in ["volatile_global", "volatile_shared"] {
            let traced = trace_with(&lab, WITH_LINES, &["--races", "./app", kernel, kernel], is_old);
            assert!(findings(&traced).is_empty(), "{}", traced.run.stderr);
            assert_eq!(traced.run.stderr.contains("does not mark volatile accesses"), is_old);
        }
        let traced = trace_with(&lab, WITH_LINES, &["--races", "./app", "blocks"], is_old);
        assert_eq!(rules_in(&traced.report), ["kernel-race"]);
    }
}

#[test]
fn without_line_information_only_a_race_between_warps_is_certain_in_shared_memory() {
    let lab = lab();
    for (way, severity) in [("lanes", "note"), ("warps", "warning")] {
        let traced = trace_with(&lab, "ordering-sm_75", &["--races", "./app", way], false);
        assert_eq!(Vec::from_iter(findings(&traced).iter().map(|it| &it["severity"])), [severity]);
        assert!(traced.run.stderr.contains("compile the kernel with -lineinfo"));
    }
}

#[test]
fn a_kernel_with_a_fence_is_only_watched_and_the_summary_says_so() {
    let lab = lab();
    for (kernel, way, races) in
        [("fences_device", "flag", 0), ("fences_device", "blocks", 1), ("fences_block", "flag", 1)]
    {
        let traced = trace(&lab, &["--races", "./app", way, kernel]);
        assert_eq!((findings(&traced).len(), &traced.report["summary"]["races"]["watched"]), (races, &json!(1)));
        assert!(traced.run.stderr.contains("--races checked 1 of 1 launch, 1 of them only in part"));
    }
}

#[test]
fn a_race_in_a_librarys_kernel_is_a_note_and_only_a_pattern_has_its_shared_memory_checked() {
    let lab = lab();
    for (flag, way, notes, sampled) in
        [("--races", "blocks", 1, 1), ("--races", "warps", 0, 1), ("--races=scatter", "warps", 1, 0)]
    {
        let summary = trace(&lab, &[flag, "./app", way, "cupy_scatter"]).report["summary"].clone();
        assert_eq!([&summary["warnings"], &summary["notes"], &summary["races"]["sampled"]], [0, notes, sampled]);
    }
}

#[test]
fn beside_kernels_each_check_follows_its_own_pattern() {
    let lab = lab();
    for (flags, rules) in [
        (["--kernels", "--races"], &["out-of-bounds", "kernel-race"][..]),
        (["--kernels=other", "--races"], &["kernel-race"]),
        (["--kernels", "--races=other"], &["out-of-bounds"]),
    ] {
        let traced = trace(&lab, &[&flags[..], &["./app", "stray"]].concat());
        assert_eq!(rules_in(&traced.report), rules);
        for (flag, check) in flags.into_iter().zip(["kernels", "races"]) {
            let is_left_out = flag.ends_with("other");
            assert_eq!(traced.report["summary"][check]["checked"], u32::from(!is_left_out));
            assert_eq!(traced.run.stderr.contains(&format!("--{check} checked nothing: its pattern")), is_left_out);
        }
    }
}

#[test]
fn the_sample_applies_to_races() {
    let traced = trace(&lab(), &["--races", "--kernels-sample", "3", "./app", "many"]);
    assert_eq!(findings(&traced)[0]["count"], 3);
    assert!(traced.run.stderr.contains("--races checked 3 of 50 launches; 47 came after the sample\n"));
}
