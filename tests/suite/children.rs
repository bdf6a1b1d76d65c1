//! A program that a traced one starts is traced whatever its environment, or else the run is incomplete.

use crate::lab::{DRIVER, Lab, SIMULATOR, STATIC_RUNTIME, Traced, finish, rules_in, skip};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

/// `./app` starts programs, and `./child` needs no variable to find the driver.
fn with_child() -> Lab {
    let lab = Lab::with_app("children/starts.c", DRIVER);
    lab.build("children/prints-environment.c", "child", &[DRIVER, &[&format!("-Wl,-rpath,{}", SIMULATOR.display())]]);
    lab
}

#[track_caller]
fn assert_incomplete(traced: &Traced, cause: &str) {
    assert_eq!(traced.report["summary"]["complete"], false, "{}", traced.run.stderr);
    assert!(traced.report["notices"][0].as_str().unwrap().contains(cause), "{}", traced.run.stderr);
}

/// The child's mistake is found, and it prints what it does untraced.
#[track_caller]
fn assert_traced_unawares(lab: &Lab, arguments: &[&str]) {
    let untraced = finish(lab.command("./app").args(arguments)).assert_success();
    let traced = lab.trace(&[&["--no-timeline", "./app"], arguments].concat());
    assert_eq!((traced.run.code, &traced.run.stdout), (0, &untraced.stdout), "{arguments:?}: {}", traced.run.stderr);
    assert_eq!(rules_in(&traced.report), ["double-free"], "{arguments:?}");
    assert_eq!(traced.report["summary"]["complete"], true, "{arguments:?}");
}

#[test]
fn each_way_to_start_a_child_with_its_own_environment_keeps_it_traced() {
    let lab = with_child();
    for how in [
        "execve",
        "execvpe",
        "execle",
        "fexecve",
        "execv",
        "execvp",
        "execl",
        "execlp",
        "posix_spawn",
        "posix_spawnp",
        "system",
        "popen",
    ] {
        assert_traced_unawares(&lab, &[how, "./child", "A=it's"]);
    }
}

#[test]
fn a_child_keeps_its_own_lists_and_passes_tracing_on() {
    let lab = with_child();
    assert_traced_unawares(&lab, &["execve", "./child"]);
    assert_traced_unawares(&lab, &["execve", "./child", "LD_PRELOAD=libm.so.6", "A=1", "ASAN_OPTIONS=a=1:b=2"]);
    assert_traced_unawares(&lab, &["execve", "./child", "LD_PRELOAD="]);
    assert_traced_unawares(&lab, &["system", "bash -c 'env -i B=2 ./child \"$0\"; true' \"it's\""]);
}

#[test]
fn a_preloaded_program_hands_its_options_to_a_child_without_an_environment() {
    let lab = with_child();
    let mut command = lab.command("env");
    command.args(["-i", "./child"]).env("LD_PRELOAD", lab.library()).env("CUTRACE_OPTIONS", "--json report.json");
    let traced = lab.traced(finish(&mut command));
    assert_eq!((traced.run.stdout.as_str(), rules_in(&traced.report)), ("", vec!["double-free"]));
}

#[test]
fn a_static_program_makes_the_run_incomplete_only_if_cuda_may_be_used_behind_it() {
    let lab = Lab::with_app("children/starts.c", DRIVER);
    for (name, flag) in [("plain", "-DPLAIN"), ("starts", "-DSTARTS"), ("loads", "-DLOADS")] {
        lab.build("children/helper.c", name, &[&["-static", flag]]);
    }
    lab.build("children/helper.c", "go", &[&["-DLIKE_GO"]]);
    fs::write(lab.path("script"), "#! ./starts\t./plain\n").unwrap();
    fs::set_permissions(lab.path("script"), Permissions::from_mode(0o755)).unwrap();
    assert_eq!(lab.trace(&["./app", "execve", "./plain"]).assert_clean().run.stdout, "");
    // Its children inherit the variables.
    lab.trace(&["sh", "-c", "./starts && ./go && ./app execve ./plain"]).assert_clean();
    for arguments in [
        &["execve", "./starts"][..],
        &["execve", "./go"],
        &["posix_spawn", "./script"],
        &["execvp", "loads", "PATH=/none:."],
    ] {
        assert_incomplete(&lab.trace(&[&["./app"], arguments].concat()), "it is static or in Go");
    }
}

#[test]
fn a_program_with_another_loader_is_not_given_the_library() {
    let lab = Lab::with_app("children/starts.c", DRIVER);
    let loader =
        if cfg!(target_arch = "aarch64") { "/lib/ld-linux-aarch64.so.1" } else { "/lib64/ld-linux-x86-64.so.2" };
    fs::copy(loader, lab.path("loader")).unwrap();
    lab.build("children/helper.c", "foreign", &[&["-Wl,--dynamic-linker=./loader"]]);
    let traced = lab.trace(&["./app", "execve", "./foreign"]);
    assert_eq!((traced.run.code, traced.run.stdout.as_str()), (0, ""));
    assert_incomplete(&traced, "foreign was started");
    assert_incomplete(&traced, "cannot load libcutrace.so");
}

#[test]
fn a_setuid_program_makes_the_run_incomplete() {
    let lab = Lab::with_app("children/starts.c", DRIVER);
    lab.build("children/helper.c", "helper", &[]);
    let is_setuid = "chown 65534 helper && chmod u+s helper && ./helper | grep -c LD_LIBRARY_PATH | grep -q 0";
    if finish(lab.command("sh").args(["-c", is_setuid])).code == 0 {
        assert_incomplete(&lab.trace(&["./app", "execve", "./helper"]), "setuid");
    } else {
        skip("this user cannot make a setuid program here");
    }
}

#[test]
fn a_fork_makes_the_run_incomplete_if_the_child_may_call_a_stripped_runtime() {
    let lab = Lab::with_app("children/forks-with-runtime.c", &[STATIC_RUNTIME, &["-s"]].concat());
    assert_incomplete(&lab.trace(&["./app"]), "static runtime has no symbols");
    lab.trace(&["./app", "true"]).assert_clean();
    let traced = lab.build("children/forks-with-runtime.c", "app", &[STATIC_RUNTIME]).trace(&["./app"]);
    assert_eq!((rules_in(&traced.report).len(), &traced.report["summary"]["complete"]), (1, &true.into()));
}
