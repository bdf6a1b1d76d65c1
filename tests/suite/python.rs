//! Python's frames, on `python3` and on each version that `scripts/setup` has installed.

use crate::lab::{Lab, Traced, emulators_host_build, finish, python_home, rules_in, tests_path};
use serde_json::Value;
use std::path::{Path, PathBuf};

fn interpreters() -> impl Iterator<Item = PathBuf> {
    // The emulator gets no 3.15, whose frames are laid out as those of 3.14.
    let newest = if emulators_host_build().is_some() { 14 } else { 15 };
    (10..=newest).map(|minor| python_home(&format!("python3.{minor}")).join("bin/python3")).chain(["python3".into()])
}

fn trace(lab: &Lab, flags: &[&str], python: &Path, program: &str) -> Traced {
    let (mut command, folder) = (lab.run(flags), tests_path("programs/python"));
    command.arg(python).arg("-B").arg(folder.join(program));
    lab.traced(finish(command.env("PYTHONPATH", folder.join("site-packages"))))
}

/// Python's frames in the test's own files, and `C` for each run of native frames between them.
fn outline(place: &Value) -> String {
    let frames = place["stack"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|frame| !frame["file"].as_str().is_some_and(|file| file.ends_with("threading.py")));
    let mut names: Vec<String> = frames
        .map(|frame| match frame["function"].as_str() {
            Some(function) if frame["module"] == "<python>" => {
                format!("{}:{}", function.rsplit('.').next().unwrap(), frame["line"])
            }
            _ => "C".into(),
        })
        .collect();
    names.dedup();
    names.join(" ")
}

#[test]
#[ignore = "needs several versions of Python; scripts/test runs it"]
fn findings_and_memory_point_at_the_users_own_python_line() {
    let lab = Lab::new();
    for python in interpreters() {
        let traced = trace(&lab, &[], &python, "frees_twice.py");
        assert_eq!(rules_in(&traced.report), ["double-free"], "{python:?}");
        assert_eq!(traced.report["notices"], serde_json::json!([]), "{python:?}");
        let finding = &traced.report["findings"][0];
        // Before 3.11 every call of a Python function went through C, and before 3.12 every generator did.
        let outline = outline(finding).replace("free:15 C", "free:15").replace("steps:20 C", "steps:20");
        assert_eq!(outline, "C free:15 libère:14 C steps:20 work:25 C", "{python:?}");
        assert!(
            traced.run.stderr.contains("frees_twice.py:14:9\n")
                && traced.run.stderr.contains("self.pointer = wrapper.allocate(4096)"),
            "{}",
            traced.run.stderr
        );

        finish(&mut lab.cutrace(&["stats", "--json", "stats.json", "out.cutrace"])).assert_success();
        let stats = lab.json("stats.json");
        let holders = stats["peaks"][0]["by_stack"].as_array().unwrap().iter();
        let line = |share: &Value| {
            share["holder"].as_str().unwrap().split(" < ").next().unwrap().rsplit('/').next().unwrap().to_owned()
        };
        let holders: Vec<_> = holders.map(|share| format!("{} {}", share["bytes"], line(share))).collect();
        assert_eq!(holders, ["4096 frees_twice.py:11", "3000 frees_twice.py:24"], "{python:?}");
    }
}

#[test]
#[ignore = "needs a free-threaded Python; scripts/test runs it"]
fn a_python_whose_frames_cannot_be_read_is_still_checked_and_gets_a_notice() {
    let lab = Lab::new();
    let traced = trace(&lab, &[], &python_home("python3.14t").join("bin/python3"), "frees_twice.py");
    assert_eq!(rules_in(&traced.report), ["double-free"]);
    assert_eq!(outline(&traced.report["findings"][0]), "C");
    assert!(traced.report["notices"][0].as_str().unwrap().contains("has no Python lines in its stacks"));
    assert_ne!(traced.report["summary"]["complete"], false);
}

#[test]
#[ignore = "needs several versions of Python; scripts/test runs it"]
fn a_specialized_call_of_a_class_adds_no_frame() {
    let lab = Lab::new();
    for python in interpreters() {
        let traced = trace(&lab, &["--no-timeline"], &python, "warm_class.py");
        assert_eq!(
            outline(&traced.report["findings"][0]).replace(" C", ""),
            "C free:15 __init__:11 work:16 <module>:19"
        );
    }
}

#[test]
#[ignore = "needs several versions of Python; scripts/test runs it"]
fn code_at_the_address_of_freed_code_has_its_own_lines() {
    let lab = Lab::new();
    for python in interpreters() {
        let traced = trace(&lab, &["--no-timeline"], &python, "generated.py");
        let frames = outline(&traced.report["findings"][0]).replace(" C", "");
        assert_eq!(frames, "C free:15 drop:50 <module>:11", "{python:?}");
    }
}

#[test]
#[ignore = "needs several versions of Python; scripts/test runs it"]
fn a_finding_quotes_the_lines_of_notebook_cells_and_the_trace_has_no_others() {
    let lab = Lab::new();
    for python in interpreters() {
        let traced = trace(&lab, &["--no-timeline"], &python, "cells.py");
        let saved = finish(&mut lab.cutrace(&["report", "out.cutrace"])).stdout;
        for line in ["4 |     wrapper.free(block)  # é", "1 | block = wrapper.allocate(64)", "2 | wrapper.free(block)"]
        {
            assert!(traced.run.stderr.contains(line) && saved.contains(line), "{python:?}: {saved}");
        }
        let last = &traced.report["findings"][1];
        let lines = [last, &last["related"][0], &last["related"][1]].map(|place| outline(place).replace(" C", ""));
        let mut lines = lines.map(|frames| frames.split(' ').nth(2).unwrap().to_owned());
        lines.sort();
        assert_eq!(
            (traced.run.code, lines.join(" ").as_str()),
            (0, "<module>:1 <module>:10 <module>:11"),
            "{python:?}"
        );
        assert!(!saved.contains("secret") && traced.report.to_string().contains(r#""source":"drop(block)""#));
    }
}
