//! What a CI job uses: denying, allowing, suppressions and SARIF.

use crate::lab::{Finished, Lab, STATIC_RUNTIME, finish, rules_in, tests_path, tool};
use serde_json::{Value, json};
use std::fs;

/// A lab whose trace has an error in `release`, and a warning and a leak in `main`.
fn mistakes() -> Lab {
    let lab = Lab::with_app("policy/three-mistakes.c", STATIC_RUNTIME);
    lab.trace(&["./app"]);
    lab
}

fn report(lab: &Lab, flags: &[&str]) -> Finished {
    finish(lab.cutrace(&["report", "--error-exitcode", "9", "--json", "again.json", "out.cutrace"]).args(flags))
}

fn verdict(lab: &Lab, flags: &[&str]) -> (i32, String) {
    (report(lab, flags).code, rules_in(&lab.json("again.json")).join(" "))
}

#[test]
fn rules_can_be_allowed_and_denied() {
    let lab = mistakes();
    assert_eq!(verdict(&lab, &[]), (9, "double-free api-error".into()));
    assert_eq!(verdict(&lab, &["--allow", "double-free"]), (0, "api-error".into()));
    assert_eq!(verdict(&lab, &["--allow", "double-free", "--deny", "all"]), (9, "api-error".into()));
    assert_eq!(verdict(&lab, &["--allow", "all", "--deny", "leak"]), (9, "leak".into()));
    assert!(
        report(&lab, &["--allow", "double-free,api-error"]).stdout.contains("0 errors, 0 warnings, 2 suppressed in")
    );
    assert_eq!(
        report(&lab, &["--allow", "leak", "--deny", "leak"]).stderr,
        "cutrace: `leak` is given to both --deny and --allow\n"
    );
    assert!(report(&lab, &["--deny", "leek"]).stderr.contains("a similar value exists: 'leak'"));
    assert_eq!(lab.trace(&["--error-exitcode", "9", "--allow", "double-free", "./app"]).run.code, 0);
    assert!(!fs::read_to_string(lab.path("out.trace.json")).unwrap().contains("double-free"));
}

#[test]
fn an_entry_suppresses_what_all_of_its_patterns_match_in_one_frame() {
    let lab = mistakes();
    for (entry, left) in [
        ("rule = 'double-*'", "api-error"),
        ("function = 'rel?ase'", "api-error"),
        ("function = 'main'", ""),
        ("rule = 'api-error'\nmodule = 'app'\nreason = 'expected'", "double-free"),
        ("file = 'policy/*.c'\nfunction = 'release'", "api-error"),
        ("file = '.\\policy\\three-mistakes.c'\nfunction = 'release'", "api-error"),
        ("file = 'mistakes.c'", "double-free api-error"),
        ("function = 'release'\nmodule = 'libc.so*'", "double-free api-error"),
    ] {
        // As an editor on Windows saves it.
        fs::write(lab.path("s.toml"), format!("\u{feff}version = 1\n\n\n[[suppress]]\n{entry}").replace('\n', "\r\n"))
            .unwrap();
        assert_eq!(verdict(&lab, &["--suppressions", "s.toml"]).1, left, "{entry}");
    }
}

#[test]
fn a_mistake_in_a_suppression_file_is_reported_with_its_line_before_the_program_runs() {
    let (lab, mut errors) = (Lab::new(), String::new());
    for text in [
        &b"[[suppress]]\nrule = 'leak'\n\n[[suppress]]\nrule = 'leek'\n"[..],
        b"[[suppress]]\nrule = 'leak'\nfuntcion = 'f'\n",
        b"[[suppress]]\nrule = 'leak'\n[[suppress]]\nreason = 'everything'\n",
        b"\n[[suppress]]\nfile = 'unclosed\n",
        b"[[suppress]]\nfile = 7\n",
        "[[suppress]]\nrule =\u{a0}'leak'\n".as_bytes(),
        b"# caf\xe9\n",
        b"\nversion = 2\n",
        &vec![b'#'; 5 << 20],
    ] {
        fs::write(lab.path("s.toml"), text).unwrap();
        let run = finish(&mut lab.run(&["--suppressions", "s.toml", "echo", "ran"]));
        assert_eq!((run.code, run.stdout.as_str()), (125, ""));
        errors += &run.stderr;
    }
    expect_test::expect![[r#"
        cutrace: s.toml:5: there is no rule called `leek`; `cutrace explain` lists them
        cutrace: s.toml:3: unknown field `funtcion`, expected one of `rule`, `function`, `module`, `file`, `reason`, in: funtcion = 'f'
        cutrace: s.toml:3: an entry needs a rule, a function, a module or a file
        cutrace: s.toml:3: invalid literal string, expected `'`, in: file = 'unclosed
        cutrace: s.toml:2: invalid type: integer `7`, expected a string, in: file = 7
        cutrace: s.toml:2: missing opening quote, expected `'`, in: rule =\u{a0}'leak'
        cutrace: s.toml:1: this is not UTF-8
        cutrace: s.toml:2: this is version 2, and this cutrace reads version 1
        cutrace: s.toml: a suppression file may have at most 4 MiB
    "#]]
    .assert_eq(&errors);
}

#[test]
fn generated_suppressions_silence_the_run_and_keep_what_the_file_held() {
    let lab = mistakes();
    fs::write(lab.path("s.toml"), "# Ours.\n[[suppress]]\nrule = 'no-context'").unwrap();
    for _ in 0..2 {
        report(&lab, &["--leak-check", "--gen-suppressions", "s.toml"]);
    }
    expect_test::expect![[r##"
        # Ours.
        [[suppress]]
        rule = 'no-context'
        [[suppress]]
        rule = "double-free"
        function = "release"
        file = "three-mistakes.c"

        [[suppress]]
        rule = "api-error"
        function = "main"
        file = "three-mistakes.c"

        [[suppress]]
        rule = "leak"
        function = "main"
        file = "three-mistakes.c"
    "##]]
    .assert_eq(&fs::read_to_string(lab.path("s.toml")).unwrap());
    lab.trace(&["--leak-check", "--error-exitcode", "9", "--suppressions", "s.toml", "./app"]).assert_clean();
    assert_eq!(report(&lab, &["--suppressions", "s.toml", "--sarif", "s.toml"]).code, 125);
}

#[test]
#[ignore = "needs SARIF's schema; scripts/test runs it"]
fn sarif_is_valid_whatever_the_names_and_leads_with_the_users_line() {
    let lab = mistakes();
    report(&lab, &["--leak-check", "--sarif", "a.sarif"]);
    lab.build("process/hostile-names.c", "odd \"app\"", &[STATIC_RUNTIME, &["-s"]]).trace(&[
        "--notes",
        "--sarif",
        "b.sarif",
        "./odd \"app\"",
    ]);
    for name in ["a.sarif", "b.sarif"] {
        assert!(!lab.json(name)["runs"][0]["results"].as_array().unwrap().is_empty());
        let mut validator = lab.command(tool("bin/python3"));
        finish(validator.args(["-m", "jsonschema", "--instance", name]).arg(tool("sarif-schema.json")))
            .assert_success();
    }
    let result = &lab.json("a.sarif")["runs"][0]["results"][0];
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!(
        (&result["ruleId"], &result["level"], &place["region"]["startLine"]),
        (&"double-free".into(), &"error".into(), &4.into())
    );
    assert!(place["artifactLocation"]["uri"].as_str().unwrap().ends_with("/policy/three-mistakes.c"));
}

#[test]
fn sarif_links_related_calls_and_gives_callers_with_paths_from_the_repositorys_root() {
    let lab = Lab::new();
    let tree = "mkdir -p .git build src/vendor; echo 'gitdir: ../../.git/modules/v' > src/vendor/.git; ln -s src link
        cp \"$0\"/policy/three-mistakes.c src/a.c";
    finish(lab.command("sh").args(["-c", tree]).arg(tests_path("programs"))).assert_success();
    let include = format!("-I{}", tests_path("programs/policy").display());
    lab.build(lab.path("build/../link/a.c"), "app", &[STATIC_RUNTIME, &[&include]]).trace(&["./app"]);
    let mut command = lab.cutrace(&["report", "--sarif", "-", "../../out.cutrace"]);
    let sarif: Value = serde_json::from_str(&finish(command.current_dir(lab.path("src/vendor"))).stdout).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    let describe = |location: &Value| {
        let physical = &location["physicalLocation"];
        assert_eq!(physical["artifactLocation"], json!({ "uri": "src/a.c", "uriBaseId": "%SRCROOT%" }));
        format!("{} {}", physical["region"]["startLine"], location["message"]["text"].as_str().unwrap())
    };
    let mut lines = vec![result["message"]["text"].as_str().unwrap().to_owned()];
    lines.extend(
        result["relatedLocations"].as_array().unwrap().iter().map(|it| format!("({}) {}", it["id"], describe(it))),
    );
    for flow in result["codeFlows"].as_array().unwrap() {
        let steps = flow["threadFlows"][0]["locations"].as_array().unwrap();
        lines.push(Vec::from_iter(steps.iter().map(|step| describe(&step["location"]))).join(" > "));
    }
    expect_test::expect![[r#"
        cudaFree on 100 bytes of device memory that cudaFree had already freed
        [allocated here](1)
        [first freed here](2)
        (1) 8 allocated here
        (2) 9 first freed here
        10 in main > 4 returned cudaErrorInvalidValue
        8 allocated here
        9 first freed here"#]]
    .assert_eq(&lines.join("\n"));
}

#[test]
fn the_documented_commands_for_ci_fail_on_a_race_and_pass_its_near_miss() {
    let (lab, source) = (Lab::new(), "simulated/kernel-races-default-stream-memset.c");
    lab.build(source, "racy", &[STATIC_RUNTIME]).build(source, "fixed", &[STATIC_RUNTIME, &["-DFIXED"]]);
    assert_eq!(lab.trace(&["./racy"]).report["summary"]["errors"], 0, "the race is only a warning");
    fs::write(lab.path("cutrace.toml"), "version = 1").unwrap();
    let pages = crate::lab::files_in("../docs", "md").into_iter().chain([tests_path("../README.md")]);
    let text: String = pages.map(|page| fs::read_to_string(page).unwrap()).collect();
    let commands = text.split(['`', '\n']).filter_map(|code| code.strip_prefix("cutrace ")?.split_once(" -- "));
    let commands: Vec<_> = commands.map(|(flags, _)| flags).filter(|it| it.contains("--error-exitcode")).collect();
    assert!(commands.len() >= 2, "{commands:?}");
    for command in commands {
        let code = |program| finish(lab.cutrace(&Vec::from_iter(command.split(' '))).args(["--", program])).code;
        assert_eq!(["./racy", "./fixed", "true"].map(code), [1, 0, 1], "{command}");
    }
}

#[test]
fn colour_is_for_terminals_unless_it_is_forced_or_forbidden() {
    let lab = mistakes();
    let is_coloured =
        |command: &mut std::process::Command| finish(command.env("TERM", "xterm")).stdout.contains('\x1b');
    let on_terminal = || {
        let mut command = lab.command("python3");
        command.args(["-c", "import pty; pty.spawn(['bin/cutrace', 'report', 'out.cutrace'])"]);
        command
    };
    assert!(is_coloured(&mut on_terminal()) && !is_coloured(on_terminal().env("NO_COLOR", "1")));
    assert!(!is_coloured(&mut lab.cutrace(&["report", "out.cutrace"])));
    assert!(is_coloured(lab.cutrace(&["report", "out.cutrace"]).env("CLICOLOR_FORCE", "1")));
}

#[test]
fn bash_completes_commands_and_rules() {
    let script = "source <(bin/cutrace completions bash)
        try() { COMP_WORDS=(cutrace \"$@\"); COMP_CWORD=$#; _cutrace cutrace \"${@: -1}\" \"${COMP_WORDS[-2]}\"; echo \"${COMPREPLY[@]}\"; }
        try ti; try run --deny doub";
    assert_eq!(finish(Lab::new().command("bash").args(["-c", script])).stdout, "timeline\ndouble-free\n");
}
