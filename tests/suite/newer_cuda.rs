//! Programs that use a later CUDA than the table of calls knows, or an earlier one than the checks need.

use crate::lab::{DRIVER, Lab, STATIC_RUNTIME, finish};
use serde_json::{Value, json};

/// What the program prints, and the notices.
fn run(lab: &Lab, is_future_driver: bool, arguments: &[&str]) -> (String, Value) {
    let mut command = lab.run(&[&["./app"], arguments].concat());
    if is_future_driver {
        command.env("SIM_FUTURE", "1");
    }
    let traced = lab.traced(finish(&mut command));
    assert_eq!(traced.run.code, 0, "{}", traced.run.stderr);
    assert_eq!(traced.report["summary"]["complete"], !arguments.contains(&"call"));
    (traced.run.stdout, traced.report["notices"].clone())
}

#[test]
fn newer_functions_give_one_notice_which_says_whether_any_was_called() {
    let lab = Lab::with_app("newer/obtains.c", STATIC_RUNTIME);
    let known = "from after CUDA 13.5, the newest that this cutrace knows";
    for (how, new_version) in [("99000", "cuMemAlloc"), ("dlsym", "cuMemAlloc_v9")] {
        let obtained = format!(
            "the program obtained 2 driver functions {known} (cuFutureSum, {new_version}), but made no such call, so nothing was missed"
        );
        assert_eq!(run(&lab, true, &[how]), (String::new(), json!([obtained])));
        let called = format!(
            "the program called 1 driver function {known} (cuFutureSum); those calls were not traced, so findings may be missing or wrong"
        );
        assert_eq!(run(&lab, true, &[how, "call"]), ("63.75 63.75 ".into(), json!([called])));
    }
}

#[test]
fn a_program_or_a_driver_of_a_known_cuda_gives_no_notice() {
    let lab = Lab::with_app("newer/obtains.c", STATIC_RUNTIME);
    assert_eq!(run(&lab, true, &["13050"]).1, json!([]));
    // Whatever such a driver exports beyond its headers is not new.
    assert_eq!(run(&lab, false, &["dlsym"]).1, json!([]));
}

#[test]
fn a_newer_function_that_is_linked_directly_is_watched_too() {
    for binding in [&[][..], &["-fno-plt", "-Wl,-z,now"]] {
        let lab = Lab::with_app("newer/links.c", &[DRIVER, binding].concat());
        assert!(run(&lab, true, &[]).1[0].as_str().unwrap().contains("obtained 1 driver function"));
        assert!(run(&lab, true, &["call"]).1[0].as_str().unwrap().contains("called 1 driver function"));
        assert_eq!(run(&lab, false, &[]).1, json!([]));
    }
}

#[test]
fn a_launch_on_a_driver_that_cannot_describe_its_arguments_makes_the_run_incomplete() {
    let lab = Lab::with_app("collector/late.c", DRIVER);
    lab.build("hazards/sanitized.c", "no-launch", &[DRIVER]);
    for (version, program, is_complete) in
        [("12030", "./app", false), ("12040", "./app", true), ("12030", "./no-launch", true)]
    {
        let traced = lab.traced(finish(lab.run(&[program, "preload"]).env("SIM_VERSION", version)));
        assert_eq!(traced.report["summary"]["complete"], is_complete, "{version} {program}: {}", traced.run.stderr);
    }
}
