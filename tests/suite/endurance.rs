//! Programs that are hard on a tracer.

use crate::lab::{DRIVER, Lab, STATIC_RUNTIME, finish, rules_in};

#[test]
fn ten_thousand_threads_with_small_stacks_are_traced_and_give_their_rings_back() {
    let traced = Lab::with_app("endurance/short-lived-threads.c", DRIVER).trace(&["--no-timeline", "./app"]);
    assert_eq!(traced.assert_clean().report["summary"]["calls"], 10_000);
}

#[test]
fn a_fork_during_a_call_or_beside_one_harms_neither_side() {
    let lab = Lab::with_app("endurance/forks.c", DRIVER);
    let traced = lab.trace(&["--no-timeline", "./app"]).assert_clean();
    assert_eq!((lab.count("cuInit"), lab.count("cuLaunchHostFunc")), (26, 1), "{}", traced.run.stderr);
}

#[test]
fn cuda_can_be_loaded_while_other_threads_map_memory_and_load_libraries() {
    let lab = Lab::with_app("endurance/busy-loader.c", &[]);
    for _ in 0..10 {
        lab.trace(&["--no-timeline", "./app"]).assert_clean();
        assert_eq!(["cudaMalloc", "  cuMemFree"].map(|call| lab.count(call)), [100, 100]);
    }
}

#[test]
fn another_wrapper_of_dlsym_still_sees_lookups() {
    let lab = Lab::with_app("rules/freed-twice.c", STATIC_RUNTIME);
    lab.build("endurance/dlsym-wrapper.c", "wrapper.so", &[&["-shared"]]);
    let traced = lab.traced(finish(lab.run(&["./app"]).env("LD_PRELOAD", lab.path("wrapper.so"))));
    assert_eq!((rules_in(&traced.report), lab.count("  cuMemFree")), (vec!["double-free"], 2));
    assert!(traced.run.stdout.starts_with("seen\n"));
}

#[test]
fn a_program_that_is_killed_at_any_instant_leaves_every_finished_call() {
    let lab = Lab::with_app("endurance/killed-at-random.c", DRIVER);
    for seed in 0..10 {
        let traced = lab.trace(&["--no-timeline", "./app", &seed.to_string()]);
        let finished = u64::from_ne_bytes(std::fs::read(lab.path("count")).unwrap().try_into().unwrap());
        let returned = lab.dump().iter().filter(|call| call.ends_with("returned CUDA_SUCCESS")).count() as u64;
        // The last one may have returned without being counted.
        assert!((finished..=finished + 1).contains(&returned), "seed {seed}: {returned} of {finished}");
        assert_eq!((traced.run.code, &traced.report["summary"]["dropped"]), (128 + libc::SIGKILL, &0.into()));
    }
}

#[test]
fn a_program_that_scribbles_at_random_keeps_its_result_and_gets_a_report() {
    let lab = Lab::with_app("endurance/scribbles-at-random.c", DRIVER);
    for seed in 0..10 {
        let run = lab.trace(&["./app", &seed.to_string()]).run.assert_success();
        assert!(
            !run.stderr.contains("panicked") && lab.json("out.trace.json").is_object(),
            "seed {seed}: {}",
            run.stderr
        );
    }
}
