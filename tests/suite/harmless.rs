//! Real programs, which must do the same untraced, under `cutrace run` and under plain `LD_PRELOAD`.

use crate::lab::{DRIVER, Finished, Lab, finish, tests_path};
use std::fs;

fn source(name: &str) -> String {
    tests_path("programs/harmless").join(name).to_str().unwrap().into()
}

/// What the program itself has done.
fn behaviour(run: &Finished) -> (i32, &str, Vec<&str>) {
    (run.code, &run.stdout, run.stderr.lines().filter(|line| !line.starts_with("cutrace: ")).collect())
}

/// Runs `before`, the words that start a program in each of the three ways, and `after`. Returns the untraced run.
#[track_caller]
fn compare(before: &[&str], after: &[&str]) -> Finished {
    let lab = Lab::with_app("harmless/worker.c", DRIVER);
    let preload = format!("LD_PRELOAD={}", lab.library());
    let options = format!("CUTRACE_OPTIONS=--no-timeline -o '{}/'", lab.path("preloaded").display());
    let run =
        |launcher: &[&str]| finish(lab.command("env").arg("--default-signal").args([before, launcher, after].concat()));
    let untraced = run(&[]);
    for (folder, launcher) in [
        ("run", &["bin/cutrace", "run", "--no-timeline", "-o", "run/", "--"][..]),
        ("preloaded", &["env", &preload, &options]),
    ] {
        fs::create_dir(lab.path(folder)).unwrap();
        let traced = run(launcher);
        assert_eq!(behaviour(&traced), behaviour(&untraced), "{folder}");
        let traces = fs::read_dir(lab.path(folder)).unwrap().map(|entry| entry.unwrap().path());
        finish(lab.cutrace(&["report", "--json", "report.json"]).args(traces)).assert_success();
        let summary = &lab.json("report.json")["summary"];
        assert!(summary["calls"].as_u64() > Some(0) && summary["errors"] == 0, "{folder}: {summary}");
        assert!(folder != "run" || summary["complete"] == true, "{}", traced.stderr);
    }
    untraced
}

#[track_caller]
fn assert_harmless(command: &[&str], code: i32, printed: &str) {
    let run = compare(&[], command);
    assert!(run.code == code && run.stdout.contains(printed), "{run:?}");
}

#[test]
fn a_bash_script() {
    assert_harmless(&["bash", &source("script.sh")], 7, "killed 143\nbackground 4\ncopying\ncopied y\n");
}

#[test]
fn a_dash_script() {
    assert_harmless(&["dash", &source("script.sh")], 7, "got USR1\nfunction 5\n");
}

#[test]
fn make() {
    assert_harmless(&["make", "-j2", "-f", &source("Makefile")], 2, "first\nsecond\n");
}

#[test]
fn perl() {
    let printed = "hello\nstatus 15\nstatus 768\nalarm\nno other child\n";
    assert_harmless(&["perl", &source("script.pl")], 128 + libc::SIGUSR1, printed);
}

#[test]
fn git() {
    assert_harmless(&["sh", &source("repository.sh")], 3, "+copied * diff=cuda");
}

#[test]
fn a_program_that_rewrites_its_title() {
    assert_harmless(&["./app", "title"], 0, "worker: busy\nchild\n");
}

fn python_with(start_method: &str) {
    assert_harmless(&["python3", &source("processes.py"), start_method], 5, "[0, 1, 4, 9]\n-15 9\n");
}

#[test]
fn python_that_forks() {
    python_with("fork");
}

#[test]
fn python_that_spawns() {
    python_with("spawn");
}

#[test]
fn python_with_a_fork_server() {
    python_with("forkserver");
}

#[test]
fn a_terminal_session() {
    let run = compare(&["python3", &source("terminal.py")], &[]).assert_success();
    expect_test::expect![[r#"
        Ctrl-Z 148
        Ctrl-Z again 148
        Ctrl-C 130
        Ctrl-C in a loop 130
        Ctrl-C in a script's loop 130
        stops itself 147
        fg 0
        Ctrl-C that is handled 0
    "#]]
    .assert_eq(&run.stdout);
}
