//! One mistake is shown once.

use crate::lab::{Lab, SHARED_RUNTIME, STATIC_RUNTIME, Traced, finish};

fn lab() -> Lab {
    Lab::with_app("policy/consequences.c", STATIC_RUNTIME)
}

/// Each finding's rule, and the position of its cause.
fn links(traced: &Traced) -> Vec<(&str, Option<u64>)> {
    let findings = traced.report["findings"].as_array().unwrap().iter();
    findings.map(|finding| (finding["rule"].as_str().unwrap(), finding["consequence_of"].as_u64())).collect()
}

#[test]
fn what_follows_from_a_mistake_is_attached_to_it_and_stays_in_the_json() {
    let lab = lab();
    for (case, cause, effect) in
        [("one-object", "use-after-free", "double-free"), ("fault", "host-pointer-argument", "kernel-fault")]
    {
        let traced = lab.trace(&["./app", case]);
        assert_eq!(links(&traced), [(cause, None), (effect, Some(0))]);
        assert_eq!(traced.report["summary"]["errors"], 2);
        let stderr = &traced.run.stderr;
        let starting = |start| stderr.lines().filter(|line| line.starts_with(start)).collect::<Vec<_>>();
        assert!(matches!(starting("error")[..], [title] if title.contains(cause)), "{stderr}");
        assert!(matches!(starting("consequence: ")[..], [title] if title.contains(effect)), "{stderr}");
        assert!(traced.run.last_line().starts_with("cutrace: 1 error, 0 warnings, 1 consequence in "), "{stderr}");

        let alone = lab.trace(&["--allow", cause, "--error-exitcode", "9", "./app", case]);
        assert_eq!((links(&alone), alone.run.code), (vec![(effect, None)], 9));
        assert!(alone.run.stderr.starts_with(&format!("error[{effect}]")), "{}", alone.run.stderr);
    }
}

#[test]
fn unrelated_mistakes_stay_apart() {
    let lab = lab();
    for (case, rules) in [
        ("two-objects", ["use-after-free", "double-free"]),
        ("fault-beside-a-null-pointer", ["host-pointer-argument", "kernel-fault"]),
        ("fault-in-a-later-launch", ["use-after-free", "kernel-fault"]),
    ] {
        let traced = lab.trace(&["--notes", "./app", case]);
        assert_eq!(links(&traced), rules.map(|rule| (rule, None)), "{case}: {}", traced.run.stderr);
        assert!(!traced.run.stderr.contains("consequence:"));
    }
}

#[test]
fn the_link_holds_when_runs_are_merged() {
    let lab = lab();
    for case in ["two-objects", "one-object"] {
        finish(&mut lab.cutrace(&["run", "-o", case, "./app", case])).assert_success();
    }
    let traces = ["two-objects.cutrace", "one-object.cutrace", "one-object.cutrace"];
    let merged = lab.traced(finish(lab.cutrace(&["report", "--json", "report.json"]).args(traces)));
    assert_eq!(Vec::from_iter(links(&merged).iter().map(|(_, cause)| *cause)), [None, None, None, Some(2)]);
}

#[test]
fn a_librarys_expected_failures_are_one_note_and_the_users_own_are_not() {
    let lab = Lab::new();
    lab.build("policy/probes.c", "libcufft.so", &[SHARED_RUNTIME, &["-shared", "-DLIBRARY", "-s"]]);
    lab.build("policy/probes.c", "app", &[&["./libcufft.so"], SHARED_RUNTIME]);
    let report = lab.trace(&["--notes", "./app"]).report;
    let counts = report["findings"].as_array().unwrap().iter().map(|finding| finding["count"].as_u64().unwrap());
    assert_eq!(counts.collect::<Vec<_>>(), [4, 1, 1]);
}

#[test]
fn findings_without_lines_say_once_how_to_get_them_and_have_a_file_in_sarif() {
    let lab = Lab::with_app("policy/three-mistakes.c", STATIC_RUNTIME);
    assert!(!lab.trace(&["./app"]).run.stderr.contains("compile with -g"));
    lab.build("policy/three-mistakes.c", "app", &[STATIC_RUNTIME, &["-g0"]]);
    assert_eq!(lab.trace(&["--sarif", "a.sarif", "./app"]).run.stderr.matches("compile with -g").count(), 1);
    let sarif = lab.json("a.sarif");
    let results = &sarif["runs"][0]["results"];
    for location in [&results[0]["locations"][0], &results[0]["relatedLocations"][0], &results[1]["locations"][0]] {
        assert!(location["physicalLocation"]["artifactLocation"]["uri"].as_str().unwrap().ends_with("app"));
    }
}
