//! NCCL: `collective-mismatch`, and ranks at the end of a hang's chain.

use crate::hangs::trace_until;
use crate::lab::{Lab, STATIC_RUNTIME, Traced, finish, rules_in, tests_path};
use crate::ranks::mpirun;
use crate::running::{signal, spawn};
use serde_json::{Value, json};
use std::process::Command;

pub fn job() -> Lab {
    Lab::with_app("nccl/job.c", &[&["-l:libnccl.so.2"], STATIC_RUNTIME].concat())
}

/// A shell command that runs all the ranks at once, each with the shell's own input.
pub fn ranks(size: u32, arguments: &str) -> String {
    format!(
        "exec 3<&0; for rank in $(seq 0 {}); do WORLD_SIZE={size} RANK=$rank ./app {arguments} <&3 & done; wait",
        size - 1
    )
}

/// Traces a job in which no rank waits for another.
pub fn trace_alone(lab: &Lab, size: u32, arguments: &str) -> Traced {
    lab.traced(finish(lab.run(&["--notes", "sh", "-c", &ranks(size, arguments)]).env("SIM_NCCL_ALONE", "1")))
}

/// Writes `NAME.cutrace` for one rank, as on a host of its own.
pub fn rank_command(lab: &Lab, name: &str, [rank, size]: [u32; 2], flags_and_program: &str) -> Command {
    let mut command = lab.cutrace(&["run", "--no-timeline", "-o", &format!("{name}%r")]);
    command.args(flags_and_program.split(' ')).env("RANK", rank.to_string()).env("WORLD_SIZE", size.to_string());
    command
}

pub fn trace_each(lab: &Lab, name: &str, size: u32, flags_and_program: &str, variables: &[(&str, &str)]) {
    for rank in 0..size {
        let mut command = rank_command(lab, name, [rank, size], flags_and_program);
        finish(command.env("SIM_NCCL_ALONE", "1").envs(variables.iter().copied()));
    }
}

pub fn report(lab: &Lab, traces: &[&str]) -> Value {
    let traces = traces.iter().map(|name| format!("{name}.cutrace"));
    finish(lab.cutrace(&["report", "--notes", "--json", "all.json"]).args(traces)).assert_success();
    lab.json("all.json")
}

/// The findings, with each call named by the comment on its line.
pub fn describe_in(program: &str, report: &Value) -> String {
    let source = std::fs::read_to_string(tests_path(&format!("programs/nccl/{program}"))).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let place = |place: &Value| {
        let frames = place["stack"].as_array().unwrap().iter();
        let own = frames.filter(|frame| frame["file"].as_str().is_some_and(|file| file.ends_with(program)));
        let mut lines = own.map(|frame| source.lines().nth(frame["line"].as_u64().unwrap() as usize - 1).unwrap());
        let comment = lines.find_map(|line| line.split_once("// ")).map_or(text(&place["call"]), |(_, it)| it.into());
        format!("  {comment}: {}", text(&place["label"])).trim_end().to_owned() + "\n"
    };
    let mut out = String::new();
    for finding in report["findings"].as_array().unwrap() {
        out += &format!("{} on {}: {}\n", text(&finding["severity"]), finding["ranks"], text(&finding["message"]));
        let related = finding["related"].as_array().unwrap().iter();
        out.extend(
            [finding]
                .into_iter()
                .chain(related.filter(|it| it["label"] != "the communicator was made here"))
                .map(place),
        );
        out.extend(finding["notes"].as_array().unwrap().iter().map(|note| format!("  {}\n", text(note))));
    }
    regex_lite::Regex::new(r"\d+\.\d s").unwrap().replace_all(&out, "T").into()
}

fn describe(report: &Value) -> String {
    describe_in("job.c", report)
}

#[test]
fn the_first_difference_is_found_live_in_the_saved_trace_and_across_traces() {
    let (lab, mut all) = (job(), String::new());
    for way in ["kind", "count", "type", "reduction", "root", "skips", "exits", "is_killed", "aborts"] {
        let live = trace_alone(&lab, 4, &format!("job {way} 2")).report;
        assert_eq!(report(&lab, &["out"]), live, "{way}");
        trace_each(&lab, "rank", 4, &format!("./app job {way} 2"), &[]);
        for order in [["rank0", "rank1", "rank2", "rank3"], ["rank2", "rank3", "rank1", "rank0"]] {
            let across = report(&lab, &order);
            assert_eq!((describe(&across), &across["notices"]), (describe(&live), &json!([])), "{way}");
        }
        all += &format!("# {way}\n{}", describe(&live));
    }
    expect_test::expect![[r#"
        # kind
        error on [2]: the ranks disagree on the kind of collective 3 of a communicator of 4 ranks
          kind: rank 2 calls all-reduce (sum) of 64 float32
          usual: ranks 0-1, 3 call reduce (sum) of 64 float32 to root 0
        # count
        error on [2]: the ranks disagree on the count of collective 3 of a communicator of 4 ranks
          odd: rank 2 calls reduce (sum) of 63 float32 to root 0
          usual: ranks 0-1, 3 call reduce (sum) of 64 float32 to root 0
        # type
        error on [2]: the ranks disagree on the type of collective 3 of a communicator of 4 ranks
          odd: rank 2 calls reduce (sum) of 64 int32 to root 0
          usual: ranks 0-1, 3 call reduce (sum) of 64 float32 to root 0
        # reduction
        error on [2]: the ranks disagree on the reduction of collective 3 of a communicator of 4 ranks
          odd: rank 2 calls reduce (max) of 64 float32 to root 0
          usual: ranks 0-1, 3 call reduce (sum) of 64 float32 to root 0
        # root
        error on [2]: the ranks disagree on the root of collective 3 of a communicator of 4 ranks
          odd: rank 2 calls reduce (sum) of 64 float32 to root 1
          usual: ranks 0-1, 3 call reduce (sum) of 64 float32 to root 0
        # skips
        error on [0,1,3]: rank 2 closed the communicator without calling collective 3
          usual: ranks 0-1, 3 call reduce (sum) of 64 float32 to root 0
          closes: rank 2 closed the communicator here
        # exits
        error on [0,1,3]: rank 2 exited without calling collective 3
          usual: ranks 0-1, 3 call reduce (sum) of 64 float32 to root 0
        # is_killed
        note on [0,1,3]: rank 2 stopped on a signal without calling collective 3
          usual: ranks 0-1, 3 call reduce (sum) of 64 float32 to root 0
        # aborts
        note on [0,1,3]: rank 2 aborted the communicator without calling collective 3
          usual: ranks 0-1, 3 call reduce (sum) of 64 float32 to root 0
          ncclCommAbort: rank 2 aborted the communicator here
    "#]]
    .assert_eq(&all);
}

#[test]
fn what_ranks_may_do_differently_draws_nothing_and_a_split_is_a_communicator_of_its_own() {
    let lab = job();
    let correct = lab.trace(&["--notes", "--leak-check", "--allow", "leak", "sh", "-c", &ranks(5, "one near_misses")]);
    assert_eq!(correct.assert_clean().report["findings"], json!([]));
    let dump = lab.dump().join("\n");
    assert!(dump.contains("count=64, type=float32, op=sum, root=0"), "{dump}");
    assert!(finish(&mut lab.cutrace(&["stats", "--top", "30", "out.cutrace"])).stdout.contains("ncclAllGather"));
    expect_test::expect![[r#"
          error on [2]: the ranks disagree on the count of collective 2 of a communicator of 3 ranks
            half: rank 2 calls all-gather of 63 float32
            half: ranks 0, 4 call all-gather of 64 float32
    "#]]
    .assert_eq(&describe(&lab.trace(&["sh", "-c", &ranks(5, "two half 2")]).report));
}

#[test]
fn only_a_hash_of_the_unique_id_is_stored() {
    let lab = job();
    trace_alone(&lab, 3, "AAAAAAAAAAAAAAAA correct");
    let dump = lab.dump();
    let ids = Vec::from_iter(dump.iter().filter_map(|call| call.split_once(" id=")?.1.split(',').next()));
    // SipHash-2-4 of the 128 bytes, with a key of 0.
    assert_eq!(ids, ["0x6ba51076ba7a7ff8"; 3]);
}

#[test]
fn a_missing_a_cut_or_another_jobs_trace_is_no_mismatch() {
    let lab = job();
    trace_each(&lab, "one", 3, "./app one correct", &[]);
    trace_each(&lab, "two", 3, "./app two count 1", &[]);
    trace_each(&lab, "long", 3, "./app long correct -1 30000", &[]);
    let whole = std::fs::read(lab.path("long1.cutrace")).unwrap();
    std::fs::write(lab.path("long1.cutrace"), &whole[..whole.len() * 9 / 10]).unwrap();
    for (traces, expected, is_complete) in [
        (&["one0"][..], "no trace here has ranks 1-2 of a communicator of 3 ranks", true),
        (&["one0", "one2"], "no trace here has rank 1 of", false),
        (&["one0", "two1", "one2"], "no trace here has ranks 0, 2 of", false),
        (&["long0", "long1", "long2"], "the collectives of rank 1 were compared only up to a cut", false),
        (&["two0", "two1", "two1", "two2"], "several communicators have one NCCL unique id", false),
    ] {
        let report = report(&lab, traces);
        assert_eq!(
            (&report["findings"], &report["summary"]["complete"]),
            (&json!([]), &json!(is_complete)),
            "{traces:?}"
        );
        assert!(report["notices"].to_string().contains(expected), "{traces:?}: {}", report["notices"]);
    }
}

#[test]
fn traces_that_have_lost_their_starts_are_still_compared() {
    let lab = job();
    trace_each(&lab, "rank", 2, "--keep 1MB ./app job count 1 6000", &[("ODD_AT_END", "1")]);
    let report = report(&lab, &["rank0", "rank1"]);
    assert!(report["notices"].to_string().contains("--keep has left"), "{}", report["notices"]);
    assert_eq!(
        report["findings"][0]["message"],
        "the ranks disagree on the count of collective 6,000 of a communicator of 2 ranks"
    );
}

#[test]
#[ignore = "needs Open MPI; scripts/test runs it"]
fn one_rank_of_many_is_singled_out_under_open_mpi() {
    let lab = job();
    let report = lab.trace(&[&["--"], &mpirun("16")[..], &["./app", "one", "reduction", "11"]].concat()).report;
    expect_test::expect![[r#"
          error on [11]: the ranks disagree on the reduction of collective 3 of a communicator of 16 ranks
            odd: rank 11 calls reduce (max) of 64 float32 to root 0
            usual: ranks 0-10, 12-15 call reduce (sum) of 64 float32 to root 0
    "#]]
    .assert_eq(&describe(&report));
}

#[test]
fn a_mismatch_is_printed_while_the_job_still_runs() {
    let lab = job();
    let script = format!("{}; cat", ranks(2, "one count 1"));
    let traced = trace_until(&lab, lab.run(&["sh", "-c", &script]), "error[collective-mismatch]", false);
    assert_eq!(rules_in(&traced.report), ["collective-mismatch"]);
}

#[test]
fn a_hang_names_the_ranks_that_have_not_joined_and_where_they_are() {
    let (lab, mut all) = (job(), String::new());
    for way in ["late", "never_joins"] {
        let command = lab.run(&["--hang-timeout", "3", "sh", "-c", &ranks(2, &format!("{way} {way} 1"))]);
        let traced = trace_until(&lab, command, "error[hang]", false);
        assert_eq!(report(&lab, &["out"]), traced.report, "{way}");
        all += &format!("# {way}\n{}", describe(&traced.report));
    }
    expect_test::expect![[r#"
        # late
        warning on [0]: cudaStreamSynchronize has been blocked for T: collective 3 (ncclReduce) is still running; rank 1 has not joined it
          waits: blocked here
          usual: the reduce (sum) of 64 float32 to root 0 was queued here
          usual: rank 1 is in no CUDA call, and last queued work here
          the program went on later
        # never_joins
        warning on [0]: ncclCommInitRank has been blocked for T: it waits for other ranks
          made: blocked here
          rank 1 of the communicator did not call this, or did so in another trace
          the program went on later
    "#]].assert_eq(&all);
}

#[test]
fn the_traces_of_other_hosts_complete_a_hangs_chain() {
    let lab = job();
    let mut late = spawn(&mut rank_command(&lab, "rank", [1, 2], "./app job late 1"));
    let _input = late.stdin.take();
    let stuck = finish(&mut rank_command(&lab, "rank", [0, 2], "--hang-timeout 5 --on-hang kill ./app job late 1"));
    assert!(stuck.stderr.contains("rank 1 of the communicator went unseen"), "{}", stuck.stderr);
    signal(late.id(), "TERM");
    late.wait().unwrap();
    expect_test::expect![[r#"
          note on [0]: rank 1 stopped on a signal without calling collective 3
            usual: rank 0 calls reduce (sum) of 64 float32 to root 0
          error on [0]: cudaStreamSynchronize has been blocked for T: collective 3 (ncclReduce) is still running; rank 1 has not joined it
            waits: blocked here
            usual: the reduce (sum) of 64 float32 to root 0 was queued here
            usual: rank 1 is in no CUDA call, and last queued work here
    "#]].assert_eq(&describe(&report(&lab, &["rank0", "rank1"])));
}

#[test]
fn nccl_that_is_linked_statically_is_traced_or_reported_as_unseen() {
    let (lab, nccl) = (Lab::new(), tests_path("sim/nccl.c"));
    lab.build("nccl/job.c", "app", &[&[nccl.to_str().unwrap()], STATIC_RUNTIME]);
    assert_eq!(rules_in(&trace_alone(&lab, 2, "job count 1").report), ["collective-mismatch"]);
    finish(lab.command("strip").arg("app")).assert_success();
    let report = trace_alone(&lab, 2, "job count 1").report;
    assert_eq!(report["summary"]["complete"], false);
    let notices = report["notices"].to_string();
    assert!(notices.contains("NCCL's kernels ran, but its calls were not seen"), "{notices}");
}
