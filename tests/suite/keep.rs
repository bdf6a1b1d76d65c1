//! `--keep`.

use crate::lab::{DRIVER, Lab, STATIC_RUNTIME, finish, rules_in};
use crate::running::{spawn, start};
use serde_json::{Value, json};
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Child;
use std::time::Duration;

const SIZE: u64 = 1_000_000;
/// Its whole trace takes more than ten times the size.
const LAUNCHES: &str = "40000";

fn lab() -> Lab {
    Lab::with_app("keep/long-run.c", STATIC_RUNTIME)
}

/// A rename between the two looks can only make this smaller.
fn bytes_on_disk(lab: &Lab) -> u64 {
    ["out.cutrace", "out.cutrace.next"].map(|name| lab.path(name).metadata().map_or(0, |it| it.len())).iter().sum()
}

fn report(lab: &Lab, flags: &[&str]) -> Value {
    finish(lab.cutrace(&["report", "--json", "again.json", "out.cutrace"]).args(flags)).assert_success();
    lab.json("again.json")
}

/// Checks the size until `is_over`, and returns how often the trace has been replaced.
fn watch(lab: &Lab, child: &mut Child, is_over: impl Fn(usize) -> bool) -> usize {
    let (mut rotations, mut latest) = (0, 0);
    while child.try_wait().unwrap().is_none() && !is_over(rotations) {
        let (bytes, trace_bytes) = (bytes_on_disk(lab), lab.path("out.cutrace").metadata().map_or(0, |it| it.len()));
        assert!(bytes <= SIZE, "{bytes}");
        rotations += usize::from(trace_bytes < std::mem::replace(&mut latest, trace_bytes));
        std::thread::sleep(Duration::from_millis(2));
    }
    rotations
}

#[test]
fn a_run_of_many_times_the_size_keeps_its_findings_and_the_places_of_old_objects() {
    let lab = lab();
    fs::File::create(lab.path("out.cutrace")).unwrap().set_permissions(Permissions::from_mode(0o640)).unwrap();
    let mut child = spawn(&mut lab.run(&["--keep", "1MB", "./app", LAUNCHES]));
    watch(&lab, &mut child, |_| false);
    let live = lab.traced(child.wait_with_output().unwrap().into()).report;
    assert_eq!(lab.outputs(), ["out.cutrace", "report.json"]);
    assert!(!lab.path("out.cutrace.next").exists());
    assert_eq!(lab.path("out.cutrace").metadata().unwrap().mode() & 0o777, 0o640);

    let mut saved = report(&lab, &[]);
    let notice = saved["notices"].as_array_mut().unwrap().pop().unwrap();
    assert!(notice.as_str().unwrap().starts_with("--keep has left the calls from"), "{notice}");
    assert_eq!(saved, live);
    assert_eq!(rules_in(&saved), ["invalid-free", "double-free"]);
    let allocated = &saved["findings"][1]["related"][0];
    assert!(allocated["call"] == "cudaMalloc" && allocated["stack"].to_string().contains(r#""line":9"#), "{allocated}");

    let stats = finish(&mut lab.cutrace(&["stats", "--json", "stats.json", "out.cutrace"])).assert_success();
    let (kept, figures) = (stats.stderr.contains("--keep has left the calls from"), lab.json("stats.json"));
    assert!(kept && figures["kept"][0]["from_ns"].as_u64() > allocated["time_ns"].as_u64(), "{stats:?}");
    assert!(figures["kernels"][0]["launches"].as_u64().unwrap() * 10 < LAUNCHES.parse().unwrap(), "{figures}");
    assert_eq!(figures["peaks"][0]["bytes"], 12345 + 4, "what was alive before the kept part counts");
    let timeline = finish(&mut lab.cutrace(&["timeline", "--timeline-limit", "100kB", "out.cutrace"])).assert_success();
    assert!(
        timeline.stderr.contains("--keep has left")
            && lab.json("out.trace.json").to_string().contains("kept part begins")
    );
    let leaks = report(&lab, &["--leak-check", "--allow", "invalid-free"]);
    assert_eq!((rules_in(&leaks), &leaks["summary"]["complete"]), (vec!["double-free", "leak", "leak"], &json!(true)));
}

#[test]
fn a_collector_that_is_killed_leaves_a_trace_that_opens_and_has_the_early_finding() {
    let lab = lab();
    let mut child = spawn(&mut lab.run(&["--keep", "1MB", "./app", "0"]));
    assert_eq!(watch(&lab, &mut child, |rotations| rotations == 2), 2);
    let traced = fs::read_to_string(format!("/proc/{0}/task/{0}/children", child.id())).unwrap();
    child.kill().unwrap();
    finish(lab.command("sh").args(["-c", &format!("kill -KILL {traced}")]));
    child.wait().unwrap();
    assert!(bytes_on_disk(&lab) <= SIZE);
    let saved = report(&lab, &[]);
    assert_eq!((rules_in(&saved), &saved["summary"]["complete"]), (vec!["invalid-free"], &json!(false)));
}

fn run_on_instant_driver(source: &str, arguments: &[&str]) -> Lab {
    let lab = Lab::new();
    lab.build("bench/instant-driver.c", "libcuda.so.1", &[&["-shared", "-w"]]).build(source, "app", &[DRIVER]);
    let mut command = lab.cutrace(&["run", "-o", "out", "--keep", "1MB", "./app"]);
    finish(command.args(arguments).env("LD_LIBRARY_PATH", lab.path(""))).assert_success();
    lab
}

#[test]
fn a_leak_that_cannot_be_listed_makes_the_check_for_leaks_incomplete() {
    let lab = run_on_instant_driver("keep/late-leak.c", &["14000"]);
    let (plain, leaks) = (report(&lab, &[]), report(&lab, &["--leak-check"]));
    assert!(plain["summary"]["complete"] == true && plain["summary"]["alive_at_exit"]["allocations"] == 1, "{plain}");
    let notices = leaks["notices"].to_string();
    assert!(leaks["summary"]["complete"] == false && notices.contains("1 leaked object"), "{leaks}");
    assert!(!notices.contains("the findings are those of the whole run"), "{notices}");
}

#[test]
fn writing_starts_again_after_a_failure() {
    let lab = Lab::with_app("keep/two-halves.c", STATIC_RUNTIME);
    let (mut child, _) = start(&mut lab.run(&["--keep", "1MB", "./app"]));
    let pid = child.id().to_string();
    let limit = |size: &str| finish(lab.command("prlimit").args(["-p", &pid, size])).assert_success();
    limit("-f20:");
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut input = child.stdin.take().unwrap();
    input.write_all(b"x").unwrap();
    assert!(lines.any(|line| line.starts_with("cutrace: cannot write the trace: File too large")));
    limit("-funlimited:");
    drop(input);
    assert!(lines.any(|line| line == "cutrace: wrote out.cutrace, report.json") && child.wait().unwrap().success());
    let saved = report(&lab, &[]);
    assert_eq!((rules_in(&saved), &saved["summary"]["complete"]), (vec!["invalid-free", "double-free"], &json!(true)));
    assert_eq!(saved["findings"], lab.json("report.json")["findings"]);
}

#[test]
fn what_does_not_fit_is_left_out_and_the_report_says_so() {
    let lab = run_on_instant_driver("bench/growth.c", &["findings", "6000", "leaks", "100000"]);
    let saved = report(&lab, &[]);
    for expected in ["not all the objects that were alive then", "findings did not fit in the size of --keep"] {
        assert!(saved["notices"].to_string().contains(expected), "{}", saved["notices"]);
    }
    assert!(bytes_on_disk(&lab) <= SIZE && saved["summary"]["complete"] == false);
}

#[test]
fn a_short_run_is_kept_whole() {
    let lab = lab();
    let live = lab.trace(&["--keep", "1MB", "./app", "10"]).report;
    assert_eq!(report(&lab, &[]), live);
}

#[test]
fn a_size_that_cannot_work_is_refused_before_the_program_starts() {
    let lab = Lab::new();
    std::os::unix::fs::symlink("/dev/null", lab.path("out.cutrace")).unwrap();
    for (size, expected) in
        [("999kB", "at least 1MB"), ("lots", "at least 1MB"), ("1MB", "--keep needs an ordinary file")]
    {
        let run = finish(&mut lab.run(&["--keep", size, "echo", "started"]));
        assert!(run.code == 125 && run.stdout.is_empty() && run.stderr.contains(expected), "{size}: {}", run.stderr);
    }
}
