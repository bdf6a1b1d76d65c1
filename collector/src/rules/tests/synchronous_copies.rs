//! The order that copies and memsets have without any event or wait.

use crate::model::script::{CONTEXT, Script};

const A: u64 = 0x7000_0000;
const B: u64 = 0x7100_0000;
const FIRST: u64 = 0x100;
const SECOND: u64 = 0x200;
const NONE: [&str; 0] = [];

fn with_two_streams() -> Script {
    let mut script = Script::new();
    script.non_blocking_stream(FIRST).non_blocking_stream(SECOND);
    script
}

fn fill(script: &mut Script, pointer: u64, stream: u64) -> &mut Script {
    script.call("cuMemsetD8Async", &[("dst", pointer), ("size", 64), ("stream", stream)])
}

#[test]
fn a_copy_into_pinned_memory_has_finished_only_if_its_source_is_on_the_host() {
    for (allocator, expected) in [("cuMemHostAlloc", &NONE[..]), ("cuMemAlloc_v2", &["stream-race"])] {
        let mut script = with_two_streams();
        script.call(allocator, &[("pointer", A), ("size", 64)]).memset(A, 64).call("cuCtxSynchronize", &[]);
        script.call("cuMemHostAlloc", &[("pointer", B), ("size", 64)]);
        script.call("cuMemcpyAsync", &[("dst", B), ("src", A), ("size", 64), ("stream", FIRST)]);
        assert_eq!(fill(&mut script, B, SECOND).findings(), expected);
    }
}

#[test]
fn only_a_peer_copy_without_a_stream_is_ordered_with_all_other_work() {
    const OTHER: u64 = CONTEXT + 1;
    const LATER: u64 = 0x300;
    for (copy, expected) in [("cuMemcpyPeer", &NONE[..]), ("cuMemcpyPeerAsync", &["stream-race"; 2])] {
        let mut script = with_two_streams();
        fill(script.allocate(A, 64), A, FIRST).context = OTHER;
        script.call("cuDevicePrimaryCtxRetain", &[("context", OTHER), ("device", 1)]).allocate(B, 64);
        script.call(copy, &[("dst", B), ("dstContext", OTHER), ("src", A), ("srcContext", CONTEXT), ("size", 64)]);
        assert_eq!(fill(script.non_blocking_stream(LATER), B, LATER).findings(), expected);
    }
}

#[test]
fn work_after_a_peer_copy_can_still_race() {
    let mut script = with_two_streams();
    script.allocate(A, 64).allocate(B, 64).call("cuMemcpyPeer", &[("dst", B), ("src", A), ("size", 64)]);
    assert_eq!(fill(fill(&mut script, A, FIRST), A, SECOND).findings(), ["stream-race"]);
}

fn set_attribute(script: &mut Script, pointer: u64, value: u64) -> &mut Script {
    script.call("cuPointerSetAttribute", &[("attribute", 6), ("pointer", pointer), ("value", value), ("hasValue", 1)])
}

fn memset_then_fill(prepare: impl Fn(&mut Script) -> &mut Script) -> Vec<String> {
    let mut script = with_two_streams();
    fill(prepare(script.allocate(A, 64).allocate(B, 64)).memset(A, 64), A, FIRST).findings()
}

#[test]
fn sync_memops_makes_a_plain_memset_finish() {
    assert_eq!(memset_then_fill(|it| set_attribute(it, A + 8, 1)), NONE);
    assert_eq!(memset_then_fill(|it| it.call("cuCtxSetFlags", &[("flags", 0x80)])), NONE);
    assert_eq!(memset_then_fill(|it| it.call("cuDevicePrimaryCtxSetFlags_v2", &[("flags", 0x81)])), NONE);
    let without_value = [("attribute", 6), ("pointer", A)];
    assert_eq!(memset_then_fill(|it| it.call("cuPointerSetAttribute", &without_value)), NONE);
}

#[test]
fn sync_memops_does_nothing_elsewhere_once_cleared_or_for_a_call_with_a_stream() {
    assert_eq!(memset_then_fill(|it| set_attribute(it, B, 1)), ["stream-race"]);
    assert_eq!(memset_then_fill(|it| set_attribute(set_attribute(it, A, 1), A, 0)), ["stream-race"]);
    let other_device = [("flags", 0x80), ("device", 1)];
    assert_eq!(memset_then_fill(|it| it.call("cuDevicePrimaryCtxSetFlags_v2", &other_device)), ["stream-race"]);
    let mut script = with_two_streams();
    set_attribute(script.allocate(A, 64), A, 1);
    assert_eq!(fill(fill(&mut script, A, FIRST), A, SECOND).findings(), ["stream-race"]);
}

#[test]
fn setting_sync_memops_waits_for_a_pending_memset() {
    let mut script = with_two_streams();
    set_attribute(script.allocate(A, 64).memset(A, 64), A, 1);
    assert_eq!(fill(&mut script, A, FIRST).findings(), NONE);
}

#[test]
fn an_upload_from_pageable_memory_has_not_finished_when_it_returns() {
    let upload_then = |between: fn(&mut Script) -> &mut Script, stream| {
        let mut script = with_two_streams();
        script.allocate(A, 64).allocate(B, 64).call("cuMemcpyHtoD_v2", &[("dst", A), ("src", 0x5000), ("size", 64)]);
        between(&mut script).launch("_Z4readPKf", stream, &[A]).findings()
    };
    assert_eq!(upload_then(|it| it, FIRST), ["stream-race"]);
    assert_eq!(upload_then(|it| it, 0), NONE);
    assert_eq!(upload_then(|it| it.call("cuStreamSynchronize", &[]), FIRST), NONE);
    // The next such upload waits for this one.
    assert_eq!(upload_then(|it| it.call("cuMemcpyHtoD_v2", &[("dst", B), ("src", 0x5000), ("size", 64)]), FIRST), NONE);
}
