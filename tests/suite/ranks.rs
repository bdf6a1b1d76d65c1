//! Jobs of several processes.

use crate::lab::{Finished, Lab, STATIC_RUNTIME, finish};
use crate::perfetto::{PROBLEMS, query};
use serde_json::{Value, json};

const MPIRUN: [&str; 8] = mpirun("4");

pub const fn mpirun(ranks: &str) -> [&str; 8] {
    ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "plm", "isolated", "-np", ranks]
}

fn lab() -> Lab {
    Lab::with_app("policy/three-mistakes.c", STATIC_RUNTIME)
}

fn host() -> String {
    rustix::system::uname().nodename().to_str().unwrap().into()
}

fn assert_merged(lab: &Lab, traces: &[&str]) {
    let text =
        finish(lab.cutrace(&["report", "--leak-check", "--json", "all.json"]).args(traces)).assert_success().stdout;
    let mut findings: Vec<Value> = lab.json("all.json")["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| json!([finding["rule"], finding["count"], finding["ranks"]]))
        .collect();
    findings.sort_by_key(ToString::to_string);
    assert_eq!(
        findings,
        [json!(["api-error", 1, [2]]), json!(["double-free", 4, [0, 1, 2, 3]]), json!(["leak", 4, [0, 1, 2, 3]])]
    );
    assert!(text.contains("on ranks 0-3") && text.contains("on rank 2") && text.contains("from 4 processes"), "{text}");
    for timeline in ["all.trace.json", "all.pftrace"] {
        finish(lab.cutrace(&["timeline", "-o", timeline]).args(traces)).assert_success();
        let groups = "select p.name || ': ' || count(*) from slice s join thread_track k on s.track_id = k.id join thread using (utid)
            join process p using (upid) where s.name = 'cudaFree' group by upid order by p.name";
        let expected: Vec<_> = (0..4).map(|rank| format!("rank {rank}: app on {}: 2", host())).collect();
        assert_eq!(query(&lab.path(timeline), [PROBLEMS, groups]).concat(), expected);
    }
}

#[test]
#[ignore = "needs Open MPI and Perfetto; scripts/test runs it"]
fn four_ranks_with_a_cutrace_each_merge_into_one_report_and_one_timeline() {
    let lab = lab();
    finish(lab.command(MPIRUN[0]).args(&MPIRUN[1..]).args(["bin/cutrace", "run", "-o", "job-%r", "./app"]))
        .assert_success();
    assert_merged(&lab, &["job-0.cutrace", "job-1.cutrace", "job-2.cutrace", "job-3.cutrace"]);
}

#[test]
#[ignore = "needs Open MPI and Perfetto; scripts/test runs it"]
fn one_cutrace_around_the_whole_job_tells_its_ranks_apart() {
    let lab = lab();
    assert_eq!(lab.trace(&[&["--"], &MPIRUN[..], &["./app"]].concat()).run.code, 0);
    assert_merged(&lab, &["out.cutrace"]);
}

#[test]
#[ignore = "needs Perfetto; scripts/test runs it"]
fn processes_with_the_same_pid_get_groups_of_their_own() {
    let lab = lab();
    lab.trace(&["./app"]);
    finish(&mut lab.cutrace(&["timeline", "out.cutrace", "out.cutrace", "-o", "twice.json"])).assert_success();
    let groups = "select cast(count(*) as text) from process where name = 'app'";
    assert_eq!(query(&lab.path("twice.json"), [PROBLEMS, groups]).concat(), ["2"]);
}

fn run_with(lab: &Lab, variables: &[(&str, &str)], arguments: &[&str]) -> Finished {
    finish(lab.cutrace(&["run", "--no-timeline"]).args(arguments).envs(variables.iter().copied())).assert_success()
}

#[test]
fn names_take_the_pid_the_host_and_the_rank_and_get_the_rank_if_they_lack_it() {
    let lab = lab();
    let pid = run_with(&lab, &[], &["-o", "a-%p-%h-%r-%%r", "sh", "-c", "printf $$"]).stdout;
    run_with(&lab, &[("SLURM_PROCID", "0"), ("SLURM_STEP_NUM_TASKS", "1")], &["-o", "b", "./app"]);
    run_with(&lab, &[("SLURM_PROCID", "5"), ("SLURM_STEP_NUM_TASKS", "8")], &["-o", "c", "--json", "c.json", "./app"]);
    let torchrun_in_srun = [("SLURM_PROCID", "1"), ("SLURM_STEP_NUM_TASKS", "2"), ("RANK", "11"), ("WORLD_SIZE", "16")];
    run_with(&lab, &torchrun_in_srun, &["-o", "d%r", "./app"]);
    let first = format!("a-{pid}-{}-0-%r.cutrace", host());
    assert_eq!(lab.outputs(), [&first, "b.cutrace", "c.rank5.cutrace", "c.rank5.json", "d11.cutrace"]);
    assert_eq!(lab.json("c.rank5.json")["processes"][0]["rank"], 5);
}

/// As on another host, where a launcher has passed on the environment.
#[test]
fn a_process_that_cannot_reach_its_run_keeps_the_options_and_writes_its_own_files() {
    let lab = lab();
    let script = "printf $$; CUTRACE_SESSION=elsewhere exec ./app";
    let pid = run_with(
        &lab,
        &[],
        &["--leak-check", "--error-exitcode", "9", "-o", "job", "--json", "job.json", "sh", "-c", script],
    )
    .stdout;
    assert_eq!(lab.json(&format!("job.{}.{pid}.json", host()))["findings"][2]["rule"], "leak");
    assert_eq!(lab.json("job.json")["summary"]["calls"], 0);
}
