//! Which of the launches that may have been running leads the finding of a fault.

use super::notes;
use crate::event::Detail;
use crate::model::script::Script;
use crate::rules::{Finding, Options};

const A: u64 = 0x7000_0000;
const WILD: u64 = 0x7900_0000;
const APP: &str = "/home/app";
const PACKAGE: &str = "/v/site-packages/attention/_C.so";
const TORCH: &str = "/v/site-packages/torch/lib/libtorch_cuda.so";

/// A kernel that takes a pointer and a number, the module that launches it, and those two arguments.
type Launch = (&'static str, &'static str, [u64; 2]);

/// The launches of each step but the last finish.
fn fault(steps: &[&[Launch]]) -> Finding {
    let mut script = Script::new();
    script.allocate(A, 64);
    for (number, step) in (1..).zip(steps) {
        for (name, module, arguments) in *step {
            script.launch(&format!("_Z1{name}Pfl"), 0, arguments).with_stack(&[(module, name.as_bytes()[0].into())]);
        }
        script.fail("cuCtxSynchronize", &[], if number == steps.len() { 700 } else { 0 });
    }
    script
        .analyze(Options::default())
        .findings
        .in_order()
        .into_iter()
        .find(|it| it.rule.id == "kernel-fault")
        .unwrap()
        .clone()
}

#[track_caller]
fn assert_leads(name: &str, reason: &str, steps: &[&[Launch]]) {
    let finding = fault(steps);
    assert!(finding.message.to_string().ends_with(&format!(", most likely in kernel `{name}`")), "{}", finding.message);
    assert!(notes(&finding).iter().any(|note| note.contains(reason)), "{:?}", notes(&finding));
}

#[test]
fn the_users_kernel_leads_a_packages_and_that_a_frameworks() {
    let [torch, package, own] = [("t", TORCH, [A, 1]), ("p", PACKAGE, [A, 1]), ("u", APP, [A, 1])];
    assert_leads("u", "the program's own kernel", &[&[own], &[torch, package, own]]);
    assert_leads("p", "the others are a framework's", &[&[torch, package]]);
}

#[test]
fn a_wild_pointer_counts_for_more_than_who_wrote_the_kernel() {
    assert_leads("t", "leads to no live allocation", &[&[("u", APP, [A, 1]), ("t", TORCH, [WILD, 1])]]);
}

#[test]
fn a_null_pointer_counts_only_outside_a_library_and_if_it_is_new() {
    assert_leads("u", "the program's own kernel", &[&[("t", TORCH, [0, 1]), ("u", APP, [A, 1])]]);
    assert_leads("v", "null", &[&[("u", APP, [A, 1]), ("v", APP, [0, 1])]]);
    assert_leads("v", "has finished yet", &[&[("u", APP, [0, 1])], &[("u", APP, [0, 1]), ("v", APP, [A, 1])]]);
}

#[test]
fn any_launch_from_a_line_can_speak_against_it() {
    let [first, second] = [("u", APP, [A, 1]), ("v", APP, [A, 1])];
    assert_leads("v", "have changed", &[&[first, second], &[first, second, first, ("v", APP, [A, 2])]]);
}

#[test]
fn without_evidence_the_finding_says_that_its_line_may_be_innocent() {
    let finding = fault(&[&[("u", APP, [A, 1]), ("v", APP, [A, 1]), ("t", TORCH, [A, 1])]]);
    assert_eq!(finding.message.to_string(), "the device faulted: CUDA_ERROR_ILLEGAL_ADDRESS");
    assert!(notes(&finding).contains(&"nothing tells the first 2 suspects apart, so this line may be innocent".into()));
}

#[test]
fn a_host_address_in_a_struct_is_padding_only_if_a_framework_filled_it() {
    for (module, expected) in [(TORCH, &["kernel-fault"][..]), (APP, &["note:host-pointer-argument", "kernel-fault"])] {
        let mut script = Script::new();
        let parameters = script.kernel("_Z1k7Functor", &[0x7ffd_0000_0000]);
        script
            .enter("cuLaunchKernel", &[])
            .exit(0, &[], vec![parameters, Detail::HostWords(1)])
            .with_stack(&[(module, 1)]);
        let mut findings = script.fail("cuCtxSynchronize", &[], 700).findings();
        findings.sort_by_key(|rule| !rule.starts_with("note"));
        assert_eq!(findings, expected);
    }
}
