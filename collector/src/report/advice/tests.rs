//! Tests of the advice. Most run a wasteful program and its fix, and compare the gain with what the advice said.

use super::{Advice, Adviser, JudgedProcess, Waste};
use crate::analysis::{Results, replay};
use crate::event::{Event, ProcessId, Time};
use crate::model::{Change, Observer, ProcessView};
use crate::report::repeated_step::repeated_step;
use crate::report::timed_script::{MS, PAGEABLE, PINNED, TimedScript, US};
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

impl Observer for Adviser<'_> {
    fn observe(&mut self, _: Time, change: &Change, view: ProcessView<'_>) {
        self.follow(change, view);
    }
}

const GPU: &[&str] = &["gpu"];
const DEFAULT: &[&str] = &[];

fn looped(options: &[&str], steps: u64, step: impl Fn(&mut TimedScript, u64)) -> TimedScript {
    let mut script = TimedScript::new(options);
    script.noise = (5, 1);
    (0..steps).for_each(|number| step(&mut script, number));
    script
}

fn judged(path: &Path, run: &Results, window: Range<Time>) -> Vec<JudgedProcess> {
    let mut adviser = Adviser::new(run, window);
    replay(path, None, &mut adviser, |_| false).unwrap();
    adviser.processes
}

/// With the time that the run took.
fn advice_within(scripts: Vec<TimedScript>, window: Range<Time>) -> (Advice, Time) {
    let (mut processes, mut duration) = (Vec::new(), 0);
    for (file, run) in scripts.into_iter().map(TimedScript::save) {
        processes.extend(judged(file.path(), &run, window.clone()));
        duration = run.totals.duration;
    }
    (Advice::new(processes), duration)
}

fn advice(script: TimedScript) -> Advice {
    advice_within(vec![script], 0..Time::MAX).0
}

fn rows(advice: &Advice) -> Vec<(&'static str, u32)> {
    advice.rows.iter().map(|row| (row.waste.rule().id, row.place.stack.lead().unwrap().line.unwrap())).collect()
}

/// The advice names the line, the fix gains about what the advice said, and then the advice is gone.
#[track_caller]
fn assert_advised(
    wanted: (&str, u32),
    runs: &[&[&str]],
    steps: u64,
    step: impl Fn(&mut TimedScript, u64, bool),
) -> Advice {
    let check = |options: &&[&str]| {
        let [(faulty, slow), (fixed, fast)] = [false, true].map(|is_fixed| {
            advice_within(vec![looped(options, steps, |script, number| step(script, number, is_fixed))], 0..Time::MAX)
        });
        let of_rule = Vec::from_iter(rows(&faulty).into_iter().filter(|(rule, _)| *rule == wanted.0));
        assert_eq!(of_rule, [wanted], "{options:?}: {}", faulty.render(10));
        let said = faulty.rows.iter().find(|row| row.waste.rule().id == wanted.0).unwrap().lost;
        assert!((said / 2..=said * 2).contains(&(slow - fast)), "{options:?}: said {said}, gained {}", slow - fast);
        assert!(rows(&fixed).iter().all(|(rule, _)| *rule != wanted.0), "{options:?}: {}", fixed.render(10));
        faulty
    };
    runs.iter().map(check).collect::<Vec<_>>().remove(0)
}

#[track_caller]
fn assert_no_advice(script: TimedScript, why: &str) {
    let advice = advice(script);
    assert!(advice.rows.is_empty() && advice.notes[0].contains(why), "{}", advice.render(10));
}

const NO_WASTE: &str = "no line wastes 5%";

#[test]
fn reading_each_small_result_is_a_needless_wait_and_nothing_else() {
    let found = assert_advised(("needless-wait", 11), &[GPU, DEFAULT], 8000, |script, _, is_fixed| {
        script.launch(10, "norm", 3 * US);
        if !is_fixed {
            script.read_value(11);
        }
    });
    assert_eq!((found.rows.len(), found.rows[0].count), (1, 7998));
}

#[test]
fn a_wait_before_the_hosts_own_work_costs_what_could_have_overlapped() {
    for (on_host, on_gpu) in [(800 * US, 5 * MS), (5 * MS, 800 * US)] {
        assert_advised(("needless-wait", 12), &[GPU, DEFAULT], 60, |script, _, is_fixed| {
            script.compute(on_host).launch(11, "step", on_gpu);
            if !is_fixed {
                script.read_value(12);
            }
        });
    }
}

#[test]
fn polling_until_the_work_is_done_is_a_wait() {
    assert_advised(("needless-wait", 12), &[GPU, DEFAULT], 100, |script, _, is_fixed| {
        script.compute(800 * US).launch(11, "step", 2 * MS);
        if !is_fixed {
            script.poll(12);
        }
    });
}

#[test]
fn a_small_transformers_step_on_a_real_gpu_is_launch_bound() {
    let (file, run) = repeated_step(30, |_, _| {});
    let found = Advice::new(judged(file.path(), &run, 0..Time::MAX));
    let text = found.render(10);
    let launches = Vec::from_iter(found.rows.iter().filter(|row| row.waste == Waste::LaunchBound));
    let lines = BTreeSet::from_iter(launches.iter().map(|row| row.place.stack.lead().unwrap().line.unwrap()));
    assert_eq!(lines, [15, 16].into(), "the forward and the backward pass: {text}");
    assert!(launches.iter().all(|row| row.help.contains("torch.compile") && row.place.context().is_none()), "{text}");
    assert!(text.contains("GPU 0 was busy for 2% "), "{text}");
}

#[test]
fn a_wait_that_leaves_the_gpu_busy_is_no_waste() {
    for options in [GPU, DEFAULT] {
        assert_no_advice(
            looped(options, 50, |script, _| _ = script.launch(10, "step", 9 * MS).read_value(11)),
            NO_WASTE,
        );
    }
}

#[test]
fn a_thread_that_launches_nothing_may_wait_and_copy() {
    let script = looped(GPU, 300, |script, _| {
        script.launch(10, "step", 300 * US).thread = 1;
        script.wait(20).upload(21, PAGEABLE, 4 << 20).thread = 0;
    });
    assert_no_advice(script, NO_WASTE);
}

#[test]
fn a_large_upload_from_pageable_memory_is_named_with_or_without_its_wait() {
    for waits in [false, true] {
        let found = assert_advised(("pageable-copy", 10), &[GPU, DEFAULT], 100, |script, _, is_fixed| {
            script.upload(10, if is_fixed { PINNED } else { PAGEABLE }, 32 << 20);
            if waits && !is_fixed {
                script.wait(10);
            }
            script.launch(11, "product", 150 * US);
        });
        assert_eq!(found.rows.len(), 1);
    }
}

#[test]
fn a_pageable_copy_that_only_waits_for_a_long_kernel_is_no_waste_and_neither_is_a_small_one() {
    for (options, bytes, kernel) in [(GPU, 1 << 20, 9 * MS), (DEFAULT, 1 << 20, 9 * MS), (GPU, 256, 30 * US)] {
        let step = |script: &mut TimedScript, _| _ = script.upload(10, PAGEABLE, bytes).launch(11, "step", kernel);
        assert_no_advice(looped(options, 200 * MS / kernel, step), NO_WASTE);
    }
}

#[test]
fn a_buffer_for_each_step_is_churn_at_the_line_that_allocates() {
    let found = assert_advised(("allocation-churn", 10), &[GPU, DEFAULT], 500, |script, number, is_fixed| {
        if !is_fixed || number == 0 {
            script.allocate(10, 1);
        }
        script.launch(11, "step", 100 * US);
        if !is_fixed {
            script.free(12, 1);
        }
    });
    assert_eq!(found.rows.len(), 1);
}

#[test]
fn emptying_a_pools_cache_is_churn_at_the_line_that_empties_it() {
    assert_advised(("allocation-churn", 14), &[GPU, DEFAULT], 300, |script, number, is_fixed| {
        for slot in 1..3 {
            if !is_fixed || number == 0 {
                script.grow_pool(10 + slot as u32, slot);
            }
            script.launch(10 + slot as u32, "step", 100 * US);
        }
        if !is_fixed {
            script.free(14, 1).free(14, 2);
        }
    });
}

#[test]
fn a_stream_ordered_pool_is_churn_only_if_it_keeps_giving_its_memory_back() {
    assert_advised(("allocation-churn", 10), &[GPU], 8000, |script, _, is_fixed| {
        let buffer = [("pointer", 0x7100_0000_0000)];
        script.call(10, "cuMemAllocAsync", &[buffer[0], ("size", 4096)], if is_fixed { 3 * US } else { 100 * US });
        script.launch(11, "step", 2 * US).call(12, "cuMemFreeAsync", &buffer, 3 * US);
    });
}

#[test]
fn a_wait_that_finds_its_work_finished_is_no_waste() {
    let found =
        advice(looped(GPU, 8000, |it, _| _ = it.launch(10, "step", 2 * US).call(11, "cuCtxSynchronize", &[], 2 * US)));
    assert_eq!(rows(&found), [("launch-bound", 10)]);
}

#[test]
fn memory_that_only_grows_is_no_churn() {
    assert_no_advice(
        looped(GPU, 1000, |script, at| _ = script.allocate(10, at + 1).launch(11, "step", 20 * US)),
        NO_WASTE,
    );
}

#[test]
fn short_kernels_are_launch_bound_until_a_graph_has_them() {
    let found = assert_advised(("launch-bound", 10), &[GPU], 300, |script, _, is_fixed| {
        if is_fixed {
            script.launch_graph(20, &[("add", 2 * US); 50]);
        } else {
            (0..50).for_each(|_| _ = script.launch(10, "add", 2 * US));
        }
    });
    let use_of_gpu = found.devices[0].busy_ns as f64 / found.devices[0].steady_ns as f64;
    assert!((0.15..0.19).contains(&use_of_gpu), "{use_of_gpu}");
}

#[test]
fn short_kernels_behind_a_long_one_are_not_launch_bound() {
    let step = |script: &mut TimedScript, _| {
        script.launch(10, "product", 3 * MS);
        (0..50).for_each(|_| _ = script.launch(11, "add", 2 * US));
    };
    let found = advice(looped(GPU, 100, step));
    assert!(
        found.rows.is_empty() && found.devices[0].busy_ns > found.devices[0].steady_ns * 97 / 100,
        "{}",
        found.render(9)
    );
}

#[test]
fn lines_that_each_cost_little_count_towards_their_caller_or_else_together() {
    for (callers, line) in [(vec![7, 3], 7), (vec![], 20)] {
        let found = advice(looped(GPU, 300, |script, _| {
            script.callers.clone_from(&callers);
            script.compute(3 * US);
            (20..60).for_each(|line| _ = script.launch(line, "add", 2 * US));
        }));
        assert_eq!((rows(&found), found.rows[0].lines), (vec![("launch-bound", line)], 40));
    }
}

#[test]
fn a_slow_loader_is_named_by_the_calls_around_it() {
    let found = assert_advised(("idle-device", 11), &[GPU, DEFAULT], 40, |script, _, is_fixed| {
        script.compute(if is_fixed { 50 * US } else { 8 * MS }).upload(11, PINNED, 1 << 20);
        script.launch(12, "step", 3 * MS).wait(13);
    });
    assert_eq!(found.rows[0].after.as_ref().unwrap().stack.lead().unwrap().line, Some(13));
}

#[test]
fn a_gap_is_seen_though_another_thread_uploads_in_it() {
    let found = advice(looped(GPU, 40, |script, _| {
        script.compute(8 * MS).thread = 1;
        script.upload(20, PINNED, 1 << 20).thread = 0;
        script.launch(12, "step", MS);
    }));
    assert_eq!(rows(&found), [("idle-device", 12)]);
}

#[test]
fn a_gap_that_the_gpu_works_through_is_no_waste_and_without_gpu_times_may_be_one() {
    assert_no_advice(looped(GPU, 40, |script, _| _ = script.compute(8 * MS).launch(12, "step", 9 * MS)), NO_WASTE);
    let unknown = advice(looped(DEFAULT, 40, |script, _| _ = script.compute(8 * MS).launch(12, "step", MS)));
    assert!(unknown.rows.is_empty() && unknown.notes[2].contains("Record with --gpu"), "{:?}", unknown.notes);
}

#[test]
fn start_up_a_single_stall_and_the_end_draw_no_advice() {
    let mut script = TimedScript::new(GPU);
    (0..3000).for_each(|_| _ = script.launch(2, "initialize", 2 * US));
    (0..100).for_each(|slot| _ = script.compute(5 * MS).allocate(3, slot + 1).upload(3, PAGEABLE, 32 << 20).wait(3));
    script.inside = Some(("/v/site-packages/triton/runtime/autotuner.py", "Autotuner._bench", 9));
    (0..100).for_each(|_| _ = script.compute(20 * MS).launch(10, "step", 10 * US).wait(10));
    script.inside = None;
    for step in 0..60 {
        script.compute(if step == 30 { 2000 * MS } else { 0 }).launch(10, "step", 5 * MS).read_value(11);
    }
    (0..100).for_each(|slot| _ = script.compute(5 * MS).free(20, slot + 1));
    assert_no_advice(script, NO_WASTE);
}

#[test]
fn a_run_that_cannot_be_judged_says_why() {
    let wasteful =
        |options, steps| looped(options, steps, |script, _| _ = script.compute(MS).launch(10, "a", MS).wait(11));
    assert!(!advice(wasteful(GPU, 100)).rows.is_empty());
    assert_no_advice(TimedScript::new(GPU), "too short");
    assert_no_advice(wasteful(GPU, 30), "too short");
    assert_no_advice(wasteful(&["values"], 100), "--values changes where the time goes");
    assert_no_advice(
        looped(GPU, 200, |script, at| _ = script.compute(MS).launch(at as u32, "a", MS).wait(11)),
        "too uneven",
    );
    let mut lossy = wasteful(GPU, 100);
    lossy.push(Event::Loss(ProcessId(0), 5));
    assert_no_advice(lossy, "records were lost");
}

#[test]
fn a_window_has_its_own_advice() {
    let script = || {
        looped(GPU, 400, |script, number| {
            script.compute(if number < 200 { 0 } else { 4 * MS }).launch(10, "step", 2 * MS).wait(11);
        })
    };
    let (early, late) =
        (advice_within(vec![script()], 0..850 * MS).0, advice_within(vec![script()], 950 * MS..Time::MAX).0);
    assert_eq!((rows(&early), rows(&late)), (vec![], vec![("idle-device", 10), ("needless-wait", 11)]));
}

#[test]
fn processes_side_by_side_lose_their_time_once() {
    let rank = |gap| looped(GPU, 50, |script, _| _ = script.compute(gap).launch(10, "step", 10 * US));
    let (alone, both) = (advice(rank(6 * MS)), advice_within(vec![rank(4 * MS), rank(6 * MS)], 0..Time::MAX).0);
    assert_eq!((both.rows.len(), both.rows[0].lost, both.rows[0].processes.len()), (1, alone.rows[0].lost, 2));
}

#[test]
fn times_are_paired_in_a_run_that_is_longer_than_the_queue() {
    let found = advice(looped(GPU, 140_000, |script, _| _ = script.launch(10, "add", 2 * US)));
    assert_eq!((rows(&found), found.rows[0].count, found.notes.len()), (vec![("launch-bound", 10)], 139_999, 0));
}
