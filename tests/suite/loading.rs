//! Each way in which a program can reach CUDA.

use crate::lab::{DRIVER, Lab, SHARED_RUNTIME, SIMULATOR, STATIC_RUNTIME, finish, rules_in};

const DEFINING_CASE: &str = "rules/event-destroyed-after-reset.c";
const PLUGIN: &[&str] = &["-shared"];

/// How often the runtime's allocation, the driver's inside it, and the driver's alone were recorded.
fn allocations(lab: &Lab) -> [usize; 3] {
    ["cudaMalloc(", "  cuMemAlloc(", "cuMemAlloc("].map(|call| lab.count(call))
}

#[test]
fn a_runtime_is_traced_with_its_driver_calls_inside_however_it_is_linked() {
    let variants: [&[&[&str]]; 4] = [
        &[STATIC_RUNTIME],
        &[STATIC_RUNTIME, &["-no-pie"]],
        &[SHARED_RUNTIME],
        &[SHARED_RUNTIME, &["-fno-plt", "-Wl,-z,now"]],
    ];
    for flags in variants {
        let lab = Lab::with_app(DEFINING_CASE, &flags.concat());
        assert_eq!(rules_in(&lab.trace(&["./app"]).report), ["use-after-reset"]);
        assert_eq!(allocations(&lab), [1, 1, 0], "{flags:?}");
    }
}

#[test]
fn a_stripped_static_runtime_is_checked_at_the_driver_layer() {
    let lab = Lab::with_app(DEFINING_CASE, &[STATIC_RUNTIME, &["-s"]].concat());
    let report = lab.trace(&["./app"]).report;
    assert_eq!((rules_in(&report), allocations(&lab)), (vec!["use-after-reset"], [0, 0, 1]));
    let frame = &report["findings"][0]["stack"][0];
    assert!(frame["module"] == "app" && frame["function"].is_null() && frame["offset"].as_u64() > Some(0));
}

#[test]
fn a_stripped_program_gets_its_lines_from_a_separate_debug_file() {
    let lab = Lab::with_app(DEFINING_CASE, SHARED_RUNTIME);
    let split = "objcopy --only-keep-debug app app.debug && objcopy --strip-all --add-gnu-debuglink=app.debug app";
    finish(lab.command("sh").args(["-c", split])).assert_success();
    crate::rules::Case::read(&crate::lab::tests_path("programs").join(DEFINING_CASE))
        .unwrap()
        .assert_located(&lab.trace(&["./app"]).report);
}

#[test]
fn a_linked_driver_is_traced() {
    let lab = Lab::with_app("rules/memory-outlives-last-release.c", DRIVER);
    assert_eq!((rules_in(&lab.trace(&["./app"]).report), allocations(&lab)), (vec!["use-after-reset"], [0, 0, 1]));
}

#[test]
fn a_driver_that_is_loaded_late_unloaded_and_loaded_again_is_traced_through_both_kinds_of_lookup() {
    let lab = Lab::with_app("loading/driver-loaded-late.c", &[]);
    lab.trace(&["./app"]).assert_clean();
    assert_eq!(allocations(&lab), [0, 0, 4]);
}

#[test]
fn a_plugin_reaches_its_own_local_runtime_among_several() {
    let lab = Lab::with_app("loading/plugin-host.c", &[]);
    lab.build("loading/plugin.c", "old.so", &[PLUGIN, &["-l:libcudart.so.12"]]);
    lab.build("loading/plugin.c", "new.so", &[PLUGIN, &["-l:libcudart.so.13"]]);
    assert_eq!(
        lab.trace(&["./app", "./old.so", "./new.so", "./old.so"]).assert_clean().run.stdout,
        "12000\n13000\n12000\n"
    );
    assert_eq!(allocations(&lab), [3, 3, 0]);
}

#[test]
fn a_plugin_keeps_its_runtime_when_the_program_has_another_version() {
    let lab = Lab::with_app("loading/plugin-host.c", &["-Wl,--no-as-needed", "-l:libcudart.so.13"]);
    lab.build("loading/plugin.c", "old.so", &[PLUGIN, &["-l:libcudart.so.12"]]);
    assert_eq!(lab.trace(&["./app", "./old.so"]).assert_clean().run.stdout, "12000\n");
}

#[test]
fn a_librarys_static_runtime_is_hooked_at_start_up_and_left_to_the_driver_layer_when_loaded_late() {
    let lab = Lab::new();
    lab.build("loading/plugin.c", "plugin.so", &[PLUGIN, STATIC_RUNTIME]).build("loading/plugin-host.c", "late", &[]);
    lab.build("loading/plugin-host.c", "linked", &[&["-Wl,--no-as-needed", "./plugin.so"]]);
    lab.trace(&["./linked", "./plugin.so"]).assert_clean();
    assert_eq!(allocations(&lab), [1, 1, 0]);
    lab.trace(&["./late", "./plugin.so"]).assert_clean();
    assert_eq!(allocations(&lab), [0, 0, 1]);
}

#[test]
fn a_static_runtime_is_not_patched_under_running_threads_and_the_report_says_so() {
    let lab = Lab::new();
    lab.build("loading/early-thread.c", "early.so", &[PLUGIN]);
    let report = lab
        .build(DEFINING_CASE, "app", &[STATIC_RUNTIME, &["-Wl,--no-as-needed", "./early.so"]])
        .trace(&["./app"])
        .report;
    assert_eq!((rules_in(&report), allocations(&lab)), (vec!["use-after-reset"], [0, 0, 1]));
    assert!(report["notices"][0].as_str().unwrap().contains("had threads before start-up"));
}

#[test]
fn lookups_behave_as_they_do_untraced() {
    let lab = Lab::with_app("loading/lookups.c", &[&format!("-Wl,-rpath,{}", SIMULATOR.display())]);
    finish(lab.command("./app").env_remove("LD_LIBRARY_PATH")).assert_success();
    lab.traced(finish(lab.run(&["./app"]).env_remove("LD_LIBRARY_PATH"))).assert_clean();
    assert_eq!(allocations(&lab), [2, 2, 0]);
}

#[test]
fn another_preloaded_wrapper_keeps_working() {
    let lab = Lab::with_app("rules/freed-twice.c", SHARED_RUNTIME);
    lab.build("loading/wrapper.c", "wrapper.so", &[PLUGIN]);
    let traced = lab.traced(finish(lab.run(&["./app"]).env("LD_PRELOAD", lab.path("wrapper.so"))));
    assert_eq!((traced.run.stdout.as_str(), rules_in(&traced.report)), ("wrapped 4096\n", vec!["double-free"]));
    assert_eq!(allocations(&lab), [1, 1, 0]);
}

#[test]
fn only_a_framework_gets_the_drivers_own_queries_and_only_while_their_answers_do_not_matter() {
    let lab = Lab::with_app("loading/asks-the-driver.c", &[]);
    std::fs::copy(lab.path("app"), lab.path("libtorch_cuda.so")).unwrap();
    let libraries = |arguments: &[&str]| finish(&mut lab.run(arguments)).stdout;
    assert_eq!(libraries(&["./libtorch_cuda.so"]), "libcuda.so.1 libcutrace.so libcutrace.so");
    for arguments in [&["./app"][..], &["--all-calls", "./libtorch_cuda.so"], &["--guard", "./libtorch_cuda.so"]] {
        assert_eq!(libraries(arguments), "libcutrace.so libcutrace.so libcutrace.so", "{arguments:?}");
    }
}
