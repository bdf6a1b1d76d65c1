//! The timeline, as JSON and as Perfetto reads it.

use crate::lab::{Lab, SHARED_RUNTIME, STATIC_RUNTIME, files_in, finish};
use crate::perfetto::query;

/// Perfetto drops what it cannot use and carries on, so its own counts of that are the test.
const PROBLEMS: &str =
    "select name from stats where value > 0 and (severity != 'info' or name glob '*drop*' or name glob '*misplaced*')";
const UNFINISHED: &str = "select name from slice where dur < 0";

/// Perfetto has every call of `out.cutrace`, each at its depth.
fn assert_perfetto_has_every_call(lab: &Lab, timeline: &str) {
    let depths =
        "select depth || ' ' || count(*) from slice where category in ('runtime', 'driver', 'library') group by depth";
    let [problems, unfinished, depths] = query(&lab.path(timeline), [PROBLEMS, UNFINISHED, depths]);
    assert_eq!((problems, unfinished), (vec![], vec![]));
    let mut expected = std::collections::BTreeMap::new();
    lab.dump().iter().for_each(|call| *expected.entry((call.len() - call.trim_start().len()) / 2).or_insert(0) += 1);
    assert_eq!(depths, expected.iter().map(|(depth, count)| format!("{depth} {count}")).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs Perfetto; scripts/test runs it"]
fn perfetto_shows_the_calls_the_memory_the_lifetimes_and_the_finding() {
    let lab = Lab::with_app("rules/event-destroyed-after-reset.c", STATIC_RUNTIME);
    lab.trace(&["./app"]);
    assert_perfetto_has_every_call(&lab, "out.trace.json");
    let answers = query(
        &lab.path("out.trace.json"),
        [
            "select name from thread where name is not null",
            "select p.name || ' > ' || s.name || ' ' || cast(extract_arg(s.arg_set_id, 'args.size') as int)
         from slice s join slice p on s.parent_id = p.id where s.name = 'cuMemAlloc'",
            "select cast(cast(value as int) as text) from counter c join counter_track t on c.track_id = t.id
         where t.name glob '*device' order by ts",
            "select name || ': ' || extract_arg(arg_set_id, 'args.ended_by') from slice where category = 'lifetime' order by ts",
            "select s.name || ' in ' || p.name from slice s join slice p on s.parent_id = p.id where s.category = 'finding'",
        ],
    );
    assert_eq!(
        answers.map(|rows| rows.join(", ")),
        [
            "app",
            "cudaMalloc > cuMemAlloc 1048576",
            "1048576, 0",
            "event: cudaDeviceReset, event: cudaDeviceReset, device memory: cudaFree",
            "error[use-after-reset] in cudaEventDestroy",
        ]
    );
}

#[test]
#[ignore = "needs Perfetto; scripts/test runs it"]
fn perfetto_loads_many_threads_whole_and_cut_short() {
    let lab = Lab::with_app("recording/handover.c", &[SHARED_RUNTIME, &["-DROUNDS=200"]].concat());
    lab.trace(&["./app"]).assert_clean();
    assert_perfetto_has_every_call(&lab, "out.trace.json");
    finish(&mut lab.cutrace(&["timeline", "out.cutrace", "-o", "short.json", "--timeline-limit", "100kB"]))
        .assert_success();
    let marker = "select name from slice where name glob 'timeline*'";
    assert_eq!(query(&lab.path("short.json"), [PROBLEMS, UNFINISHED, marker]).concat(), ["timeline truncated"]);
}

#[test]
#[ignore = "needs Perfetto; scripts/test runs it"]
fn perfetto_loads_real_frameworks() {
    let lab = Lab::new();
    for trace in files_in("recorded/frameworks", "cutrace") {
        std::fs::copy(trace, lab.path("out.cutrace")).unwrap();
        finish(&mut lab.cutrace(&["timeline", "out.cutrace"])).assert_success();
        assert_perfetto_has_every_call(&lab, "out.trace.json");
    }
}

#[test]
fn a_timeline_stops_at_its_limit_still_valid_and_says_so() {
    let lab = Lab::with_app("process/busy.c", STATIC_RUNTIME);
    let stderr = lab.trace(&["--timeline-limit", "50kB", "./app", "5000"]).run.stderr;
    assert!(stderr.contains("the timeline stops at its limit of 50.0 kB"), "{stderr}");
    assert!((45_000..=50_000).contains(&lab.path("out.trace.json").metadata().unwrap().len()));
    assert_eq!(lab.json("out.trace.json")["otherData"]["truncated"], true);
    assert_eq!(lab.count("cuCtxSynchronize("), 5000);
}

#[test]
fn the_trace_file_gives_the_same_timeline_again() {
    let lab = Lab::with_app("rules/freed-twice.c", STATIC_RUNTIME);
    lab.trace(&["./app"]);
    finish(&mut lab.cutrace(&["timeline", "out.cutrace", "-o", "again.json"])).assert_success();
    assert_eq!(lab.json("again.json"), lab.json("out.trace.json"));
    assert_eq!(lab.json("again.json")["otherData"]["truncated"], false);
}
