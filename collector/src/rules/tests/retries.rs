//! Which later allocation makes a refused one a note.

use crate::event::{Event, ProcessId};
use crate::model::script::Script;

const SLOT: u64 = 0x5000;
const OTHER_SLOT: u64 = 0x5008;
/// The frame of a wrapper that every allocation goes through.
const TEMPLATE: u64 = 100;

fn after_refusal(allocator: &str, slot: u64, size: u64, line: u64) -> Vec<String> {
    let mut script = Script::new();
    script.fail("cuMemAlloc_v2", &[("&pointer", SLOT), ("size", 1000)], 2).with_stack(&[("app", TEMPLATE), ("app", 1)]);
    script.call(allocator, &[("&pointer", slot), ("size", size), ("pointer", 0x7000_0000)]);
    script.with_stack(&[("app", TEMPLATE), ("app", line), ("app", 9)]).findings()
}

#[test]
fn the_same_variable_or_less_from_the_same_line_is_a_retry() {
    assert_eq!(after_refusal("cuMemAlloc_v2", OTHER_SLOT, 500, 1), ["note:api-error"]);
    assert_eq!(after_refusal("cuMemAlloc_v2", SLOT, 500, 2), ["note:api-error"]);
    assert_eq!(after_refusal("cuMemAlloc_v2", SLOT, 1000, 2), ["note:api-error"]);
    assert_eq!(after_refusal("cuMemAllocManaged", SLOT, 1000, 2), ["note:api-error"]);
}

#[test]
fn an_allocation_whose_result_goes_elsewhere_is_no_retry() {
    for (size, line) in [(500, 2), (1000, 2), (2000, 2), (1000, 1)] {
        assert_eq!(after_refusal("cuMemAlloc_v2", OTHER_SLOT, size, line), ["api-error"], "{size} from line {line}");
    }
    assert_eq!(after_refusal("cuMemHostAlloc", OTHER_SLOT, 1000, 2), ["api-error"]);
}

/// A helper function fails, and then succeeds with its variable at `slot`.
fn through_helper(is_noticed: bool, slot: u64) -> Script {
    let mut script = Script::new();
    let frames = |caller| [("app", TEMPLATE), ("app", 1), ("app", caller)];
    script.fail("cuMemAlloc_v2", &[("&pointer", SLOT), ("size", 1000)], 2).with_stack(&frames(8));
    if is_noticed {
        script.fail("cudaGetLastError", &[], 2);
    }
    script
        .call("cuMemAlloc_v2", &[("&pointer", slot), ("size", 1000), ("pointer", 0x7000_0000)])
        .with_stack(&frames(9));
    script
}

#[test]
fn a_null_pointer_shows_that_what_looked_like_a_retry_was_none() {
    assert_eq!(through_helper(false, SLOT).findings(), ["note:api-error"]);
    let clear_null = |mut script: Script| script.fail("cuMemsetD8_v2", &[("size", 8)], 1).findings();
    assert_eq!(clear_null(through_helper(false, SLOT)), ["api-error", "api-error"]);
    assert_eq!(clear_null(through_helper(true, SLOT)), ["note:api-error", "api-error"]);
    let mut script = through_helper(false, SLOT);
    script.launch("_Z4fillPf", 0, &[0]).fail("cuCtxSynchronize", &[], 700);
    assert_eq!(script.findings(), ["api-error", "kernel-fault"]);
}

#[test]
fn one_fault_blames_one_refusal_however_often_it_is_reported() {
    let mut script = through_helper(false, SLOT);
    script.fail("cuMemAlloc_v2", &[("&pointer", OTHER_SLOT), ("size", 1000)], 2);
    script.call("cuMemAlloc_v2", &[("&pointer", OTHER_SLOT), ("size", 1000), ("pointer", 0x7100_0000)]);
    script.launch("_Z4fillPf", 0, &[0]).fail("cuCtxSynchronize", &[], 700);
    script.events.push(Event::CoreDump(ProcessId(0), Box::default()));
    assert_eq!(script.findings(), ["note:api-error", "api-error", "kernel-fault"]);
}

#[test]
fn a_line_that_has_read_its_error_may_retry_into_another_variable() {
    assert_eq!(through_helper(true, OTHER_SLOT).findings(), ["note:api-error"]);
    assert_eq!(through_helper(false, OTHER_SLOT).findings(), ["api-error"]);
}

#[test]
fn a_framework_may_recover_with_a_smaller_allocation_by_another_path() {
    let mut script = Script::new();
    script
        .fail("cuMemAlloc_v2", &[("&pointer", SLOT), ("size", 1000)], 2)
        .with_stack(&[("libpool.so", 1), ("libpool.so", 2)]);
    script.allocate(0x7000_0000, 500).with_stack(&[("libpool.so", 1), ("libpool.so", 3)]);
    assert_eq!(script.findings(), ["note:api-error"]);
}
