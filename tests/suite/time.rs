//! The advice of `stats`, and `diff --time`. Their estimates are tested beside the code, on scripted times.

use crate::lab::{Lab, SIMULATOR, STATIC_RUNTIME, files_in, finish, tests_path};
use serde_json::Value;

const LOADER: &str = "timeline/loader.c";

fn marked_line(comment: &str) -> u64 {
    let source = std::fs::read_to_string(tests_path("programs").join(LOADER)).unwrap();
    source.lines().position(|line| line.ends_with(comment)).unwrap() as u64 + 1
}

fn line_in_loader(row: &Value) -> u64 {
    let is_own = |frame: &&Value| frame["file"].as_str().is_some_and(|file| file.ends_with(LOADER));
    row["stack"].as_array().unwrap().iter().find(is_own).unwrap()["line"].as_u64().unwrap()
}

#[test]
fn a_slow_loader_draws_advice_and_no_finding_with_or_without_gpu_times() {
    let lab = Lab::with_app(LOADER, STATIC_RUNTIME);
    for (flags, devices) in [(&[][..], 0), (&["--gpu"], 1)] {
        let run = finish(lab.run(&[flags, &["./app"]].concat()).env("CUDA_HOME", SIMULATOR.join("toolkit")));
        lab.traced(run).assert_clean();
        let text = finish(&mut lab.cutrace(&["stats", "--json", "stats.json", "out.cutrace"])).assert_success().stdout;
        let stats = lab.json("stats.json");
        let row = &stats["advice"][0];
        assert_eq!((row["rule"].as_str(), row["count"].as_u64()), (Some("idle-device"), Some(28)), "{text}");
        let lines = [row, &row["after"]].map(line_in_loader);
        assert_eq!(lines, ["// after the gap", "// before the gap"].map(marked_line));
        assert!(row["seconds_lost"].as_f64().unwrap() > 0.25, "{text}");
        assert!(text.starts_with("advice[idle-device]: ") && text.contains("the last call before the gap"), "{text}");
        assert_eq!(stats["devices"].as_array().unwrap().len(), devices);
        assert_eq!(text.contains("Record with --gpu to get"), devices == 0, "{text}");
    }
}

#[test]
fn diff_names_new_waits_and_exits_with_1_for_them() {
    let lab = Lab::with_app(LOADER, STATIC_RUNTIME);
    lab.build(LOADER, "reads", &[&["-DREADS"], STATIC_RUNTIME]);
    for program in ["app", "reads"] {
        finish(&mut lab.cutrace(&["run", "--no-timeline", "-o", program, &format!("./{program}")])).assert_success();
    }
    let diff = |second| finish(&mut lab.cutrace(&["diff", "--time", "--json", "diff.json", "app.cutrace", second]));
    let slower = diff("reads.cutrace");
    let json = lab.json("diff.json");
    let waits = json["slower"].as_array().unwrap().iter().find(|row| row["kind"] == "new-waits");
    assert_eq!((slower.code, waits.map(line_in_loader)), (1, Some(marked_line("// new waits"))), "{}", slower.stdout);
    assert!(slower.stdout.contains("15,000 waits for the GPU instead of none"), "{}", slower.stdout);
    let same = diff("app.cutrace").assert_success().stdout;
    assert!(same.contains("record both runs with --gpu") && same.ends_with("became slower in B\n"), "{same}");
}

#[test]
fn the_start_ups_of_real_frameworks_draw_no_advice() {
    let lab = Lab::new();
    for trace in files_in("recorded/frameworks", "cutrace") {
        let text = finish(lab.cutrace(&["stats"]).arg(&trace)).assert_success().stdout;
        assert!(text.starts_with("No advice: the run is too "), "{}: {text}", trace.display());
    }
}
