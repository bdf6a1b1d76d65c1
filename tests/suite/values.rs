//! What a run under `--values` reports. Which launch is blamed is tested beside the rule.

use crate::hangs::trace_until;
use crate::lab::{DRIVER, Lab, finish, rules_in};

fn lab() -> Lab {
    Lab::with_app("scans/harm.c", DRIVER)
}

#[test]
fn an_origin_is_printed_while_the_program_runs_and_is_one_finding_for_all_steps() {
    let lab = lab();
    let traced = trace_until(&lab, lab.run(&["--values", "./app", "used"]), "warning[non-finite]", false);
    assert_eq!(rules_in(&traced.report), ["non-finite"]);
    assert_eq!(traced.report["findings"][0]["count"], 50);
    assert_eq!(traced.report["findings"][0]["message"], "kernel `divide` makes 1 NaN in float32[2]");
}

#[test]
fn a_harmless_origin_is_only_counted_and_marked_on_the_timeline() {
    let lab = lab();
    let summary = &lab.trace(&["--values", "./app", "unused"]).assert_clean().report["summary"];
    assert_eq!((&summary["values"]["origins"], &summary["complete"]), (&50.into(), &true.into()));
    finish(&mut lab.cutrace(&["timeline", "out.cutrace", "-o", "marks.json"])).assert_success();
    let timeline = std::fs::read_to_string(lab.path("marks.json")).unwrap();
    assert_eq!(timeline.matches("origin of a NaN or an infinity").count(), 50);
}

#[test]
fn a_failed_assertion_has_the_range_of_its_own_indices() {
    let report = lab().trace(&["--values", "./app", "index"]).report;
    assert_eq!(rules_in(&report), ["kernel-fault"]);
    let fault = &report["findings"][0];
    assert!(fault["notes"].as_array().unwrap().contains(&"it was given int32[2], from 1 to 611".into()), "{fault:#}");
    assert_eq!(fault["label"], "launched here");
}

#[test]
fn a_run_that_saw_no_typed_tensor_is_incomplete() {
    let report = lab().trace(&["--values", "./app", "nothing"]).report;
    assert_eq!(report["summary"]["complete"], false);
    assert_eq!(report["notices"][0], "--values knew the type of no tensor, so it could find no NaN");
}
