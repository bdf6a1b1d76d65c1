//! Signals and stops under `cutrace run`.

use crate::lab::{DRIVER, Finished, Lab, emulators_host_build, finish};
use crate::running::{signal, start, state, wait_until};
use libc::{SIGINT, SIGTERM, c_int};
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};

fn kill(target: i64, number: c_int) {
    finish(Command::new("bash").args(["-c", &format!("kill -{number} -- {target}")])).assert_success();
}

/// `counts-signals.c` under cutrace, which leads a process group of its own.
struct Counter {
    run: Child,
    cutrace: i64,
    program: i64,
}

impl Counter {
    fn start(lab: &Lab, arguments: &[&str]) -> Self {
        let (run, line) = start(lab.run(&[&["./app"], arguments].concat()).process_group(0));
        Self { cutrace: run.id().into(), program: line.trim().parse().unwrap(), run }
    }

    /// Runs a command in which `$cutrace` and `$program` are those pids.
    fn send(&self, script: &str) {
        let script = format!("cutrace={} program={}; {script}", self.cutrace, self.program);
        finish(Command::new("bash").args(["-c", &script])).assert_success();
    }

    /// cutrace passes signals on in order, so any that it repeats comes before the one that ends the program.
    fn received(self) -> Vec<String> {
        kill(self.cutrace, last_signal());
        let run = Finished::from(self.run.wait_with_output().unwrap()).assert_success();
        assert!(run.last_line().starts_with("cutrace: 0 errors"), "{}", run.stderr);
        run.stdout.lines().map(Into::into).collect()
    }
}

/// QEMU lacks the last two.
fn last_signal() -> c_int {
    libc::SIGRTMAX() - if emulators_host_build().is_some() { 2 } else { 0 }
}

fn counter() -> Lab {
    Lab::with_app("process/counts-signals.c", &[DRIVER, &[&format!("-DLAST={}", last_signal())]].concat())
}

#[test]
fn a_signal_arrives_once_however_it_is_sent() {
    let lab = counter();
    for (sender, script) in [
        ("kill", "kill -$signal $cutrace"),
        ("a shell", "kill -$signal -- -$cutrace"),
        ("timeout", "kill -$signal -- $cutrace -$cutrace"),
        ("a scheduler", "kill -$signal $cutrace $(pgrep -g $cutrace | grep -vx $cutrace)"),
        ("a scheduler that goes backwards", "kill -$signal $(pgrep -g $cutrace | sort -rn)"),
        ("pkill, by the program's command", "pkill -$signal -g $cutrace -f ./app"),
        ("pkill, by the program's name", "pkill -$signal -g $cutrace app"),
        ("pkill, by cutrace's name", "pkill -$signal -g $cutrace cutrace"),
        ("pkill, by cutrace's command", "pkill -$signal -g $cutrace -f cutrace"),
        ("pidof", "kill -$signal $(pidof cutrace | tr ' ' '\\n' | grep -xF \"$(pgrep -g $cutrace)\")"),
    ] {
        let counter = Counter::start(&lab, &[]);
        // Real-time signals queue up, so two of them never look like one.
        counter.send(&format!("for signal in 15 40; do {script}; done"));
        assert_eq!(counter.received(), ["15", "40"], "from {sender}");
    }
}

#[test]
fn every_signal_that_can_be_caught_is_passed_on_with_its_repeats_and_its_value() {
    let lab = counter();
    let counter = Counter::start(&lab, &[]);
    // A stop and a continuation cancel each other, and the C library keeps 32 and 33.
    let numbers = (1..last_signal()).filter(|it| ![libc::SIGKILL, libc::SIGSTOP, libc::SIGCONT, 32, 33].contains(it));
    // QEMU never gives these to a signalfd, and may crash at them.
    let faults = [libc::SIGILL, libc::SIGBUS, libc::SIGFPE, libc::SIGSEGV];
    let numbers = numbers.filter(|it| emulators_host_build().is_none() || !faults.contains(it));
    let mut expected = Vec::from_iter(numbers.chain([40; 20]).map(|number| number.to_string()));
    counter.send(&format!("for signal in {}; do kill -$signal $cutrace; done", expected.join(" ")));
    counter.send("env kill -s 41 --queue 7 $cutrace");
    expected.push("41=7".into());
    let mut received = counter.received();
    received.sort();
    expected.sort();
    assert_eq!(received, expected);
}

#[test]
fn a_program_that_has_made_its_own_group_gets_each_signal_once() {
    let lab = counter();
    let mut counter = Counter::start(&lab, &["leaves-the-group"]);
    kill(-counter.cutrace, 40);
    let mut line = String::new();
    BufReader::new(counter.run.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "40\n");
    counter.send("kill -41 -- -$cutrace; kill -42 $(pgrep -P $cutrace) $cutrace");
    let mut received = counter.received();
    received.sort();
    assert_eq!(received, ["41", "42"]);
}

#[test]
fn cutrace_stops_with_the_program_and_goes_on_with_it_whichever_is_continued() {
    let lab = Lab::new();
    for (stop, continued) in [("STOP", "group"), ("STOP", "program"), ("TSTP", "cutrace"), ("", "cutrace")] {
        let script = format!("echo $$; [ -z '{stop}' ] || kill -{stop} $$; read line; echo done");
        let (child, line) = start(lab.run(&["sh", "-c", &script]).process_group(0));
        let (cutrace, program) = (child.id(), line.trim().parse().unwrap());
        if stop.is_empty() {
            signal(cutrace, "TSTP");
        }
        wait_until("both stopped", || [cutrace, program].map(state) == [Some('T'); 2]);
        match continued {
            "group" => kill(-i64::from(cutrace), libc::SIGCONT),
            "program" => signal(program, "CONT"),
            _ => signal(cutrace, "CONT"),
        }
        wait_until("both went on", || !([cutrace, program].map(state).contains(&Some('T'))));
        assert_eq!(Finished::from(child.wait_with_output().unwrap()).assert_success().stdout, "done\n");
    }
}

#[test]
fn the_program_inherits_the_actions_the_mask_and_the_closed_descriptors_that_cutrace_did() {
    let lab = Lab::new();
    for flags in ["--default-signal", "--ignore-signal=PIPE,CHLD,HUP,XFSZ,INT", "--block-signal=TERM,CHLD,40"] {
        let [untraced, traced] = ["", "bin/cutrace run"].map(|launcher| {
            let script =
                format!("env {flags} {launcher} grep -E '^Sig(Blk|Ign)' /proc/self/status /proc/self/fd/0 <&-");
            let run = finish(lab.command("sh").args(["-c", &script]));
            (run.code, run.stdout)
        });
        assert_eq!((traced.0, traced.1.lines().count()), (2, 2), "{flags}");
        assert_eq!(traced, untraced, "{flags}");
    }
}

#[test]
fn run_dies_of_sigint_as_the_program_did_and_gives_other_signals_as_codes() {
    let lab = Lab::new();
    for (flags, script, expected) in [
        (&[][..], "kill -INT $$", (None, Some(SIGINT))),
        (&[], "exit 130", (Some(130), None)),
        (&[], "kill -TERM $$", (Some(143), None)),
        (&["--require-complete"], "kill -INT $$", (Some(1), None)),
    ] {
        let mut command = lab.command("env");
        command.args(["--default-signal=INT", "bin/cutrace", "run"]).args(flags).args(["sh", "-c", script]);
        let status = command.output().unwrap().status;
        assert_eq!((status.code(), status.signal()), expected, "{flags:?} {script}");
    }
}

#[test]
fn sigterm_ends_a_collector_that_is_stuck_when_the_program_is_gone() {
    let lab = Lab::new();
    // Writing to a pipe waits for its reader.
    finish(lab.command("mkfifo").arg("pipe")).assert_success();
    let (mut child, line) = start(&mut lab.cutrace(&["run", "--json", "pipe", "sh", "-c", "echo $$"]));
    wait_until("the program was collected", || !fs::exists(format!("/proc/{}", line.trim())).unwrap());
    signal(child.id(), "TERM");
    wait_until("cutrace ended", || state(child.id()).is_none());
    assert_eq!(child.wait().unwrap().signal(), Some(SIGTERM));
}

#[test]
fn a_signal_that_the_program_sends_to_its_parent_goes_to_cutrace_s_parent() {
    let lab = Lab::new();
    let program = "kill -USR1 $PPID; until [ -e told ]; do sleep 0.02; done; echo ended";
    let script = r#"trap 'touch told' USR1; bin/cutrace run -- sh -c "$0" & wait; wait"#;
    assert_eq!(finish(lab.command("bash").args(["-c", script, program])).stdout, "ended\n");
}
