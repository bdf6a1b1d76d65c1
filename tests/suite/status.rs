//! `cutrace status`, on programs that stay stuck until the test lets them go.

use crate::collectives;
use crate::hangs::stuck;
use crate::lab::{Lab, SHARED_RUNTIME, finish, rules_in};
use crate::running::{signal, spawn, wait_until};
use serde_json::Value;
use std::time::Duration;

/// Asks about `pid` until its run has this many processes, each in a wait whose line is known.
fn status_once_blocked(lab: &Lab, pid: u32, processes: usize) -> (String, Value) {
    for _ in 0..1200 {
        let asked = finish(&mut lab.cutrace(&["status", &pid.to_string(), "--json", "status.json"]));
        let run = if asked.code == 0 { lab.json("status.json")["runs"][0].clone() } else { Value::Null };
        let is_blocked = |process: &&Value| {
            let (thread, stream) = (&process["threads"][0], &process["streams"][0]);
            let has_lines = |place: &Value| place["stack"].to_string().contains("/tests/programs/");
            thread["call"] == "cudaStreamSynchronize"
                && [thread, stream, &process["memory"][0]].into_iter().all(has_lines)
        };
        if run["processes"].as_array().is_some_and(|all| all.iter().filter(is_blocked).count() == processes) {
            return (asked.stdout, run);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    panic!("the run never showed its blocked call");
}

#[test]
fn a_stuck_run_shows_its_call_its_stream_and_its_memory_and_is_not_disturbed() {
    let lab = stuck();
    let child = spawn(&mut lab.run(&["--pinpoint", "./app", "beside_another_stream"]));
    let (text, run) = status_once_blocked(&lab, child.id(), 1);
    for expected in
        ["has been in cudaStreamSynchronize for", "1 launch unfinished; the oldest is kernel `spin`", "4 B of device 0"]
    {
        assert!(text.contains(expected), "{expected}: {text}");
    }
    // The collector answers by itself.
    let traced = run["processes"][0]["pid"].as_u64().unwrap() as u32;
    signal(traced, "STOP");
    assert_eq!(status_once_blocked(&lab, traced, 1).1["collector_pid"], child.id());
    signal(traced, "CONT");
    lab.traced(child.wait_with_output().unwrap().into()).assert_clean();
}

#[test]
fn ranks_that_look_alike_are_shown_once() {
    let lab = stuck();
    let job = "exec 3<&0; for rank in 0 1 3; do WORLD_SIZE=4 RANK=$rank ./app kernel <&3 & done; WORLD_SIZE=4 RANK=2 ./app beside_another_stream; wait";
    let child = spawn(&mut lab.run(&["sh", "-c", job]));
    let (text, _) = status_once_blocked(&lab, child.id(), 4);
    assert!(text.contains("ranks 0-1, 3 (app)") && text.contains("rank 2 (app)"), "{text}");
    assert_eq!(text.matches("has been in").count(), 2, "{text}");
    assert!(text.contains("3 launches not waited for"), "without marks, nothing says which have finished: {text}");
    let all = finish(&mut lab.cutrace(&["status"])).assert_success().stdout;
    assert!(all.contains(&format!("cutrace {}, after", child.id())), "{all}");
    lab.traced(child.wait_with_output().unwrap().into()).assert_clean();
}

#[test]
fn a_stuck_rank_shows_its_collective_and_the_late_one_shows_its_last() {
    let lab = collectives::job();
    let child = spawn(&mut lab.run(&["--pinpoint", "sh", "-c", &collectives::ranks(3, "job late 2")]));
    let (text, run) = status_once_blocked(&lab, child.id(), 2);
    let stuck = run["processes"].as_array().unwrap().iter().find(|process| process["rank"] == 0).unwrap();
    let latest = &stuck["communicators"][0]["latest"];
    assert!(latest["number"] == 3 && latest["call"] == "ncclReduce", "{latest}");
    assert!(
        text.contains("of 3 ranks is at collective 3, reduce (sum) of 64 float32 to root 0, by ncclReduce from"),
        "{text}"
    );
    assert!(text.contains("the oldest is NCCL's collective") && text.contains("job.c:"), "{text}");
    lab.traced(child.wait_with_output().unwrap().into()).assert_clean();
}

#[test]
fn a_pid_that_is_not_traced_or_has_ended_is_refused() {
    let lab = Lab::new();
    let mut ended = lab.command("true").spawn().unwrap();
    ended.wait().unwrap();
    let refusals = [(std::process::id(), "process"), (ended.id(), "there is no process")];
    for (pid, expected) in refusals {
        let run = finish(&mut lab.cutrace(&["status", &pid.to_string()]));
        assert!(run.code == 125 && run.stderr.contains(&format!("{expected} {pid}")), "{}", run.stderr);
    }
}

#[test]
fn a_rank_that_has_died_is_shown_with_its_signal_and_named_in_the_last_line() {
    let lab = collectives::job();
    let child = spawn(&mut lab.run(&["sh", "-c", &collectives::ranks(2, "job late 1")]));
    let (_, run) = status_once_blocked(&lab, child.id(), 1);
    let pid_of = |rank: u32| {
        let process = run["processes"].as_array().unwrap().iter().find(|process| process["rank"] == rank);
        process.unwrap()["pid"].as_u64().unwrap() as u32
    };
    // A stopped shell collects no child, so every kernel still has the rank's status.
    let shell = run["program_pid"].as_u64().unwrap() as u32;
    signal(shell, "STOP");
    let mut text = String::new();
    signal(pid_of(1), "KILL");
    wait_until("status showed the dead rank", || {
        let (asked, run) = status_once_blocked(&lab, child.id(), 1);
        text = asked;
        run["ended"][0]["rank"] == 1 && run["ended"][0]["signal"] == "SIGKILL"
    });
    let is_about_it = |line: &str| line.starts_with("rank 1 (process ") && line.ends_with(") died of SIGKILL");
    assert!(text.lines().any(is_about_it), "{text}");
    signal(pid_of(0), "TERM");
    signal(shell, "CONT");
    let run = lab.traced(child.wait_with_output().unwrap().into()).run;
    let (dead, stuck) = (pid_of(1), pid_of(0));
    let expected = format!("rank 1 (process {dead}) died of SIGKILL; rank 0 (process {stuck}) ended while it was in");
    assert!(run.last_line().contains(&expected), "{}", run.stderr);
}

#[test]
fn a_fault_and_a_mistake_that_began_in_a_library_are_shown_while_the_program_lives_on() {
    let lab = Lab::new();
    lab.build("policy/lives-on.c", "libcufft.so", &[&["-shared", "-DLIBRARY"], SHARED_RUNTIME]);
    lab.build("policy/lives-on.c", "app", &[&["./libcufft.so"], SHARED_RUNTIME]);
    for (way, rule) in [("faults", "kernel-fault"), ("frees", "double-free")] {
        let child = spawn(&mut lab.run(&["./app", way]));
        let mut text = String::new();
        wait_until("status showed the error", || {
            text = finish(&mut lab.cutrace(&["status", &child.id().to_string()])).stdout;
            text.contains(&format!("error[{rule}]"))
        });
        assert!(text.contains("1 error") && !text.contains("not waited for"), "{text}");
        assert_eq!(rules_in(&lab.traced(child.wait_with_output().unwrap().into()).report), [rule]);
    }
}
