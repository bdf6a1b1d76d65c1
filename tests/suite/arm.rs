//! The library for aarch64, in programs under QEMU. It starts this machine's own `cutrace` to read its records.
//!
//! `scripts/test-arm` runs the whole suite on aarch64 instead, which takes too long for CI.

use crate::lab::{Lab, SHARED_RUNTIME, STATIC_RUNTIME, Traced, finish, rules_in, tool};
use crate::pools::{ATEN, PYTORCH, assert_tensors_have_types, aten_in};
use crate::recording::assert_stacks_agree;
use crate::rules::{Case, LIBRARIES, cases};
use std::fs;
use std::path::Path;
use std::process::Command;

const NEEDS_QEMU: &str = "scripts/test has built the library for aarch64";

fn lab() -> Lab {
    let lab = Lab::for_arm();
    let built = Path::new(env!("CARGO_BIN_EXE_cutrace")).with_file_name("embedded-shim/aarch64-unknown-linux-gnu");
    fs::hard_link(built.join("quick/libcutrace.so"), lab.path("bin/libcutrace.so")).expect(NEEDS_QEMU);
    // Without the root's list of clocks, the library picks one that both processors have.
    fs::create_dir(lab.path("root")).unwrap();
    for folder in ["etc", "lib", "usr"] {
        std::os::unix::fs::symlink(tool("arm/root").join(folder), lab.path("root").join(folder)).unwrap();
    }
    lab
}

fn untraced(lab: &Lab) -> Command {
    let mut command = lab.command(tool("arm/qemu/usr/bin/qemu-aarch64-static"));
    command.args(["-cpu", "max,pauth-impdef=on,sve=off", "-L"]).arg(lab.path("root")).arg("./app");
    command
}

fn trace_with(lab: &Lab, command: &mut Command, flags: &str) -> Traced {
    let _ = fs::remove_file(lab.path("report.json"));
    let options = format!("-o out --json report.json --no-timeline {flags}");
    lab.traced(finish(command.env("LD_PRELOAD", lab.path("bin/libcutrace.so")).env("CUTRACE_OPTIONS", options)))
}

fn trace(lab: &Lab, flags: &str) -> Traced {
    trace_with(lab, &mut untraced(lab), flags)
}

#[test]
#[ignore = "needs QEMU; scripts/test runs it"]
fn every_mistake_is_located_with_a_static_runtime() {
    let lab = lab();
    let can_run = |case: &&Case| {
        // Plain `LD_PRELOAD` cannot end a program that hangs, and gives an early child a report of its own.
        let needs_launcher = case.flags.contains("--on-hang") || case.source.ends_with("ipc-memory-closed-twice.c");
        // This collector takes QEMU for the executable, so a call after shutdown seems to be a library's.
        !needs_launcher && case.rule != "use-after-shutdown"
    };
    for case in cases().iter().filter(can_run) {
        let traced = trace(
            lab.build(&case.source, "app", &[LIBRARIES, STATIC_RUNTIME]),
            &format!("--leak-check {}", case.flags),
        );
        case.assert_located(&traced.report);
        case.assert_printed("PRINTS", &traced.run);
        assert_eq!(rules_in(&traced.report)[1..], Vec::from_iter(case.directive("THEN")), "{}", traced.run.stderr);
    }
}

#[test]
#[ignore = "needs QEMU; scripts/test runs it"]
fn stacks_with_signed_return_addresses_agree_with_the_system_unwinder() {
    assert_stacks_agree(&lab(), "-O2", |lab| trace(lab, ""));
}

#[test]
#[ignore = "needs QEMU; scripts/test runs it"]
fn tensors_have_their_types_in_a_pytorch_that_is_built_without_a_plt() {
    let lab = aten_in(lab(), &["-fno-plt"]);
    lab.build("pools/typed-tensors.cpp", "app", &[PYTORCH, ATEN, SHARED_RUNTIME]);
    assert_tensors_have_types(&lab, &trace(&lab, ""));
}

#[test]
#[ignore = "needs QEMU; scripts/test runs it"]
fn an_early_touch_is_caught_in_a_leaf_function_with_pages_of_each_size() {
    let lab = lab();
    lab.build("kernels/early-read.c", "app", &[STATIC_RUNTIME]);
    for size in ["4096", "16384", "65536"] {
        let traced = trace_with(&lab, untraced(&lab).arg("before").env("QEMU_PAGESIZE", size), "--verify");
        assert_eq!((traced.run.stdout.as_str(), rules_in(&traced.report)), ("read\nrecovered\n", vec!["host-race"]));
        let stack = &traced.report["findings"][0]["stack"];
        assert_eq!([&stack[0]["function"], &stack[1]["function"]], ["read_buffer", "main"], "{size}");
        assert!(lab.count("cudaMemcpyAsync(") > 0, "the static runtime is patched with pages of {size}");
    }
}

#[test]
#[ignore = "needs QEMU; scripts/test runs it"]
fn nvidias_own_runtime_is_hooked_and_answers_as_it_does_untraced_whether_shared_or_static() {
    let (lab, folder) = (lab(), tool("arm/nvidia/cu13/lib"));
    for runtime in ["libcudart.so.13", "libcudart_static.a"] {
        fs::copy(folder.join(runtime), lab.path(runtime)).unwrap();
        lab.build("loading/real-runtime.c", "app", &[&[runtime, "-Wl,--disable-new-dtags,-rpath,$ORIGIN"]]);
        let traced = trace(&lab, "--all-calls");
        assert_eq!(traced.run.stdout, finish(&mut untraced(&lab)).assert_success().stdout);
        assert!(traced.run.stdout.starts_with("0 13000 "), "{}", traced.run.stdout);
        assert_eq!(traced.report["notices"], serde_json::json!([]), "{runtime}");
        let calls = lab.dump().join("\n");
        for part in [
            "cudaMalloc(size=4096",
            "dstPitch=64, dstHeight=8, value=7, width=32, height=4, depth=2)",
            "grid=2x3x4, block=5x6x7, sharedBytes=8, stream=",
            "\n  cuDriverGetVersion(",
        ] {
            assert!(calls.contains(part), "{runtime}: {part} is not in:\n{calls}");
        }
        assert_eq!(lab.count("cudaGetDevice("), 2);
    }
}
