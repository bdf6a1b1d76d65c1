//! `cutrace diff`, of calls and of the digests of `--values`. The comparison's own tests have the cases that need a framework or a race.

use crate::lab::{DRIVER, Finished, Lab, SHARED_RUNTIME, STATIC_RUNTIME, finish, tests_path};

/// Compares a run of the program with 4 and 3 as its numbers, and one with `numbers`.
fn diff(lab: &Lab, numbers: [&str; 2], flags: &[&str]) -> Finished {
    for (name, [uploaded, factor]) in [("a", ["4", "3"]), ("b", numbers)] {
        finish(&mut lab.cutrace(&["run", "--values", "-o", name, "./app", uploaded, factor])).assert_success();
    }
    finish(&mut lab.cutrace(&[&["diff", "--json", "diff.json", "a.cutrace", "b.cutrace"], flags].concat()))
}

fn lab() -> Lab {
    Lab::with_app("diff/factor-from-the-host.c", DRIVER)
}

#[test]
fn two_runs_that_compute_the_same_have_no_difference() {
    let lab = lab();
    let stdout = diff(&lab, ["4", "3"], &[]).assert_success().stdout;
    assert!(stdout.ends_with("values: the same, 6 steps\n"), "{stdout}");
    let json = lab.json("diff.json");
    assert!(json["findings"] == serde_json::json!([]) && json["complete"] == true, "{json:#}");
}

#[test]
fn the_first_difference_is_located_with_its_cause() {
    let lab = lab();
    for (numbers, line, cause) in
        [(["5", "3"], 9, "sent other data"), (["4", "5"], 10, "argument 2 is 3.0 in A and 5.0 in B")]
    {
        let run = diff(&lab, numbers, &[]);
        assert!(
            run.code == 1 && run.stdout.contains("warning[first-difference]") && run.stdout.contains(cause),
            "{}",
            run.stdout
        );
        let finding = &lab.json("diff.json")["findings"][0];
        assert_eq!(
            [&finding["stack"][0]["line"], &finding["related"][0]["stack"][0]["line"]],
            [line, 12],
            "{finding:#}"
        );
    }
}

#[test]
fn a_suppressed_difference_does_not_fail() {
    let lab = lab();
    std::fs::write(
        lab.path("known.toml"),
        "[[suppress]]\nrule = \"first-difference\"\nfunction = \"main\"\nreason = \"known\"\n",
    )
    .unwrap();
    let stdout = diff(&lab, ["4", "5"], &["--suppressions", "known.toml"]).assert_success().stdout;
    assert!(stdout.contains("values: only suppressed differences"), "{stdout}");
}

#[test]
fn diff_ignores_addresses_and_times_and_does_not_count_another_driver() {
    let lab = Lab::with_app("checks/shuffle.c", SHARED_RUNTIME);
    finish(&mut lab.cutrace(&["run", "-o", "a", "--verify", "./app"])).assert_success();
    finish(lab.cutrace(&["run", "-o", "b", "--verify", "--guard", "./app"]).env("SIM_OLD", "1")).assert_success();
    let stdout = finish(&mut lab.cutrace(&["diff", "a.cutrace", "b.cutrace"])).assert_success().stdout;
    expect_test::expect![[r#"
        A: a.cutrace
        B: b.cutrace
        platform: different
          A: driver for CUDA 13.0, runtime 13.0, GPU Simulated GPU (sm_90)
          B: driver for CUDA 12.4, runtime 13.0, GPU Simulated GPU (sm_90)
        ending: the same, exit code 0
        findings: the same, 0 findings
        calls: the same, 4,014 calls
        read-backs: the same, 753 checksums
        values: not compared, since A and B have no digests; record both runs with --values
    "#]]
    .assert_eq(&stdout);
}

#[test]
fn diff_shows_the_first_call_that_differs() {
    let lab = Lab::new();
    for (name, flag) in [("a", "-DFIXED"), ("b", "-DBROKEN")] {
        lab.build("rules/freed-twice.c", "app", &[STATIC_RUNTIME, &[flag]]);
        finish(&mut lab.cutrace(&["run", "-o", name, "./app"])).assert_success();
    }
    let diff = finish(&mut lab.cutrace(&["diff", "a.cutrace", "b.cutrace"]));
    assert_eq!(diff.code, 1);
    expect_test::expect![[r#"
        A: a.cutrace
        B: b.cutrace
        platform: the same, driver for CUDA 13.0, runtime 13.0, GPU Simulated GPU (sm_90)
        ending: the same, exit code 0
        findings: different
          only in B: error[double-free]: cudaFree on 4,096 bytes of device memory that cudaFree had already freed, from main at rules/freed-twice.c:12
        calls: the first to differ is call 3 of its thread
          A: cudaMalloc(size=4096) returned cudaSuccess, from main at rules/freed-twice.c:10
          B: cudaFree() returned cudaErrorInvalidValue, from main at rules/freed-twice.c:12
        read-backs: none to compare; record both runs with --verify
        values: not compared, since A and B have no digests; record both runs with --values
    "#]].assert_eq(&diff.stdout.replace(tests_path("programs/").to_str().unwrap(), ""));
}

/// Compares two runs of transformers' GPT-2 under `torch.compile`, from a real GPU.
fn diff_of_compiled_model(lab: &Lab, way: &str) -> Finished {
    let runs = ["a", "b"].map(|run| tests_path(&format!("recorded/inductor/{way}-{run}.cutrace")));
    finish(lab.cutrace(&["diff", "--json", "diff.json"]).args(runs))
}

#[test]
fn the_atomics_of_a_compiled_backward_pass_are_blamed_at_the_forward_line() {
    let lab = Lab::new();
    let run = diff_of_compiled_model(&lab, "atomics");
    assert!(run.code == 1 && run.stdout.contains("--> train at "), "{}", run.stdout);
    let finding = &lab.json("diff.json")["findings"][0];
    let message = finding["message"].as_str().unwrap();
    assert!(message.contains("embedding_dense_backward") && message.ends_with("float32[256, 64]"), "{message}");
    assert_eq!(finding["in_backward_pass"], true);
}

#[test]
fn deterministic_algorithms_leave_no_difference_and_their_fills_of_nans_no_finding() {
    let stdout = diff_of_compiled_model(&Lab::new(), "deterministic").assert_success().stdout;
    assert!(stdout.contains("findings: the same, 0 findings\nvalues: the same, "), "{stdout}");
}
