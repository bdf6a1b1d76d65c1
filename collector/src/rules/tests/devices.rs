//! What a call on one GPU says about the work on another.

use crate::model::script::{CONTEXT, Script};

const A: u64 = 0x7000_0000;
const B: u64 = 0x7100_0000;
const OTHER_CONTEXT: u64 = CONTEXT + 1;

/// Two streams of GPU 0 write one buffer. Between the two, `between` runs on `gpu`, where `B` has been allocated.
fn writes_around(gpu: u64, between: fn(&mut Script, u64) -> &mut Script) -> Vec<String> {
    let fill = |script: &mut Script, stream| {
        _ = script.call("cuMemsetD8Async", &[("dst", A), ("size", 64), ("stream", stream)])
    };
    let context = if gpu == 0 { CONTEXT } else { OTHER_CONTEXT };
    let mut script = Script::new();
    script.call("cuDevicePrimaryCtxRetain", &[("context", OTHER_CONTEXT), ("device", 1)]);
    script.non_blocking_stream(0x100).non_blocking_stream(0x200).allocate(A, 64).context = context;
    script.allocate(B, 64).call("cuMemHostAlloc", &[("pointer", B + 4096), ("size", 64)]).context = CONTEXT;
    fill(&mut script, 0x100);
    script.context = context;
    between(&mut script, gpu).context = CONTEXT;
    fill(&mut script, 0x200);
    script.findings()
}

#[test]
fn a_free_waits_only_for_its_own_gpu() {
    let frees: [fn(&mut Script, u64) -> &mut Script; 2] =
        [|it, _| it.free(B), |it, _| it.call("cuMemFreeHost", &[("pointer", B + 4096)])];
    for free in frees {
        assert_eq!(writes_around(1, free), ["stream-race"]);
        assert_eq!(writes_around(0, free), [""; 0]);
    }
}

#[test]
fn a_reset_of_another_gpu_hides_no_race() {
    assert_eq!(writes_around(1, |it, gpu| it.call("cuDevicePrimaryCtxReset_v2", &[("device", gpu)])), ["stream-race"]);
}
