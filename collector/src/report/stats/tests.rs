//! Tests of the memory tables, on scripted runs with a pool.

use super::{Stats, WHOLE_RUN};
use crate::event::Time;
use crate::report::pool_script::{PoolScript, SEGMENT};
use std::ops::Range;

fn stats(run: &PoolScript, window: Range<Time>) -> Stats {
    let (file, results) = run.save();
    Stats::gather(&[(file.path(), &results)], window).unwrap()
}

fn lines(stats: &Stats) -> Vec<(&str, u64, u64)> {
    stats.pools[0].by_line.iter().map(|line| (line.holder.as_str(), line.bytes, line.blocks)).collect()
}

/// Allocated and then reserved, each at its peak and at the end.
fn levels(stats: &Stats) -> [(u64, u64); 2] {
    [&stats.pools[0].allocated, &stats.pools[0].reserved].map(|level| (level.peak_bytes, level.end_bytes))
}

fn growing(run: &PoolScript, window: Range<Time>) -> Vec<String> {
    stats(run, window).growing.into_iter().map(|growth| growth.place).collect()
}

/// Line 1 makes weights, and line 2 each step's activations. `extra` comes after the backward pass.
fn train(steps: u64, mut extra: impl FnMut(&mut PoolScript, u64)) -> PoolScript {
    let mut run = PoolScript::with_segment();
    let weights = [0; 6].map(|_| run.tensor(512, &[1]));
    for step in 0..steps {
        let activations = [0; 6].map(|_| run.tensor(if step == 0 { 65536 } else { 4096 }, &[2]));
        run.work();
        let gradient = run.tensor(512, &[]);
        activations.into_iter().chain([gradient]).for_each(|address| run.release(address));
        extra(&mut run, step);
        run.work();
    }
    weights.into_iter().for_each(|address| run.release(address));
    run
}

#[test]
fn each_line_holds_its_tensors_once_and_the_pool_holds_the_segments() {
    let mut run = PoolScript::new();
    run.script.allocate(SEGMENT, 8192).allocate(0x1000, 100).allocate(0x2000, 50).free(0x2000);
    let early = run.tensor(512, &[7]);
    run.release(early);
    let live = [run.tensor(1024, &[3, 10]), run.tensor(1024, &[3, 11]), run.tensor(512, &[4]), run.tensor(1024, &[])];
    run.release(live[3]);
    run.work();
    live[..3].iter().for_each(|address| run.release(*address));
    run.script.free(SEGMENT);

    let stats = stats(&run, WHOLE_RUN);
    let backward = "the backward pass after train.py:4";
    assert_eq!(lines(&stats), [("train.py:3", 2048, 2), (backward, 1024, 1), ("train.py:4", 512, 1)]);
    assert_eq!(levels(&stats), [(3584, 2560), (8192, 8192)]);
    let holders = &stats.peaks[0].by_stack;
    assert_eq!(holders.iter().map(|share| share.bytes).collect::<Vec<_>>(), [8192, 100, 50]);
    assert_eq!((stats.peaks[0].bytes, holders[0].holder.as_str()), (8342, "the PyTorch pool"));
    assert_eq!(stats.calls.iter().map(|calls| calls.count).sum::<u64>(), 7);
}

#[test]
fn an_expandable_segment_reserves_what_is_mapped_and_no_line_holds_a_failed_expansion() {
    let mut run = PoolScript::new();
    run.script.call("cuMemAddressReserve", &[("pointer", SEGMENT), ("size", 1 << 30)]);
    for page in 0..3 {
        run.script.call("cuMemCreate", &[("handle", page + 1), ("size", 4096)]);
        run.script.call("cuMemMap", &[("pointer", SEGMENT + page * 4096), ("size", 4096), ("handle", page + 1)]);
    }
    run.tensor(10240, &[5]);
    run.script.call("cuMemCreate", &[("handle", 8), ("size", 8192)]).with_stack(&[("libc10_cuda.so", 1)]);
    run.script.call("cuMemCreate", &[("handle", 9), ("size", 4096)]).with_stack(&[("app", 1)]);
    let stats = stats(&run, WHOLE_RUN);
    assert_eq!(levels(&stats), [(10240, 10240), (12288, 12288)]);
    let holders: Vec<_> =
        stats.peaks[0].by_stack.iter().map(|share| share.holder.split(" (").next().unwrap()).collect();
    assert_eq!(holders, ["the PyTorch pool", "the PyTorch pool, which got no tensor out of it", "app+0x1"]);
}

#[test]
fn a_steady_loop_does_not_grow_however_short_it_is() {
    for steps in 1..20 {
        assert_eq!(growing(&train(steps, |_, _| {}), WHOLE_RUN), [""; 0], "{steps} steps");
    }
}

#[test]
fn what_each_step_keeps_grows_even_behind_its_lines_temporaries() {
    for steps in [8, 20, 200] {
        let run = train(steps, |run, _| _ = run.tensor(512, &[2]));
        assert_eq!(growing(&run, WHOLE_RUN), ["train.py:2"], "{steps} steps");
    }
}

/// Line 3 replaces one tensor in each step.
fn replacing(size: impl Fn(u64) -> u64) -> PoolScript {
    let mut last = None;
    train(64, |run, step| {
        let new = run.tensor(512 * size(step), &[3]);
        last.replace(new).into_iter().for_each(|old| run.release(old));
    })
}

#[test]
fn one_tensor_that_gets_ever_larger_grows_and_batches_of_any_length_do_not() {
    assert_eq!(growing(&replacing(|step| step + 1), WHOLE_RUN), ["train.py:3"]);
    assert_eq!(growing(&replacing(|step| 1 + step % 5 * step), WHOLE_RUN), [""; 0]);
}

#[test]
fn a_cache_grows_only_in_the_window_in_which_it_fills() {
    let mut full_at = 0;
    let run = train(100, |run, step| {
        if step < 60 {
            run.tensor(512, &[3]);
            full_at = run.now();
        }
    });
    assert_eq!(growing(&run, WHOLE_RUN), [""; 0]);
    assert_eq!(growing(&run, 0..full_at), ["train.py:3"]);
    assert_eq!(growing(&run, full_at..Time::MAX), [""; 0]);
}

#[test]
fn a_window_has_its_own_calls_and_peak_with_what_was_live_at_its_start() {
    let mut run = PoolScript::with_segment();
    let (kept, spike) = (run.tensor(1024, &[1]), run.tensor(65536, &[2]));
    run.work();
    run.release(spike);
    let from = run.now();
    run.work();
    let quiet_until = run.now();
    let brief = run.tensor(512, &[3]);
    run.work();
    run.release(brief);
    let to = run.now();
    run.tensor(131072, &[4]);
    run.work();
    run.release(kept);

    let middle = stats(&run, from..to);
    assert_eq!(lines(&middle), [("train.py:1", 1024, 1), ("train.py:3", 512, 1)]);
    assert_eq!(levels(&middle), [(1536, 1024), (1 << 30, 1 << 30)]);
    let quiet = stats(&run, from..quiet_until);
    assert_eq!((lines(&quiet), quiet.pools[0].allocated.peak_ns), (vec![("train.py:1", 1024, 1)], from));
    let launches = [0..from, from..to, to..Time::MAX].map(|window| stats(&run, window).kernels[0].all.launches);
    assert_eq!(launches, [1, 2, 1]);
}

#[test]
fn the_times_of_a_later_trace_count_from_the_start_of_the_earliest() {
    const DELAY: Time = 5_000_000_000;
    let [(early_file, early), (late_file, mut late)] = [0; 2].map(|_| train(2, |_, _| {}).save());
    late.catalog.session.start_unix_ns += DELAY;
    let stats = Stats::gather(&[(early_file.path(), &early), (late_file.path(), &late)], WHOLE_RUN).unwrap();
    let times = |at: usize| {
        let pool = &stats.pools[at];
        [stats.peaks[at].time_ns, pool.allocated.peak_ns, pool.reserved.peak_ns, pool.end_ns]
    };
    assert_eq!(times(1), times(0).map(|time| time + DELAY));
}
