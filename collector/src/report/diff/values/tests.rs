//! Tests of which step `diff` blames, on scripted runs whose digests differ.

use super::operation::Operation;
use super::places::{Likeness, Places};
use super::reader;
use super::scripted_runs::{BYTES, Run, SEGMENT, Tensor, diff, diff_with, digest};
use crate::report::Policy;
use crate::report::stacks::Stack;
use crate::rules;
use cutrace_wire::message::Message;
use cutrace_wire::tensor::ElementType;
use cutrace_wire::values::ScannedWork;
use cutrace_wire::values::Usage::{Possible, Read, Unknown, Updated, Written};

const COPY: &str = "_ZN2at6native11copy_kernelEv";

#[test]
fn atomics_are_blamed_and_not_the_steps_that_follow() {
    let program = |noise| {
        move |run: &mut Run| {
            let x = run.upload(1, 10);
            let total = run.sum(2, x, 20 + noise * run.side);
            let logits = run.compute(4, "gemm", total, 30 + noise * run.side);
            run.download(5, logits);
        }
    };
    diff(program(1)).blames(3).says("atomics or a race").says("hash 0000000000000015").says("reaches the host");
    diff(program(0)).has_no_difference().says("values: the same, 5 steps").says(r#""complete":true"#);
}

#[test]
fn a_difference_that_is_never_downloaded_still_shows() {
    diff(|run| {
        let x = run.upload(1, 10);
        run.sum(2, x, 20 + run.side);
    })
    .blames(3)
    .says("stays on the device");
    diff(|run| {
        let x = run.upload(1, 10);
        let noisy = run.compute(2, "fused_dropout", x, 20 + run.side);
        run.compute(3, "gemm", noisy, 30 + run.side);
    })
    .blames(2)
    .says("another seed");
}

#[test]
fn other_data_from_the_host_is_blamed_on_the_upload() {
    diff(|run| {
        let x = run.upload(1, 10 + run.side);
        let y = run.compute(2, "gemm", x, 20 + run.side);
        run.download(3, y);
    })
    .blames(1)
    .says("sent other data");
}

#[test]
fn a_scalar_that_differs_is_named() {
    diff(|run| {
        let y = run.empty(1);
        run.launch_with(1, "_Z4drawPfm", &[y.0, 7 + run.side], &[(y, Unknown, 10 + run.side)]);
        run.download(2, (y, 10 + run.side));
    })
    .blames(1)
    .says("argument 1 is 7 in A and 8 in B");
}

/// Old bytes, which differ between the runs, in a cache, in padding, in a workspace and behind a stale address.
fn with_old_bytes(run: &mut Run, noise: u64) {
    let old = 500 + run.side;
    let (x, cache) = (run.upload(1, 10), run.empty(2));
    run.launch(3, COPY, &[(cache, Written, old), (x.0, Read, 10)]);
    let (out, statistics, workspace) = (run.empty(4), run.empty(4), run.block(4, None));
    let mut given =
        vec![(out, Possible, 20), (statistics, Possible, old), (workspace, Possible, old), (cache, Possible, old)];
    if run.side == 1 {
        given.insert(0, (run.empty(9), Possible, 77));
    }
    run.launch(4, "attention", &given);
    let gradient = run.empty(5);
    let given = [
        (gradient, Possible, 30 + noise),
        (statistics, Possible, old),
        (out, Possible, 20),
        (workspace, Possible, old + 2),
    ];
    run.launch(5, "attention_backward", &given);
    run.download(6, (gradient, 30 + noise));
}

#[test]
fn old_bytes_are_no_difference_and_take_no_blame() {
    diff(|run| with_old_bytes(run, 0)).has_no_difference().says("reached no result");
    diff(|run| with_old_bytes(run, run.side)).blames(5);
}

#[test]
fn what_is_computed_from_old_bytes_counts_only_on_the_host() {
    let program = |is_downloaded| {
        move |run: &mut Run| {
            let mut x = (run.empty(1), 500 + run.side);
            for line in 2..7 {
                x = run.compute(line, "gemm", x, 10 * line + run.side);
            }
            if is_downloaded {
                run.download(7, x);
            }
        }
    };
    diff(program(false)).has_no_difference();
    diff(program(true)).blames(2).says("may never have been written");
}

#[test]
fn a_download_of_a_block_that_was_partly_uploaded_is_left_out_until_all_is() {
    let program = |parts| {
        move |run: &mut Run| {
            let buffer = run.empty(1);
            (0..parts).for_each(|part| run.copy_in(2, buffer, BYTES / 2, 10 * part + run.side));
            run.download(3, (buffer, 10 * (parts - 1) + run.side));
        }
    };
    diff(program(1)).has_no_difference().says("left out: 1 download").says(r#""complete":false"#);
    diff(program(2)).blames(2);
}

#[test]
fn an_operators_own_buffers_may_be_larger_than_it_needs() {
    diff(|run| {
        let (x, old) = (run.upload(1, 10), 500 + run.side);
        let mut buffer = x;
        for pass in 0..5 {
            let next = run.empty(2);
            run.launch(2, "segments", &[(next, Written, old + 2 * pass), (buffer.0, Read, buffer.1)]);
            // Each pass comes from another line inside the operator.
            run.script.with_stack(&[("libcublas.so.13", pass), ("app", 2)]);
            buffer = (next, old + 2 * pass);
        }
        run.compute(2, "gather_segments", buffer, 20);
    })
    .has_no_difference();
}

#[test]
fn a_table_of_addresses_takes_no_blame() {
    // The second is where Linux maps memory on Arm.
    for base in [SEGMENT, 0xfffe_0000_0000] {
        diff(|run| {
            let (table, address) = (run.block(1, Some(ElementType::Int64)), 1000 * (base + (run.side << 20)));
            run.copy_in(1, table, BYTES, address);
            let y = run.compute(2, "batched_gemm", (table, address), 20 + run.side);
            run.download(3, y);
        })
        .blames(2);
    }
}

#[test]
fn threads_and_streams_may_take_their_turns_in_any_order() {
    let program = |noise| {
        move |run: &mut Run| {
            run.late = Some(Vec::new());
            let sums = [10, 20].map(|hash| run.upload(1, hash)).map(|x| run.compute(2, "gemm", x, x.1 + 1));
            let mut late = run.late.take().unwrap();
            late.rotate_left(run.side as usize);
            late.into_iter().for_each(|digests| run.say(digests));
            for worker in [run.side, 1 - run.side] {
                run.script.on(1 + worker as u32).fail("cuEventQuery", &[], 600 * run.side as u32);
                let x = run.upload(3, 100 + worker);
                let y = run.sum(4, x, 200 + 10 * worker + noise * worker * run.side);
                run.download(6, y);
            }
            run.script.on(0);
            sums.into_iter().for_each(|sum| run.download(7, sum));
        }
    };
    diff(program(0)).has_no_difference().says(r#""complete":true"#);
    diff(program(1)).blames(5);
}

#[test]
fn other_kernels_are_paired_by_their_line_and_drift_is_found() {
    let program = |last| {
        move |run: &mut Run| {
            let (x, y) = (run.upload(1, 10), run.empty(2));
            if run.side == 0 {
                run.launch(2, "gemm", &[(y, Written, 5000), (x.0, Read, 10)]);
            } else {
                let workspace = run.block(2, None);
                run.script.enter("cudaLaunchKernel", &[]).with_stack(&[("app", 2)]);
                for (name, given) in [
                    ("split", [(workspace, Unknown, 1), (x.0, Read, 10)]),
                    ("reduce", [(workspace, Read, 1), (y, Written, 5001)]),
                ] {
                    let kernel = run.script.kernel(name, &[]);
                    run.script.enter("cuLaunchKernel", &[]);
                    let digests = run.scan(ScannedWork::Launch, BYTES, &given);
                    run.script.exit(0, &[], vec![kernel]);
                    run.finish(digests);
                }
                run.script.exit(0, &[], Vec::new());
            }
            let z = run.compute(3, "exp", (y, 5000 + run.side), 7000 + last * run.side);
            run.download(4, z);
        }
    };
    diff(program(1))
        .blames(2)
        .says("A ran `gemm`, and B ran `split`, `reduce`")
        .says("no range of a whole result drifts");
    diff(program(1000)).blames(2).says("the ranges first drift apart").says("from -1 to 8");
}

#[test]
fn a_run_with_more_rounds_parts_from_the_other() {
    for longer in [0, 1] {
        diff(|run| {
            let (x, mut hash) = run.upload(1, 10);
            for _ in 0..2 + u64::from(run.side == longer) {
                hash += 1;
                run.launch(2, "relax", &[(x, Updated, hash)]);
            }
            run.download(3, (x, hash));
        })
        .blames(2)
        .says("this call had run 2 times before")
        .says(["runs in A where B has no such step", "runs in B where A has no such step"][longer as usize]);
    }
}

#[test]
fn extra_steps_that_change_nothing_do_not_shift_the_pairs() {
    for longer in [0, 1] {
        diff(|run| {
            let x = run.upload(1, 10);
            if run.side == longer {
                run.compute(3, "gemm", x, 99);
            }
            for round in 1..4 {
                let y = run.compute(2, "norm", x, 100 * round);
                let z = run.compute(3, "gemm", y, 100 * round + 1);
                run.download(4, z);
            }
        })
        .has_no_difference()
        .says("have no partner");
    }
}

#[test]
fn a_step_in_a_graph_is_named_with_its_replay() {
    diff(|run| {
        let (x, y) = (run.upload(1, 10), run.empty(2));
        (run.late, run.is_capturing) = (Some(Vec::new()), true);
        run.launch(2, "reduce", &[(y, Written, 0), (x.0, Read, 0)]);
        (run.late, run.is_capturing) = (None, false);
        let number = run.scans;
        run.script.call("cuStreamEndCapture", &[]);
        for hash in [20, 30 + run.side] {
            run.script.call("cuGraphLaunch", &[]);
            run.say(Message::Digested(number, [digest(hash), digest(10)].into()));
            run.download(3, (y, hash));
        }
    })
    .blames(2)
    .says("in launch 2 of that graph");
}

#[test]
fn replays_are_in_the_order_of_their_launches_whenever_their_digests_come() {
    let mut run = Run::new(0);
    // Each graph has one launch, on the line that is also its handle and its stream's.
    let [first, second] = [16, 24].map(|graph| {
        let (result, fields) = (run.empty(1), [("stream", graph), ("graph", graph), ("exec", graph)]);
        run.script.non_blocking_stream(graph).call("cuStreamBeginCapture_v2", &fields[..1]);
        let digests = run.capture(graph, graph, "advance", &[(result, Written, 0)]);
        run.script.call("cuStreamEndCapture", &fields[..2]);
        run.script.call("cuGraphInstantiateWithFlags", &fields[1..]);
        ([fields[0], fields[2]], digests)
    });
    run.upload(2, 10);
    run.script.enter("cuGraphLaunch", &first.0);
    run.say(first.1.clone());
    run.script.exit(0, &[], Vec::new());
    for (line, (fields, _)) in [(3, &first), (4, &second), (5, &first)] {
        run.upload(line, 10);
        run.script.call("cuGraphLaunch", fields);
    }
    [&second, &first, &first].into_iter().for_each(|(_, digests)| run.say(digests.clone()));

    let ((file, results), (out, operations)) = (run.save(), crossbeam_channel::unbounded());
    reader::read(file.path(), None, Places::new(&results.catalog, Likeness::AllLines), false, out).unwrap();
    let line = |it: Operation| Stack::of(&results.catalog, it.works[0].step.site.stack).frames()[0].offset;
    assert_eq!(Vec::from_iter(operations.into_iter().flatten().map(line)), [2, 16, 3, 16, 4, 24, 5, 16]);
}

#[test]
fn a_replay_keeps_its_order_when_some_digests_come_before_its_launch_returns() {
    let program = |early_side, noise| {
        move |run: &mut Run| {
            let (x, fields) = (run.upload(1, 10), [("stream", 16), ("graph", 16), ("exec", 16)]);
            let (y, z, noise) = (run.empty(2), run.empty(3), noise * run.side);
            run.script.non_blocking_stream(16).call("cuStreamBeginCapture_v2", &fields[..1]);
            let mut late = vec![
                run.capture(2, 16, "reduce", &[(y, Written, 20 + noise), (x.0, Read, x.1)]),
                run.capture(3, 16, "reduce", &[(z, Written, 30 + noise), (y, Read, 20 + noise)]),
            ];
            run.script.call("cuStreamEndCapture", &fields[..2]).call("cuGraphInstantiateWithFlags", &fields[1..]);

            let launched = [fields[0], fields[2]];
            run.script.enter("cudaGraphLaunch", &launched).enter("cuGraphLaunch", &launched);
            if run.side == early_side {
                run.say(late.remove(0));
            }
            run.script.exit(0, &[], Vec::new()).exit(0, &[], Vec::new());
            late.into_iter().for_each(|digests| run.say(digests));
            run.download(4, (z, 30 + noise));
        }
    };
    for early_side in [0, 1] {
        diff(program(early_side, 1)).blames(2);
        diff(program(early_side, 0)).has_no_difference().says("values: the same, 4 steps");
    }
}

#[test]
fn an_operation_that_finds_its_partner_late_is_not_named_as_having_none() {
    diff(|run| {
        let x = run.upload(1, 10);
        let orders = [&[2, 3, 4, 5, 6][..], &[3, 2, 4, 6]];
        for &line in orders[run.side as usize] {
            run.compute(line, "gemm", x, 100 * line);
        }
    })
    .has_no_difference()
    .says("1 operation of A and 0 of B have no partner; the first is in A");
}

#[test]
fn what_was_not_compared_is_not_called_the_same() {
    let plain = diff(|run| {
        if run.side == 0 {
            run.upload(1, 10);
        }
    });
    plain
        .says("not compared, since B has no digests; record both runs with --values")
        .says("calls: the first to differ");
    diff(|run| _ = run.compute(1 + run.side, ["one", "other"][run.side as usize], (Tensor(SEGMENT, None), 1), 10))
        .says("they look like different programs");
    diff(|run| {
        let x = run.upload(1, 10);
        let y = run.empty(2);
        run.launch(2, "zero", &[(y, Written, 0)]);
        if run.side == 1 {
            run.say(Message::DigestsLost);
        }
        run.launch(2, "add", &[(y, Updated, 20), (x.0, Read, 10)]);
        run.script.with_stack(&[("libcublas.so.13", 1), ("app", 2)]);
    })
    .has_no_difference()
    .says("no difference in the 1 step that could be compared")
    .says("B lost digests");
}

#[test]
fn a_program_whose_lines_have_moved_is_paired_by_its_kernels() {
    diff(|run| {
        let shift = 100 * run.side;
        let x = run.upload(shift + 1, 10);
        let total = run.sum(shift + 2, x, 20 + run.side);
        run.download(shift + 4, total);
    })
    .blames(3);
}

#[test]
fn a_difference_that_is_allowed_is_named_and_does_not_count() {
    let policy = Policy { allowed: vec![&rules::FIRST_DIFFERENCE], ..Policy::default() };
    diff_with(&policy, |run| {
        let x = run.upload(1, 10);
        run.sum(2, x, 20 + run.side);
    })
    .has_no_difference()
    .says("only suppressed differences");
}
