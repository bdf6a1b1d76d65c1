//! The one command to try after a run that has found no cause.

use crate::report::document::report::Report;
use crate::rules::{self, Severity};
use cutrace_wire::checks::{self, CheckId};

/// A longer command line would bury the advice.
const LONGEST_COMMAND: usize = 200;

impl Report {
    pub(super) fn next_step(&self) -> Option<String> {
        // A fault is a symptom. Its cause is another finding, or the assertion that failed.
        let findings = Vec::from_iter(self.findings.iter().filter(|it| it.severity != Severity::Note));
        if findings.iter().any(|it| it.rule != rules::KERNEL_FAULT.id || it.assertion.is_some()) {
            return None;
        }
        let (program, has_faulted) = (self.program(), !findings.is_empty());
        let has_crashed = self.processes.iter().any(|it| matches!(it.signal.as_deref(), Some("SIGSEGV" | "SIGBUS")));
        let is_deep =
            self.summary.deep.is_some() || checks::wanted(|_| false, true).iter().all(|it| self.checks.contains(it));
        let range = self.summary.capture_range.as_ref().map(|it| format!(" --capture-range {}", quote(&it.range)));
        let (reason, options) = match range {
            _ if has_faulted && self.checks.contains(&CheckId::Core) && self.checks.contains(&CheckId::Guard) => {
                return None;
            }
            None if has_faulted && is_deep => ("to get the line in the kernel", "--core --guard".into()),
            _ if has_faulted => ("to find the cause of the fault", "--deep".into()),
            _ if self.was_stopped_in_a_call() => ("if it was stuck", "--hang-timeout 30".into()),
            _ if self.summary.launches == 0 && !has_crashed => return None,
            Some(range) if !is_deep => ("if the results are wrong", format!("--deep{range}")),
            Some(_) => ("if the mistake may be outside the capture range", "--deep".into()),
            None if !is_deep && has_crashed => ("if CUDA may be behind the crash", "--deep".into()),
            None if !is_deep => ("if the results are wrong", "--deep".into()),
            None if self.is_from_pytest => return None,
            None if has_crashed => return Some(format!("no CUDA call explains the crash; try: gdb --args {program}")),
            None if self.checks.contains(&CheckId::Values) => {
                let runs = ["a", "b"].map(|name| format!("cutrace run --values -o {name} -- {program}")).join("; ");
                return Some(format!("if the results vary, try: {runs}; cutrace diff a.cutrace b.cutrace"));
            }
            None => return None,
        };
        Some(if self.is_from_pytest {
            format!("{reason}, try: pytest --cutrace --cutrace-options={}", quote(&options))
        } else {
            format!("{reason}, try: cutrace run {options} -- {program}")
        })
    }

    /// Whether somebody has ended a process that was waiting for CUDA.
    fn was_stopped_in_a_call(&self) -> bool {
        let is_stopped = |signal| matches!(signal, Some("SIGINT" | "SIGTERM" | "SIGKILL" | "SIGQUIT"));
        let mut stopped = self.processes.iter().filter(|process| is_stopped(process.signal.as_deref()));
        stopped.any(|process| self.interrupted.iter().any(|call| call.at.place.pid == process.pid))
    }

    fn program(&self) -> String {
        let command = Vec::from_iter(self.command.iter().map(|word| quote(word))).join(" ");
        let is_shown = (1..=LONGEST_COMMAND).contains(&command.len()) && !command.contains(char::is_control);
        if is_shown { command } else { "PROGRAM".into() }
    }
}

fn quote(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into()
}
