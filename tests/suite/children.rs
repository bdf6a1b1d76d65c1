//! A program that a traced one starts is traced whatever its environment, or else the run is incomplete.

use crate::lab::{DRIVER, Lab, SIMULATOR, finish, rules_in};

/// `./app` starts programs, and `./child` needs no variable to find the driver.
fn with_child() -> Lab {
    let lab = Lab::with_app("children/starts.c", DRIVER);
    lab.build("children/prints-environment.c", "child", &[DRIVER, &[&format!("-Wl,-rpath,{}", SIMULATOR.display())]]);
    lab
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
