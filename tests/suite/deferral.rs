//! The simulator's streams defer their work, so that races and waits really happen.

use crate::lab::{Lab, STATIC_RUNTIME, finish};
use crate::rules::{LIBRARIES, cases};
use crate::running::{signal, start};

#[test]
fn untraced_a_mistake_gives_the_wrong_answer_and_its_near_miss_the_right_one() {
    let lab = Lab::new();
    for case in cases().iter().filter(|case| case.directive("PRINTS").is_some()) {
        assert_ne!(case.directive("PRINTS"), case.directive("FIXED PRINTS"));
        for (flag, expected) in [("-UFIXED", "PRINTS"), ("-DFIXED", "FIXED PRINTS")] {
            lab.build(&case.source, "app", &[LIBRARIES, STATIC_RUNTIME, &[flag]]);
            case.assert_printed(expected, &finish(&mut lab.command(lab.path("app"))).assert_success());
        }
    }
}

#[test]
fn work_runs_late_and_in_the_order_of_its_streams() {
    let lab = Lab::with_app("deferral/streams.c", STATIC_RUNTIME);
    finish(&mut lab.command(lab.path("app"))).assert_success();
}

#[test]
fn graphs_are_captured_replayed_and_updated() {
    let lab = Lab::with_app("deferral/graphs.c", STATIC_RUNTIME);
    finish(&mut lab.command(lab.path("app"))).assert_success();
}

#[test]
fn a_program_that_is_killed_in_an_endless_wait_is_reported_in_that_call() {
    let lab = Lab::with_app("deferral/endless-wait.c", STATIC_RUNTIME);
    let (child, line) = start(&mut lab.run(&["./app"]));
    assert_eq!(line, "waiting\n");
    signal(child.id(), "TERM");
    let traced = lab.traced(child.wait_with_output().unwrap().into());
    assert_eq!((traced.run.code, traced.run.stdout.as_str()), (128 + libc::SIGTERM, ""));
    assert_eq!(traced.report["interrupted"][0]["call"], "cudaStreamSynchronize");
}
