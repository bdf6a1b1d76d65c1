//! `cutrace stats`.

use crate::lab::{Lab, STATIC_RUNTIME, finish, tests_path};
use serde_json::Value;
use std::collections::BTreeSet;

fn rows(table: &Value, columns: [&str; 2]) -> Vec<String> {
    let cell = |value: &Value| value.as_str().map_or(value.to_string(), |text| text.rsplit('/').next().unwrap().into());
    table.as_array().unwrap().iter().map(|row| columns.map(|column| cell(&row[column])).join(" ")).collect()
}

#[test]
fn calls_copies_the_peak_growth_and_waits_are_added_up() {
    let lab = Lab::with_app("timeline/steps.c", STATIC_RUNTIME);
    lab.trace(&["./app"]).assert_clean();
    let text = finish(&mut lab.cutrace(&["stats", "--top", "2", "--json", "stats.json", "out.cutrace"]))
        .assert_success()
        .stdout;
    let stats = lab.json("stats.json");
    assert!(rows(&stats["calls"], ["call", "count"]).contains(&"cudaMemcpy 60".into()));
    assert_eq!(rows(&stats["kernels"], ["name", "launches"]), ["poke 20"]);
    assert_eq!(
        rows(&stats["copies"], ["direction", "bytes"]),
        ["host to device 10000", "device to device 2000", "device to host 200"]
    );
    assert_eq!(rows(&stats["peaks"], ["memory", "bytes"]), ["device 0 56800"]);
    assert_eq!(
        rows(&stats["peaks"][0]["by_stack"], ["holder", "bytes"]),
        ["steps.c:9 50000", "steps.c:6 6000", "steps.c:8 800"]
    );
    assert_eq!(rows(&stats["peaks"][0]["by_library"], ["holder", "bytes"]), ["app 56800"]);
    assert_eq!(rows(&stats["growing"], ["place", "bytes"]), ["steps.c:8 2000"]);
    assert!(rows(&stats["waits"], ["call", "place"]).contains(&"cudaFree steps.c:14".into()));
    assert!(text.contains("Peak device 0 memory of process ") && text.contains("and 1 more; see --top"), "{text}");
}

#[test]
fn recorded_training_has_its_peak_on_python_lines() {
    let lab = Lab::new();
    finish(lab.cutrace(&["stats", "--json", "stats.json"]).arg(tests_path("recorded/frameworks/training.cutrace")))
        .assert_success();
    let largest = rows(&lab.json("stats.json")["peaks"][0]["by_stack"], ["holder", "bytes"]);
    let (pool, others): (Vec<_>, Vec<_>) = largest.iter().partition(|row| row.starts_with("the PyTorch pool "));
    assert!(pool.len() == 1 && others.len() > 1, "{largest:?}");
    assert!(others.iter().all(|row| row.starts_with("frameworks.py:")), "{largest:?}");
}

#[test]
fn a_window_must_be_made_of_times_in_order_and_in_the_run() {
    let lab = Lab::with_app("timeline/steps.c", STATIC_RUNTIME);
    lab.trace(&["./app"]);
    let stats = |flags: &[&str]| finish(lab.cutrace(&["stats", "out.cutrace"]).args(flags));
    let bad: [(&[&str], _); 3] = [
        (&["--from", "soon"], "invalid value 'soon' for '--from <TIME>'"),
        (&["--from", "2", "--to", "200ms"], "--from must come before --to"),
        (&["--from", "1h"], "--from is past the end: the run took "),
    ];
    for (flags, why) in bad {
        let refused = stats(flags);
        assert!(refused.stdout.is_empty() && refused.stderr.contains(why), "{}", refused.stderr);
    }
    let long = stats(&["--to", "1h"]).assert_success();
    assert!(long.stderr.contains("--to is past the end: the run took "), "{}", long.stderr);
    assert_eq!(long.stdout, format!("From 0.000000 s to 3600.000000 s\n\n{}", stats(&[]).stdout));
}

#[test]
fn the_waits_are_the_calls_that_may_block_the_host() {
    let lab = Lab::with_app("timeline/waits.c", STATIC_RUNTIME);
    lab.trace(&["./app"]);
    finish(&mut lab.cutrace(&["stats", "--json", "stats.json", "out.cutrace"])).assert_success();
    let line = |row: &String| row.rsplit(':').next().unwrap().parse().unwrap();
    let found: BTreeSet<u32> = rows(&lab.json("stats.json")["waits"], ["call", "place"]).iter().map(line).collect();
    let source = std::fs::read_to_string(tests_path("programs/timeline/waits.c")).unwrap();
    let marked = (1..).zip(source.lines()).filter(|(_, text)| text.ends_with("// waits")).map(|(number, _)| number);
    assert_eq!(found, marked.collect());
}
