//! Programs that are correct untraced, and that the shim's own work could crash or hang.

use crate::lab::{DRIVER, Lab, SIMULATOR, STATIC_RUNTIME, finish, rules_in};

#[test]
fn under_gpu_a_signal_handler_can_end_the_process_inside_malloc_and_the_times_are_kept() {
    let lab = Lab::with_app("hazards/exit-in-signal-handler.c", STATIC_RUNTIME);
    lab.traced(finish(lab.run(&["--gpu", "./app"]).env("CUDA_HOME", SIMULATOR.join("toolkit")))).assert_clean();
    finish(&mut lab.cutrace(&["stats", "--json", "stats.json", "out.cutrace"])).assert_success();
    let kernel = &lab.json("stats.json")["kernels"][0];
    assert_eq!((&kernel["launches"], &kernel["runs"]), (&2.into(), &2.into()));
}

#[test]
fn a_struct_that_was_readable_in_one_call_and_is_unmapped_in_the_next_is_not_read() {
    let lab = Lab::with_app("hazards/unmapped-argument.c", DRIVER);
    let traced = lab.trace(&["./app"]);
    assert_eq!(traced.run.stdout, "survived\n", "{}", traced.run.stderr);
    assert!(!rules_in(&traced.report).is_empty());
    assert_eq!(lab.count("cuMemcpy2D"), 2);
}

#[test]
fn the_environment_stays_as_the_system_laid_it_out() {
    let lab = Lab::with_app("hazards/environment-layout.c", DRIVER);
    lab.trace(&["./app"]).assert_clean();
    let script = lab.trace(&["bash", "-c", "export A=1; unset B; ./app; echo $?"]).assert_clean();
    assert_eq!(script.run.stdout, "0\n");
}

#[test]
fn a_child_forked_while_the_shim_lists_modules_can_use_the_loader() {
    let lab = Lab::with_app("hazards/fork-beside-loader.c", &[&["-rdynamic"], DRIVER].concat());
    lab.trace(&["./app"]).assert_clean();
}
