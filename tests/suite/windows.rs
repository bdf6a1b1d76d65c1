//! `cutrace.exe` and `cutrace.dll`, under Wine. Linux's `cutrace` reads the traces that they write.

use crate::lab::{finish, main_line, rules_in, tests_path, tool};
use crate::perfetto::{PROBLEMS, query};
use crate::rules::cases;
use crate::wine::{DRIVER, IMPORTED_RUNTIME, Wine};
use serde_json::json;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn an_event_destroyed_after_a_reset_dies_of_an_access_violation_and_is_explained_in_three_lines() {
    let wine = Wine::with_app("rules/event-destroyed-after-reset.c", IMPORTED_RUNTIME);
    let traced = wine.trace(&["app.exe"]);
    let finding = &traced.report["findings"][0];
    assert_eq!([&finding["related"][0], &finding["related"][1], finding].map(main_line), [7, 23, 24]);
    assert_eq!(finding["label"], "the program died of 0xC0000005 (access violation) inside this call");
    assert!(traced.run.stderr.contains("23 |     cudaDeviceReset();"), "{}", traced.run.stderr);
    assert_eq!(query(&wine.0.path("out.trace.json"), [PROBLEMS]), [[""; 0]]);
    finish(&mut wine.0.cutrace(&["report", "--json", "again.json", "out.cutrace"])).assert_success();
    assert_eq!(wine.0.json("again.json"), traced.report);
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn a_trace_from_linux_gives_the_same_report() {
    let wine = Wine::new();
    fs::copy(tests_path("recorded/rules/event-destroyed-after-reset.cutrace"), wine.0.path("t")).unwrap();
    finish(wine.command("bin/cutrace.exe").args(["report", "--json", "windows.json", "t"])).assert_success();
    finish(&mut wine.0.cutrace(&["report", "--json", "linux.json", "t"])).assert_success();
    assert_eq!(rules_in(&wine.0.json("windows.json")), ["use-after-reset"]);
    assert_eq!(wine.0.json("windows.json"), wine.0.json("linux.json"));
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn every_mistake_is_located_and_every_near_miss_is_silent() {
    let wine = Wine::new();
    wine.build("../sim/cublas.c", "cublas64_13.dll", &[&["-shared"], DRIVER]);
    let libraries = &[IMPORTED_RUNTIME, &["cublas64_13.dll"]].concat();
    for case in cases().iter().filter(|case| case.directive("NOT ON WINDOWS").is_none()) {
        let arguments: Vec<_> = case.flags.split_whitespace().chain(["--leak-check", "app.exe"]).collect();
        case.assert_located(&wine.build(&case.source, "app.exe", &[libraries]).trace(&arguments).report);
        let fixed = wine.build(&case.source, "app.exe", &[libraries, &["-DFIXED"]]).trace(&arguments);
        case.assert_printed("FIXED PRINTS", &fixed.assert_clean().run);
    }
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn an_overrun_into_the_wider_alignment_is_caught_by_the_canary() {
    let wine = Wine::with_app("rules/kernel-writes-one-past-the-end.c", IMPORTED_RUNTIME);
    assert_eq!(rules_in(&wine.trace(&["--guard", "app.exe"]).report), ["memory-corrupted"]);
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn a_runtime_is_traced_when_imported_or_delay_loaded_and_at_the_driver_layer_when_static() {
    for (runtime, call) in
        [("cudart64_13.dll", "cudaFree"), ("cudart_delayed.a", "cudaFree"), ("cudart_static.o", "cuMemFree")]
    {
        let report = Wine::with_app("rules/freed-twice.c", &[runtime]).trace(&["app.exe"]).report;
        assert_eq!(
            (rules_in(&report), &report["findings"][0]["call"]),
            (vec!["double-free"], &call.into()),
            "{runtime}"
        );
    }
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn a_runtime_that_is_loaded_late_is_traced_with_the_structs_that_it_is_passed() {
    let wine = Wine::with_app("windows/runtime-loaded-late.c", &[]);
    assert_eq!(wine.trace(&["app.exe", "cudart64_13.dll"]).assert_clean().run.stdout, "0 0");
    let memset = wine.0.dump().into_iter().find(|call| call.starts_with("cudaMemset3D")).unwrap();
    assert!(
        ["Pitch=64", "value=7", "width=32", "height=4", "depth=2"].iter().all(|part| memset.contains(part)),
        "{memset}"
    );
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn a_librarys_operands_are_checked_and_its_many_arguments_arrive() {
    let wine = Wine::new();
    wine.build("windows/blas.c", "cublas64_13.dll", &[&["-shared", "-DLIBRARY"]]);
    let traced = wine.build("windows/blas.c", "app.exe", &[IMPORTED_RUNTIME, &["cublas64_13.dll"]]).trace(&["app.exe"]);
    assert_eq!((traced.run.code, rules_in(&traced.report)), (0, vec!["undersized-operand"]));
    assert!(traced.run.stderr.contains("96 bytes"), "{}", traced.run.stderr);
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn a_driver_that_is_unloaded_and_loaded_again_is_traced_each_time() {
    let wine = Wine::with_app("windows/reloads.c", &[]);
    wine.trace(&["app.exe"]).assert_clean();
    assert_eq!(["cuInit", "cuMemAlloc", "cuMemFree"].map(|call| wine.0.count(call)), [120, 3, 3]);
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn nvidias_own_runtime_is_hooked_and_answers_as_it_does_untraced() {
    let wine = Wine::with_app("windows/runtime-loaded-late.c", &[]);
    fs::copy(tool("windows/nvidia/cu13/bin/x86_64/cudart64_13.dll"), wine.0.path("bin/cudart64_13.dll")).unwrap();
    let arguments = ["app.exe", "bin\\cudart64_13.dll"];
    let traced = wine.trace(&arguments);
    assert_eq!(traced.run.stdout, finish(wine.command(arguments[0]).arg(arguments[1])).assert_success().stdout);
    assert_eq!(traced.report["notices"], json!([]));
    assert_eq!(["cudaMalloc(", "cudaMemset3D("].map(|call| wine.0.count(call)), [1, 1]);
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn children_and_their_children_are_followed() {
    let wine = Wine::with_app("rules/freed-twice.c", IMPORTED_RUNTIME);
    let report = wine
        .build("windows/parent.c", "parent.exe", &[])
        .trace(&["parent", "running", ".\\parent", "suspended", "app.exe"])
        .report;
    assert_eq!(rules_in(&report), ["double-free"]);
    assert!(report["processes"][0]["executable"].as_str().unwrap().ends_with("/app.exe"));
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn a_child_with_its_own_environment_is_followed() {
    let wine = Wine::with_app("rules/freed-twice.c", IMPORTED_RUNTIME);
    let traced = wine.build("windows/parent.c", "parent.exe", &[]).trace(&["parent", "alone", "app.exe"]);
    assert_eq!(rules_in(&traced.report), ["double-free"], "{}", traced.run.stderr);
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn quoting_input_and_the_exit_code_pass_through_in_folders_with_spaces_and_other_letters() {
    let wine = Wine::with_app("windows/echoes.c", DRIVER);
    fs::create_dir(wine.0.path("Мои tools é")).unwrap();
    let library = finish(wine.command("bin/cutrace.exe").arg("lib-path")).assert_success().stdout;
    let library = tool("wine/drive_c").join(library.trim().trim_start_matches("C:\\").replace('\\', "/"));
    for file in [wine.0.path("app.exe"), wine.0.path("bin/cutrace.exe"), library] {
        fs::copy(&file, wine.0.path("Мои tools é").join(file.file_name().unwrap())).unwrap();
    }
    fs::write(wine.0.path("input"), "typed").unwrap();
    let mut command = wine.command("Мои tools é/cutrace.exe");
    command.args([
        "run",
        "-o",
        "Мои tools é\\",
        "--json",
        "report.json",
        "--",
        "Мои tools é\\app.exe",
        "a \"b\"",
        "",
        "日本\\",
    ]);
    let traced = wine.0.traced(finish(command.stdin(fs::File::open(wine.0.path("input")).unwrap())));
    assert_eq!(traced.run.stdout, r#""Мои tools é\app.exe" "a \"b\"" "" 日本\|typed"#, "{}", traced.run.stderr);
    assert_eq!((traced.run.code, &traced.report["processes"][0]["exit_code"]), (70_000 % 256, &70_000.into()));
    assert!(traced.run.stderr.contains("wrote Мои tools é\\cutrace-app.exe-"), "{}", traced.run.stderr);
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn ctrl_c_ends_the_program_and_the_report_shows_the_call_in_progress() {
    let wine = Wine::with_app("windows/hangs.c", DRIVER);
    let mut child =
        wine.run(&["app.exe"]).process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    finish(wine.0.command("sh").args(["-c", &format!("kill -INT -{}", child.id())])).assert_success();
    let traced = wine.0.traced(child.wait_with_output().unwrap().into());
    assert_eq!(traced.report["interrupted"][0]["call"], "cuLaunchHostFunc", "{}", traced.run.stderr);
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn a_frame_is_resolved_through_its_pdb_and_without_one_by_its_exported_name() {
    let wine = Wine::with_app("windows/solver-host.c", IMPORTED_RUNTIME);
    let mut compiler = wine.0.command("clang");
    compiler.args([
        "--target=x86_64-pc-windows-msvc",
        "-g",
        "-gcodeview",
        "-shared",
        "-nostdlib",
        "-fuse-ld=lld",
        "-Wl,/noentry",
    ]);
    finish(compiler.args(["-o", "solver.dll"]).arg(tests_path("programs/windows/solver.cpp"))).assert_success();
    let frames = || {
        let report = wine.trace(&["app.exe"]).report;
        let frames =
            report["findings"][0]["stack"].as_array().unwrap().iter().filter(|frame| frame["module"] == "solver.dll");
        frames.map(|frame| format!("{} {}", frame["function"].as_str().unwrap(), frame["line"])).collect::<Vec<_>>()
    };
    assert_eq!(frames(), ["solver::Buffer<float>::release 8", "solver::finish 15"]);
    fs::remove_file(wine.0.path("solver.pdb")).unwrap();
    assert_eq!(frames(), ["solver::finish null"]);
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn stacks_agree_with_the_system_unwinder() {
    for optimization in ["-O0", "-O2"] {
        let wine = Wine::with_app("windows/stacks.c", &["nvcuda.dll", optimization, "-s"]);
        let expected = wine.trace(&["app.exe"]).assert_clean().run.stdout;
        let dump = finish(&mut wine.0.cutrace(&["dump", "--stacks", "out.cutrace"])).assert_success().stdout;
        let recorded = dump.split("cuStreamSynchronize").skip(1).map(|call| {
            // The innermost frame differs, since the two calls are made one after the other.
            let frames = call.lines().filter_map(|line| line.strip_prefix("        from ")).skip(1);
            frames
                .take_while(|place| !place.contains("kernel32.dll"))
                .filter(|place| place.starts_with("app.exe"))
                .collect::<Vec<_>>()
                .join(" ")
        });
        assert_eq!(expected.lines().count(), 124);
        assert_eq!(recorded.collect::<Vec<_>>(), expected.lines().map(str::trim).collect::<Vec<_>>());
    }
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn threads_that_hand_each_other_reused_addresses_lose_nothing_and_draw_no_finding() {
    let wine = Wine::with_app("recording/handover.c", IMPORTED_RUNTIME);
    let traced = wine.trace(&["--leak-check", "--no-timeline", "app.exe", "8", "500"]).assert_clean();
    assert_eq!(traced.report["summary"]["calls"], 8 * 500 * 5 + 1);
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn the_sessions_section_is_open_to_its_user_alone() {
    Wine::with_app("windows/inspects-session.c", &[]).trace(&["app.exe"]).run.assert_success();
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn what_cannot_be_traced_is_said() {
    let wine = Wine::new();
    wine.build("windows/early.c", "early.dll", &[DRIVER, &["-shared", "-DLIBRARY"]]).build(
        "windows/early.c",
        "app.exe",
        &[&["early.dll"]],
    );
    let traced = wine.trace(&["--gpu", "app.exe"]);
    assert!(traced.run.stderr.starts_with("cutrace: --gpu is not available on this system"));
    assert!(traced.report["notices"][0].as_str().unwrap().contains("used CUDA while its DLLs were being loaded"));
    let replayed = finish(&mut wine.0.cutrace(&["report", "out.cutrace"])).assert_success().stdout;
    assert!(replayed.contains("--gpu did not run"), "{replayed}");
    for (flags, name) in [("--keep 1MB", "--keep"), ("--hang-timeout 5 --on-hang dump", "--on-hang dump")] {
        let run = finish(&mut wine.run(&Vec::from_iter(flags.split(' ').chain(["app.exe"]))));
        assert!(run.code == 125 && run.stderr.contains(&format!("{name} needs Linux")), "{run:?}");
    }
}

#[test]
#[ignore = "needs Wine; scripts/test runs it"]
fn a_program_that_cannot_be_started_or_injected_gets_one_line_and_leaves_no_process() {
    let wine = Wine::new();
    wine.build("windows/counts-processes.c", "count.exe", &[]).build("windows/hangs.c", "doomed.exe", &[DRIVER]);
    let mut narrow = wine.0.command("clang");
    narrow.args([
        "--target=i686-pc-windows-msvc",
        "-nostdlib",
        "-fuse-ld=lld",
        "-Wl,/entry:main",
        "-o",
        "narrow.exe",
        "narrow.c",
    ]);
    fs::write(wine.0.path("narrow.c"), "int main(void) { return 0; }").unwrap();
    finish(&mut narrow).assert_success();
    let refused = |program, code, why: &str| {
        let run = finish(&mut wine.run(&[program]));
        let lines: Vec<_> = run.stderr.lines().filter(|line| line.starts_with("cutrace")).collect();
        assert!(run.code == code && lines.len() == 1 && lines[0].contains(why), "{run:?}");
        assert_eq!((finish(wine.command("count.exe").arg(program)).code, wine.0.outputs()), (0, vec![]));
    };
    refused("missing.exe", 127, "cannot run missing.exe");
    refused("narrow.exe", 126, "64-bit");
    fs::write(wine.0.path("bin/cutrace.dll"), "not a library").unwrap();
    refused("doomed.exe", 126, "cannot inject");
    fs::remove_file(wine.0.path("nvcuda.dll")).unwrap();
    refused("doomed.exe", 126, "0xC0000135 (DLL not found)");
}
