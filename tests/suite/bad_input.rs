//! Bad input gets one clear line.

use crate::lab::{DRIVER, Lab, finish, tests_path};
use std::fs;

#[test]
fn each_mistake_gets_one_line_and_nothing_is_written() {
    let lab = Lab::new();
    fs::write(lab.path("notes.txt"), "not a trace, and not a program\n").unwrap();
    fs::write(lab.path("empty"), "").unwrap();
    fs::write(lab.path("future"), b"CUTRACE\0\x63\0\0\0").unwrap();
    let commands = [
        "run ./missing",
        "run ./notes.txt",
        "run",
        "run --leakcheck touch ran",
        "run --error-exitcode 300 touch ran",
        "run --timeline-limit lots touch ran",
        "run -o missing/out touch ran",
        "run --json bin touch ran",
        "run -o out --json out.cutrace touch ran",
        "report missing",
        "report notes.txt",
        "report bin",
        "dump empty",
        "timeline future",
        "timeline notes.txt -o notes.txt",
        "explain use-after-lunch",
        "reprot",
    ];
    let answers = commands.map(|command| {
        let run = finish(&mut lab.cutrace(&command.split(' ').collect::<Vec<_>>()));
        format!("{command}\n  {} {}{}", run.code, run.stdout, run.stderr)
    });
    expect_test::expect![[r#"
        run ./missing
          127 cutrace: cannot run ./missing: No such file or directory (os error 2)
        run ./notes.txt
          126 cutrace: cannot run ./notes.txt: Permission denied (os error 13)
        run
          125 cutrace: the following required arguments were not provided: <PROGRAM>... (see --help)
        run --leakcheck touch ran
          125 cutrace: unexpected argument '--leakcheck' found; a similar argument exists: '--leak-check' (see --help)
        run --error-exitcode 300 touch ran
          125 cutrace: invalid value '300' for '--error-exitcode <N>': 300 is not in 0..=255 (see --help)
        run --timeline-limit lots touch ran
          125 cutrace: invalid value 'lots' for '--timeline-limit <SIZE>': give a size of at least 10kB, such as 50MB (see --help)
        run -o missing/out touch ran
          125 cutrace: cannot write missing/out.cutrace: No such file or directory (os error 2)
        run --json bin touch ran
          125 cutrace: cannot write bin: Is a directory (os error 21)
        run -o out --json out.cutrace touch ran
          125 cutrace: cannot write out.cutrace: it is also another output
        report missing
          125 cutrace: cannot read missing: No such file or directory (os error 2)
        report notes.txt
          125 cutrace: cannot read notes.txt: it is not a cutrace trace file
        report bin
          125 cutrace: cannot read bin: Is a directory (os error 21)
        dump empty
          125 cutrace: cannot read empty: it is empty; the run may not have started
        timeline future
          125 cutrace: cannot read future: it has trace format version 99, and this cutrace reads versions 1 to 2
        timeline notes.txt -o notes.txt
          125 cutrace: cannot write notes.txt: it is also a trace to read
        explain use-after-lunch
          125 cutrace: there is no rule called `use-after-lunch`; `cutrace explain` lists them
        reprot
          125 cutrace: unrecognized subcommand 'reprot'; a similar subcommand exists: 'report' (see --help)
    "#]].assert_eq(&answers.concat());
    assert!(lab.outputs().is_empty() && !lab.path("ran").exists());
}

#[test]
fn an_output_that_would_destroy_something_is_refused_before_anything_is_written() {
    let lab = Lab::new();
    let trace = fs::read(tests_path("recorded/rules/freed-twice.cutrace")).unwrap();
    let files: [(_, &[u8]); _] = [
        ("rank0.cutrace", &trace),
        ("rank1.cutrace", &trace),
        ("app", b"\x7fELF"),
        ("bin/plain", b"touch ran"),
        ("job.sh", b"touch ran"),
        ("s.toml", b"version = 1"),
        ("old.json", b"{}"),
    ];
    files.iter().for_each(|(name, bytes)| fs::write(lab.path(name), bytes).unwrap());
    let links =
        "ln rank0.cutrace hard; ln -s rank0.cutrace soft; ln s.toml s2; ln -s new dangling; ln job.sh j.cutrace";
    finish(lab.command("sh").args(["-c", links])).assert_success();
    let answers = [
        "report --json rank0.cutrace rank1.cutrace",
        "report --json old.json --sarif soft rank1.cutrace",
        "report --gen-suppressions hard rank1.cutrace",
        "report --json hard rank0.cutrace",
        "report --suppressions s.toml --json s2 rank0.cutrace",
        "report --gen-suppressions s.toml --json s.toml rank0.cutrace",
        "report --json new --sarif bin/../dangling rank0.cutrace",
        "report --json - --sarif /dev/stdout rank0.cutrace",
        "stats --json rank0.cutrace rank1.cutrace",
        "status --json rank0.cutrace",
        "timeline -o rank0.cutrace rank1.cutrace",
        "timeline --suppressions s.toml -o s2 rank1.cutrace",
        "run --json rank0.cutrace touch ran",
        "run --json app ./app",
        "run --json ./app its-argument",
        "run --sarif bin/plain plain",
        "run --json old.json --sarif job.sh sh ./job.sh",
        "run -o j sh job.sh",
        "run --json old.json true --config=old.json",
        "run --gen-suppressions job.sh touch ran",
        "run --keep 1MB -o t --json t.cutrace.next touch ran",
        "run -o - touch ran",
    ]
    .map(|command| {
        let path = format!("{}:{}", lab.path("bin").display(), std::env::var("PATH").unwrap());
        let run = finish(lab.cutrace(&command.split(' ').collect::<Vec<_>>()).env("PATH", path));
        assert_eq!((run.code, run.stdout.as_str()), (125, ""), "{command}");
        format!("{command}\n  {}", run.stderr.replace(lab.path("").to_str().unwrap(), ""))
    });
    expect_test::expect![[r#"
        report --json rank0.cutrace rank1.cutrace
          cutrace: cannot write rank0.cutrace: it is a trace file; did you leave out the output's name?
        report --json old.json --sarif soft rank1.cutrace
          cutrace: cannot write soft: it is a trace file; did you leave out the output's name?
        report --gen-suppressions hard rank1.cutrace
          cutrace: cannot write hard: it is a trace file; did you leave out the output's name?
        report --json hard rank0.cutrace
          cutrace: cannot write hard: it is also a trace to read
        report --suppressions s.toml --json s2 rank0.cutrace
          cutrace: cannot write s2: it is also a suppression file
        report --gen-suppressions s.toml --json s.toml rank0.cutrace
          cutrace: cannot write s.toml: it is also another output
        report --json new --sarif bin/../dangling rank0.cutrace
          cutrace: cannot write bin/../dangling: it is also another output
        report --json - --sarif /dev/stdout rank0.cutrace
          cutrace: cannot write /dev/stdout: another output goes to stdout
        stats --json rank0.cutrace rank1.cutrace
          cutrace: cannot write rank0.cutrace: it is a trace file; did you leave out the output's name?
        status --json rank0.cutrace
          cutrace: cannot write rank0.cutrace: it is a trace file; did you leave out the output's name?
        timeline -o rank0.cutrace rank1.cutrace
          cutrace: cannot write rank0.cutrace: it is a trace file; did you leave out the output's name?
        timeline --suppressions s.toml -o s2 rank1.cutrace
          cutrace: cannot write s2: it is also a suppression file
        run --json rank0.cutrace touch ran
          cutrace: cannot write rank0.cutrace: it is a trace file; did you leave out the output's name?
        run --json app ./app
          cutrace: cannot write app: it is also the program to trace
        run --json ./app its-argument
          cutrace: cannot write ./app: it is a program; did you leave out the output's name?
        run --sarif bin/plain plain
          cutrace: cannot write bin/plain: it is also the program to trace
        run --json old.json --sarif job.sh sh ./job.sh
          cutrace: cannot write job.sh: it is also an argument of the program
        run -o j sh job.sh
          cutrace: cannot write j.cutrace: it is also an argument of the program
        run --json old.json true --config=old.json
          cutrace: cannot write old.json: it is also an argument of the program
        run --gen-suppressions job.sh touch ran
          cutrace: job.sh:1: key with no value, expected `=`, in: touch ran
        run --keep 1MB -o t --json t.cutrace.next touch ran
          cutrace: cannot write t.cutrace.next: it is also another output
        run -o - touch ran
          cutrace: -o takes the prefix of several files, so it cannot be stdout
    "#]]
    .assert_eq(&answers.concat());
    for (name, bytes) in files {
        assert_eq!(fs::read(lab.path(name)).unwrap(), bytes, "{name}");
    }
    assert!(!lab.path("ran").exists() && !lab.path("new").exists());
}

#[test]
fn a_preloaded_program_keeps_its_own_files_and_its_stdout() {
    let lab = Lab::with_app("process/busy.c", DRIVER);
    fs::write(lab.path("1"), "input").unwrap();
    for (output, why) in [("app", "the program to trace"), ("1", "an argument"), ("-", "keeps stdout to itself")] {
        let mut command = lab.command("./app");
        command.arg("1").env("LD_PRELOAD", lab.library()).env("CUTRACE_OPTIONS", format!("--json {output}"));
        let stderr = finish(&mut command).assert_success().stderr;
        assert!(stderr.contains(why), "{stderr}");
    }
    assert_eq!(fs::read(lab.path("1")).unwrap(), b"input");
}

#[test]
fn text_from_the_program_stays_text() {
    let lab = Lab::new();
    let name = "./a \"b\"\x1b[31m\\";
    let stderr = lab.build("process/hostile-names.c", name, &[DRIVER, &["-s"]]).trace(&[name]).run.stderr;
    let dump = finish(&mut lab.cutrace(&["dump", "out.cutrace"])).assert_success().stdout;
    let coloured = finish(lab.cutrace(&["report", "out.cutrace"]).env("CLICOLOR_FORCE", "1")).stdout;
    assert!(stderr.contains(r#"a "b"\u{1b}[31m\+0x"#) && coloured.contains(r"\u{1b}[31m"), "{stderr}");
    assert!(dump.contains("name=\\u{1b}]0;x\\u{7}\\n\u{fffd}") && !dump.contains('\x1b'), "{dump}");
    let timeline = lab.json("out.trace.json");
    assert!(timeline["traceEvents"].as_array().unwrap().iter().any(|entry| entry["args"]["name"] == "t\"\n\u{fffd}"));
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    let lab = Lab::with_app("process/busy.c", DRIVER);
    lab.trace(&["--no-timeline", "./app", "5000"]);
    let run = finish(lab.command("sh").args(["-c", "bin/cutrace dump out.cutrace | head -n 1"])).assert_success();
    assert_eq!((run.stdout.lines().count(), run.stderr.as_str()), (1, ""));
}

#[test]
fn a_cut_damaged_or_joined_trace_gets_the_same_answer_in_both_versions() {
    const JOINED: &str = "it goes on after the end of its run, as when two traces are joined";
    let lab = Lab::with_app("process/busy.c", DRIVER);
    lab.trace(&["--no-timeline", "./app", "10"]);
    for (version, path) in
        [(1, tests_path("recorded/released/version-1/simulated.cutrace")), (2, lab.path("out.cutrace"))]
    {
        let whole = fs::read(path).unwrap();
        assert_eq!(whole[8..12], [version, 0, 0, 0]);
        let mut damaged = whole.clone();
        *damaged.last_mut().unwrap() ^= 1;
        for (bytes, why) in [
            (&whole[..whole.len() - 1], "it ends before the run did"),
            (&damaged, "it is damaged"),
            (&whole.repeat(2), JOINED),
            (&[&whole[..], b"\n"].concat(), JOINED),
        ] {
            fs::write(lab.path("bad"), bytes).unwrap();
            let report = finish(&mut lab.cutrace(&["report", "--require-complete", "bad"]));
            let notice = format!("bad: {why}; this covers only what could be read");
            assert!(report.code == 1 && report.stdout.contains(&notice), "{report:?}");
            for command in [&["dump"][..], &["stats"], &["timeline"], &["diff", "bad"]] {
                let stderr = finish(lab.cutrace(command).arg("bad")).assert_success().stderr;
                assert!(stderr.starts_with(&format!("cutrace: bad: {why}\n")), "{command:?}: {stderr}");
            }
        }
    }
}
