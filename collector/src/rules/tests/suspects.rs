//! Which of the launches that may have been running leads the finding of a fault.

use super::{labels, notes};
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

#[test]
fn a_later_launch_from_a_line_is_not_said_to_be_in_a_graph() {
    let finding = fault(&[&[("u", APP, [A, 1]), ("u", APP, [WILD, 1])]]);
    assert_eq!(labels(&finding), ["the first call to return the error"]);
}

const SLOT: u64 = 0x5000;

fn refuse(script: &mut Script, module: &str, line: u64, slot: u64) {
    script.fail("cuMemAlloc_v2", &[("&pointer", slot), ("size", 1000)], 2).with_stack(&[(module, line)]);
}

fn grant(script: &mut Script, slot: u64, size: u64) {
    script.call("cuMemAlloc_v2", &[("&pointer", slot), ("size", size), ("pointer", A)]).with_stack(&[(APP, 50)]);
}

/// Whether the fault of a launch with this pointer is put down to a failed allocation.
fn blames_allocation(before: impl Fn(&mut Script), pointer: u64, after: impl Fn(&mut Script)) -> bool {
    let mut script = Script::new();
    before(&mut script);
    script.launch("_Z4fillPf", 0, &[pointer]).with_stack(&[(APP, 60)]);
    after(&mut script);
    let results = script.fail("cuCtxSynchronize", &[], 700).analyze(Options::default());
    let finding = results.findings.all().iter().find(|it| it.rule.id == "kernel-fault").unwrap();
    labels(finding).contains(&"may be explained by this failed allocation".into())
}

#[test]
fn an_allocation_that_failed_before_a_launch_may_explain_its_stray_pointer() {
    let fail = |script: &mut Script| refuse(script, APP, 1, SLOT);
    for pointer in [0, WILD] {
        assert!(blames_allocation(fail, pointer, |_| {}));
        assert!(!blames_allocation(|_| {}, pointer, fail));
        assert!(!blames_allocation(|script| refuse(script, TORCH, 1, SLOT), pointer, |_| {}));
    }
}

#[test]
fn a_retry_clears_its_own_failure_and_no_other() {
    let retried = |size| {
        move |script: &mut Script| {
            refuse(script, APP, 1, SLOT);
            grant(script, SLOT, size);
        }
    };
    let blamed = |size| [0, WILD].map(|pointer| blames_allocation(retried(size), pointer, |_| {}));
    assert_eq!(blamed(500), [false, false]);
    // A helper function fills the same variable for unrelated allocations too.
    assert_eq!(blamed(1000), [true, false]);
    let one_of_two = |script: &mut Script| {
        refuse(script, APP, 2, SLOT + 8);
        retried(500)(script);
    };
    assert!(blames_allocation(one_of_two, WILD, |_| {}));
}
