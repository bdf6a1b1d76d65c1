//! When the program, the collector or the disk fails.

use crate::lab::{DRIVER, Finished, Lab, finish};
use crate::running::{signal, start, wait_until};
use std::io::{BufRead, BufReader, Write};

#[test]
fn a_killed_program_leaves_a_report_a_timeline_and_every_call() {
    let lab = Lab::with_app("process/busy.c", DRIVER);
    for (signal, name) in [(libc::SIGSEGV, "SIGSEGV"), (libc::SIGKILL, "SIGKILL")] {
        let traced = lab.trace(&["./app", "5000", &signal.to_string()]);
        assert_eq!((traced.run.code, &traced.report["processes"][0]["signal"]), (128 + signal, &name.into()));
        assert_eq!(lab.count("cuCtxSynchronize("), 5000);
        let timeline = lab.json("out.trace.json");
        assert_eq!(timeline["traceEvents"].as_array().unwrap().iter().filter(|entry| entry["ph"] == "X").count(), 5003);
    }
}

#[test]
fn a_killed_collector_does_not_harm_the_program() {
    let lab = Lab::with_app("process/paused.c", DRIVER);
    let (mut child, _) = start(&mut lab.run(&["./app"]));
    wait_until("the trace has its header", || lab.path("out.cutrace").metadata().unwrap().len() > 0);
    signal(child.id(), "KILL");
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(Finished::from(child.wait_with_output().unwrap()).stdout, "done\n");
    let report = finish(&mut lab.cutrace(&["report", "out.cutrace"])).assert_success().stdout;
    assert!(report.contains("out.cutrace: it ends before the run did"), "{report}");
}

#[test]
fn a_stopped_collector_costs_records_and_no_false_finding() {
    let lab = Lab::with_app("process/paused.c", DRIVER);
    let (mut child, _) = start(&mut lab.run(&["--leak-check", "--no-timeline", "./app"]));
    signal(child.id(), "STOP");
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    signal(child.id(), "CONT");
    let traced = lab.traced(child.wait_with_output().unwrap().into());
    assert!(traced.report["summary"]["dropped"].as_u64() > Some(0));
    assert_eq!((traced.run.code, traced.report["findings"].as_array().unwrap().len()), (0, 0));
    assert!(traced.run.stderr.contains("records could not be collected"));
    let compared = finish(&mut lab.cutrace(&["diff", "out.cutrace", "out.cutrace"])).stdout;
    assert!(compared.contains("lost records: these may hide a difference"), "{compared}");
    for command in [&["dump", "--function", "cuInit"][..], &["stats"], &["timeline", "--timeline-limit", "50kB"]] {
        let said = finish(lab.cutrace(command).arg("out.cutrace")).assert_success().stderr;
        assert!(said.contains("records could not be collected"), "{command:?}: {said}");
    }
}

#[test]
fn a_full_disk_costs_the_file_and_not_the_report() {
    let lab = Lab::with_app("process/exits.c", DRIVER);
    std::os::unix::fs::symlink("/dev/full", lab.path("out.cutrace")).unwrap();
    let traced = lab.trace(&["--no-timeline", "./app", "exit"]);
    assert_eq!((traced.run.code, &traced.report["summary"]["errors"]), (5, &1.into()));
    assert!(traced.run.stderr.contains("cutrace: cannot write out.cutrace: No space left on device"));
}

#[test]
fn scribbling_over_the_shared_memory_is_reported() {
    let traced = Lab::with_app("process/scribble.c", DRIVER).trace(&["./app"]);
    assert!(traced.run.assert_success().stderr.contains("overwrote the memory that it shares with cutrace"));
}

#[test]
fn the_signal_that_killed_a_program_is_named_although_it_never_called_cuda() {
    let lab = Lab::with_app("harmless/worker.c", DRIVER);
    lab.build("process/exec.c", "launcher", &[DRIVER]);
    let dies = ["/bin/sh", "-c", "kill -SEGV $$"];
    for command in [&dies[..], &["sh", "-c", "./app exit 0; kill -SEGV $$"], &[&["./launcher"], &dies[..]].concat()] {
        let traced = lab.trace(command);
        let processes = traced.report["processes"].as_array().unwrap();
        assert_eq!(processes.iter().filter(|process| process["signal"] == "SIGSEGV").count(), 1, "{command:?}");
        let saved = finish(&mut lab.cutrace(&["report", "--json", "again.json", "out.cutrace"])).assert_success();
        assert_eq!(lab.json("again.json"), traced.report);
        for line in [traced.run.last_line(), saved.stdout.lines().last().unwrap()] {
            assert!(line.contains("died of SIGSEGV") && !line.contains("2 processes"), "{line}");
        }
    }
    assert_eq!(lab.trace(&["sh", "-c", "exit 139"]).report["processes"], serde_json::json!([]));
}
