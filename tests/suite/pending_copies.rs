//! `--verify` protects the target of a copy that has not run. The program must go on as it does without that.

use crate::lab::{Lab, STATIC_RUNTIME, rules_in};
use serde_json::json;

fn lab() -> Lab {
    Lab::with_app("verify/pending-copy.c", STATIC_RUNTIME)
}

fn assert_races(ways: &[&str]) {
    let lab = lab();
    for how in ways {
        let traced = lab.trace(&["--verify", "--no-timeline", "./app", how]);
        assert_eq!((traced.run.code, rules_in(&traced.report)), (0, vec!["host-race"]), "{how}: {}", traced.run.stderr);
        let file = traced.report["findings"][0]["stack"][0]["file"].as_str();
        assert!(file.is_some_and(|file| file.ends_with("pending-copy.c")), "{how}: {}", traced.run.stderr);
    }
}

#[test]
fn a_touch_is_a_race_however_sigsegv_was_blocked_or_set() {
    assert_races(&["sigprocmask", "sighold", "sigblock", "sigset", "sysv_signal", "sigignore", "thread", "handler"]);
}

#[test]
fn a_system_call_on_the_target_is_a_race_and_succeeds() {
    assert_races(&["write", "read", "writev", "sendmsg", "fwrite"]);
}

#[test]
fn children_and_the_programs_own_signals_are_undisturbed() {
    let lab = lab();
    for how in ["fork", "vfork", "sent", "bad-vector"] {
        lab.trace(&["--verify", "./app", how]).assert_clean();
    }
    assert_eq!(lab.trace(&["--verify", "./app", "blocked-fault"]).run.code, 128 + libc::SIGSEGV);
}

#[test]
fn the_summary_counts_the_copies_that_went_unwatched() {
    let lab = lab();
    for (how, watched, unwatched) in [
        ("plain", 1, json!({})),
        ("small", 0, json!({"covered no whole page": 1})),
        ("behind-callback", 0, json!({"overlapped with a host function": 1})),
        ("before-callback", 0, json!({"overlapped with a host function": 1})),
        ("many", 256, json!({"came while 256 others were pending": 4})),
    ] {
        let traced = lab.trace(&["--verify", "--no-timeline", "./app", how]);
        let summary = &traced.report["summary"];
        assert_eq!(summary["verify"], json!({"watched": watched, "unwatched": unwatched}), "{how}");
        assert_eq!(summary["complete"], how != "many", "{how}");
        assert!(traced.run.stderr.contains(&format!("--verify watched {watched} of ")), "{}", traced.run.stderr);
    }
}

#[test]
fn the_programs_own_handler_gets_every_other_fault_whenever_it_is_installed() {
    let lab = Lab::with_app("kernels/early-read.c", STATIC_RUNTIME);
    for (how, code, printed) in [
        ("before", 0, "read\nrecovered\n"),
        ("after", 0, "read\nrecovered\n"),
        ("signal", 0, "read\nrecovered\n"),
        ("never", 128 + libc::SIGSEGV, "read\n"),
    ] {
        let traced = lab.trace(&["--verify", "./app", how]);
        assert_eq!((traced.run.code, traced.run.stdout.as_str()), (code, printed), "{how}: {}", traced.run.stderr);
        assert_eq!(rules_in(&traced.report), ["host-race"], "{how}");
        assert_eq!(traced.report["findings"][0]["stack"][0]["function"], "read_buffer", "{how}");
    }
    assert_eq!(lab.trace(&["--verify", "./app", "callback"]).assert_clean().run.code, 0);
}
