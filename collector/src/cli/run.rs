//! `cutrace run`, and what every live session writes.

use super::args::{ErrorExit, Tracing};
use super::destination::cannot_write;
use super::exit_code::{CANNOT_RUN, KILLED, NOT_FOUND, OWN_FAILURE};
use super::failure::{say_failure, warn_if_file_size_limit_stops_tracing};
use super::file_names::{FileNames, NamedProcess, OpenFiles};
use super::{outputs, pytest};
use crate::analysis::Results;
use crate::event::{Ending, Time};
use crate::live::catch_up::{CatchUp, Stage};
use crate::live::launched::LaunchedProgram;
use crate::live::program::MainProgram;
use crate::live::server::Server;
use crate::live::session;
use crate::os::{self, launch::Program, listener::Listener};
use crate::report::{Policy, Report, say, timeline};
use anyhow::{Context, Result, ensure};
use cutrace_wire::{COMMAND_VARIABLE, SESSION_VARIABLE, sanitizer};
use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

/// Traces the program to its end, and reports. If one file cannot be written, the others still are.
pub fn trace(
    server: &mut Server,
    (program, command): (&mut dyn MainProgram, &[OsString]),
    options: &Tracing,
    policy: &Policy,
    files: &FileNames,
    mut opened: OpenFiles,
) -> Result<Report> {
    server.settings.core_prefix = files.core_prefix()?;
    server.is_for_pytest = options.pytest;
    warn_if_file_size_limit_stops_tracing();
    let catch_up = CatchUp::start(opened.pid);
    // The locks last until the last output is written.
    let (mut results, stored) =
        session::run(server, (program, opened.pid), (options.checks.rules(), policy), opened.trace, &catch_up.progress);
    catch_up.progress.enter(Stage::Report);
    let mut report = Report::new(std::slice::from_ref(&results), policy);
    report.command = command.iter().map(|word| word.to_string_lossy().into()).collect();
    report.is_from_pytest = options.pytest;
    let text = if options.pytest {
        pytest::render_rest(&report, &mut results, &server.taken, policy)
    } else {
        report.render()
    };
    let _ = anstream::stderr().write_all(text.as_bytes());

    let (_locked, stored) = match stored {
        Ok(file) => (file.try_clone().ok(), check_still_there(&file, &files.trace)),
        Err(error) => (None, Err(error.into())),
    };
    let is_stored = stored.is_ok();
    let mut outcomes = vec![(files.trace.as_path(), stored.with_context(cannot_write(&files.trace)))];
    // The report's files come first, since a job that is being stopped may not get as far as the timeline's end.
    let reports = opened.reports.write(&report);
    if let Some(path) = &files.timeline {
        catch_up.progress.enter(Stage::Timeline(path.clone()));
        outcomes.push((path, write_timeline(path, (&files.trace, &results), options, policy)));
    }
    drop(catch_up);
    let mut written = Vec::new();
    for (path, outcome) in outcomes.into_iter().chain(reports) {
        match outcome {
            Ok(()) => written.push(path),
            Err(error) => say_failure(&error),
        }
    }
    if !is_stored && files.timeline.as_deref().is_some_and(|path| written.contains(&path)) {
        say("the timeline covers only what the trace file holds");
    }
    outputs::say_written(&written);
    if is_stored && options.keep.is_some() && !options.no_timeline {
        say(&format!("--keep writes no timeline; `cutrace timeline {}` does", files.trace.display()));
    }
    say(&report.last_line());
    Ok(report)
}

fn check_still_there(trace: &File, path: &Path) -> Result<()> {
    ensure!(os::is_same_file(trace, path), "it was removed or renamed during the run");
    Ok(())
}

fn write_timeline(path: &Path, trace: (&Path, &Results), options: &Tracing, policy: &Policy) -> Result<()> {
    ensure!(trace.0.is_file(), "cannot write {}: there is no trace file to make it from", path.display());
    let (format, limit) = (options.timeline_format, options.limit.timeline_limit);
    outputs::write_timeline(&[trace], &timeline::Options { format, limit, window: 0..Time::MAX, policy }, path)
}

pub fn run(options: &Tracing, exit: &ErrorExit, command: &[OsString]) -> Result<u32> {
    if options.pytest {
        pytest::check_command(command)?;
    }
    let program = Path::new(&command[0]);
    FileNames::prepare(options, command)?;
    let policy = options.checks.policy()?;
    options.check_system()?;
    let sanitizer_library = options.sanitizer_library()?;
    let library = os::library::locate()?;
    let (listener, name) = Listener::open().context("cannot listen for the program")?;
    let mut server = Server::new(listener, options.settings());
    let own_command = own_command(command);
    let mut variables = vec![(SESSION_VARIABLE, name.as_str()), (COMMAND_VARIABLE, &own_command)];
    variables.extend(sanitizer_library.as_deref().map(|path| (sanitizer::VARIABLE, path)));
    let (pid, mut launched) = match Program::start(command, &library, &variables, &server.listener) {
        Ok(started) => (started.pid(), LaunchedProgram::new(started)),
        Err(error) => {
            say(&format!("cannot run {}: {error}", program.display()));
            return Ok(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN });
        }
    };
    let mut files = FileNames::new(options, program, &NamedProcess { pid, is_cut_off_from_run: false });
    let opened = files.open(pid)?;
    let report = trace(&mut server, (&mut launched, command), options, &policy, &files, opened)?;
    Ok(exit.code_for(&report).unwrap_or(match launched.ending {
        Some(Ending::Exited(0) | Ending::Killed(_)) if server.has_killed => KILLED,
        Some(Ending::Exited(code)) if options.pytest => pytest::exit_code(&report, code),
        Some(Ending::Exited(code)) => code,
        Some(Ending::Killed(signal)) => signal.exit_code(),
        _ => OWN_FAILURE,
    }))
}

/// cutrace's own command line up to and including the program's name, quoted as in a shell.
fn own_command(traced: &[OsString]) -> String {
    let words: Vec<String> = env::args_os().map(|word| word.to_string_lossy().into()).collect();
    shlex::try_join(words[..=words.len() - traced.len()].iter().map(String::as_str)).unwrap_or_default()
}
