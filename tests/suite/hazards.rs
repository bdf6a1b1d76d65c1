//! Programs that are correct untraced, and that the shim's own work could crash or hang.

use crate::lab::{DRIVER, Lab, SIMULATOR, STATIC_RUNTIME, finish, nvtx_headers, rules_in, skip};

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

#[test]
fn a_child_can_use_the_loader_even_if_the_fork_could_not_wait_for_the_shim() {
    let lab = Lab::with_app("hazards/fork-beside-loader.c", &[&["-rdynamic", "-DUNTIL_FORKED"], DRIVER].concat());
    lab.trace(&["./app"]).assert_clean();
}

#[test]
fn a_child_forked_while_another_thread_sets_a_signal_action_can_set_its_own() {
    Lab::with_app("hazards/fork-beside-sigaction.c", DRIVER).trace(&["./app"]).assert_clean();
}

#[test]
fn an_export_neither_satisfies_a_weak_reference_nor_hides_a_variable() {
    let lab = Lab::with_app("hazards/references.c", &[]);
    lab.build("hazards/references.c", "alone.so", &[&["-shared", "-DLIBRARY"]]);
    lab.build("hazards/references.c", "with-cuda.so", &[&["-shared", "-DLIBRARY", "-Wl,--no-as-needed"], DRIVER]);
    lab.build("hazards/references.c", "linked", &[&["-Wl,--no-as-needed", "./alone.so"]]);
    for (command, code) in [(&["./linked"][..], 0), (&["./app", "./alone.so"], 0), (&["./app", "./with-cuda.so"], 1)] {
        let traced = lab.trace(command);
        assert_eq!((traced.run.code, &traced.report["summary"]["calls"]), (code, &code.into()), "{command:?}");
    }
}

#[test]
#[ignore = "needs NVTX's headers; scripts/test runs it"]
fn the_drivers_own_nvtx_ranges_are_left_out() {
    let lab = Lab::with_app("hazards/driver-ranges.c", DRIVER);
    let (libraries, headers) = (["./libcudadebugger.so.1", "./libcudamine.so"], nvtx_headers());
    for library in libraries {
        lab.build("hazards/driver-ranges.c", library, &[&["-shared", "-DLIBRARY", &headers]]);
    }
    lab.trace(&[&["./app"][..], &libraries].concat()).assert_clean();
    let timeline = lab.json("out.trace.json");
    let ranges = timeline["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == "nvtx");
    assert_eq!(Vec::from_iter(ranges.map(|range| &range["name"])), ["./libcudamine.so"]);
}

#[test]
fn a_program_with_a_sanitizer_is_traced_whatever_its_options() {
    let lab = Lab::new();
    for sanitizer in ["-fsanitize=address", "-fsanitize=thread"] {
        lab.build("hazards/sanitized.c", "app", &[&[sanitizer], DRIVER]);
        if finish(lab.command("./app").env("ASAN_OPTIONS", "detect_leaks=0")).code != 0 {
            skip(&format!("{sanitizer} does not work on this system"));
            continue;
        }
        lab.trace(&["env", "ASAN_OPTIONS=detect_leaks=0", "./app"]).assert_clean();
        assert_eq!(lab.count("cuMemAlloc"), 1);
    }
}
