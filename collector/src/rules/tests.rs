//! Verdicts that the test programs cannot provoke at will. The rest are in `tests/programs`.

mod blocks;
mod bounds;
mod devices;
mod exports;
mod graphs;
mod kernel_arguments;
mod kernel_reports;
mod libraries;
mod nvtx_regions;
mod out_of_memory;
mod retries;
mod suspects;
mod synchronous_copies;
mod values;

use super::{Finding, Options};
use crate::model::script::Script;

const A: u64 = 0x7000_0000;

fn labels(finding: &Finding) -> Vec<String> {
    finding.related.iter().map(|related| related.label.to_string()).collect()
}

/// The words of each note, without the source lines in it.
fn notes(finding: &Finding) -> Vec<String> {
    finding.notes.iter().map(|note| note.clauses.iter().map(|clause| clause.words.as_str()).collect()).collect()
}

#[test]
fn expected_answers_are_notes() {
    let mut script = Script::new();
    script.fail("cuEventQuery", &[], 600).fail("cuCtxEnablePeerAccess", &[], 704).fail("cuPointerGetAttribute", &[], 1);
    assert_eq!(script.findings(), ["note:api-error"; 3]);
}

#[test]
fn a_missing_driver_is_one_finding() {
    let mut script = Script::new();
    script.fail("cudaMalloc", &[], 35).fail("cudaGetLastError", &[], 35).fail("cudaMemcpy", &[], 35);
    assert_eq!(script.findings(), ["api-error"]);
}

#[test]
fn an_error_that_no_recorded_call_returned_is_reported_where_it_is_read() {
    assert_eq!(Script::new().fail("cudaGetLastError", &[], 98).findings(), ["api-error"]);
}

#[test]
fn a_context_that_is_still_current_after_its_reset_is_explained() {
    let mut script = Script::new();
    script.call("cuDevicePrimaryCtxReset_v2", &[]).fail("cuMemAlloc_v2", &[("size", 1)], 709);
    assert_eq!(script.findings(), ["use-after-reset"]);
}

#[test]
fn several_calls_after_one_reset_are_one_finding_and_no_leak() {
    let mut script = Script::new();
    script.allocate(A, 100).allocate(A + 512, 100).call("cuDevicePrimaryCtxReset_v2", &[]).free(A).free(A + 512);
    let results = script.analyze(Options { leak_check: true });
    let [finding] = results.findings.in_order()[..] else { panic!("not one finding") };
    assert_eq!((finding.count, finding.related.last().unwrap().label.to_string()), (2, "and again here".into()));
}

#[test]
fn unused_memory_from_a_destroyed_stream_may_be_freed_anywhere() {
    let freed_elsewhere = |is_destroyed| {
        let mut script = Script::new();
        script.non_blocking_stream(0x100).call("cuMemAllocAsync", &[("pointer", A), ("size", 8), ("stream", 0x100)]);
        if is_destroyed {
            script.call("cuStreamDestroy_v2", &[("stream", 0x100)]);
        }
        script.call("cuMemFreeAsync", &[("pointer", A)]).findings()
    };
    assert_eq!(freed_elsewhere(true), ["note:unordered-free"]);
    assert_eq!(freed_elsewhere(false), ["unordered-free"]);
}

#[test]
fn a_pointer_that_cuda_takes_though_the_trace_never_saw_it_is_no_invalid_free() {
    assert!(Script::new().free(A).findings().is_empty());
}
