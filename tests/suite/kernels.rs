//! `--kernels`, with the device's own lookup compiled for the simulator.

use crate::lab::{DRIVER, Lab, SHARED_RUNTIME, SIMULATOR, STATIC_RUNTIME, Traced, finish, rules_in, tests_path};
use crate::pools::{PYTORCH, pytorch};
use crate::rules::LIBRARIES;
use serde_json::json;
use std::fs;
use std::path::Path;

fn accesses() -> Lab {
    Lab::with_app("kernels/accesses.c", STATIC_RUNTIME)
}

/// Each error and warning, as its rule, its count and its message.
fn findings(traced: &Traced) -> Vec<String> {
    let all = traced.report["findings"].as_array().unwrap().iter();
    all.map(|it| format!("{} x{}: {}", it["rule"].as_str().unwrap(), it["count"], it["message"].as_str().unwrap()))
        .collect()
}

#[test]
fn each_kind_of_bad_access_is_one_finding() {
    let (lab, mut all) = (accesses(), String::new());
    for way in [
        "before_start",
        "many_strays",
        "stale_after_reuse",
        "replayed",
        "past_shared",
        "after_reset",
        "past_stream_ordered",
        "correct",
    ] {
        let traced = lab.trace(&["--kernels", "./app", way]);
        assert_eq!(
            (traced.run.code, &traced.report["summary"]["complete"]),
            (0, &json!(true)),
            "{}",
            traced.run.stderr
        );
        all += &format!("{way}\n");
        all.extend(findings(&traced).iter().map(|finding| format!("  {finding}\n")));
    }
    expect_test::expect![[r#"
        before_start
          out-of-bounds x1: kernel `poke` writes 1 byte at offset -1 of 1,000 bytes of device memory, before its start
        many_strays
          out-of-bounds x300: kernel `poke` writes 1 byte at offset 1,000 of 1,000 bytes of device memory, past its end
        stale_after_reuse
          dangling-nested-pointer x1: argument 1 of kernel `gather` leads to 1,000 bytes of device memory that cudaFree had already freed
          use-after-free x1: kernel `gather` reads 4 bytes at offset 0 of 1,000 bytes of device memory that cudaFree had already freed
        replayed
          out-of-bounds x2: kernel `poke` writes 1 byte at offset 1,000 of 1,000 bytes of device memory, past its end
        past_shared
          out-of-bounds x1: kernel `poke_shared` writes 1 byte past the end of its block's shared memory
        after_reset
          out-of-bounds x1: kernel `poke` writes 1 byte at offset 1,000 of 1,000 bytes of device memory, past its end
          out-of-bounds x1: kernel `poke` writes 1 byte at offset 2,000 of 2,000 bytes of device memory, past its end
        past_stream_ordered
          out-of-bounds x1: kernel `poke` writes 1 byte at offset 512 of 512 bytes of stream-ordered memory, past its end
        correct
    "#]]
    .assert_eq(&all);
}

#[test]
fn an_access_that_faults_is_the_cause_of_its_fault() {
    let traced = accesses().trace(&["--kernels", "./app", "wild"]);
    assert_eq!(rules_in(&traced.report), ["out-of-bounds", "kernel-fault"]);
    assert!(findings(&traced)[0].ends_with("which is in no allocation"));
    assert_eq!(traced.report["findings"][1]["consequence_of"], 0);
}

#[test]
fn a_second_free_still_fails_while_the_address_is_held_back() {
    let traced = accesses().trace(&["--kernels", "./app", "freed_twice"]);
    assert_eq!((traced.run.code, rules_in(&traced.report)), (0, vec!["double-free"]));
}

#[test]
fn line_information_gives_the_line_in_the_kernel() {
    let lab = accesses();
    let mut run = lab.run(&["--kernels", "./app", "before_start"]);
    let report = lab.traced(finish(run.env("SIM_CUBIN", tests_path("recorded/lines.cubin")))).report;
    let device = &report["findings"][0]["device"];
    assert_eq!([&device["stack"][0]["line"], &device["stack"][1]["line"]], [3, 11]);
    assert_eq!([&device["kernel"], &device["access"]["kind"]], ["poke", "write"]);
}

#[test]
fn tensors_are_padded_and_judged_as_they_were_at_the_launch() {
    let lab = pytorch(&[]);
    lab.build("kernels/tensors.cpp", "app", &[PYTORCH, SHARED_RUNTIME]);
    assert_eq!(lab.trace(&["./app"]).assert_clean().run.stdout, "512");
    let traced = lab.trace(&["--kernels", "./app"]);
    assert_eq!(traced.run.stdout, "1536");
    let expected = "out-of-bounds x1: kernel `poke` writes 1 byte at offset 512 of a tensor of 512 bytes, past its end";
    assert_eq!(findings(&traced), [expected]);
}

#[test]
fn a_kernel_that_is_not_chosen_counts_as_writing_what_it_is_given() {
    let traced = accesses().trace(&["--kernels=^add$", "./app", "fill_then_add"]).assert_clean();
    let expected = json!({ "checked": 1, "with_unchecked_copies": 0, "unchecked": { "did not match the pattern": 1 } });
    assert_eq!(traced.report["summary"]["kernels"], expected);
    assert!(traced.run.stderr.contains("--kernels checked 1 of 2 launches; 1 did not match the pattern\n"));
}

#[test]
fn the_asynchronous_copies_of_cublas_are_checked_only_on_request_and_the_summary_says_so() {
    let lab = Lab::with_app("simulated/axpy-steps-past-the-end.c", &[&["-DFIXED"], LIBRARIES, STATIC_RUNTIME].concat());
    for (flag, without_copies) in [("--kernels", 1), ("--kernels=.", 0)] {
        let traced = lab.traced(finish(lab.run(&[flag, "./app"]).env("SIM_CUBIN", tests_path("recorded/lines.cubin"))));
        assert_eq!(traced.assert_clean().report["summary"]["kernels"]["with_unchecked_copies"], without_copies);
    }
}

#[test]
fn after_the_sample_the_module_is_unpatched() {
    let lab = accesses();
    let mut run = lab.run(&["--kernels", "--kernels-sample", "3", "./app", "many_strays"]);
    let traced = lab.traced(finish(run.env("SIM_SHOW_PATCHES", "1")));
    assert_eq!((traced.run.stdout.as_str(), &traced.report["findings"][0]["count"]), ("patch\nunpatch\n", &json!(3)));
    assert_eq!(traced.report["summary"]["kernels"]["unchecked"], json!({ "came after the sample": 297 }));
    assert_eq!(traced.report["summary"]["complete"], true);
}

#[test]
fn a_warm_program_is_checked_again_when_it_does_something_new() {
    let (lab, mut all) = (Lab::with_app("kernels/warm.c", STATIC_RUNTIME), String::new());
    for way in ["new_shape", "reloaded", "reads_written", "reads_unwritten", "captured"] {
        let traced = lab.trace(&["--kernels", "--kernels-sample", "3", "./app", way]);
        assert_eq!(traced.run.code, 0, "{}", traced.run.stderr);
        let kernels = &traced.report["summary"]["kernels"];
        all += &format!("{way}: {} checked, {}\n", kernels["checked"], kernels["unchecked"]);
        all.extend(findings(&traced).iter().map(|finding| format!("  {finding}\n")));
    }
    expect_test::expect![[r#"
        new_shape: 4 checked, {"came after the sample":998}
          out-of-bounds x1: kernel `poke` writes 1 byte at offset 1,000 of 1,000 bytes of device memory, past its end
        reloaded: 4 checked, {"came after the sample":997}
          out-of-bounds x1: kernel `poke` writes 1 byte at offset 1,000 of 1,000 bytes of device memory, past its end
        reads_written: 4 checked, {"came after the sample":998}
        reads_unwritten: 4 checked, {"came after the sample":997}
          uninitialized-read x1: kernel `add` reads 4 bytes at offset 0 of 4 bytes of device memory, where nothing has written
        captured: 3 checked, {"came after the sample":999}
    "#]].assert_eq(&all);
}

#[test]
fn patches_come_and_go_without_disturbing_other_threads_graphs_or_a_kernel_that_waits_for_the_host() {
    let lab = Lab::with_app("kernels/concurrent.c", STATIC_RUNTIME);
    let patches = |flags: &[&str], way| {
        let mut run = lab.run(&[flags, &["./app", way]].concat());
        let traced = lab.traced(finish(run.envs([("SIM_SHOW_PATCHES", "1"), ("SIM_SLOW_PATCHES", "1")])));
        assert_eq!(traced.run.code, 0, "{way}: {}", traced.run.stderr);
        traced.assert_clean().run.stdout.clone()
    };
    let sampled = ["--kernels", "--kernels-sample", "1"];
    assert!(patches(&sampled, "threads").starts_with("patch\nunpatch\npatch\n"));
    assert_eq!(patches(&sampled, "beside_waiting_kernel"), "patch\npatch\n");
    assert_eq!(patches(&["--kernels=^fill$"], "unchosen_in_graph"), "patch\n");
}

#[test]
fn threads_that_share_a_stream_each_have_their_own_launch_checked() {
    let traced = Lab::with_app("kernels/concurrent.c", STATIC_RUNTIME).trace(&["--kernels", "./app", "shared_sizes"]);
    assert_eq!(traced.assert_clean().run.code, 0);
}

#[test]
fn a_pattern_without_a_match_and_a_module_that_refuses_make_the_run_incomplete() {
    let lab = accesses();
    for (flag, variable, notice) in [
        ("--kernels=other", "SIM_NOTHING", "--kernels checked nothing: its pattern matched no kernel"),
        ("--kernels", "SIM_UNPATCHABLE", "--kernels left out 1 launch that could not be patched"),
    ] {
        let traced =
            lab.traced(finish(lab.run(&["--require-complete", flag, "./app", "before_start"]).env(variable, "1")));
        assert_eq!((traced.run.code, &traced.report["notices"]), (1, &json!([notice])));
    }
}

#[test]
fn plain_preloading_takes_the_pattern_and_the_sample() {
    let lab = accesses();
    let mut run = lab.command("./app");
    run.arg("many_strays").env("LD_PRELOAD", lab.library());
    run.env("CUTRACE_OPTIONS", "-o out --json report.json --kernels='poke|other' --kernels-sample=2");
    assert_eq!(lab.traced(finish(&mut run)).report["findings"][0]["count"], 2);
}

#[test]
fn what_cannot_work_is_refused_before_the_program_starts() {
    let lab = Lab::new();
    for (flags, library, expected) in [
        (&["--kernels=("][..], None, "invalid value '('"),
        (&["--kernels", "--kernels-sample", "0"], None, "invalid value '0'"),
        (&["--kernels-sample", "3"], None, "--kernels[=<REGEX>]"),
        (&["--kernels", "--gpu"], None, "cannot work beside --gpu"),
        (&["--kernels", "--core"], None, "make a run for each"),
        (&["--kernels"], Some("absent.so"), "there is no file absent.so"),
    ] {
        let mut run = lab.run(&[flags, &["--", "echo", "started"]].concat());
        let run = finish(run.envs(library.map(|path| ("CUTRACE_SANITIZER_LIBRARY", path))));
        assert!(run.code == 125 && run.stdout.is_empty() && run.stderr.contains(expected), "{flags:?}: {}", run.stderr);
    }
}

#[test]
fn a_default_run_points_to_the_flag_that_helps_next() {
    let lab = accesses();
    assert!(lab.trace(&["./app", "before_start"]).assert_clean().run.stderr.contains("try: cutrace run --deep"));
    assert!(lab.trace(&["./app", "wild"]).run.stderr.contains("run with --kernels"));
}

#[test]
fn the_device_code_was_built_from_its_sources() {
    let mut check = std::process::Command::new("sha256sum");
    let run = finish(check.args(["--check", "built.sha256"]).current_dir(tests_path("../shim/device")));
    assert_eq!(run.code, 0, "run scripts/build-device-code\n{}", run.stdout);
}

#[test]
fn setting_up_one_gpu_does_not_hold_up_a_launch_on_another() {
    let lab = Lab::with_app("kernels/two-gpus.c", DRIVER);
    let mut command = lab.run(&["--kernels=fill", "timeout", "-s", "KILL", "60", "./app"]);
    let traced = lab.traced(finish(command.env("SIM_LAZY_LOADING", "1")));
    assert_eq!((traced.run.code, rules_in(&traced.report)), (0, vec![]), "{}", traced.run.stderr);
    assert_eq!(traced.report["summary"]["kernels"]["checked"], 2);
}

#[test]
fn the_sanitizers_library_is_found_in_each_layout_of_its_wheels() {
    let lab = accesses();
    for (number, folder) in [
        "lib/python3.12/site-packages/nvidia/cu13/compute-sanitizer",
        "lib/python3.12/site-packages/nvidia/cu13/lib",
        "lib/python3.12/site-packages/nvidia/cuda_sanitizer_api/lib",
        "local/lib/python3.11/dist-packages/nvidia/cu13/compute-sanitizer",
    ]
    .into_iter()
    .enumerate()
    {
        let prefix = lab.path(&format!("python{number}"));
        let (programs, library) = (prefix.join("bin"), prefix.join(folder).join("libsanitizer-public.so"));
        fs::create_dir_all(&programs).and_then(|()| fs::create_dir_all(prefix.join(folder))).unwrap();
        fs::write(programs.join("python3"), "").and_then(|()| fs::write(&library, "")).unwrap();
        let mut command = lab.run(&["--kernels", "/usr/bin/printenv", "CUTRACE_SANITIZER_LIBRARY"]);
        let run = finish(command.env_remove("CUTRACE_SANITIZER_LIBRARY").env("PATH", programs));
        assert_eq!(Path::new(run.stdout.trim_end()), library.canonicalize().unwrap(), "{}", run.stderr);
    }
}

#[test]
fn the_memory_of_peers_and_of_green_contexts_is_checked() {
    let (lab, mut all) = (Lab::with_app("kernels/contexts.c", DRIVER), String::new());
    for way in
        ["past_peer_buffer", "past_peer_buffer_in_graph", "peer_buffer_is_freed", "peers_share", "in_green_context"]
    {
        let traced = lab.trace(&["--kernels", "./app", way]);
        assert_eq!((traced.run.code, &traced.report["notices"]), (0, &json!([])), "{}", traced.run.stderr);
        all += &format!("{way}\n");
        all.extend(findings(&traced).iter().map(|finding| format!("  {finding}\n")));
    }
    expect_test::expect![[r#"
        past_peer_buffer
          out-of-bounds x1: kernel `poke` writes 1 byte at offset 1,000 of 1,000 bytes of device memory, past its end
        past_peer_buffer_in_graph
          out-of-bounds x1: kernel `poke` writes 1 byte at offset 1,000 of 1,000 bytes of device memory, past its end
        peer_buffer_is_freed
          use-after-free x1: argument 0 of kernel `poke` points to 4 bytes of device memory that cuMemFree had already freed
          use-after-free x1: kernel `poke` writes 1 byte at offset 0 of 4 bytes of device memory that cuMemFree had already freed
        peers_share
        in_green_context
          out-of-bounds x1: kernel `poke` writes 1 byte at offset 100 of 100 bytes of device memory, past its end
          uninitialized-read x1: kernel `add` reads 4 bytes at offset 0 of 200 bytes of device memory, where nothing has written
    "#]].assert_eq(&all);
}

#[test]
fn what_nccl_receives_counts_as_written() {
    let lab = Lab::with_app("kernels/received.c", &[LIBRARIES, STATIC_RUNTIME].concat());
    let traced = lab.trace(&["--kernels", "--notes", "./app"]);
    assert_eq!((traced.run.code, findings(&traced)), (0, vec![]), "{}", traced.run.stderr);
}

#[test]
fn shared_memory_that_starts_at_offset_0_is_checked_to_the_byte() {
    let lab = accesses();
    for (way, expected) in [("past_shared", &["out-of-bounds"][..]), ("correct", &[])] {
        let traced = lab.traced(finish(lab.run(&["--kernels", "./app", way]).env("SIM_AMPERE", "1")));
        assert_eq!(rules_in(&traced.report), expected);
    }
}

#[test]
fn a_program_that_starts_a_profiler_is_told_why_that_sees_nothing() {
    let (lab, cupti) = (Lab::with_app("timeline/timed.c", STATIC_RUNTIME), "toolkit/extras/CUPTI/lib64/libcupti.so.13");
    let report = lab.trace(&["--kernels", "./app", SIMULATOR.join(cupti).to_str().unwrap()]).report;
    assert!(report["notices"][0].as_str().unwrap().starts_with("the program's own profiler records nothing"));
    assert_eq!(report["summary"]["complete"], true);
}

#[test]
fn a_driver_of_cuda_12_gets_the_library_of_its_own_wheel() {
    let lab = accesses();
    let [newest, own] = ["cu13/compute-sanitizer", "cuda_sanitizer_api/lib"].map(|it| lab.path("nvidia").join(it));
    [&newest, &own].into_iter().try_for_each(fs::create_dir_all).unwrap();
    let [newest, own] = [newest, own].map(|folder| folder.join("libsanitizer-public.so"));
    fs::write(&newest, "").and_then(|()| fs::copy(SIMULATOR.join("libsanitizer-public.so"), own)).unwrap();
    for (version, expected) in [("12080", &["out-of-bounds"][..]), ("13000", &[])] {
        let mut run = lab.run(&["--kernels", "./app", "before_start"]);
        let traced = lab.traced(finish(run.env("CUTRACE_SANITIZER_LIBRARY", &newest).env("SIM_VERSION", version)));
        assert_eq!(rules_in(&traced.report), expected);
    }
}

#[test]
fn a_library_that_refuses_a_driver_of_cuda_12_is_named_with_its_remedy() {
    let (lab, settings) = (accesses(), [("SIM_VERSION", "12080"), ("SIM_SUBSCRIBE_FAILS", "1")]);
    let report = lab.traced(finish(lab.run(&["--kernels", "./app", "before_start"]).envs(settings))).report;
    assert!(
        report["notices"][0].as_str().unwrap().ends_with("nvidia-cuda-sanitizer-api-cu12`"),
        "{}",
        report["notices"]
    );
}

#[test]
fn a_driver_that_tells_no_names_has_its_kernels_checked() {
    let lab = accesses();
    for (flag, way, expected) in
        [("--kernels=poke", "before_start", &["out-of-bounds"][..]), ("--kernels=^add$", "fill_then_add", &[])]
    {
        let report = lab.traced(finish(lab.run(&[flag, "./app", way]).env("SIM_VERSION", "12020"))).report;
        assert_eq!((rules_in(&report), &report["summary"]["kernels"]["checked"]), (expected.into(), &json!(1)));
    }
}
