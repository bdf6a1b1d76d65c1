//! Faults on the device, and the opt-in checks.

use crate::lab::{Lab, SHARED_RUNTIME, STATIC_RUNTIME, Traced, finish, main_line, rules_in, tests_path};
use serde_json::{Value, json};

fn related(finding: &Value) -> Vec<(&str, u64)> {
    finding["related"]
        .as_array()
        .unwrap()
        .iter()
        .map(|related| (related["label"].as_str().unwrap(), main_line(related)))
        .collect()
}

fn notes(finding: &Value) -> String {
    finding["notes"].as_array().unwrap().iter().map(|note| format!("{}\n", note.as_str().unwrap())).collect()
}

fn trace_with(lab: &Lab, variable: &str, value: &str, arguments: &[&str]) -> Traced {
    lab.traced(finish(lab.run(arguments).env(variable, value)))
}

#[test]
fn a_fault_is_one_finding_with_its_suspects_ranked() {
    let report = Lab::with_app("checks/two-streams.c", STATIC_RUNTIME).trace(&["--leak-check", "./app"]).report;
    assert_eq!(rules_in(&report), ["kernel-fault"]);
    let finding = &report["findings"][0];
    assert_eq!((main_line(finding), &finding["label"]), (12, &json!("suspect 1: 1 launch of kernel `poke`")));
    assert_eq!(related(finding).iter().map(|(_, line)| *line).collect::<Vec<_>>(), [15, 13, 11, 14]);
    assert_eq!(related(finding)[1].0, "suspect 2: 2 launches of kernel `poke`");
    for expected in [
        "suspect 1: argument 0 points to offset 8 of 100 bytes of device memory from ",
        "run with --pinpoint",
        "run with --core",
    ] {
        assert!(notes(finding).contains(expected), "{}", notes(finding));
    }
}

#[test]
fn a_suspect_shows_which_members_of_its_struct_are_host_memory() {
    let report = Lab::with_app("checks/struct-members.c", STATIC_RUNTIME).trace(&["./app"]).report;
    let notes = notes(&report["findings"][0]);
    let host = notes.lines().filter(|note| note.ends_with("in ordinary host memory"));
    let members: Vec<_> = host.map(|note| note.split_once(", is ").unwrap().0).collect();
    let expected = [1, 2].map(|suspect| [8, 184].map(|at| format!("suspect {suspect}: argument 0, offset {at}")));
    assert_eq!(members, expected.concat());
}

#[test]
fn pinpoint_names_one_launch_for_each_busy_stream() {
    let report = Lab::with_app("checks/two-streams.c", STATIC_RUNTIME).trace(&["--pinpoint", "./app"]).report;
    let finding = &report["findings"][0];
    let expected = [("the first call to return the error", 15), ("suspect 2: 1 launch of kernel `poke`", 13)];
    assert_eq!((main_line(finding), related(finding)), (12, expected.to_vec()));
}

#[test]
fn core_reports_the_dump_at_the_launch_and_keeps_it() {
    let lab = Lab::with_app("rules/one-of-many-launches-faults.c", SHARED_RUNTIME);
    let dump = tests_path("recorded/faults/local.nvcudmp");
    let traced = trace_with(&lab, "SIM_CORE", dump.to_str().unwrap(), &["--core", "./app"]);
    let finding = &traced.report["findings"][0];
    assert_eq!((traced.run.code, main_line(finding)), (128 + libc::SIGABRT, 13));
    assert_eq!(
        (&finding["device"]["kernel"], &finding["device"]["stack"][0]["line"]),
        (&json!("faulty_local"), &json!(9))
    );
    assert_eq!(std::fs::read(finding["device"]["dump"].as_str().unwrap()).unwrap(), std::fs::read(dump).unwrap());
}

#[test]
fn a_dump_that_cannot_be_read_still_leaves_the_launch() {
    let lab = Lab::with_app("rules/one-of-many-launches-faults.c", SHARED_RUNTIME);
    let report = trace_with(&lab, "SIM_CORE", "/dev/null", &["--core", "./app"]).report;
    assert_eq!(main_line(&report["findings"][0]), 13);
    assert!(notes(&report["findings"][0]).contains("the core dump does not say where"));
}

#[test]
fn a_driver_that_cannot_do_a_check_costs_one_line() {
    let lab = Lab::with_app("rules/kernel-writes-one-past-the-end.c", STATIC_RUNTIME);
    let traced = trace_with(&lab, "SIM_OLD", "1", &["--core", "--guard", "./app"]);
    assert_eq!(
        (traced.run.code, rules_in(&traced.report), &traced.report["summary"]["launches"]),
        (0, vec![], &json!(2))
    );
    expect_test::expect![[r#"
        [
          "--pinpoint could not do its work, and tracing went on without it: cuStreamWriteValue32_v2 returned CUDA_ERROR_NOT_SUPPORTED",
          "--core could not do its work, and tracing went on without it: cuCoredumpSetAttributeGlobal returned CUDA_ERROR_NOT_SUPPORTED",
          "--guard could not do its work, and tracing went on without it: cuMemGetAllocationGranularity returned CUDA_ERROR_NOT_SUPPORTED"
        ]"#]].assert_eq(&format!("{:#}", traced.report["notices"]));
}

fn guarded(mode: &str) -> Traced {
    Lab::with_app("checks/guarded.c", STATIC_RUNTIME).trace(&[
        "--guard",
        "--guard-limit",
        "8MiB",
        "--verify",
        "./app",
        mode,
    ])
}

#[test]
fn under_guard_a_stale_pointer_faults_and_the_two_findings_are_linked() {
    let report = guarded("stale").report;
    let fault = report["findings"].as_array().unwrap().last().unwrap();
    assert_eq!((&fault["rule"], main_line(fault)), (&json!("kernel-fault"), 11));
    assert!(related(fault)[1].0.starts_with("may be explained by note[use-after-free]: argument 0"), "{fault:#}");
    assert!(!notes(fault).contains("--core"));
}

#[test]
fn a_write_before_a_buffer_that_is_never_freed_is_found_at_exit() {
    let report = guarded("before").report;
    assert_eq!(
        report["findings"][0]["message"],
        "something has written before the start of 1,000 bytes of device memory"
    );
    assert_eq!(
        (main_line(&report["findings"][0]), related(&report["findings"][0])),
        (7, vec![("given to a kernel here", 14)])
    );
}

#[test]
fn guarded_memory_goes_with_a_reset_is_open_to_peers_and_spares_captures() {
    guarded("reset").assert_clean();
    guarded("peer").assert_clean();
    assert_eq!(
        guarded("capture").assert_clean().report["summary"]["guard"]["reasons"],
        json!(["made during a stream capture"])
    );
}

#[test]
fn exporting_guarded_memory_is_refused_by_name() {
    let traced = guarded("export");
    assert_eq!(traced.run.code, 0);
    assert!(notes(&traced.report["findings"][0]).contains("--guard"));
    assert!(traced.report["notices"][0].as_str().unwrap().starts_with("--guard refused"));
}

#[test]
fn past_its_limit_guard_says_how_much_went_unguarded() {
    let Traced { run, report } = guarded("many");
    assert_eq!((rules_in(&report), &report["summary"]["complete"]), (vec![], &false.into()));
    let stderr = run.assert_success().stderr;
    let expected = "cutrace: --guard placed 5 allocations (5,000 bytes), and 7 allocations (6,024 bytes) went unguarded: \
                    managed, stream-ordered or mapped memory; past --guard-limit\n";
    assert!(stderr.contains(expected), "{stderr}");
}

#[test]
fn verify_follows_every_byte_through_copies_of_any_shape() {
    let lab = Lab::with_app("checks/shuffle.c", STATIC_RUNTIME);
    lab.trace(&["--verify", "./app"]).assert_clean();
    let report = lab.trace(&["--verify", "./app", "broken"]).report;
    assert_eq!(rules_in(&report), ["memory-corrupted"]);
    assert!(
        notes(&report["findings"][0]).starts_with("the first bad range is 1 byte at offset 4,321; 1 wrong byte in all")
    );
    let short = lab.trace(&["--verify", "--verify-limit", "5kB", "./app"]).report;
    assert_eq!((rules_in(&short), short["notices"][0].as_str().unwrap().contains("--verify-limit")), (vec![], true));
}

#[test]
fn a_driver_that_corrupts_a_third_buffer_is_blamed_and_diff_points_to_the_read_back() {
    let lab = Lab::with_app("checks/fan-out.c", STATIC_RUNTIME);
    lab.trace(&["--verify", "--no-timeline", "./app"]).assert_clean();
    std::fs::rename(lab.path("out.cutrace"), lab.path("healthy.cutrace")).unwrap();
    let report = trace_with(&lab, "SIM_BAD_COPY", "4", &["--verify", "--no-timeline", "./app"]).report;
    let finding = &report["findings"][0];
    assert_eq!(
        (rules_in(&report), &finding["severity"], main_line(finding)),
        (vec!["memory-corrupted"], &json!("error"), 17)
    );
    assert!(
        related(finding).contains(&("last known to be correct here", 17))
            && related(finding).contains(&("1 call since then", 15))
    );
    for expected in [
        "the first bad range is 8 bytes at offset 4,000,000",
        "since then, 10 calls gave the device work",
        "the program is not the cause",
        "driver for CUDA 13.0, runtime 13.0, GPU Simulated GPU (sm_90)",
    ] {
        assert!(notes(finding).contains(expected), "{}", notes(finding));
    }

    let diff = finish(&mut lab.cutrace(&["diff", "healthy.cutrace", "out.cutrace"]));
    assert_eq!(diff.code, 1);
    expect_test::expect![[r#"
        A: healthy.cutrace
        B: out.cutrace
        platform: the same, driver for CUDA 13.0, runtime 13.0, GPU Simulated GPU (sm_90)
        ending: different
          A: exit code 0
          B: exit code 1
        findings: different
          only in B: error[memory-corrupted]: cudaMemcpy reads 8,000,000 bytes of device memory whose contents have changed, though no call wrote them, from main at checks/fan-out.c:17
        calls: the same, 132 calls
        read-backs: the first to differ is call 57 of its thread
          A: checksum ad668012bacf75cb, cudaMemcpy(dst=8,000,000 bytes of pinned host memory, src=8,000,000 bytes of device memory, size=8000000, kind=DeviceToHost) returned cudaSuccess, from main at checks/fan-out.c:17
          B: checksum 51cd8db8cf153cba, cudaMemcpy(dst=8,000,000 bytes of pinned host memory, src=8,000,000 bytes of device memory, size=8000000, kind=DeviceToHost) returned cudaSuccess, from main at checks/fan-out.c:17
        values: not compared, since A and B have no digests; record both runs with --values
    "#]].assert_eq(&diff.stdout.replace(tests_path("programs/").to_str().unwrap(), ""));
}
