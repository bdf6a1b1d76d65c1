//! A trace from either processor gives the same report on the other. Only `scripts/test-arm` has both builds at hand.

use crate::lab::{Lab, STATIC_RUNTIME, emulators_host_build, files_in, finish, tests_path};
use crate::rules::{LIBRARIES, cases};
use std::fs;
use std::path::{Path, PathBuf};

fn other_build() -> Option<PathBuf> {
    emulators_host_build().or_else(|| {
        eprintln!("SKIPPED: the comparison of two processors' reports. scripts/test-arm runs it.");
        None
    })
}

fn assert_read_alike(lab: &Lab, other: &Path, trace: &Path) {
    for arguments in [&["report", "--notes", "--json", "read.json"][..], &["stats", "--json", "read.json"]] {
        let [own, others] = [&lab.path("bin/cutrace"), other].map(|cutrace| {
            let text = finish(lab.command(cutrace).args(arguments).arg(trace)).assert_success().stdout;
            (text, fs::read_to_string(lab.path("read.json")).unwrap())
        });
        assert_eq!(own, others, "{} of {}", arguments[0], trace.display());
    }
}

#[test]
fn the_traces_from_real_gpus_read_alike() {
    let (Some(other), lab) = (other_build(), Lab::new()) else { return };
    let entries = fs::read_dir(tests_path("recorded")).unwrap().map(|entry| entry.unwrap());
    for folder in entries.filter(|entry| entry.path().is_dir()) {
        for trace in files_in(&format!("recorded/{}", folder.file_name().display()), "cutrace") {
            assert_read_alike(&lab, &other, &trace);
        }
    }
}

#[test]
fn the_trace_of_each_mistake_on_aarch64_reads_alike() {
    let (Some(other), lab) = (other_build(), Lab::new()) else { return };
    for case in cases() {
        let arguments = Vec::from_iter(case.flags.split_whitespace().chain(["--leak-check", "./app"]));
        case.assert_located(&lab.build(&case.source, "app", &[LIBRARIES, STATIC_RUNTIME]).trace(&arguments).report);
        assert_read_alike(&lab, &other, &lab.path("out.cutrace"));
    }
}
