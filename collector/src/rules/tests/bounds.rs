//! Past a bound on what the model keeps, a mistake is still found, or else the run says that something went unchecked.

use crate::event::Detail;
use crate::model::Bound;
use crate::model::script::Script;
use crate::rules::Options;

const A: u64 = 0x7000_0000;
const B: u64 = 0x7100_0000;
const FIRST: u64 = 0x100;
const SECOND: u64 = 0x200;

fn bounds(script: &Script) -> Vec<Bound> {
    script.analyze(Options::default()).totals.passed_bounds.into_iter().collect()
}

fn fill(script: &mut Script, chunk: u64, stream: u64) -> &mut Script {
    script.call("cuMemsetD8Async", &[("dst", A + chunk * 8), ("size", 8), ("stream", stream)])
}

fn with_chunks_filled(chunks: u64) -> Script {
    let mut script = Script::new();
    script.non_blocking_stream(FIRST).non_blocking_stream(SECOND).allocate(A, 1 << 20);
    (0..chunks).for_each(|chunk| _ = fill(&mut script, chunk, FIRST));
    script
}

#[test]
fn a_race_with_the_oldest_of_many_uses_is_found() {
    assert_eq!(fill(&mut with_chunks_filled(1000), 0, SECOND).findings(), ["stream-race"]);
    let mut script = with_chunks_filled(1000);
    assert_eq!((fill(&mut script, 1000, SECOND).findings(), bounds(&script)), (vec![], vec![]));
}

#[test]
fn uses_past_the_bound_matter_only_if_another_stream_comes_too_early() {
    let mut script = with_chunks_filled(5000);
    assert_eq!(bounds(&script), []);
    assert_eq!(bounds(fill(&mut script, 0, SECOND)), [Bound::UnfinishedUses]);
    let mut script = with_chunks_filled(5000);
    script.call("cuStreamSynchronize", &[("stream", FIRST)]);
    assert_eq!(bounds(fill(&mut script, 0, SECOND)), []);
}

#[test]
fn too_many_streams_matter_only_if_their_work_is_unfinished() {
    for (waits, expected) in [(true, &[][..]), (false, &[Bound::UnfinishedStreams])] {
        let mut script = with_chunks_filled(0);
        for stream in 0x1000..0x1000 + 300 {
            fill(script.non_blocking_stream(stream), stream, stream);
            if waits {
                script.call("cuStreamSynchronize", &[("stream", stream)]);
            }
        }
        assert_eq!(bounds(&script), expected);
    }
}

#[test]
fn an_array_that_is_cut_off_is_told() {
    for (count, expected) in [(2048, &[][..]), (2049, &[Bound::ArrayElements])] {
        assert_eq!(bounds(Script::new().call("cuMemcpyBatchAsync_v2", &[("count", count)])), expected);
    }
}

#[test]
fn a_table_that_is_cut_off_matters_once_something_has_been_freed() {
    for (pointers, frees, expected) in
        [(4096, true, &[Bound::UploadedPointers][..]), (4096, false, &[]), (100, true, &[])]
    {
        let mut script = Script::new();
        script.allocate(A, 100_000).allocate(B, 64).allocate(B + 512, 64);
        let words = Detail::Uploaded((0..pointers).map(|at| [8 * at, B]).collect(), false);
        script.enter("cuMemcpyHtoD_v2", &[("dst", A), ("src", 0x5000), ("size", 100_000)]).exit(0, &[], vec![words]);
        if frees {
            script.free(B + 512);
        }
        assert_eq!(bounds(script.launch("_Z4walkPPf", 0, &[A])), expected);
    }
}
