//! A run that was not wholly checked, or that was cut off, does not pass for a clean one.

use crate::lab::{DRIVER, Lab, finish};
use crate::running::{signal, start};
use std::fs;

#[test]
fn an_incomplete_run_fails_only_when_that_is_asked_for() {
    let lab = Lab::with_app("process/exits.c", DRIVER);
    let code = |flags: &[&str], program: &[&str]| lab.trace(&[flags, program].concat()).run.code;
    let without_cuda = ["sh", "-c", "exit 3"];
    assert_eq!(code(&["--error-exitcode", "9"], &without_cuda), 3);
    assert_eq!(code(&["--require-complete"], &without_cuda), 1);
    assert_eq!(code(&["--require-complete", "--error-exitcode", "9"], &without_cuda), 9);
    assert_eq!(code(&["--require-complete", "--error-exitcode", "0"], &without_cuda), 1);
    assert_eq!(lab.json("report.json")["summary"]["complete"], false);
    assert_eq!(finish(&mut lab.cutrace(&["report", "--require-complete", "out.cutrace"])).code, 1);
    assert_eq!(code(&["--require-complete"], &["./app", "exit"]), 5);
    assert_eq!(lab.json("report.json")["summary"]["complete"], true);
}

#[test]
fn one_cut_trace_makes_the_report_incomplete_in_every_format() {
    let lab = Lab::with_app("process/busy.c", DRIVER);
    lab.trace(&["./app", "10"]);
    let whole = fs::read(lab.path("out.cutrace")).unwrap();
    fs::write(lab.path("cut"), &whole[..whole.len() - 1]).unwrap();
    for (second, is_complete) in [("out.cutrace", true), ("cut", false)] {
        let flags = ["report", "--require-complete", "--json", "a.json", "--sarif", "a.sarif", "out.cutrace", second];
        let run = finish(&mut lab.cutrace(&flags));
        assert_eq!(run.code, i32::from(!is_complete));
        assert_eq!(run.stdout.ends_with("; the check is incomplete (see above)\n"), !is_complete, "{}", run.stdout);
        assert_eq!(lab.json("a.json")["summary"]["complete"], is_complete);
        assert_eq!(lab.json("a.sarif")["runs"][0]["invocations"][0]["executionSuccessful"], is_complete);
    }
}

#[test]
fn the_last_line_names_the_call_that_a_killed_program_was_in() {
    let lab = Lab::with_app("process/hang.c", DRIVER);
    let mut preloaded = lab.command("./app");
    preloaded.env("LD_PRELOAD", lab.library()).env("CUTRACE_OPTIONS", "--json report.json");
    for mut command in [lab.run(&["./app"]), preloaded] {
        let (child, _) = start(&mut command);
        signal(child.id(), "TERM");
        let run = lab.traced(child.wait_with_output().unwrap().into()).run;
        assert!(run.last_line().ends_with("ended while it was in cuLaunchHostFunc"), "{}", run.stderr);
    }
}

#[test]
fn only_a_background_thread_at_a_successful_exit_may_be_in_a_call_unmentioned() {
    let lab = Lab::with_app("process/gives-up.c", DRIVER);
    for (thread, code, is_mentioned) in [("main", "0", true), ("worker", "1", true), ("worker", "0", false)] {
        let run = lab.trace(&["./app", thread, code]).run;
        assert_eq!(run.last_line().contains("in cuLaunchHostFunc"), is_mentioned, "{thread} {code}: {}", run.stderr);
    }
}

#[test]
fn a_preloaded_library_refuses_the_options_that_set_an_exit_code() {
    let lab = Lab::with_app("process/busy.c", DRIVER);
    for (options, flag) in [("--require-complete", "--require-complete"), ("--error-exitcode 1", "--error-exitcode")] {
        let run =
            finish(lab.command("./app").arg("1").env("LD_PRELOAD", lab.library()).env("CUTRACE_OPTIONS", options));
        let said = run.assert_success().stderr;
        assert!(said.starts_with(&format!("cutrace: CUTRACE_OPTIONS: {flag} cannot change the exit code")), "{said}");
    }
}
