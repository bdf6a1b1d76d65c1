//! A trace from either processor gives the same report on the other. Only `scripts/test-arm` has both builds at hand.

use crate::lab::{Lab, STATIC_RUNTIME, emulators_host_build, finish, tests_path};
use crate::rules::{LIBRARIES, cases};
use std::fs;
use std::path::{Path, PathBuf};

fn assert_read_alike(lab: &Lab, trace: &Path) {
    let other = emulators_host_build().expect("scripts/test-arm runs this test");
    for arguments in [&["report", "--notes", "--json", "read.json"][..], &["stats", "--json", "read.json"]] {
        let [own, others] = [&lab.path("bin/cutrace"), &other].map(|cutrace| {
            let text = finish(lab.command(cutrace).args(arguments).arg(trace)).assert_success().stdout;
            (text, fs::read_to_string(lab.path("read.json")).unwrap())
        });
        assert_eq!(own, others, "{} of {}", arguments[0], trace.display());
    }
}

fn traces_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| traces_under(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter((path.extension() == Some("cutrace".as_ref())).then(|| path.into())),
    }
}

#[test]
#[ignore = "needs builds for both processors; scripts/test-arm runs it"]
fn the_traces_from_real_gpus_read_alike() {
    let lab = Lab::new();
    let traces = traces_under(&tests_path("recorded"));
    assert!(traces.len() > 300);
    traces.iter().for_each(|trace| assert_read_alike(&lab, trace));
}

#[test]
#[ignore = "needs builds for both processors; scripts/test-arm runs it"]
fn the_trace_of_each_mistake_on_aarch64_reads_alike() {
    let lab = Lab::new();
    for case in cases() {
        let arguments = Vec::from_iter(case.flags.split_whitespace().chain(["--leak-check", "./app"]));
        case.assert_located(&lab.build(&case.source, "app", &[LIBRARIES, STATIC_RUNTIME]).trace(&arguments).report);
        assert_read_alike(&lab, &lab.path("out.cutrace"));
    }
}
