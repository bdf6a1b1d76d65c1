//! The two ways to trace a program: `cutrace run`, and the collector that a preloaded library starts.

use super::args::{Cli, Command, ErrorExit, Tracing};
use super::files::{Files, Writer};
use super::outputs::{self, cannot_write};
use super::{CANNOT_RUN, NOT_FOUND, OWN_FAILURE, one_line};
use crate::event::{Ending, Time};
use crate::os;
use crate::os::launch::{Launched, Owner};
use crate::os::server::Server;
use crate::report::{Policy, Report, say, timeline};
use crate::session::{self, Subject};
use anyhow::{Context, Result, anyhow, bail};
use clap::Parser;
use cutrace_wire::linux::SESSION_VARIABLE;
use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::Path;

const OPTIONS_VARIABLE: &str = "CUTRACE_OPTIONS";
/// The start of `run`'s own command line, for the processes of its job that cannot reach it.
const COMMAND_VARIABLE: &str = "CUTRACE_SESSION_COMMAND";

/// Traces to the end, and reports. A file that cannot be written costs only itself.
fn trace(
    server: &mut Server,
    subject: &mut dyn Subject,
    options: &Tracing,
    policy: &Policy,
    files: &Files,
    file: File,
) -> Result<Report> {
    server.settings.core_prefix = files.core_prefix()?;
    // The lock lasts until the last output is written.
    let (results, stored) = session::run(server, subject, options.checks.rules(), file.try_clone()?);
    let report = Report::new(std::slice::from_ref(&results), policy);
    let _ = anstream::stderr().write_all(report.render().as_bytes());

    let mut written = Vec::new();
    let mut settle = |path: &Path, result: Result<()>| match result {
        Ok(()) => written.push(path.display().to_string()),
        Err(error) => say(&format!("{error:#}")),
    };
    settle(&files.trace, stored.with_context(cannot_write(&files.trace)));
    if let Some(path) = &files.timeline {
        let drawing = timeline::Options {
            format: options.timeline_format,
            limit: options.limit.timeline_limit,
            window: 0..Time::MAX,
            policy,
        };
        settle(path, outputs::write_timeline(&[(&files.trace, &results)], &drawing, path));
    }
    files.reports.write(&report).into_iter().for_each(|(path, result)| settle(path, result));
    if !written.is_empty() {
        say(&format!("wrote {}", written.join(", ")));
    }
    Ok(report)
}

pub fn run(options: &Tracing, exit: &ErrorExit, command: &[OsString]) -> Result<u8> {
    let program = Path::new(&command[0]);
    // The program's pid is not known yet, but the folder is.
    let files = |pid| Files::new(options, program, &Writer { pid, is_stray: false });
    files(std::process::id()).check(&options.checks.suppressions)?;
    let policy = options.checks.policy()?;
    let library = os::library::locate()?;
    let (listener, socket_name) = cutrace_wire::linux::listen().context("cannot listen for the program")?;
    let mut server = Server::new(listener, options.settings())?;
    let mut launched = match Launched::start(
        command,
        &library,
        &[(SESSION_VARIABLE, &socket_name), (COMMAND_VARIABLE, &own_command(command))],
    ) {
        Ok(launched) => launched,
        Err(error) => {
            say(&format!("cannot run {}: {error}", program.display()));
            return Ok(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN });
        }
    };
    let mut files = files(launched.pid());
    let file = files.claim(launched.pid())?;
    let report = trace(&mut server, &mut launched, options, &policy, &files, file)?;
    Ok(exit.code_for(&report).unwrap_or(match launched.ending {
        Some(Ending::Exited(code)) => code,
        Some(Ending::Killed(signal)) => signal.0.saturating_add(128),
        _ => OWN_FAILURE,
    }))
}

/// Up to the program's name, quoted as in a shell.
fn own_command(traced: &[OsString]) -> String {
    let words: Vec<String> = env::args_os().map(|word| word.to_string_lossy().into()).collect();
    shlex::try_join(words[..=words.len() - traced.len()].iter().map(String::as_str)).unwrap_or_default()
}

pub fn collect(owner: u32) -> Result<u8> {
    let (options, is_stray) = match env::var(COMMAND_VARIABLE).ok().filter(|_| env::var_os(OPTIONS_VARIABLE).is_none())
    {
        Some(command) => (options_of_run(&command).context(COMMAND_VARIABLE)?, true),
        None => (options_from_environment().context(OPTIONS_VARIABLE)?, false),
    };
    let policy = options.checks.policy()?;
    let mut server = Server::inherited(options.settings()).context("this command is for libcutrace.so to start")?;
    let mut files = Files::new(&options, &os::executable_of(owner), &Writer { pid: owner, is_stray });
    files.check(&options.checks.suppressions)?;
    let file = files.claim(owner)?;
    trace(&mut server, &mut Owner::new(owner)?, &options, &policy, &files, file).map(|_| 0)
}

fn options_of_run(command: &str) -> Result<Tracing> {
    match shlex::split(command).and_then(|words| Cli::try_parse_from(words).ok()) {
        Some(Cli { command: Command::Run { tracing, .. } }) => Ok(tracing),
        _ => bail!("it is not a `cutrace run` command"),
    }
}

fn options_from_environment() -> Result<Tracing> {
    let text = env::var_os(OPTIONS_VARIABLE).unwrap_or_default();
    // It may have been read from a file that was saved on Windows.
    let text = text.to_str().context("it is not UTF-8")?.trim_start_matches('\u{feff}').replace('\r', "");
    let words = shlex::split(&text).context("a quote is not closed")?;
    Tracing::try_parse_from(words).map_err(|error| anyhow!(one_line(&error)))
}
