//! A device that goes through the host's page tables, as on Grace. Its kernels may use ordinary host memory.

use crate::lab::{Lab, STATIC_RUNTIME, Traced, finish, rules_in};
use serde_json::json;

fn on_grace(lab: &Lab, arguments: &[&str]) -> Traced {
    lab.traced(finish(lab.run(arguments).env("SIM_GRACE", "1")))
}

#[test]
fn a_kernel_that_uses_host_memory_is_wrong_only_on_a_device_that_cannot() {
    let lab = Lab::with_app("kernels/host-memory.c", STATIC_RUNTIME);
    for flags in [&[][..], &["--kernels", "--races"], &["--guard", "--verify", "--pinpoint"]] {
        assert_eq!(on_grace(&lab, &[flags, &["./app"]].concat()).assert_clean().run.stdout, "7, status 0");
    }
    assert_eq!(rules_in(&lab.trace(&["./app"]).report), ["host-pointer-argument", "kernel-fault"]);
}

#[test]
fn a_librarys_scalar_may_be_on_the_host_in_device_mode() {
    let lab =
        Lab::with_app("simulated/pointer-mode-left-on-device.c", &[&["-l:libcublas.so.13"], STATIC_RUNTIME].concat());
    assert_eq!(on_grace(&lab, &["./app"]).assert_clean().run.stdout, "15");
}

#[test]
fn such_a_kernel_is_not_blamed_for_the_fault_of_another() {
    let lab = Lab::with_app("kernels/host-memory.c", STATIC_RUNTIME);
    for arguments in [&["./app", "fault"][..], &["--kernels=fill", "./app", "fault"]] {
        let traced = on_grace(&lab, arguments);
        assert_eq!(rules_in(&traced.report), ["kernel-fault"], "{}", traced.run.stderr);
        let message = traced.report["findings"][0]["message"].as_str().unwrap();
        assert!(!message.contains("fill"), "{}", traced.run.stderr);
    }
}

#[test]
fn the_target_of_a_copy_is_not_protected_since_the_copy_would_fault_on_it() {
    let lab = Lab::with_app("verify/pending-copy.c", STATIC_RUNTIME);
    let summary = &on_grace(&lab, &["--verify", "./app", "plain"]).report["summary"];
    assert_eq!(summary["verify"], json!({"watched": 0, "unwatched": {"had pages that could not be protected": 1}}));
}
