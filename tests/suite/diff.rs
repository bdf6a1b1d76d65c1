//! `cutrace diff` of runs under `--values`. The comparison's own tests have the cases that need a framework or a race.

use crate::lab::{DRIVER, Finished, Lab, finish};

/// Compares a run of the program with 4 and 3 as its numbers, and one with `numbers`.
fn diff(lab: &Lab, numbers: [&str; 2], flags: &[&str]) -> Finished {
    for (name, [uploaded, factor]) in [("a", ["4", "3"]), ("b", numbers)] {
        finish(&mut lab.cutrace(&["run", "--values", "-o", name, "./app", uploaded, factor])).assert_success();
    }
    finish(&mut lab.cutrace(&[&["diff", "--json", "diff.json", "a.cutrace", "b.cutrace"], flags].concat()))
}

fn lab() -> Lab {
    Lab::with_app("diff/factor-from-the-host.c", DRIVER)
}

#[test]
fn two_runs_that_compute_the_same_have_no_difference() {
    let lab = lab();
    let stdout = diff(&lab, ["4", "3"], &[]).assert_success().stdout;
    assert!(stdout.ends_with("values: the same, 6 steps\n"), "{stdout}");
    let json = lab.json("diff.json");
    assert!(json["findings"] == serde_json::json!([]) && json["complete"] == true, "{json:#}");
}

#[test]
fn the_first_difference_is_located_with_its_cause() {
    let lab = lab();
    for (numbers, line, cause) in
        [(["5", "3"], 9, "sent other data"), (["4", "5"], 10, "argument 2 is 3.0 in A and 5.0 in B")]
    {
        let run = diff(&lab, numbers, &[]);
        assert!(
            run.code == 1 && run.stdout.contains("warning[first-difference]") && run.stdout.contains(cause),
            "{}",
            run.stdout
        );
        let finding = &lab.json("diff.json")["findings"][0];
        assert_eq!(
            [&finding["stack"][0]["line"], &finding["related"][0]["stack"][0]["line"]],
            [line, 12],
            "{finding:#}"
        );
    }
}

#[test]
fn a_suppressed_difference_does_not_fail() {
    let lab = lab();
    std::fs::write(
        lab.path("known.toml"),
        "[[suppress]]\nrule = \"first-difference\"\nfunction = \"main\"\nreason = \"known\"\n",
    )
    .unwrap();
    let stdout = diff(&lab, ["4", "5"], &["--suppressions", "known.toml"]).assert_success().stdout;
    assert!(stdout.contains("values: only suppressed differences"), "{stdout}");
}
