//! A collector that is slow, stopped, short of descriptors or out of a process's reach.

use crate::lab::{DRIVER, Lab, Traced, finish, rules_in, skip, tests_path};
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

/// The limit has room for one allocation's padding.
const OPTIONS: [&str; 4] = ["--all-calls", "--guard", "--guard-limit", "3MiB"];

#[track_caller]
fn assert_options_were_on(lab: &Lab, traced: &Traced) {
    assert!(rules_in(&traced.report).contains(&"kernel-fault"), "{}", traced.run.stderr);
    let guard = &traced.report["summary"]["guard"];
    assert_eq!((&guard["guarded_allocations"], &guard["unguarded_allocations"]), (&1.into(), &1.into()), "{guard}");
    assert_eq!(lab.count("cuCtxGetDevice"), 1);
}

#[track_caller]
fn assert_notice(traced: &Traced, text: &str) {
    assert!(traced.report["notices"].to_string().contains(text), "{}", traced.run.stderr);
}

#[test]
fn options_are_on_while_the_collector_is_stopped() {
    let lab = Lab::with_app("collector/late.c", DRIVER);
    assert_options_were_on(&lab, &lab.trace(&[&OPTIONS[..], &["./app", "run"]].concat()));
}

#[test]
fn a_forked_child_has_its_parents_options_while_the_collector_is_stopped() {
    let lab = Lab::with_app("collector/late.c", DRIVER);
    assert_options_were_on(&lab, &lab.trace(&[&OPTIONS[..], &["./app", "fork"]].concat()));
}

#[test]
fn options_are_on_while_a_preloaded_library_waits_for_its_collector_to_start() {
    let lab = Lab::with_app("collector/late.c", DRIVER);
    fs::copy(lab.library(), lab.path("libcutrace.so")).unwrap();
    let wrapper = "#!/bin/sh\nuntil [ -e go ]; do sleep 0.1; done\nexec bin/cutrace \"$@\"\n";
    fs::write(lab.path("cutrace"), wrapper).unwrap();
    fs::set_permissions(lab.path("cutrace"), Permissions::from_mode(0o755)).unwrap();
    let mut command = lab.command("./app");
    command.arg("preload").env("LD_PRELOAD", lab.path("libcutrace.so"));
    command.env("CUTRACE_OPTIONS", format!("-o out --json report.json {}", OPTIONS.join(" ")));
    assert_options_were_on(&lab, &lab.traced(finish(&mut command)));
}

#[test]
fn a_core_dump_is_written_and_read_while_the_collector_is_stopped() {
    let lab = Lab::with_app("collector/late.c", DRIVER);
    let mut command = lab.run(&["--core", "--guard", "./app", "run"]);
    command.env("SIM_CORE", tests_path("recorded/faults/local.nvcudmp")).env("TMPDIR", lab.path("bin"));
    let traced = lab.traced(finish(&mut command));
    let dump = traced.report["findings"][0]["device"]["dump"].as_str();
    assert!(dump.is_some_and(|path| fs::exists(path).unwrap()), "{}", traced.run.stderr);
}

#[test]
fn options_that_a_process_cannot_know_are_reported() {
    let lab = Lab::with_app("collector/late.c", DRIVER);
    let traced = lab.trace(&["--guard", "env", "CUTRACE_SESSION_COMMAND=", "./app", "run"]);
    assert_notice(&traced, "ran without options such as --guard");
}

/// If each of the threads waited, this would take more than an hour.
#[test]
fn threads_that_a_stopped_collector_cannot_queue_go_on_and_are_counted() {
    let lab = Lab::with_app("collector/threads-past-the-queue.c", DRIVER);
    let traced = lab.trace(&["--no-timeline", "./app"]);
    let threads: usize = traced.run.stdout.parse().unwrap();
    // The main thread has made one such call too.
    let unseen = threads + 1 - lab.count("cuCtxSetCurrent");
    let notice = traced.report["notices"][0].as_str().unwrap().replace(',', "");
    let lost: usize = notice.split_once(" records could not be collected").unwrap().0.parse().unwrap();
    // A call is two records, and its stack takes more.
    assert!(unseen > 0 && lost >= 2 * unseen, "{unseen} unseen: {notice}");
}

#[test]
fn more_processes_than_descriptors_are_all_traced_and_keep_their_own_limit() {
    let lab = Lab::with_app("collector/many-processes.c", DRIVER);
    for limit in ["-Sn 40", "-n 40"] {
        let script = format!("ulimit {limit}; exec bin/cutrace run -o out --json report.json ./app");
        let traced = lab.traced(finish(lab.command("sh").args(["-c", &script])));
        assert_eq!(traced.run.stdout, "40");
        assert_eq!((lab.count("cuMemFree"), rules_in(&traced.report)), (200, vec!["double-free"]), "{limit}");
        assert_eq!(traced.report["notices"], serde_json::json!([]));
    }
}

#[test]
fn a_forked_child_that_cannot_connect_is_reported_through_its_parent() {
    let lab = Lab::with_app("collector/child-out-of-reach.c", DRIVER);
    assert_notice(
        &lab.trace(&["./app", "no-descriptors"]),
        "forked a child that used CUDA and could not reach cutrace",
    );
}

#[test]
fn a_child_that_becomes_another_user_is_reported() {
    let lab = Lab::with_app("collector/child-out-of-reach.c", DRIVER);
    if fs::metadata(lab.path("app")).unwrap().uid() != 0 {
        return skip("only root can become another user");
    }
    assert_notice(&lab.trace(&["./app", "setuid"]), "was not traced: it belongs to another user");
}
