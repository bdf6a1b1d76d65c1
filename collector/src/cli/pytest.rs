//! What differs in the `cutrace run` that `pytest --cutrace` starts around itself.

use crate::analysis::Results;
use crate::live::questions::Taken;
use crate::report::{Policy, Report, answers, final_severity};
use crate::rules::{Finding, Severity};
use anyhow::{Result, ensure};
use std::ffi::OsString;

/// pytest's exit code for a session with failures.
const TESTS_FAILED: u32 = 1;

/// Refuses options that would run something other than pytest.
pub fn check_command(command: &[OsString]) -> Result<()> {
    let is_after_options = std::env::args_os().nth_back(command.len()).is_some_and(|word| word == "--");
    ensure!(is_after_options, "--cutrace-options has `{}`, which is no option of `cutrace run`", command[0].display());
    Ok(())
}

/// The report without the findings that pytest has shown. What is left was learned when a process ended, as a leak is.
pub fn render_rest(whole: &Report, results: &mut Results, taken: &Taken, policy: &Policy) -> String {
    let is_left = |finding: &&Finding| {
        !taken.ids().contains(&finding.id) || final_severity(finding, &results.catalog, policy) == Some(Severity::Note)
    };
    let left = results.findings.all().iter().filter(is_left).cloned().collect();
    answers::report_of(results, left, policy).render_findings() + &whole.render_closing_lines()
}

/// A session that pytest has passed fails all the same for what was learned after its end.
pub fn exit_code(report: &Report, own_code: u32) -> u32 {
    let is_clean = report.summary.complete && report.summary.errors + report.summary.warnings == 0;
    if own_code == 0 && !is_clean { TESTS_FAILED } else { own_code }
}
