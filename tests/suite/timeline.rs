//! The timeline, as JSON and as Perfetto reads it.

use crate::lab::{Lab, SHARED_RUNTIME, STATIC_RUNTIME, finish, nvtx_headers, tests_path};
use crate::perfetto::{ARROWS, PROBLEMS, query};

/// Perfetto has every call of `out.cutrace`, each at its depth.
fn assert_perfetto_has_every_call(lab: &Lab, timeline: &str) {
    let depths =
        "select depth || ' ' || count(*) from slice where category in ('runtime', 'driver', 'library') group by depth";
    let [problems, depths] = query(&lab.path(timeline), [PROBLEMS, depths]);
    assert_eq!(problems, [""; 0], "{timeline}");
    let mut expected = std::collections::BTreeMap::new();
    for call in lab.dump().iter().filter(|line| !line.starts_with("PyTorch block")) {
        *expected.entry((call.len() - call.trim_start().len()) / 2).or_insert(0) += 1;
    }
    assert_eq!(depths, expected.iter().map(|(depth, count)| format!("{depth} {count}")).collect::<Vec<_>>());
}

/// The timeline of `out.cutrace` in each format, with the prefix that Perfetto gives to its arguments.
pub fn both_formats(lab: &Lab, flags: &[&str]) -> [(&'static str, &'static str); 2] {
    [("t.json", "args"), ("t.pftrace", "debug")].map(|(name, prefix)| {
        finish(lab.cutrace(&["timeline", "out.cutrace", "-o", name]).args(flags)).assert_success();
        (name, prefix)
    })
}

#[test]
#[ignore = "needs Perfetto; scripts/test runs it"]
fn perfetto_shows_the_calls_the_memory_the_lifetimes_and_the_finding() {
    let lab = Lab::with_app("rules/event-destroyed-after-reset.c", STATIC_RUNTIME);
    lab.trace(&["./app"]);
    for (timeline, args) in both_formats(&lab, &[]) {
        assert_perfetto_has_every_call(&lab, timeline);
        let answers = query(
            &lab.path(timeline),
            [
                "select name from thread where name is not null and tid > 0 order by tid",
                &format!(
                    "select p.name || ' > ' || s.name || ' ' || cast(extract_arg(s.arg_set_id, '{args}.size') as int)
                    from slice s join slice p on s.parent_id = p.id where s.name = 'cuMemAlloc'"
                ),
                "select cast(cast(value as int) as text) from counter c join counter_track t on c.track_id = t.id
                    where t.name = 'device 0 memory in bytes' order by ts",
                &format!(
                    "select name || ': ' || extract_arg(arg_set_id, '{args}.ended_by') from slice where category = 'lifetime' order by ts"
                ),
                "select s.name || ' in ' || p.name from slice s join slice p on s.parent_id = p.id where s.category = 'finding'",
                "select name || ' ' || dur from slice where category = 'submission'",
                ARROWS,
            ],
        );
        assert_eq!(
            answers.map(|rows| rows.join(", ")),
            [
                "app, GPU 0: default stream",
                "cudaMalloc > cuMemAlloc 1048576",
                "1048576, 0",
                "event: cudaDeviceReset, event: cudaDeviceReset, device memory: cudaFree",
                "error[use-after-reset] in cudaEventDestroy",
                "cudaMemsetAsync 0",
                "cudaEventCreate > cudaEventDestroy, cudaEventRecord > cudaEventSynchronize, cudaDeviceReset > cudaEventDestroy",
            ]
        );
    }
}

#[test]
#[ignore = "needs Perfetto; scripts/test runs it"]
fn each_device_has_its_own_counter_and_lanes() {
    let lab = Lab::with_app("timeline/two-devices.c", STATIC_RUNTIME);
    lab.trace(&["./app"]).assert_clean();
    let counters = "select t.name || ' ' || cast(max(value) as int) from counter c join counter_track t on c.track_id = t.id group by t.name";
    let answers =
        query(&lab.path("out.trace.json"), [counters, "select name from thread where name glob 'GPU*' order by name"]);
    assert_eq!(
        answers,
        [
            ["device 0 memory in bytes 1000", "device 1 memory in bytes 2000"],
            ["GPU 0: default stream", "GPU 1: default stream"]
        ]
    );
}

#[test]
#[ignore = "needs Perfetto and NVTX's headers; scripts/test runs it"]
fn nvtx_gives_ranges_marks_and_names_from_before_the_first_call_on() {
    let include = nvtx_headers();
    let lab = Lab::with_app("timeline/annotated.c", &[STATIC_RUNTIME, &[&include]].concat());
    lab.trace(&["./app"]).assert_clean();
    for (timeline, _) in both_formats(&lab, &[]) {
        let ranges = "select ifnull(t.name, 'span') || ' ' || depth || ' ' || s.name from slice s left join thread_track k on s.track_id = k.id
            left join thread t using (utid) where category = 'nvtx' order by ts";
        let [problems, ranges, tracks] =
            query(&lab.path(timeline), [PROBLEMS, ranges, "select name from thread where name glob 'GPU*'"]);
        assert_eq!((problems, tracks), (vec![], vec!["GPU 0: uploads".into()]));
        assert_eq!(
            ranges.join("\n"),
            "NVTX on trainer 0 whole \"run\"\n\u{fffd}\nNVTX on trainer 1 stép\nsolver on trainer 0 iterate\nspan 0 epoch\nNVTX on trainer 2 queued"
        );
    }
}

#[test]
#[ignore = "needs Perfetto; scripts/test runs it"]
fn the_notice_of_a_capped_timeline_says_how_to_get_the_rest_and_windows_leave_no_gap() {
    let lab = Lab::with_app("process/busy.c", STATIC_RUNTIME);
    let stderr = lab.trace(&["--timeline-format", "perfetto", "--timeline-limit", "50kB", "./app", "3000"]).run.stderr;
    let command: Vec<_> =
        stderr.split("for the rest: cutrace ").nth(1).unwrap().lines().next().unwrap().split(' ').collect();
    finish(&mut lab.cutrace(&command)).assert_success();
    finish(&mut lab.cutrace(&["timeline", "out.cutrace", "--to", command[3], "-o", "head.json"])).assert_success();
    let [capped, rest, head] = ["out.pftrace", "rest.pftrace", "head.json"].map(|name| {
        let [problems, times] =
            query(&lab.path(name), [PROBLEMS, "select cast(ts as text) from slice where name = 'cuCtxSynchronize'"]);
        assert_eq!(problems, [""; 0], "{name}");
        times.into_iter().collect::<std::collections::BTreeSet<_>>()
    });
    assert!((100..2900).contains(&capped.len()), "{}", capped.len());
    assert_eq!([capped.union(&rest).count(), head.union(&rest).count()], [3000; 2]);
    // Only a call that spans the cut is on both sides of it.
    assert!(head.intersection(&rest).count() <= 1 && !head.is_empty());
}

#[test]
#[ignore = "needs Perfetto; scripts/test runs it"]
fn perfetto_loads_many_threads_whole_and_cut_short() {
    let lab = Lab::with_app("recording/handover.c", SHARED_RUNTIME);
    lab.trace(&["./app", "8", "200"]).assert_clean();
    assert_perfetto_has_every_call(&lab, "out.trace.json");
    finish(&mut lab.cutrace(&["timeline", "out.cutrace", "-o", "short.json", "--timeline-limit", "100kB"]))
        .assert_success();
    let marker = "select name from slice where name glob 'timeline*'";
    assert_eq!(query(&lab.path("short.json"), [PROBLEMS, marker]).concat(), ["timeline truncated"]);
}

#[test]
#[ignore = "needs Perfetto; scripts/test runs it"]
fn perfetto_loads_real_frameworks() {
    let lab = Lab::new();
    for name in ["frameworks/streams", "frameworks/jax", "tensors/prefetched-batch-dropped-too-early"] {
        std::fs::copy(tests_path(&format!("recorded/{name}.cutrace")), lab.path("out.cutrace")).unwrap();
        for (timeline, _) in &both_formats(&lab, &[]) {
            assert_perfetto_has_every_call(&lab, timeline);
        }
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
