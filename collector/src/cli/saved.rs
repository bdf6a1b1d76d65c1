//! The commands that read trace files.

use super::args::{Checks, ErrorExit};
use super::outputs::{self, TIMELINE_SUFFIX};
use crate::analysis::{Results, analyze_file};
use crate::report::{self, Report, say, timeline};
use crate::rules;
use anyhow::{Result, ensure};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

fn analyze(traces: &[PathBuf], options: rules::Options) -> Result<Vec<Results>> {
    traces.iter().map(|path| analyze_file(path, options)).collect()
}

fn check_output(path: &Path, traces: &[PathBuf]) -> Result<()> {
    outputs::check_distinct(path, traces).and_then(|()| outputs::check_writable(path))
}

fn say_if_incomplete(runs: &[Results]) {
    runs.iter().filter_map(|run| run.incomplete.as_deref()).for_each(say);
}

pub fn report(traces: &[PathBuf], checks: &Checks, json: Option<&Path>, exit: &ErrorExit) -> Result<u8> {
    json.map(|path| check_output(path, traces)).transpose()?;
    let report = Report::new(&analyze(traces, checks.rules())?, checks.notes);
    json.map(|path| outputs::write_json(&report, path)).transpose()?;
    // The exit code matters even if the reader has left.
    let shown = anstream::stdout().write_all(report.render().as_bytes());
    exit.code_for(&report).map_or_else(|| Ok(shown.map(|()| 0)?), Ok)
}

pub fn timeline(
    traces: &[PathBuf],
    checks: &Checks,
    options: &timeline::Options,
    output: Option<PathBuf>,
) -> Result<u8> {
    let output = output.unwrap_or_else(|| outputs::with_suffix(&traces[0].with_extension(""), TIMELINE_SUFFIX));
    ensure!(
        output.extension().is_none_or(|extension| extension != "pftrace"),
        "cannot write {}: timelines are Chrome JSON, so name it .json",
        output.display()
    );
    check_output(&output, traces)?;
    let runs = analyze(traces, checks.rules())?;
    say_if_incomplete(&runs);
    let pairs: Vec<_> = traces.iter().map(PathBuf::as_path).zip(&runs).collect();
    outputs::write_timeline(&pairs, options, &output)?;
    say(&format!("wrote {}", output.display()));
    Ok(0)
}

pub fn dump(trace: &Path, with_stacks: bool) -> Result<u8> {
    let run = analyze_file(trace, rules::Options::default())?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    report::dump::write(trace, &run.catalog, with_stacks, &mut out)?;
    out.flush()?;
    say_if_incomplete(&[run]);
    Ok(0)
}

pub fn diff(traces: [&Path; 2]) -> Result<u8> {
    let [first, second] = traces.map(|path| analyze_file(path, rules::Options::default()));
    let runs = [first?, second?];
    say_if_incomplete(&runs);
    let (text, differs) = report::diff::compare([0, 1].map(|at| (traces[at], &runs[at])))?;
    // The exit code matters even if the reader has left.
    let shown = std::io::stdout().write_all(text.as_bytes());
    if differs { Ok(1) } else { Ok(shown.map(|()| 0)?) }
}
