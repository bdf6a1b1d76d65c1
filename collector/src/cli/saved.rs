//! The commands that read trace files.

use super::args::{Checks, DumpFilter, ErrorExit, Reports, TimeWindow, TimelineArgs};
use super::destination::write_buffered;
use super::exit_code::{OWN_FAILURE, RUNS_DIFFER};
use super::failure::say_failure;
use super::output_check::OutputCheck;
use super::outputs;
use super::report_file::clear_old;
use super::reports::ReportFiles;
use super::viewer::Viewer;
use crate::analysis::{Results, analyze_file, analyze_job};
use crate::event::Time;
use crate::report::diff::TimeComparison;
use crate::report::stats::Stats;
use crate::report::timeline::{self, Format};
use crate::report::{self, Report, say};
use crate::rules;
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

fn say_if_incomplete(runs: &[Results]) {
    for run in runs {
        let gaps = [run.incomplete.clone(), report::kept_part(run), report::lost_records(run)];
        gaps.iter().flatten().for_each(|why| say(why));
    }
}

/// Checks `traces`, and gives each with its results to a second pass.
fn second_pass<T>(
    traces: &[PathBuf],
    options: rules::Options,
    pass: impl FnOnce(&[(&Path, &Results)]) -> Result<T>,
) -> Result<T> {
    let runs = analyze_job(traces, options)?;
    say_if_incomplete(&runs);
    pass(&traces.iter().map(PathBuf::as_path).zip(&runs).collect::<Vec<_>>())
}

pub fn report(traces: &[PathBuf], checks: &Checks, reports: &Reports, exit: &ErrorExit) -> Result<u32> {
    OutputCheck::reading(traces).add_reports(reports, &checks.suppressions)?;
    reports.replaced().try_for_each(|path| clear_old(path).map(drop))?;
    let policy = checks.policy()?;
    let report = Report::new(&analyze_job(traces, checks.rules())?, &policy);
    let mut files = ReportFiles::reserve(reports, std::process::id());
    let failures = files.write(&report).into_iter().filter_map(|(_, result)| result.err());
    // The exit code matters even if the reader has left.
    let failures: Vec<_> = failures.filter(|error| !outputs::has_reader_left(error)).collect();
    let text = format!("{}cutrace: {}\n", report.render(), report.last_line());
    let shown = outputs::print_beside(&text, reports.replaced().chain(reports.gen_suppressions.as_deref()));
    if !failures.is_empty() {
        failures.iter().for_each(say_failure);
        return Ok(OWN_FAILURE);
    }
    exit.code_for(&report).map_or_else(|| Ok(shown.map(|()| 0)?), Ok)
}

fn nanoseconds(window: &TimeWindow) -> Result<Range<Time>> {
    let convert = |time: Duration| Time::try_from(time.as_nanos()).unwrap_or(Time::MAX);
    let window = window.from.map_or(0, convert)..window.to.map_or(Time::MAX, convert);
    ensure!(!window.is_empty(), "--from must come before --to");
    Ok(window)
}

fn check_within_run(window: &Range<Time>, traces: &[(&Path, &Results)]) -> Result<()> {
    let starts = traces.iter().map(|(_, run)| run.catalog.session.start_unix_ns);
    let ends = traces.iter().map(|(_, run)| run.catalog.session.start_unix_ns.saturating_add(run.totals.duration));
    let length = ends.max().unwrap_or(0) - starts.min().unwrap_or(0);
    let past_the_end = format!("is past the end: the run took {:.6} s", length as f64 / 1e9);
    ensure!(window.start <= length, "--from {past_the_end}");
    if window.end > length && window.end != Time::MAX {
        say(&format!("--to {past_the_end}"));
    }
    Ok(())
}

fn make_timeline(
    args: &TimelineArgs,
    format: Format,
    write: impl FnOnce(&[(&Path, &Results)], &timeline::Options<'_>) -> Result<()>,
) -> Result<()> {
    let window = nanoseconds(&args.window)?;
    let options =
        timeline::Options { format, limit: args.limit.timeline_limit, window, policy: &args.checks.policy()? };
    second_pass(&args.traces, args.checks.rules(), |traces| {
        check_within_run(&options.window, traces)?;
        write(traces, &options)
    })
}

pub fn timeline(args: &TimelineArgs, output: Option<PathBuf>) -> Result<u32> {
    let output =
        output.unwrap_or_else(|| outputs::with_suffix(&args.traces[0].with_extension(""), Format::Json.suffix()));
    let mut check = OutputCheck::reading(&args.traces);
    check.protect_suppressions(&args.checks.suppressions);
    check.add(&output)?;
    make_timeline(args, Format::of(&output), |traces, options| outputs::write_timeline(traces, options, &output))?;
    outputs::say_written(&[&output]);
    Ok(0)
}

pub fn view(args: &TimelineArgs, ui: &str, port: u16, opens_browser: bool) -> Result<u32> {
    // The file has no name, so nothing is left behind at Ctrl-C.
    let (viewer, file) = (Viewer::listen(ui, port)?, tempfile::tempfile()?);
    make_timeline(args, Format::Perfetto, |traces, options| {
        let notice = write_buffered(&file, |out| timeline::write(traces, options, out));
        notice.context("cannot write the timeline")?.iter().for_each(|notice| say(notice));
        Ok(())
    })?;
    viewer.serve(file, opens_browser)
}

pub fn stats(traces: &[PathBuf], window: &TimeWindow, top: usize, json: Option<&Path>) -> Result<u32> {
    let window = nanoseconds(window)?;
    json.map(|path| OutputCheck::reading(traces).add(path)).transpose()?;
    let stats = second_pass(traces, rules::Options::default(), |traces| {
        check_within_run(&window, traces)?;
        Stats::gather(traces, window)
    })?;
    json.map(|path| outputs::write_json(&stats, path)).transpose()?;
    Ok(outputs::print_beside(&stats.render(top), json).map(|()| 0)?)
}

pub fn dump(
    trace: &Path,
    DumpFilter { function, kernel, stream, address }: DumpFilter,
    with_stacks: bool,
) -> Result<u32> {
    let filter = report::dump::Filter { function, kernel, stream, address };
    let run = analyze_file(trace, rules::Options::default())?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    report::dump::write(trace, &run.catalog, &filter, with_stacks, &mut out)?;
    out.flush()?;
    say_if_incomplete(&[run]);
    Ok(0)
}

fn prepare_comparison(mut check: OutputCheck, json: Option<&Path>) -> Result<()> {
    json.map(|path| check.add(path)).transpose()?;
    json.map(clear_old).transpose()?;
    Ok(())
}

fn analyze_both(traces: &[PathBuf; 2]) -> Result<[Results; 2]> {
    let [first, second] = traces.each_ref().map(|path| analyze_file(path, rules::Options::default()));
    let runs = [first?, second?];
    say_if_incomplete(&runs);
    Ok(runs)
}

fn show_comparison(comparison: &impl Serialize, text: &str, differs: bool, json: Option<&Path>) -> Result<u32> {
    let written = json.map(|path| outputs::write_json(comparison, path)).transpose();
    // The exit code matters even if the reader has left.
    let shown = outputs::print_beside(text, json);
    written.or_else(|error| if outputs::has_reader_left(&error) { Ok(None) } else { Err(error) })?;
    if differs { Ok(RUNS_DIFFER) } else { Ok(shown.map(|()| 0)?) }
}

pub fn diff(traces: &[PathBuf; 2], suppressions: Vec<PathBuf>, json: Option<&Path>) -> Result<u32> {
    let mut check = OutputCheck::reading(traces);
    check.protect_suppressions(&suppressions);
    prepare_comparison(check, json)?;
    let checks = Checks { leak_check: false, notes: false, deny: Vec::new(), allow: Vec::new(), suppressions };
    let policy = checks.policy()?;
    let comparison = report::diff::compare(traces.each_ref().map(PathBuf::as_path), analyze_both(traces)?, &policy)?;
    show_comparison(&comparison, &comparison.render(), comparison.differs, json)
}

pub fn diff_times(traces: &[PathBuf; 2], json: Option<&Path>) -> Result<u32> {
    prepare_comparison(OutputCheck::reading(traces), json)?;
    let comparison = TimeComparison::new(traces.each_ref().map(PathBuf::as_path), &analyze_both(traces)?)?;
    show_comparison(&comparison, &comparison.render(), comparison.differs, json)
}
