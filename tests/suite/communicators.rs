//! NCCL: groups, calls that return before their work is launched, splits and shrinks, and the order across communicators.

use crate::collectives::{describe_in, rank_command, ranks, report, trace_alone, trace_each};
use crate::hangs::trace_until;
use crate::lab::{Lab, STATIC_RUNTIME, finish};
use crate::running::spawn;
use expect_test::expect;
use serde_json::Value;

fn job() -> Lab {
    Lab::with_app("nccl/communicators.c", &[&["-l:libnccl.so.2"], STATIC_RUNTIME].concat())
}

/// The findings, and whether the run is incomplete.
fn describe(report: &Value) -> String {
    describe_in("communicators.c", report) + if report["summary"]["complete"] == true { "" } else { "incomplete\n" }
}

fn each(ways: &[&str], describe: impl Fn(&str) -> String) -> String {
    ways.iter().map(|way| format!("# {way}\n{}", describe(way))).collect()
}

/// Rank 0 of three, whose peers are in other traces.
fn trace_one_rank(lab: &Lab, way: &str, variables: &[(&str, &str)]) -> String {
    let mut command = rank_command(lab, "rank", [0, 3], &format!("./app {way}"));
    finish(command.env("SIM_NCCL_ALONE", "1").envs(variables.iter().copied())).assert_success();
    describe(&report(lab, &["rank0"]))
}

/// Four ranks that wait for each other.
fn trace_together(way: &str, variables: &[(&str, &str)]) -> String {
    let lab = job();
    let traced = lab.traced(finish(lab.run(&["--notes", "sh", "-c", &ranks(4, way)]).envs(variables.iter().copied())));
    assert_eq!(report(&lab, &["out"]), traced.report, "{way}");
    describe(&traced.report)
}

#[test]
fn what_one_communicator_has_in_a_group_is_one_operation_on_all_its_streams() {
    let lab = job();
    let ways = ["two_streams", "two_streams two_communicators"];
    expect![[r#"
        # two_streams
        # two_streams two_communicators
        warning on [0]: cudaMemcpyAsync reads 8 bytes of device memory while ncclAllReduce writes it, and nothing orders the two
          reads: does not wait
          cudaMalloc: allocated here
          second: may still be running
    "#]].assert_eq(&each(&ways, |way| trace_one_rank(&lab, way, &[])));
    let [together, apart] = ways.map(|way| trace_one_rank(&lab, way, &[("CAPTURE", "1")]));
    assert!(together.is_empty() && apart.contains("nothing orders the two"), "{together}{apart}");
}

#[test]
fn the_operations_of_a_group_race_with_each_other() {
    let lab = job();
    let ways = [
        "shared_buffer",
        "shared_buffer same_input",
        "shared_buffer two_groups",
        "peers",
        "peers same",
        "peers beside",
    ];
    expect![[r#"
        # shared_buffer
        warning on [0]: ncclAllReduce reads 8 bytes of device memory while ncclAllReduce writes it in the same NCCL group
          second: does not wait
          cudaMalloc: allocated here
          first: runs at the same time
          the operations of a group progress together, whatever the order of their calls
        # shared_buffer same_input
        # shared_buffer two_groups
        # peers
        warning on [0]: ncclSend reads 8 bytes of device memory while ncclRecv writes it in the same NCCL group
          forwards: does not wait
          cudaMalloc: allocated here
          receives: runs at the same time
          the operations of a group progress together, whatever the order of their calls
        # peers same
        # peers beside
    "#]].assert_eq(&each(&ways, |way| trace_one_rank(&lab, way, &[])));
}

#[test]
fn a_call_in_progress_must_be_polled_before_its_stream_is_used() {
    let lab = job();
    let ways = ["in_progress", "in_progress reads", "in_progress polls", "in_progress watched"];
    expect![[r#"
        # in_progress
        warning on [0]: cudaStreamSynchronize depends on ncclAllReduce, which NCCL may not have put on its stream yet
          waits: may come first
          queues: returned ncclInProgress
        # in_progress reads
        warning on [0]: cudaMemcpyAsync depends on ncclAllReduce, which NCCL may not have put on its stream yet
          reads: may come first
          queues: returned ncclInProgress
        # in_progress polls
        # in_progress watched
    "#]]
    .assert_eq(&each(&ways, |way| trace_one_rank(&lab, way, &[])));
    let dump = finish(&mut lab.cutrace(&["dump", "rank0.cutrace"])).stdout;
    assert!(dump.contains("ncclAllReduce") && !dump.contains("ncclCommGetAsyncError"), "{dump}");
}

#[test]
fn a_late_failure_is_reported_at_the_poll_that_learns_of_it() {
    expect![[r#"
        warning on [0]: ncclCommGetAsyncError returned ncclRemoteError
          polls:
        warning on [0]: ncclCommGetAsyncError returned ncclRemoteError
          polls:
    "#]]
    .assert_eq(&trace_one_rank(&job(), "in_progress polls", &[("SIM_NCCL_LATE_ERROR", "1")]));
}

#[test]
fn a_child_that_is_finished_after_its_call_is_compared() {
    let ways = ["late_child split", "late_child shrink", "late_child background", "late_child unpolled"];
    expect![[r#"
        # late_child split
        error on [1]: the ranks disagree on the count of collective 1 of a communicator of 3 ranks
          child: rank 1 calls all-reduce (sum) of 2 int32
          child: ranks 0, 2 call all-reduce (sum) of 1 int32
        # late_child shrink
        error on [1]: the ranks disagree on the count of collective 1 of a communicator of 3 ranks
          child: rank 1 calls all-reduce (sum) of 2 int32
          child: ranks 0, 2 call all-reduce (sum) of 1 int32
        # late_child background
        error on [1]: the ranks disagree on the count of collective 1 of a communicator of 3 ranks
          child: rank 1 calls all-reduce (sum) of 2 int32
          child: ranks 0, 2 call all-reduce (sum) of 1 int32
        # late_child unpolled
        incomplete
    "#]]
    .assert_eq(&each(&ways, |way| trace_together(way, &[])));
    assert_eq!(trace_together("late_child split", &[("AGREE", "1")]), "");
}

#[test]
fn a_shrink_leaves_its_parent_alone_and_is_known_by_the_ranks_that_it_excludes() {
    let ways = ["shrinks two", "shrinks parent", "shrinks aborts"];
    expect![[r#"
        # shrinks two
        # shrinks parent
        error on [2]: the ranks disagree on the count of collective 1 of a communicator of 4 ranks
          parent: rank 2 calls all-reduce (sum) of 2 int32
          parent: ranks 0-1, 3 call all-reduce (sum) of 1 int32
        # shrinks aborts
        note on [3]: ranks 0-2 aborted the communicator without calling collective 1
          parent: rank 3 calls all-reduce (sum) of 1 int32
          ncclCommShrink: ranks 0-2 aborted the communicator here
        incomplete
    "#]]
    .assert_eq(&each(&ways, |way| trace_together(way, &[("AGREE", "1")])));
    expect![[r#"
        error on [1]: the ranks disagree on the count of collective 1 of a communicator of 3 ranks
          child: rank 1 calls all-reduce (sum) of 2 int32
          child: ranks 0, 2 call all-reduce (sum) of 1 int32
    "#]]
    .assert_eq(&trace_together("shrinks two", &[]));
}

#[test]
fn every_rank_must_call_a_split() {
    let lab = job();
    expect![[r#"
        error on [0]: the ranks disagree on the kind of collective 2 of a communicator of 3 ranks
          splits: rank 0 calls split
          after: ranks 1-2 call all-reduce (sum) of 1 int32
    "#]]
    .assert_eq(&describe(&trace_alone(&lab, 3, "skips_split").report));
    let command = lab.run(&["--hang-timeout", "1", "sh", "-c", &ranks(2, "skips_split late")]);
    let traced = trace_until(&lab, command, "rank 1 has not joined it", false);
    let hang = describe(&traced.report);
    assert!(hang.contains("ncclCommSplit has been blocked for T: it waits for other ranks; rank 1 has not"), "{hang}");
}

#[test]
fn ranks_must_use_two_communicators_in_one_order() {
    let lab = job();
    let ways = ["order", "order streams", "order group", "order same", "order threads", "order pipeline"];
    expect![[r#"
        # order
        error on [0,1]: ranks 0 and 1 use two communicators in opposite orders
          one: rank 1 uses the first one here
          other: rank 1 has used the second one here
          one: rank 0 uses the first one here
          other: rank 0 then uses the second one here
          each rank has the two on one stream, so each waits for the other for ever
        # order streams
        warning on [0,1]: ranks 0 and 1 use two communicators in opposite orders
          one: rank 1 uses the first one here
          other: rank 1 has used the second one here
          one: rank 0 uses the first one here
          other: rank 0 then uses the second one here
          the job hangs whenever a GPU does not run the two at the same time
        # order group
        note on [0,1]: ranks 0 and 1 use two communicators in opposite orders
          one: rank 1 uses the first one here
          other: rank 1 has used the second one here
          one: rank 0 uses the first one here
          other: rank 0 then uses the second one here
          NCCL asks for one order even inside a group
        # order same
        # order threads
        # order pipeline
    "#]]
    .assert_eq(&each(&ways, |way| {
        let live = trace_alone(&lab, 2, way).report;
        trace_each(&lab, "rank", 2, &format!("./app {way}"), &[]);
        let findings = |report: &Value| describe_in("communicators.c", report);
        assert_eq!(findings(&report(&lab, &["rank1", "rank0"])), findings(&live), "{way}");
        describe(&live)
    }));
}

#[test]
fn a_communicator_that_was_closed_before_the_kept_part_makes_the_job_incomplete() {
    let lab = job();
    trace_each(&lab, "rank", 2, "--keep 1MB ./app closes_early", &[]);
    assert_eq!(describe(&report(&lab, &["rank0"])), "");
    assert_eq!(describe(&report(&lab, &["rank0", "rank1"])), "incomplete\n");
}

#[test]
fn old_closed_communicators_are_dropped_which_matters_only_if_another_rank_comes() {
    let lab = job();
    assert_eq!(trace_one_rank(&lab, "many", &[]), "");
    let mut command = lab.run(&["sh", "-c", "export WORLD_SIZE=2; RANK=0 ./app many; RANK=1 ./app many"]);
    assert_eq!(describe(&lab.traced(finish(command.env("SIM_NCCL_ALONE", "1"))).report), "incomplete\n");
}

#[test]
fn a_hang_says_that_the_awaited_rank_has_died() {
    let lab = job();
    let mut dying = spawn(&mut rank_command(&lab, "rank", [1, 2], "./app dies"));
    finish(&mut rank_command(&lab, "rank", [0, 2], "--hang-timeout 2 --on-hang kill ./app dies"));
    dying.wait().unwrap();
    let across = describe(&report(&lab, &["rank0", "rank1"]));
    assert!(across.contains("before: rank 1 died of SIGKILL, and last queued work here"), "{across}");

    std::fs::remove_file(lab.path("one")).unwrap();
    let live = lab.trace(&["--hang-timeout", "2", "--on-hang", "kill", "sh", "-c", &ranks(2, "dies")]).report;
    assert!(describe(&live).contains("before: rank 1 died of SIGKILL, and last queued work here"), "{live:#}");
    assert!(describe(&report(&lab, &["out"])).contains("rank 1 died of SIGKILL"));
}
