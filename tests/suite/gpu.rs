//! `--gpu`, on a simulated CUPTI and on a recording of the real one.

use crate::lab::{Lab, SIMULATOR, STATIC_RUNTIME, Traced, finish, tests_path};
use crate::perfetto::{ARROWS, PROBLEMS, query};
use crate::timeline::both_formats;

fn timed(lab: &Lab, arguments: &[&str]) -> Traced {
    lab.traced(finish(lab.run(&["--gpu", "./app"]).args(arguments).env("CUDA_HOME", SIMULATOR.join("toolkit"))))
}

#[test]
#[ignore = "needs Perfetto; scripts/test runs it"]
fn each_piece_of_work_has_its_real_times_and_an_arrow_from_its_call() {
    let lab = Lab::with_app("timeline/timed.c", STATIC_RUNTIME);
    timed(&lab, &[]).assert_clean();
    for (timeline, _) in both_formats(&lab, &[]) {
        let work = "select category || ' ' || dur || ' ' || substr(t.name, 1, 13) from slice s join thread_track k on s.track_id = k.id
            join thread t using (utid) where t.name glob 'GPU*' order by ts";
        let [problems, work, arrows] = query(&lab.path(timeline), [PROBLEMS, work, ARROWS]);
        assert_eq!(problems, [""; 0]);
        let kernel = "kernel 5000 GPU 0: stream";
        assert_eq!(work, ["memset 5000 GPU 0: stream", kernel, kernel, kernel, "kernel 5000 GPU 0: defaul"]);
        assert_eq!(arrows, [&["cuMemsetD8Async > cudaMemsetAsync"][..], &["cuLaunchKernel > poke"; 4]].concat());
    }
}

#[test]
fn a_program_that_starts_its_own_profiler_gets_cupti() {
    let lab = Lab::with_app("timeline/timed.c", STATIC_RUNTIME);
    let traced = timed(&lab, &[SIMULATOR.join("toolkit/extras/CUPTI/lib64/libcupti.so.13").to_str().unwrap()]);
    assert_eq!((traced.run.code, &traced.report["summary"]["launches"]), (0, &4.into()));
    assert!(traced.report["notices"][0].as_str().unwrap().starts_with("another profiler took CUPTI"));
    finish(&mut lab.cutrace(&["stats", "--json", "stats.json", "out.cutrace"])).assert_success();
    let kernel = &lab.json("stats.json")["kernels"][0];
    assert_eq!((&kernel["launches"], &kernel["runs"], &kernel["gpu_ns"]), (&4.into(), &3.into(), &15_000.into()));
}

#[test]
fn without_cupti_tracing_goes_on_and_says_so() {
    // The simulator's CUPTI, and any that this machine has, is too new for this driver.
    let lab = Lab::with_app("timeline/timed.c", STATIC_RUNTIME);
    let traced = lab.traced(finish(lab.run(&["--gpu", "./app"]).env("SIM_OLD", "1")));
    assert_eq!((traced.run.code, &traced.report["summary"]["launches"]), (0, &4.into()));
    assert!(traced.report["notices"][0].as_str().unwrap().starts_with("--gpu could not do its work"));
}

#[test]
#[ignore = "needs Perfetto; scripts/test runs it"]
fn recorded_training_has_one_slice_and_one_arrow_for_every_launch() {
    let lab = Lab::new();
    std::fs::copy(tests_path("recorded/frameworks/training.cutrace"), lab.path("out.cutrace")).unwrap();
    finish(&mut lab.cutrace(&["report", "--json", "report.json", "out.cutrace"])).assert_success();
    let launches = lab.json("report.json")["summary"]["launches"].to_string();
    let slices = "select cast(count(*) as text) from slice where category = 'kernel'";
    let arrows = "select cast(count(distinct slice_out) as text) from flow join slice o on slice_out = o.id join slice i on slice_in = i.id
        where i.category = 'kernel' and o.name glob 'cuLaunch*'";
    for (timeline, _) in both_formats(&lab, &[]) {
        assert_eq!(query(&lab.path(timeline), [PROBLEMS, slices, arrows]).concat(), [launches.as_str(); 2]);
    }
}
