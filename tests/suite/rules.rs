//! Each program in `programs/rules` and `programs/simulated` makes one mistake, on the line marked `BUG`. Built with
//! `-DFIXED` it is a near miss. Those in C run here, on the simulator. Those in `programs/rules` also run on a real GPU,
//! and are checked from their recordings, as are the Python programs in `programs/tensors`, whose near miss is `--fixed`.
//!
//! A program describes itself in comments, each on a line of its own:
//!
//! | Comment | Meaning |
//! | --- | --- |
//! | `// RULE: id` | The rule that reports the mistake |
//! | `// THEN: id` | A rule that reports what the mistake leads to |
//! | `// NEEDS: flags` | What `cutrace run` needs to see it |
//! | `// LINK: flags` | The libraries that `scripts/record` links it with |
//! | `// PRINTS: text`, `// FIXED PRINTS: text` | What it prints, if anything, and what its near miss prints |
//! | `// NOT ON WINDOWS: reason` | The Windows suite leaves it out |
//! | `// NOT WITH ALL CHECKS: reason` | Its near miss is not run again with every opt-in check |

use crate::lab::{Finished, Lab, SHARED_RUNTIME, STATIC_RUNTIME, files_in, finish, rules_in};
use serde_json::Value;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub struct Case {
    pub source: PathBuf,
    pub rule: String,
    pub bug_line: usize,
    pub flags: String,
    text: String,
}

impl Case {
    pub fn read(source: &Path) -> Option<Self> {
        let text = std::fs::read_to_string(source).unwrap();
        Some(Self {
            source: source.into(),
            rule: directive(&text, "RULE")?.into(),
            flags: directive(&text, "NEEDS").unwrap_or_default().into(),
            bug_line: text.lines().position(|line| line.contains("// BUG") || line.contains("# BUG")).unwrap() + 1,
            text,
        })
    }

    pub fn directive(&self, name: &str) -> Option<&str> {
        directive(&self.text, name)
    }

    /// The program printed what the directive `name` says.
    #[track_caller]
    pub fn assert_printed(&self, name: &str, run: &Finished) {
        assert_eq!(run.stdout, self.directive(name).unwrap_or_default(), "{}: {}", self.source.display(), run.stderr);
    }

    /// The first finding is of this rule, and its stack passes through the marked line.
    #[track_caller]
    pub fn assert_located(&self, report: &Value) {
        let first = report["findings"].as_array().unwrap().iter().find(|finding| finding["severity"] != "note");
        self.assert_is_at_bug(first.unwrap_or_else(|| panic!("{}: {report:#}", self.source.display())));
    }

    #[track_caller]
    pub fn assert_is_at_bug(&self, finding: &Value) {
        let name = self.source.file_name().unwrap().to_str().unwrap();
        assert_eq!(finding["rule"], self.rule, "{name}: {finding:#}");
        let at_bug = |frame: &Value| frame["line"] == self.bug_line && frame["file"].as_str().unwrap().ends_with(name);
        assert!(finding["stack"].as_array().unwrap().iter().any(at_bug), "{name}: {finding:#}");
    }
}

fn directive<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines()
        .find_map(|line| line.strip_prefix("// ").or(line.strip_prefix("# "))?.strip_prefix(name)?.strip_prefix(": "))
}

/// The programs that run on the simulator.
pub fn cases() -> Vec<Case> {
    let sources = [files_in("programs/rules", "c"), files_in("programs/simulated", "c")].concat();
    sources.iter().map(|source| Case::read(source).unwrap()).collect()
}

/// The linker drops each from the programs that do not call it.
pub const LIBRARIES: &[&str] = &["-l:libcublas.so.13", "-l:libnccl.so.2"];

fn check_cases(link: &[&str]) {
    let lab = Lab::new();
    for case in cases() {
        let arguments = |program| case.flags.split_whitespace().chain(["--leak-check", program]).collect::<Vec<_>>();
        let faulty = lab.build(&case.source, "faulty", &[LIBRARIES, link]).trace(&arguments("./faulty"));
        case.assert_located(&faulty.report);
        case.assert_printed("PRINTS", &faulty.run);
        let consequence = Vec::from_iter(case.directive("THEN"));
        assert_eq!(rules_in(&faulty.report)[1..], consequence, "one mistake gives one finding: {}", faulty.run.stderr);
        finish(&mut lab.cutrace(&["report", "--json", "again.json", "out.cutrace"])).assert_success();
        assert_eq!(lab.json("again.json"), faulty.report, "the trace file gives what the live run gave");
        let fixed = lab.build(&case.source, "fixed", &[LIBRARIES, link, &["-DFIXED"]]).trace(&arguments("./fixed"));
        case.assert_printed("FIXED PRINTS", &fixed.assert_clean().run);
        if case.directive("NOT WITH ALL CHECKS").is_none() {
            let checked = lab.trace(&["--leak-check", "--guard", "--verify", "--core", "./fixed"]);
            case.assert_printed("FIXED PRINTS", &checked.assert_clean().run);
        }
    }
}

#[test]
fn every_mistake_is_located_and_every_near_miss_is_silent_with_a_static_runtime() {
    check_cases(STATIC_RUNTIME);
}

#[test]
fn every_mistake_is_located_and_every_near_miss_is_silent_with_a_shared_runtime() {
    check_cases(SHARED_RUNTIME);
}

#[test]
fn every_rule_has_a_case() {
    let listed = finish(&mut Lab::new().cutrace(&["explain"])).assert_success().stdout;
    let for_findings = listed.lines().filter(|line| line.split_whitespace().nth(1) != Some("advice"));
    let rules: BTreeSet<String> = for_findings.map(|line| line.split(' ').next().unwrap().into()).collect();
    let of_pools = [files_in("programs/pools", "c"), files_in("programs/pools", "cpp")].concat();
    let cases = cases().into_iter().chain(of_pools.iter().filter_map(|source| Case::read(source)));
    // It takes two runs, so its program is in `diff.rs`.
    let tested = cases.map(|case| case.rule).chain(["first-difference".into()]);
    assert_eq!(rules, tested.collect(), "each needs a program that runs here");
}

#[test]
fn the_defining_case_is_explained_in_three_lines() {
    let lab = Lab::new();
    std::fs::create_dir(lab.path("src")).unwrap();
    let source = crate::lab::tests_path("programs/rules");
    let renamed = format!("-fdebug-prefix-map={}={}", source.display(), lab.path("src").display());
    std::fs::copy(source.join("event-destroyed-after-reset.c"), lab.path("src/event-destroyed-after-reset.c")).unwrap();
    let traced =
        lab.build("rules/event-destroyed-after-reset.c", "app", &[STATIC_RUNTIME, &[&renamed]]).trace(&["./app"]);
    assert_eq!(traced.run.code, 128 + libc::SIGSEGV);
    expect_test::expect![[r#"
        error[use-after-reset]: cudaEventDestroy on an event that cudaDeviceReset had already destroyed
          --> src/event-destroyed-after-reset.c:24:5
           |
         7 |     cudaEventCreate(&begin);
           |     ------------------------ created here
        ...
        23 |     cudaDeviceReset();
           |     ------------------ destroyed with its context here
        24 |     cudaEventDestroy(begin); // BUG
           |     ^^^^^^^^^^^^^^^^^^^^^^^^ the program died of SIGSEGV inside this call
           |
           = help: destroy what a context owns before the reset, or leave it to the reset"#]]
    .assert_eq(traced.run.stderr.split("\n\n").next().unwrap());
}

#[test]
fn leaks_are_one_summary_line_until_they_are_asked_for() {
    let lab = Lab::with_app("rules/allocation-leaks-every-step.c", STATIC_RUNTIME);
    let stderr = lab.trace(&["./app"]).assert_clean().run.stderr;
    assert!(
        stderr.starts_with("cutrace: never released: 50 allocations (50,000 bytes); --leak-check lists them\n"),
        "{stderr}"
    );
    finish(&mut lab.cutrace(&["report", "--leak-check", "--json", "later.json", "out.cutrace"])).assert_success();
    let leak = &lab.json("later.json")["findings"][0];
    assert_eq!((&leak["rule"], &leak["count"]), (&"leak".into(), &50.into()));
}

#[test]
fn notes_are_counted_and_shown_on_request() {
    let lab = Lab::with_app("rules/buffer-registered-again.c", &[STATIC_RUNTIME, &["-DFIXED"]].concat());
    let quiet = lab.trace(&["./app"]).report;
    assert_eq!((&quiet["summary"]["notes"], quiet["findings"].as_array().unwrap().len()), (&1.into(), 0));
    let asked = lab.trace(&["--notes", "./app"]);
    assert_eq!(asked.report["findings"][0]["severity"], "note");
    assert!(asked.run.stderr.starts_with("note[stale-registration]"));
}

#[test]
fn a_library_that_frees_after_shutdown_draws_only_a_note() {
    let lab = Lab::new();
    lab.build(
        "rules/exit-handler-after-shutdown.c",
        "libwork.so",
        &[&["-shared", "-Dmain=work"], SHARED_RUNTIME, &["-Wno-return-type"]],
    );
    let report = lab
        .build("loading/plugin-host.c", "app", &[])
        .trace(&["--notes", "./app", "./libwork.so"])
        .assert_clean()
        .report;
    assert_eq!(report["findings"][0]["rule"], "use-after-shutdown");
}

#[test]
fn what_an_nvidia_library_keeps_is_only_a_note() {
    let lab = Lab::new();
    let flags: &[&[&str]] = &[&["-shared", "-Dmain=work", "-Wno-return-type"], SHARED_RUNTIME];
    lab.build("rules/allocation-leaks-every-step.c", "libcublas.so.13", flags).build(
        "loading/plugin-host.c",
        "app",
        &[],
    );
    let report = lab.trace(&["--notes", "--leak-check", "./app", "./libcublas.so.13"]).assert_clean().report;
    assert_eq!(report["findings"][0]["rule"], "leak");
}

#[test]
fn a_failure_comes_with_the_drivers_own_words() {
    let report = Lab::with_app("rules/kernel-name-misspelled.c", STATIC_RUNTIME).trace(&["./app"]).report;
    assert_eq!(report["findings"][0]["notes"][0], "the driver says: entry does not hold");
}
