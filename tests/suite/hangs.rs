//! `--hang-timeout`. A stuck program stays so until the test lets it go, so no result depends on the machine's speed.

use crate::lab::{DRIVER, Finished, Lab, STATIC_RUNTIME, Traced, finish, rules_in, tests_path};
use crate::running::{signal, spawn, start, state};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

pub fn stuck() -> Lab {
    Lab::with_app("hangs/stuck.c", STATIC_RUNTIME)
}

fn trace(lab: &Lab, command: Command, is_killed: bool) -> Traced {
    trace_until(lab, command, "error[hang]", is_killed)
}

/// Lets the program go on once `awaited` has been printed, or with `is_killed` only after its end.
pub fn trace_until(lab: &Lab, mut command: Command, awaited: &str, is_killed: bool) -> Traced {
    let mut child = spawn(&mut command);
    let (mut input, mut errors) = (child.stdin.take(), BufReader::new(child.stderr.take().unwrap()));
    let mut stderr = String::new();
    while !stderr.contains(awaited) {
        assert!(errors.read_line(&mut stderr).unwrap() > 0, "no {awaited} was printed: {stderr}");
    }
    input.take_if(|_| !is_killed);
    errors.read_to_string(&mut stderr).unwrap();
    lab.traced(Finished { stderr, ..child.wait_with_output().unwrap().into() })
}

/// The finding as text, without the time that it has waited.
fn describe(finding: &serde_json::Value) -> String {
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    let line = |place: &serde_json::Value| {
        let mut frames = place["stack"].as_array().unwrap().iter();
        frames.find(|frame| frame["file"].as_str().is_some_and(|file| file.ends_with("stuck.c"))).unwrap()["line"]
            .clone()
    };
    let message = regex_lite::Regex::new(r"\d+\.\d s").unwrap().replace(&text(&finding["message"]), "T").into_owned();
    let mut out = format!("  {} at {}: {message}\n", text(&finding["severity"]), line(finding));
    for related in finding["related"].as_array().unwrap() {
        out += &format!("    {}: {}\n", line(related), text(&related["label"]));
    }
    out.extend(finding["notes"].as_array().unwrap().iter().map(|note| format!("    {}\n", text(note))));
    out
}

#[test]
fn each_kind_of_hang_is_followed_to_its_end_and_is_a_warning_once_it_is_over() {
    let ways = [
        "kernel",
        "through_an_event",
        "beside_another_stream",
        "host_function",
        "value",
        "value_written_behind_its_wait",
        "polling",
        "graph",
        "first_launch",
    ];
    let (lab, mut all) = (stuck(), String::new());
    for way in ways {
        let traced = trace(&lab, lab.run(&["--hang-timeout", "2", "./app", way]), false);
        assert_eq!((traced.run.code, rules_in(&traced.report)), (0, vec!["hang"]), "{way}: {}", traced.run.stderr);
        finish(&mut lab.cutrace(&["report", "--json", "again.json", "out.cutrace"])).assert_success();
        assert_eq!(lab.json("again.json"), traced.report, "{way}: the trace file gives what the live run gave");
        all += &format!("{way}\n{}", describe(&traced.report["findings"][0]));
    }
    expect_test::expect![[r#"
        kernel
          warning at 25: cudaStreamSynchronize has been blocked for T: kernel `spin` is still running
            23: kernel `spin` was launched here
            the program went on later
        through_an_event
          warning at 34: cudaEventSynchronize has been blocked for T: kernel `spin` is still running
            33: the event was recorded here
            29: kernel `spin` was launched here
            the program went on later
        beside_another_stream
          warning at 40: cudaStreamSynchronize has been blocked for T: kernel `spin` is still running
            39: kernel `spin` was launched here
            the program went on later
        host_function
          warning at 46: cudaStreamSynchronize has been blocked for T: a host function has not finished
            45: a host function was queued here
            the program went on later
        value
          warning at 52: cudaDeviceSynchronize has been blocked for T: a wait for a value in memory or kernel `fill` has not finished
            50: a wait for a value in memory was queued here
            112: that memory was allocated here
            51: kernel `fill` was launched here
            no stream was told to write that value, so the host, a copy or a kernel must
            the program went on later
        value_written_behind_its_wait
          warning at 58: cudaStreamSynchronize has been blocked for T: a wait for a value in memory has not finished
            56: a wait for a value in memory was queued here
            112: that memory was allocated here
            57: the latest write of that value was queued here
            the program went on later
        polling
          warning at 63: cudaStreamQuery has said "not ready" for T: kernel `spin` is still running
            62: kernel `spin` was launched here
            the program went on later
        graph
          warning at 73: cudaStreamSynchronize has been blocked for T: a graph is still running
            72: a graph was launched here
            the program went on later
        first_launch
          warning at 79: cuModuleGetFunction has been blocked for T: kernel `spin` is still running
            77: kernel `spin` was launched here
            the first use of a kernel loads its module, and loading waits for the device
            the program went on later
    "#]].assert_eq(&all);
}

#[test]
fn a_job_that_is_killed_for_its_hang_fails_whoever_started_it() {
    let lab = stuck();
    let flags = ["--hang-timeout", "2s", "--on-hang", "kill"];
    let mut preloaded = lab.command("./app");
    preloaded.arg("polling").env("LD_PRELOAD", lab.library());
    preloaded.env("CUTRACE_OPTIONS", format!("-o out --json report.json {}", flags.join(" ")));
    let in_shell = lab.run(&[&flags[..], &["sh", "-c", "./app kernel; true"]].concat());
    for command in [in_shell, preloaded] {
        let traced = trace(&lab, command, true);
        assert_eq!(traced.run.code, 128 + libc::SIGKILL, "{}", traced.run.stderr);
        assert_eq!(
            [&traced.report["findings"][0]["rule"], &traced.report["findings"][0]["severity"]],
            ["hang", "error"]
        );
    }
}

#[test]
fn a_dump_adds_the_line_in_the_kernel_and_is_no_fault() {
    let lab = stuck();
    let mut command = lab.run(&["--hang-timeout", "2", "--on-hang", "dump", "./app", "kernel"]);
    command.env("SIM_CORE", tests_path("recorded/jobs/spin.nvcudmp"));
    let traced = trace(&lab, command, true);
    assert_eq!(
        (traced.run.code, rules_in(&traced.report)),
        (128 + libc::SIGKILL, vec!["hang"]),
        "{}",
        traced.run.stderr
    );
    let device = &traced.report["findings"][0]["device"];
    assert!(device["kernel"] == "faulty_spin" && device["stack"][0]["line"].is_u64(), "{device}");
    let left = std::fs::read_dir(lab.path("")).unwrap().map(|entry| entry.unwrap().path());
    assert!(left.filter_map(|path| path.extension().map(ToOwned::to_owned)).all(|extension| extension != "pipe"));
}

#[test]
fn a_job_whose_driver_gives_no_dump_is_still_killed() {
    let lab = stuck();
    let traced = trace(&lab, lab.run(&["--hang-timeout", "2", "--on-hang", "dump", "./app", "kernel"]), true);
    assert!(
        traced.run.code == 128 + libc::SIGKILL && traced.run.stderr.contains("there is no core dump"),
        "{}",
        traced.run.stderr
    );
}

#[test]
fn a_long_wait_with_progress_and_a_long_kernel_that_nobody_waits_for_are_no_hangs() {
    let lab = stuck();
    for way in ["slow_but_healthy", "persistent_kernel"] {
        lab.trace(&["--hang-timeout", "3", "--on-hang", "kill", "./app", way]).assert_clean();
    }
}

#[test]
fn a_bad_timeout_is_refused_before_the_program_starts() {
    let lab = Lab::new();
    for (flags, expected) in [
        (["--hang-timeout", "0"], "give a positive number of seconds"),
        (["--hang-timeout", "-5"], "give a positive number of seconds"),
        (["--hang-timeout", "1O"], "give a positive number of seconds"),
        (["--on-hang", "kill"], "--hang-timeout"),
    ] {
        let run = finish(&mut lab.run(&[&flags[..], &["--", "echo", "started"]].concat()));
        assert!(run.code == 125 && run.stdout.is_empty() && run.stderr.contains(expected), "{flags:?}: {}", run.stderr);
    }
}

/// `healthy.c` in a process group of its own, with its pid.
fn start_healthy(lab: &Lab, way: &str) -> (Child, u32) {
    let mut command = lab.run(&["--hang-timeout", "2", "--on-hang", "kill", "./app", way]);
    let (child, line) = start(command.process_group(0));
    (child, line.trim().parse().unwrap())
}

/// A run that has the same timeout, and that starts after the others, is killed. They have waited longer by then.
fn let_the_timeout_pass(way: &str) {
    let lab = Lab::with_app("hangs/healthy.c", DRIVER);
    let (mut child, _) = start_healthy(&lab, way);
    let _input = child.stdin.take();
    assert_eq!(child.wait().unwrap().code(), Some(128 + libc::SIGKILL));
}

#[test]
fn time_spent_stopped_does_not_count() {
    let [whole, alone] = [(); 2].map(|()| Lab::with_app("hangs/healthy.c", DRIVER));
    let signal = |name, target: i64| finish(whole.command("sh").args(["-c", &format!("kill -{name} {target}")]));
    let jobs = [(&whole, true), (&alone, false)].map(|(lab, is_whole)| {
        let (child, program) = start_healthy(lab, "waits");
        let target = if is_whole { -i64::from(child.id()) } else { program.into() };
        // The watchdog has seen the call once `status` has.
        finish(&mut lab.cutrace(&["status", &child.id().to_string()])).assert_success();
        signal("STOP", target).assert_success();
        (lab, child, target)
    });
    let_the_timeout_pass("waits");
    for (lab, child, target) in jobs {
        signal("CONT", target).assert_success();
        finish(&mut lab.cutrace(&["status", &child.id().to_string()])).assert_success();
        lab.traced(child.wait_with_output().unwrap().into()).assert_clean();
    }
}

#[test]
fn a_call_that_an_exec_has_ended_is_no_hang() {
    let lab = Lab::with_app("hangs/healthy.c", DRIVER);
    let (child, _) = start_healthy(&lab, "exec");
    let_the_timeout_pass("waits");
    lab.traced(child.wait_with_output().unwrap().into()).assert_clean();
}

#[test]
fn a_call_that_a_jump_has_left_is_no_hang_and_a_jump_within_a_call_hides_none() {
    let lab = Lab::with_app("hangs/healthy.c", DRIVER);
    // Under these flags, the program calls `__longjmp_chk`.
    let fortified =
        Lab::with_app("hangs/healthy.c", &[DRIVER, &["-O1", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=2"]].concat());
    let runs = [&lab, &fortified].map(|lab| (lab, start_healthy(lab, "jump").0));
    let_the_timeout_pass("jump-within");
    for (lab, child) in runs {
        lab.traced(child.wait_with_output().unwrap().into()).assert_clean();
    }
}

#[test]
fn the_whole_job_is_killed_and_nothing_else() {
    let lab = stuck();
    let flags = "-o out --json report.json --hang-timeout 1 --on-hang kill";
    // Each prints its pid: a child, an orphan in a session of its own, and an orphan with no environment.
    let child = "sleep 600 & echo $!";
    let orphans = "(setsid sleep 600 & echo $!); (env -i sleep 600 & echo $!)";
    let marked_orphan = orphans.split_once(';').unwrap().0;
    for (script, members) in [
        (format!("echo; exec bin/cutrace run {flags} sh -c '{child}; {orphans}; ./app kernel; echo went on'"), 3),
        // cutrace inherits this shell's child.
        (
            format!("sleep 600 >&- 2>&- & echo $!; exec bin/cutrace run {flags} sh -c '{marked_orphan}; ./app kernel'"),
            1,
        ),
        (format!("echo; {child}; CUTRACE_OPTIONS='{flags}' LD_PRELOAD={} exec ./app kernel", lab.library()), 1),
    ] {
        let mut command = lab.command("sh");
        command.args(["-c", &script]);
        // This returns only when no process holds the job's pipes.
        let run = trace(&lab, command, true).run;
        let (outsider, pids) = run.stdout.split_once('\n').unwrap();
        assert_eq!((run.code, pids.lines().count()), (128 + libc::SIGKILL, members), "{run:?}");
        if let Ok(outsider) = outsider.parse() {
            assert!(state(outsider).is_some(), "{script}");
            signal(outsider, "KILL");
        }
    }
}
