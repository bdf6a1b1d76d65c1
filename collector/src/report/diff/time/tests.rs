//! Tests of `diff --time`, on scripted runs of a model with one change at a time.

use super::TimeComparison;
use crate::event::Time;
use crate::report::repeated_step::repeated_step;
use crate::report::timed_script::{MS, TimedScript, US};

const GPU: &[&str] = &["gpu"];

/// Twelve layers of unequal size, all on lines 10 to 13.
#[derive(Clone, Copy)]
struct Model {
    options: &'static [&'static str],
    steps: u64,
    seed: u64,
    /// In percent.
    gpu_time: u64,
    host_time: Time,
    /// What an edit has added to each line's number.
    moved_by: u32,
    product: fn(layer: u64) -> (&'static str, u64),
    /// It comes before line 13.
    extra: fn(&mut TimedScript, step: u64, layer: u64),
}

const MODEL: Model = Model {
    options: GPU,
    steps: 20,
    seed: 1,
    gpu_time: 100,
    host_time: 20 * US,
    moved_by: 0,
    product: |_| ("gemm", 100),
    extra: |_, _, _| {},
};

impl Model {
    fn run(self) -> TimedScript {
        let mut script = TimedScript::new(self.options);
        script.noise = (3, self.seed);
        let launch = |script: &mut TimedScript, line: u32, name, time: Time| {
            script.compute(self.host_time).launch(line + self.moved_by, name, time * self.gpu_time / 100);
        };
        (0..100).for_each(|_| launch(&mut script, 2, "initialize", 20 * US));
        for step in 0..self.steps {
            launch(&mut script, 5, "embedding", 30 * US);
            for layer in 0..12 {
                let (product, percent) = (self.product)(layer);
                launch(&mut script, 10, "norm", 12 * US);
                launch(&mut script, 11, product, (200 + 40 * layer) * US * percent / 100);
                // Something else on the machine holds up a few launches.
                let is_disturbed = (step * 12 + layer + self.seed * 5).is_multiple_of(17);
                launch(&mut script, 12, "gelu", if is_disturbed { MS } else { 25 * US });
                (self.extra)(&mut script, step, layer);
                launch(&mut script, 13, "add", 3 * US);
            }
            launch(&mut script, 20, "loss", 15 * US);
            script.wait(21 + self.moved_by);
        }
        script
    }
}

fn compare_runs(scripts: [TimedScript; 2]) -> TimeComparison {
    let [(first, before), (second, after)] = scripts.map(TimedScript::save);
    TimeComparison::new([first.path(), second.path()], &[before, after]).unwrap()
}

fn compare(before: Model, after: Model) -> TimeComparison {
    compare_runs([before.run(), Model { seed: before.seed + 1, ..after }.run()])
}

#[track_caller]
fn assert_slower(comparison: &TimeComparison, wanted: &[(&str, u32, &str)]) {
    let found = comparison.slower.iter().map(|row| (row.kind.into(), row.place.stack.lead().unwrap().line.unwrap()));
    let text = comparison.render();
    assert_eq!(Vec::<(&str, u32)>::from_iter(found), Vec::from_iter(wanted.iter().map(|it| (it.0, it.1))), "{text}");
    assert!(wanted.iter().all(|(.., words)| text.contains(words)), "{text}");
    assert_eq!(comparison.differs, !wanted.is_empty(), "{text}");
}

#[test]
fn two_runs_of_one_program_show_nothing() {
    for seed in 0..12 {
        let comparison = compare(Model { seed, ..MODEL }, Model { gpu_time: 103, host_time: 27 * US, ..MODEL });
        assert_slower(&comparison, &[]);
        assert!(comparison.complete && comparison.render().ends_with("nothing became slower in B\n"));
    }
}

#[test]
fn one_layer_that_is_a_tenth_slower_is_named_though_the_source_has_moved_and_the_run_is_longer() {
    let slower = Model { product: |layer| ("gemm", if layer == 6 { 110 } else { 100 }), ..MODEL };
    for changed in [slower, Model { moved_by: 1, ..slower }, Model { steps: 60, ..slower }] {
        let comparison = compare(Model { steps: changed.steps / 2 + 10, ..MODEL }, changed);
        assert_slower(&comparison, &[("slower-kernel", 11 + changed.moved_by, "in launch 7 of every 12")]);
        let in_each_step = comparison.slower[0].extra_seconds / changed.steps as f64;
        assert!((35e-6..53e-6).contains(&in_each_step), "{in_each_step}");
    }
}

#[test]
fn a_run_with_fewer_steps_is_not_blamed_for_its_start_up() {
    assert_slower(&compare(Model { steps: 60, ..MODEL }, MODEL), &[]);
}

#[test]
fn what_became_faster_is_not_named() {
    assert_slower(&compare(MODEL, Model { product: |_| ("better_gemm", 70), ..MODEL }), &[]);
    assert_slower(
        &compare(Model { extra: |script, _, _| _ = script.launch(30, "cast", 9 * US).wait(30), ..MODEL }, MODEL),
        &[],
    );
}

#[test]
fn another_kernel_is_named_only_if_it_is_slower() {
    assert_slower(&compare(MODEL, Model { product: |_| ("twin_gemm", 101), ..MODEL }), &[]);
    let fallback = Model { product: |layer| if layer == 0 { ("plain_gemm", 130) } else { ("gemm", 100) }, ..MODEL };
    assert_slower(&compare(MODEL, fallback), &[("other-kernels", 11, "where `gemm` took")]);
}

#[test]
fn fewer_launches_of_a_slower_kernel_are_other_kernels() {
    let split = Model { extra: |script, _, _| _ = script.launch(30, "a", 9 * US).launch(30, "b", 9 * US), ..MODEL };
    let fused = Model { extra: |script, _, _| _ = script.launch(30, "fused", 40 * US), ..MODEL };
    assert_slower(&compare(split, fused), &[("other-kernels", 30, "other work, with `fused`")]);
}

#[test]
fn new_launches_and_waits_are_named_with_or_without_gpu_times() {
    for options in [GPU, &[]] {
        let model = Model { options, ..MODEL };
        let casts = Model {
            extra: |script, _, layer| {
                (0..2 * u64::from(layer == 3)).for_each(|_| _ = script.launch(30, "cast", 9 * US))
            },
            ..model
        };
        assert_slower(
            &compare(model, casts),
            &[("more-launches", 30, "40 launches instead of none, among them `cast`")],
        );
        let reads = Model { extra: |script, _, _| _ = script.read_value(30), ..model };
        let comparison = compare(model, reads);
        assert_slower(&comparison, &[("new-waits", 30, "240 waits for the GPU instead of none")]);
        assert_eq!(comparison.complete, options == GPU);
    }
}

#[test]
fn one_more_launch_in_each_step_counts_and_as_many_by_chance_do_not() {
    let with = |extra| Model { extra, ..MODEL };
    let once = with(|script, _, _| _ = script.launch(30, "cast", 40 * US));
    let twice =
        with(|script, _, layer| (0..1 + u64::from(layer == 3)).for_each(|_| _ = script.launch(30, "cast", 40 * US)));
    assert_slower(&compare(once, twice), &[("more-launches", 30, "260 launches instead of 240")]);
    let by_chance = with(|script, step, layer| {
        (0..1 + u64::from((step * 12 + layer) % 11 == 0)).for_each(|_| _ = script.launch(30, "cast", 40 * US));
    });
    assert_slower(&compare(once, by_chance), &[]);
}

#[test]
fn the_hosts_own_slowdown_is_named_at_the_next_call() {
    let slow = Model { extra: |script, _, layer| _ = script.compute(if layer == 2 { 100 * US } else { 0 }), ..MODEL };
    assert_slower(&compare(MODEL, slow), &[("slower-host", 13, "in call 3 of every 12")]);
}

#[test]
fn a_kernel_in_a_graph_is_named_at_its_launch() {
    let replays = |percent: u64, seed| {
        let mut script = TimedScript::new(GPU);
        script.noise = (3, seed);
        let nodes = Vec::from_iter((0..200).map(|at| ("gemm", if at == 150 { percent * 4 * US } else { 100 * US })));
        (0..20).for_each(|_| _ = script.launch_graph(10, &nodes));
        script
    };
    assert_slower(
        &compare_runs([replays(100, 1), replays(112, 2)]),
        &[("slower-kernel", 10, "launch 151 of every 200")],
    );
}

#[test]
fn a_slower_gpu_blames_no_line() {
    let comparison = compare(MODEL, Model { gpu_time: 130, ..MODEL });
    let text = comparison.render();
    assert!(
        comparison.slower.is_empty() && comparison.differs && text.contains("most kernels take 30% longer"),
        "{text}"
    );
}

#[test]
fn a_collective_and_a_tuner_may_take_any_time() {
    let waits_longer = |percent| Model { extra: percent, ..MODEL };
    let before = waits_longer(|script, _, _| _ = script.launch(30, "ncclDevKernel_AllReduce", 50 * US));
    let mut after =
        Model { seed: 2, ..waits_longer(|script, _, _| _ = script.launch(30, "ncclDevKernel_AllReduce", 500 * US)) }
            .run();
    after.inside = Some(("/v/site-packages/triton/runtime/autotuner.py", "_bench", 9));
    (0..500).for_each(|_| _ = after.launch(11, "gemm", 300 * US));
    assert_slower(&compare_runs([before.run(), after]), &[]);
}

#[test]
fn runs_that_cannot_be_compared_say_why() {
    let mut other = TimedScript::new(GPU);
    other.file = "other.py";
    (0..50).for_each(|_| _ = other.launch(10, "stencil", 9 * US));
    let (mut short, checked) = (TimedScript::new(GPU), Model { options: &["kernels"], ..MODEL }.run());
    short.launch(10, "norm", 9 * US);
    for (script, why) in
        [(other, "too few lines in common"), (short, "B is too short"), (checked, "--kernels changes the times of B")]
    {
        let comparison = compare_runs([MODEL.run(), script]);
        let text = comparison.render();
        assert!(
            !comparison.complete && text.contains(why) && text.ends_with("the times were not compared\n"),
            "{text}"
        );
    }
}

#[test]
fn a_slower_kernel_in_a_real_backward_pass_is_named_by_its_line_and_its_operator() {
    let (first, before) = repeated_step(10, |_, _| {});
    let (second, after) = repeated_step(15, |name, time| {
        time.end += if name.contains("fmha_cutlassB") { (time.end - time.start) / 8 } else { 0 };
    });
    let comparison = TimeComparison::new([first.path(), second.path()], &[before, after]).unwrap();
    assert_slower(&comparison, &[("slower-kernel", 16, "in aten::_scaled_dot_product_efficient_attention_backward")]);
}
