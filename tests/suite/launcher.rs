//! `cutrace run`.

use crate::lab::{DRIVER, Lab, STATIC_RUNTIME, finish, rules_in, skip};
use crate::running::{signal, start};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

#[test]
fn stdin_stdout_arguments_and_the_exit_status_pass_through() {
    let lab = Lab::new();
    let mut command =
        lab.run(&["--", "sh", "-c", "echo ready; cat; printf '[%s]' \"$@\"; exit 7", "sh", "a b", "--json"]);
    let (mut child, _) = start(&mut command);
    child.stdin.take().unwrap().write_all(b"typed").unwrap();
    let traced = lab.traced(child.wait_with_output().unwrap().into());
    assert_eq!((traced.run.code, traced.run.stdout.as_str()), (7, "typed[a b][--json]"));
}

#[test]
fn a_run_without_cuda_is_not_an_all_clear() {
    let stderr = Lab::new().trace(&["true"]).run.stderr;
    assert!(
        stderr.starts_with("cutrace: no CUDA call was seen, so nothing was checked\n") && !stderr.contains("0 errors")
    );
}

#[test]
fn a_signal_to_cutrace_reaches_the_program_and_the_report_shows_the_call_in_progress() {
    let lab = Lab::with_app("process/hang.c", DRIVER);
    let (child, _) = start(&mut lab.run(&["./app"]));
    signal(child.id(), "TERM");
    let traced = lab.traced(child.wait_with_output().unwrap().into());
    assert_eq!(traced.run.code, 128 + libc::SIGTERM);
    assert_eq!(traced.report["interrupted"][0]["call"], "cuLaunchHostFunc");
    assert!(traced.run.stderr.contains("the program died of SIGTERM inside this call"));
}

#[test]
fn a_signal_that_was_ignored_stays_ignored() {
    let run =
        finish(Lab::new().command("sh").args(["-c", "trap '' HUP; bin/cutrace run sh -c 'kill -HUP $$; echo alive'"]));
    assert_eq!(run.assert_success().stdout, "alive\n");
}

#[test]
fn descendants_are_followed_through_shells_and_exec() {
    let lab = Lab::with_app("rules/freed-twice.c", STATIC_RUNTIME);
    lab.build("process/exec.c", "launcher", &[DRIVER]);
    let report = lab.trace(&["sh", "-c", "./app & ./launcher ./app; wait"]).report;
    assert_eq!((rules_in(&report), &report["findings"][0]["count"]), (vec!["double-free"], &2.into()));
    assert_eq!(report["processes"].as_array().unwrap().len(), 3);
}

#[test]
fn a_descendant_that_outlives_the_program_is_waited_for() {
    let report = Lab::with_app("process/daemon.c", DRIVER).trace(&["./app"]).report;
    assert_eq!(rules_in(&report), ["double-free"]);
}

#[test]
fn the_exit_code_for_errors_applies_only_to_errors() {
    let lab = Lab::with_app("rules/freed-twice.c", STATIC_RUNTIME);
    lab.build("rules/allocation-fails.c", "warns", &[STATIC_RUNTIME]);
    assert_eq!(lab.trace(&["--error-exitcode", "9", "./warns"]).run.code, 0);
    assert_eq!(lab.trace(&["./app"]).run.code, 0);
    assert_eq!(lab.trace(&["--error-exitcode", "9", "./app"]).run.code, 9);
    assert_eq!(finish(&mut lab.cutrace(&["report", "--error-exitcode", "9", "out.cutrace"])).code, 9);
}

#[test]
fn outputs_are_named_after_the_program_and_its_pid() {
    let lab = Lab::new();
    let pid = finish(&mut lab.cutrace(&["run", "/bin/sh", "-c", "printf $$"])).assert_success().stdout;
    assert_eq!(lab.outputs(), [format!("cutrace-sh-{pid}.cutrace"), format!("cutrace-sh-{pid}.trace.json")]);
}

#[test]
fn two_runs_with_one_prefix_do_not_share_files() {
    let lab = Lab::with_app("process/hang.c", DRIVER);
    let (first, _) = start(&mut lab.run(&["./app"]));
    let pid = finish(&mut lab.run(&["sh", "-c", "printf $$"])).assert_success().stdout;
    signal(first.id(), "TERM");
    assert!(lab.traced(first.wait_with_output().unwrap().into()).report["summary"]["calls"].as_u64() > Some(0));
    assert_eq!(lab.json(&format!("{pid}-report.json"))["summary"]["calls"], 0);
    assert_eq!(lab.outputs().len(), 6);
}

#[test]
fn a_library_beside_the_binary_is_preferred() {
    let lab = Lab::new();
    std::fs::copy(lab.library(), lab.path("bin/libcutrace.so")).unwrap();
    assert_eq!(Path::new(&lab.library()), lab.path("bin/libcutrace.so").canonicalize().unwrap());
}

#[test]
fn the_library_is_unpacked_only_where_no_other_user_can_write() {
    let lab = Lab::new();
    let library = lab.library();
    assert!(Path::new(&library).starts_with(lab.path("cache").canonicalize().unwrap()));
    assert!(Path::new(&library).ancestors().take(3).all(|path| path.metadata().unwrap().mode() & 0o077 == 0));

    let intact = std::fs::read(&library).unwrap();
    std::fs::write(&library, "damaged").unwrap();
    assert_eq!(std::fs::read(lab.library()).unwrap(), intact);

    std::fs::set_permissions(lab.path("cache/cutrace"), std::fs::Permissions::from_mode(0o777)).unwrap();
    let elsewhere = finish(lab.cutrace(&["lib-path"]).env("TMPDIR", lab.path("tmp"))).assert_success().stdout;
    assert!(Path::new(&elsewhere).starts_with(lab.path("tmp").canonicalize().unwrap()));
}

#[test]
fn after_ctrl_c_each_threads_call_is_shown_even_if_the_program_exits_by_itself() {
    let lab = Lab::with_app("process/hangs-and-exits.c", DRIVER);
    // A background job starts with this signal ignored, and cutrace would leave it so.
    let mut command = lab.command("env");
    let (child, _) = start(command.args(["--default-signal=INT", "bin/cutrace"]).args(lab.run(&["./app"]).get_args()));
    signal(child.id(), "INT");
    let traced = lab.traced(child.wait_with_output().unwrap().into());
    let calls: Vec<_> = traced.report["interrupted"].as_array().unwrap().iter().map(|entry| &entry["call"]).collect();
    assert_eq!(traced.run.code, libc::SIGINT);
    assert_eq!(calls, ["cuLaunchHostFunc"; 2]);
}

#[test]
fn every_command_has_help_and_a_program_keeps_its_own() {
    let lab = Lab::new();
    for command in
        ["run", "report", "status", "timeline", "view", "stats", "dump", "diff", "explain", "lib-path", "completions"]
    {
        for flag in ["--help", "-h"] {
            let help = finish(&mut lab.cutrace(&[command, flag])).assert_success().stdout;
            assert!(help.contains(&format!("Usage: cutrace {command}")), "{help}");
        }
    }
    assert_eq!(lab.trace(&["printf", "%s %s", "--help", "-h"]).run.stdout, "--help -h");
    assert!(lab.trace(&["ls", "--help"]).run.stdout.starts_with("Usage: ls"));
}

#[test]
fn a_descendant_whose_first_call_comes_just_after_the_programs_end_is_checked() {
    let lab = Lab::with_app("rules/freed-twice.c", STATIC_RUNTIME);
    let report = lab.trace(&["sh", "-c", "(while kill -0 $$; do sleep 0.05; done; exec ./app) 2>&- &"]).report;
    assert_eq!((rules_in(&report), &report["summary"]["complete"]), (vec!["double-free"], &true.into()));
}

#[test]
fn descendants_that_could_still_call_cuda_make_the_run_incomplete_and_live_on() {
    let lab = Lab::with_app("harmless/worker.c", DRIVER);
    let retitled = r#"perl -e '$0 = "x" x 1e6; sleep 600'"#;
    let script = format!("./app exit 0; setsid sleep 600 >&- 2>&- & echo $!; {retitled} >&- 2>&- & echo $!");
    let traced = lab.trace(&["--require-complete", "sh", "-c", &script]);
    let pids: Vec<u32> = traced.run.stdout.lines().map(|line| line.parse().unwrap()).collect();
    // This fails for a process that has ended.
    pids.iter().for_each(|pid| signal(*pid, "KILL"));
    assert_eq!((traced.run.code, pids.len(), traced.report["notices"].as_array().unwrap().len()), (1, 2, 2));
    for pid in pids {
        let is_about_it = |line: &str| line.contains(&format!("process {pid} ")) && line.contains("was still running");
        assert!(traced.run.stderr.lines().any(is_about_it), "{}", traced.run.stderr);
    }
}

#[test]
fn a_process_that_cannot_reach_the_run_makes_it_incomplete() {
    let lab = Lab::with_app("harmless/worker.c", DRIVER);
    let isolated = "unshare --map-root-user --net";
    if finish(lab.command("sh").args(["-c", &format!("{isolated} true")])).code != 0 {
        return skip("this user cannot make a network namespace");
    }
    lab.trace(&["sh", "-c", &format!("./app exit 0; {isolated} true")]).assert_clean();
    let traced = lab.trace(&["--require-complete", "sh", "-c", &format!("./app exit 0; {isolated} ./app exit 0")]);
    assert_eq!((traced.run.code, traced.report["notices"].as_array().unwrap().len()), (1, 1), "{}", traced.run.stderr);
    assert!(traced.run.stderr.contains("could not reach this run"), "{}", traced.run.stderr);
}
