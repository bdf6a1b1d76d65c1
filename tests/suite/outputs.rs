//! The files that cutrace writes, and what it says of them.

use crate::lab::{DRIVER, Finished, Lab, STATIC_RUNTIME, finish, tests_path};
use crate::running::{signal, start};
use serde_json::Value;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;

#[test]
fn only_files_that_exist_are_said_to_be_written() {
    let lab = Lab::with_app("process/busy.c", DRIVER);
    let after = |script: &str| {
        fs::create_dir_all(lab.path("d")).unwrap();
        let flags = ["run", "-o", "d/out", "--json", "d/a.json", "--sarif", "/dev/null", "sh", "-c"];
        // The files are opened just after the program's start, and before its first call is answered.
        let stderr = finish(lab.cutrace(&flags).arg(format!("./app 1; {script}"))).assert_success().stderr;
        (stderr.lines().find_map(|line| line.strip_prefix("cutrace: wrote ")).unwrap_or_default().to_owned(), stderr)
    };
    assert_eq!(after("true").0, "d/out.cutrace, d/out.trace.json, d/a.json");
    for script in ["rm d/*", "mv d/out.cutrace elsewhere"] {
        let (written, stderr) = after(script);
        assert_eq!((written.as_str(), &lab.json("d/a.json")["version"]), ("d/a.json", &1.into()));
        assert!(stderr.contains("cannot write d/out.cutrace: it was removed or renamed during the run"), "{stderr}");
    }
    assert_eq!(after("rm -r d").0, "");
}

#[test]
fn two_runs_with_one_report_file_each_keep_their_result() {
    let lab = Lab::with_app("process/hang.c", DRIVER);
    let run = |program: &[&str]| lab.cutrace(&[&["run", "--json", "a.json", "--sarif", "a.sarif"], program].concat());
    let (first, _) = start(&mut run(&["./app"]));
    let second = finish(&mut run(&["sh", "-c", "printf $$"])).assert_success();
    signal(first.id(), "TERM");
    first.wait_with_output().unwrap();
    for (name, complete) in [("a.json", "/summary/complete"), ("a.sarif", "/runs/0/invocations/0/executionSuccessful")]
    {
        let own = format!("{}-{name}", second.stdout);
        assert!(second.stderr.contains(&format!("another cutrace is using {name}, so this one writes {own}\n")));
        assert_eq!(lab.json(name).pointer(complete), Some(&true.into()));
        assert_eq!(lab.json(&own).pointer(complete), Some(&false.into()));
    }
}

#[test]
fn generated_suppressions_stop_at_the_size_that_can_be_read() {
    let lab = Lab::with_app("policy/three-mistakes.c", STATIC_RUNTIME);
    lab.trace(&["./app"]);
    fs::write(lab.path("s.toml"), "#".repeat((4 << 20) - 100)).unwrap();
    let run = finish(&mut lab.cutrace(&["report", "--gen-suppressions", "s.toml", "out.cutrace"]));
    assert!(run.code == 125 && run.stderr.contains("at most 4 MiB, which left out 1 suppression;"), "{run:?}");
    let again = finish(&mut lab.cutrace(&["report", "--suppressions", "s.toml", "out.cutrace"])).assert_success();
    assert!(again.stdout.contains("0 errors, 1 warning, 1 suppressed"), "{}", again.stdout);
}

#[test]
fn a_file_size_limit_is_named_wherever_it_stops_a_write() {
    let lab = Lab::with_app("rules/freed-twice.c", STATIC_RUNTIME);
    let trace = tests_path("recorded/rules/freed-twice.cutrace");
    let limited = |script: &str| -> Finished {
        let run = finish(lab.command("sh").args(["-c", &format!("ulimit -f 0; {script}")]).env("TRACE", &trace));
        assert!(run.stderr.contains("the file-size limit (ulimit -f) is 0 bytes"), "{script}: {}", run.stderr);
        run
    };
    for command in [
        "lib-path",
        "report --json a $TRACE",
        "report --sarif a $TRACE",
        "report --gen-suppressions s $TRACE",
        "timeline -o a $TRACE",
        "stats --json a $TRACE",
        "dump $TRACE > a",
    ] {
        assert_eq!(limited(&format!("bin/cutrace {command}")).code, 125, "{command}");
    }
    let library = lab.library();
    limited("bin/cutrace run ./app").assert_success();
    let script = format!("ulimit -f 100; LD_PRELOAD={library} ./app");
    let preloaded = finish(lab.command("sh").args(["-c", &script])).assert_success();
    assert!(preloaded.stderr.contains("file-size limit (ulimit -f)"), "{}", preloaded.stderr);
}

#[test]
fn after_a_signal_a_collector_that_is_not_done_says_what_it_is_doing() {
    let lab = Lab::with_app("process/hang.c", DRIVER);
    // Writing to a pipe waits for its reader.
    finish(lab.command("mkfifo").arg("pipe")).assert_success();
    let (mut child, _) = start(&mut lab.cutrace(&["run", "--json", "pipe", "./app"]));
    signal(child.id(), "TERM");
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "cutrace: the program has ended; still writing the report"));
    assert!(fs::read_to_string(lab.path("pipe")).unwrap().contains("cuLaunchHostFunc"));
    assert_eq!(child.wait().unwrap().code(), Some(128 + libc::SIGTERM));
}

/// Runs `script` with `$TRACE`, which has a double free.
fn shell(lab: &Lab, script: &str) -> Finished {
    finish(lab.command("sh").args(["-c", script]).env("TRACE", tests_path("recorded/rules/freed-twice.cutrace")))
}

const WRITERS: [&str; 4] = ["report --json", "report --sarif", "stats --json", "timeline -o"];

#[test]
fn a_run_that_does_not_finish_leaves_no_older_result() {
    const NAMES: [&str; 4] = ["report.json", "a.sarif", "out.cutrace", "out.trace.json"];
    let lab = Lab::with_app("keep/two-halves.c", STATIC_RUNTIME);
    let write_old_results = || NAMES.iter().for_each(|name| fs::write(lab.path(name), "all clear").unwrap());
    let left_by = |action: &dyn Fn()| {
        write_old_results();
        action();
        Vec::from_iter(NAMES.into_iter().filter(|name| fs::read(lab.path(name)).unwrap().starts_with(b"all clear")))
    };
    let fails = |mut command: std::process::Command, code| assert_eq!(finish(&mut command).code, code);
    assert_eq!(left_by(&|| fails(lab.run(&["--sarif", "a.sarif", "./missing"]), 127)), [""; 0]);
    assert_eq!(left_by(&|| fails(lab.run(&["--sarif", "a.sarif", "--suppressions", "none", "true"]), 125)), [""; 0]);
    assert_eq!(left_by(&|| fails(lab.run(&["--sarif", "a.sarif", "sh", "-c", "kill -KILL $PPID"]), 137)), [""; 0]);
    let report = ["report", "--json", "report.json", "--sarif", "a.sarif", "missing.cutrace"];
    assert_eq!(left_by(&|| fails(lab.cutrace(&report), 125)), NAMES[2..]);

    let mut preloaded = lab.command("./app");
    preloaded.env("LD_PRELOAD", lab.library()).env("CUTRACE_OPTIONS", "-o out --json report.json --sarif a.sarif");
    write_old_results();
    let (child, _) = start(&mut preloaded);
    let during_the_run = NAMES.map(|name| fs::read(lab.path(name)).unwrap().starts_with(b"all clear"));
    child.wait_with_output().unwrap();
    assert_eq!(during_the_run, [false; 4]);

    write_old_results();
    let options = "-o out --json report.json --sarif a.sarif --suppressions none";
    finish(preloaded.env("CUTRACE_OPTIONS", options).stdin(std::process::Stdio::null())).assert_success();
    assert_eq!(NAMES.map(|name| lab.path(name).metadata().unwrap().len()), [0; 4]);
}

#[test]
fn an_output_keeps_its_mode_and_its_links() {
    let lab = Lab::new();
    for writer in WRITERS {
        let script = format!(
            "rm -f a b c d e f; echo old | tee a > c; chmod 640 a; ln -s a b; ln c d; ln -s e f; umask 022
             for name in b d f; do bin/cutrace {writer} $name $TRACE || exit; done"
        );
        shell(&lab, &script).assert_success();
        assert!(["a", "c", "e"].iter().all(|name| lab.json(name).is_object()), "{writer}");
        assert!(lab.path("b").is_symlink() && lab.path("f").is_symlink());
        assert_eq!(["a", "e"].map(|name| lab.path(name).metadata().unwrap().mode() & 0o777), [0o640, 0o644]);
    }
}

#[test]
fn an_output_that_fails_halfway_is_not_left_in_part() {
    let lab = Lab::new();
    for writer in WRITERS {
        let limited = |name: &str| shell(&lab, &format!("ulimit -f 1; bin/cutrace {writer} d/{name} $TRACE")).code;
        shell(&lab, "mkdir -p d; printf old > d/old").assert_success();
        assert_eq!([limited("old"), limited("new")], [125; 2], "{writer}");
        assert_eq!(shell(&lab, "ls -A d").stdout, "old\n", "{writer}");
        let expected = if writer.starts_with("report") { "" } else { "old" };
        assert_eq!(fs::read_to_string(lab.path("d/old")).unwrap(), expected, "{writer}");
    }
}

#[test]
fn an_output_can_have_stdout_to_itself_and_is_added_to_a_stream() {
    let lab = Lab::new();
    let is_json = |text: &str| serde_json::from_str::<Value>(text).is_ok_and(|value| value.is_object());
    for writer in WRITERS {
        for name in ["-", "/dev/stdout"] {
            assert!(is_json(&shell(&lab, &format!("bin/cutrace {writer} {name} $TRACE")).stdout), "{writer} {name}");
        }
        for output in ["/dev/stdout >> log", "/dev/fd/3 3>> log", "log >> log"] {
            shell(&lab, &format!("echo before > log; bin/cutrace {writer} {output} $TRACE")).assert_success();
            let log = fs::read_to_string(lab.path("log")).unwrap();
            assert!(log.strip_prefix("before\n").is_some_and(is_json), "{writer} {output}: {log}");
        }
    }
    let report = shell(&lab, "bin/cutrace report --error-exitcode 9 --gen-suppressions - $TRACE");
    assert!(report.code == 9 && report.stderr.starts_with("error[double-free]"), "{report:?}");
    assert!(report.stdout.starts_with("\n[[suppress]]\nrule = \"double-free\""), "{report:?}");
    let run = shell(&lab, "bin/cutrace run -o out --json - echo printed > log; cat log").stdout;
    assert!(run.strip_prefix("printed\n").is_some_and(is_json), "{run}");
    assert!(!lab.path("-").exists());
}

#[test]
fn status_can_give_its_json_alone_on_stdout() {
    let lab = Lab::with_app("keep/two-halves.c", STATIC_RUNTIME);
    let (child, _) = start(&mut lab.run(&["./app"]));
    let status = finish(&mut lab.cutrace(&["status", "--json", "-", &child.id().to_string()]));
    let collector = child.id();
    child.wait_with_output().unwrap();
    let document: Value = serde_json::from_str(&status.stdout).unwrap();
    assert!(document["runs"][0]["collector_pid"] == collector && !status.stderr.is_empty(), "{status:?}");
}
