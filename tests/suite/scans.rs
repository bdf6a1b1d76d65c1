//! What `--values` scans, and what its digests say.

use crate::lab::{DRIVER, Lab, SHARED_RUNTIME, SIMULATOR, Traced, finish};
use crate::pools::{ATEN, PYTORCH, aten};

/// The finished scans of one run, as `dump` prints them.
struct Scans {
    lab: Lab,
    traced: Traced,
    /// The work, such as `upload` or `kernel=scale`, and each operand's type, values and hash.
    all: Vec<(String, Vec<[String; 3]>)>,
}

impl Scans {
    /// Runs one function of `scans/work.c`.
    fn of(work: &str, flags: &[&str]) -> Self {
        let lab = Lab::with_app("scans/work.c", &[&["-l:libcublas.so.13", "-l:libnccl.so.2"], DRIVER].concat());
        Self::in_lab(lab, work, flags)
    }

    /// Runs one function of `scans/batches.c`. Its output is the number of tensors in each of the scans' kernels.
    fn of_tensors(work: &str, flags: &[&str]) -> Self {
        let lab = aten(&[]);
        lab.build("scans/batches.c", "app", &[&["-D_GNU_SOURCE", "-l:libcublas.so.13"], PYTORCH, ATEN, SHARED_RUNTIME]);
        Self::in_lab(lab, work, flags)
    }

    fn in_lab(lab: Lab, work: &str, flags: &[&str]) -> Self {
        let mut command = lab.run(&[&["--values"], flags, &["./app", work]].concat());
        let traced = lab.traced(finish(command.env("CUDA_HOME", SIMULATOR.join("toolkit")).env("SIM_SHOW_SCANS", "1")));
        assert_eq!(traced.run.code, 0, "{}", traced.run.stderr);
        let operand = |text: &str| {
            let (title, facts) = text.split_once(" at 0x")?;
            let (values, hash) = facts.split_once(": ")?.1.split_once("hash ")?;
            Some([title, values.trim_end_matches(", "), &hash[..16]].map(String::from))
        };
        let scan = |line: &str| {
            let (call, digests) = line.split_once(" digests: ")?;
            Some((call.split(['(', ')']).nth(1)?.into(), digests.split("; ").filter_map(operand).collect()))
        };
        let text = finish(&mut lab.cutrace(&["dump", "out.cutrace"])).assert_success().stdout;
        Self { lab, traced, all: text.lines().filter_map(scan).collect() }
    }

    fn operands(&self, work: &str) -> impl Iterator<Item = &[String; 3]> {
        self.all.iter().filter(move |(name, _)| name == work).flat_map(|(_, operands)| operands)
    }

    /// The type and the values of each operand of such work.
    fn values(&self, work: &str) -> Vec<String> {
        self.operands(work).map(|[title, values, _]| format!("{title} {values}").trim_end().into()).collect()
    }

    fn hashes(&self, work: &str) -> Vec<&str> {
        self.operands(work).map(|[.., hash]| hash.as_str()).collect()
    }
}

#[test]
fn each_type_has_its_own_nans_infinities_and_extremes_but_the_hash_of_its_bytes() {
    let scans = Scans::of("types", &[]);
    let expected = [
        "float64[70001] 2 NaNs, 1 infinity, from -2.5 to 7",
        "float32[70001] 1 NaN, 2 infinities, from -0.25 to 8",
        "float16[70001] 1 NaN, 1 infinity, from -2 to 65504",
        "bfloat16[70001] 1 NaN, 1 infinity, from 0.5 to 3",
        "float8_e4m3fn[70001] 2 NaNs, from -2 to 448",
        "float8_e5m2[70001] 1 NaN, 1 infinity, from -2 to 57344",
        "float8_e4m3fnuz[70001] 1 NaN, from -1 to 240",
        "float8_e8m0fnu[70001] 1 NaN, from 0.5 to 8",
        "uint64[70001] from 0 to 4294967296",
        "int64[70001] from -5 to 611",
        "int32[70001] from -1 to 9",
        "uint16[70001] from 1 to 65535",
        "bool[70001] from 0 to 1",
        "bool[70001] from 0 to 2",
    ];
    assert_eq!(scans.values("kernel=idle"), expected);
    assert_eq!(scans.values("look"), expected);
    assert_eq!(scans.hashes("upload"), scans.hashes("kernel=idle"));
}

#[test]
fn a_copy_passes_its_type_on_and_a_download_is_only_the_bytes_that_it_reads() {
    let scans = Scans::of("copies", &[]);
    assert_eq!(scans.values("copy"), ["float32[4] 1 NaN, from 1 to 1"; 2]);
    assert_eq!(
        scans.values("download"),
        ["float32[3] from 1 to 1", "float32[3] from 1 to 3", "12 bytes of unknown type"]
    );
    assert_eq!(scans.values("memset"), ["float32[4] 4 infinities"]);
    // The last two have the same bytes, and only one of them is aligned.
    let hashes = scans.hashes("download");
    assert!(hashes[0] != hashes[1] && hashes[1] == hashes[2], "{hashes:?}");
}

#[test]
fn an_allocation_with_two_types_has_none_and_a_pool_is_not_scanned() {
    let scans = Scans::of("arena", &[]);
    assert_eq!(scans.values("kernel=idle"), ["32 bytes of unknown type"; 2]);
    assert!(scans.traced.run.stderr.contains("1 launch had no tensor"), "{}", scans.traced.run.stderr);
}

#[test]
fn a_launch_may_have_more_operands_than_one_scan_kernel_takes() {
    let scans = Scans::of("many", &[]);
    assert_eq!((scans.hashes("kernel=idle").len(), scans.hashes("kernel=idle")), (200, scans.hashes("upload")));
}

#[test]
fn a_graph_reports_at_each_replay_survives_a_free_and_can_be_updated() {
    for flags in [&[][..], &["--kernels"], &["--guard"]] {
        let scans = Scans::of("graph", flags);
        assert_eq!(
            scans.values("kernel=scale"),
            ["2 to 6", "4 to 12", "8 to 24"].map(|it| format!("float32[2] from {it}"))
        );
        scans.traced.assert_clean();
    }
}

#[test]
fn the_digests_before_a_fault_arrive() {
    assert_eq!(Scans::of("fault", &[]).values("kernel=idle"), ["int32[2] from 1 to 611"]);
}

#[test]
fn cublas_gives_the_types_that_its_kernels_do_not() {
    let scans = Scans::of("blas", &[]);
    assert_eq!(scans.values("look"), ["float32[2] from 3 to 4"]);
    assert_eq!(scans.values("kernel=axpy"), ["float32[2] from 1 to 2", "float32[2] from 13 to 24"]);
}

#[test]
fn each_launch_of_each_thread_gets_its_digest() {
    let scans = Scans::of("threads", &[]);
    assert_eq!(scans.hashes("kernel=scale"), [scans.hashes("upload")[0]; 200]);
}

#[test]
fn a_program_finds_only_its_own_nodes_in_a_graph_and_an_edited_graph_counts_as_unscanned() {
    let scans = Scans::of("edited_graph", &[]);
    assert_eq!(scans.values("download"), ["float32[2] from 10 to 30"]);
    assert!(scans.traced.run.stderr.contains("ran a graph that"), "{}", scans.traced.run.stderr);
}

#[test]
fn a_collectives_buffers_are_scanned_once_its_group_has_ended() {
    let scans = Scans::of("collective", &[]);
    assert_eq!(scans.values("collective"), ["float32[2] from 2 to 4", "float32[2] 1 NaN, from 3 to 3"]);
    assert!(scans.all.iter().all(|(work, _)| !work.contains("nccl")));
}

#[test]
fn digests_that_no_call_has_read_arrive_when_the_process_ends() {
    let scans = Scans::of("abrupt_exit", &[]);
    assert_eq!(scans.hashes("kernel=scale").len(), 75);
    let dump = finish(&mut scans.lab.cutrace(&["dump", "out.cutrace"])).assert_success().stdout;
    let seconds = |text: &str| text.split(' ').next().unwrap().parse::<f64>().unwrap();
    for line in dump.lines().filter(|line| line.contains(" digests: ")) {
        assert!(seconds(line) >= seconds(line.split_once(") of ").unwrap().1), "{line}");
    }
}

#[test]
fn scans_are_not_timed_as_the_programs_kernels() {
    let scans = Scans::of("copies", &["--gpu"]);
    let timeline = std::fs::read_to_string(scans.lab.path("out.trace.json")).unwrap();
    assert!(timeline.contains("divide") && !timeline.contains("cutrace_scan"));
    assert_eq!(scans.traced.assert_clean().report["summary"]["complete"], true);
}

fn bytes_from_one_to(last: u8) -> Vec<String> {
    (1..=last).map(|value| format!("uint8[4] from {value} to {value}")).collect()
}

#[test]
fn small_scans_share_a_kernel_until_one_of_their_tensors_is_written_again() {
    let scans = Scans::of_tensors("overwrites", &[]);
    assert_eq!((scans.values("memset"), scans.traced.run.stdout.as_str()), (bytes_from_one_to(13), "2 8 3 "));
}

#[test]
fn scans_wait_only_for_kernels_that_are_known_to_leave_their_tensors_alone() {
    let scans = Scans::of_tensors("kernels", &[]);
    assert_eq!(scans.values("memset"), ["float32[4] from 2 to 2", "float32[4] from 1 to 1"]);
    assert_eq!(scans.values("kernel=axpy"), ["float32[4] from 12 to 12"]);
    assert_eq!(scans.traced.run.stdout, "1 3 1 1 1 ");
}

#[test]
fn waiting_scans_come_before_the_work_of_a_stream_that_follows_theirs() {
    let scans = Scans::of_tensors("streams", &[]);
    assert_eq!((scans.values("memset"), scans.traced.run.stdout.as_str()), (bytes_from_one_to(7), "1 1 2 1 1 1 "));
}

#[test]
fn waiting_scans_come_before_a_kernel_that_may_fail_an_assertion() {
    let scans = Scans::of_tensors("fault", &[]);
    assert_eq!(scans.values("memset"), ["float32[4] from 0 to 0", "int64[4] from -1 to -1"]);
}

#[test]
fn waiting_scans_come_before_a_write_outside_the_capture_range() {
    assert_eq!(Scans::of_tensors("range", &["--capture-range=profiler"]).values("memset"), bytes_from_one_to(1));
}
