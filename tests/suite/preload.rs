//! Plain `LD_PRELOAD`, where the library starts its own collector.

use crate::lab::{DRIVER, Lab, STATIC_RUNTIME, finish, rules_in};
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

fn preloaded(lab: &Lab, program: &str) -> Command {
    let mut command = lab.command(program);
    command.env("LD_PRELOAD", lab.library()).env("CUTRACE_OPTIONS", "-o out --json 'report.json'");
    command
}

#[test]
fn the_report_is_complete_when_a_program_exits() {
    let lab = Lab::with_app("process/exits.c", DRIVER);
    for how in ["exit", "_exit"] {
        // No pipe is held, so nothing but the program itself is waited for.
        let status = preloaded(&lab, "./app").arg(how).stderr(Stdio::null()).status().unwrap();
        let report = lab.json("report.json");
        assert_eq!((status.code(), rules_in(&report)), (Some(5), vec!["double-free"]));
        assert_eq!(report["processes"][0]["exit_code"], 5);
        assert!(lab.json("out.trace.json")["traceEvents"].is_array());
        std::fs::remove_file(lab.path("report.json")).unwrap();
    }
}

#[test]
fn a_crash_is_reported() {
    let lab = Lab::with_app("rules/event-destroyed-after-reset.c", STATIC_RUNTIME);
    let traced = lab.traced(finish(&mut preloaded(&lab, "./app")));
    assert_eq!((traced.run.code, rules_in(&traced.report)), (128 + libc::SIGSEGV, vec!["use-after-reset"]));
    assert!(traced.run.stderr.starts_with("error[use-after-reset]: cudaEventDestroy"));
}

#[test]
fn the_collector_is_invisible_and_holds_no_descriptor() {
    let lab = Lab::with_app("process/unaware.c", DRIVER);
    for role in ["ordinary", "reaper"] {
        lab.traced(finish(preloaded(&lab, "./app").arg(role))).assert_clean();
    }
}

#[test]
fn a_forked_child_joins_its_parents_collector() {
    let lab = Lab::with_app("rules/child-uses-cuda-after-fork.c", STATIC_RUNTIME);
    let report = lab.traced(finish(&mut preloaded(&lab, "./app"))).report;
    assert_eq!(report["findings"][0]["related"][0]["call"], "cudaGetDeviceCount");
    assert_eq!(lab.outputs(), ["out.cutrace", "out.trace.json", "report.json"]);
}

#[test]
fn a_process_that_never_calls_cuda_starts_nothing_and_writes_nothing() {
    let lab = Lab::with_app("process/exits.c", &[STATIC_RUNTIME, &["-u", "cudaMalloc"]].concat());
    for program in ["./app", "true"] {
        let run = finish(preloaded(&lab, program).env("CUTRACE_LOG", "trace")).assert_success();
        assert_eq!((run.stderr.as_str(), lab.outputs().len()), ("", 0));
    }
}

#[test]
fn the_collector_is_found_on_path_and_its_absence_is_said() {
    let lab = Lab::with_app("rules/freed-twice.c", STATIC_RUNTIME);
    std::fs::copy(lab.library(), lab.path("cache/lone.so")).unwrap();
    std::fs::create_dir_all(lab.path("a/b")).unwrap();
    std::fs::rename(lab.path("cache/lone.so"), lab.path("a/b/libcutrace.so")).unwrap();
    let run = |path| {
        finish(preloaded(&lab, "./app").env("LD_PRELOAD", "a/b/libcutrace.so").env("PATH", path)).assert_success()
    };
    let alone = run(lab.path("nowhere")).stderr;
    assert!(
        alone.ends_with("is not traced: the `cutrace` program is neither beside libcutrace.so nor on PATH\n"),
        "{alone}"
    );
    assert_eq!(rules_in(&lab.traced(run(lab.path("bin"))).report), ["double-free"]);
}

/// What the two programs write to stderr, which is the same however soon their collector gives up.
fn complaints(lab: &Lab, prepare: impl Fn(&mut Command) -> &mut Command) -> [String; 2] {
    ["rules/freed-twice.c", "process/outrun-by-collector.c"].map(|source| {
        lab.build(source, "app", &[STATIC_RUNTIME, &["-rdynamic"]]);
        finish(prepare(&mut preloaded(lab, "./app"))).assert_success().stderr
    })
}

#[test]
fn a_bad_option_is_named_and_the_program_runs_on() {
    let said = complaints(&Lab::new(), |command| command.env("CUTRACE_OPTIONS", "--frobnicate"));
    assert_eq!(said, ["cutrace: CUTRACE_OPTIONS: unexpected argument '--frobnicate' found\n"; 2]);
}

#[test]
fn a_collector_that_cannot_be_run_is_named_and_the_program_runs_on() {
    let lab = Lab::new();
    std::fs::create_dir(lab.path("broken")).unwrap();
    let (library, collector) = (lab.path("broken/libcutrace.so"), lab.path("broken/cutrace"));
    std::fs::copy(lab.library(), &library).unwrap();
    std::fs::write(&collector, "built for another machine").unwrap();
    std::fs::set_permissions(&collector, Permissions::from_mode(0o755)).unwrap();
    for said in complaints(&lab, |command| command.env("LD_PRELOAD", &library)) {
        let reason = format!("is not traced: the system cannot run {}\n", collector.display());
        assert!(said.ends_with(&reason) && said.lines().count() == 1, "{said}");
    }
}

#[test]
fn options_may_come_from_a_file_saved_on_windows() {
    let lab = Lab::with_app("rules/allocation-leaks-every-step.c", STATIC_RUNTIME);
    let run =
        finish(preloaded(&lab, "./app").env("CUTRACE_OPTIONS", "\u{feff}--leak-check\r\n\r\n--json report.json\r"));
    assert_eq!(rules_in(&lab.traced(run).report), ["leak"]);
}
