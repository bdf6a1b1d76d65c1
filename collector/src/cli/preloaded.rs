//! The collector that a preloaded library starts for itself.

use super::args::{Cli, Command, ErrorExit, Tracing};
use super::file_names::{FileNames, NamedProcess};
use super::run::trace;
use super::usage_error::one_line;
use crate::live::preloaded::PreloadedProgram;
use crate::live::server::Server;
use crate::os::{self, listener::Listener};
use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Parser;
use cutrace_wire::settings::split_options;
use cutrace_wire::{COMMAND_VARIABLE, OPTIONS_VARIABLE};
use std::env;

#[derive(Parser)]
#[command(name = OPTIONS_VARIABLE, about = None, no_binary_name = true, disable_help_flag = true)]
struct EnvironmentOptions {
    #[command(flatten)]
    tracing: Tracing,
    /// These options are parsed only so that the error can say why they do not work here.
    #[command(flatten)]
    exit: ErrorExit,
}

pub fn collect(owner: u32) -> Result<u32> {
    os::strays::report(owner, &os::executable_of(owner).to_string_lossy());
    let (options, is_cut_off_from_run) =
        match env::var(COMMAND_VARIABLE).ok().filter(|_| env::var_os(OPTIONS_VARIABLE).is_none()) {
            Some(command) => (options_of_run(&command).context(COMMAND_VARIABLE)?, true),
            None => (options_from_environment().context(OPTIONS_VARIABLE)?, false),
        };
    let listener = Listener::inherited().context("this command is for libcutrace.so to start")?;
    let mut files =
        FileNames::new(&options, &os::executable_of(owner), &NamedProcess { pid: owner, is_cut_off_from_run });
    let command = os::arguments_of(owner);
    let uses_stdout = files.check(&command, &options.checks.suppressions)?;
    // A process that has only inherited its options is still worth its report on stderr.
    ensure!(
        !uses_stdout || is_cut_off_from_run,
        "a preloaded program keeps stdout to itself; name a file or /dev/stderr"
    );
    files.clear_old_results(|_| true)?;
    let policy = options.checks.policy()?;
    options.check_system()?;
    options.sanitizer_library()?;
    let mut server = Server::new(listener, options.settings());
    let opened = files.open(owner)?;
    trace(&mut server, (&mut PreloadedProgram::new(owner), &command), &options, &policy, &files, opened).map(|_| 0)
}

fn options_of_run(command: &str) -> Result<Tracing> {
    match shlex::split(command).and_then(|words| Cli::try_parse_from(words).ok()) {
        Some(Cli { command: Command::Run { tracing, .. } }) => Ok(*tracing),
        _ => bail!("it is not a `cutrace run` command"),
    }
}

fn options_from_environment() -> Result<Tracing> {
    let text = env::var_os(OPTIONS_VARIABLE).unwrap_or_default();
    let words = split_options(text.to_str().context("it is not UTF-8")?).context("a quote is not closed")?;
    let EnvironmentOptions { tracing, exit } =
        EnvironmentOptions::try_parse_from(words).map_err(|error| anyhow!(one_line(&error)))?;
    let flag = match exit {
        ErrorExit { error_exitcode: Some(_), .. } => "--error-exitcode",
        ErrorExit { require_complete: true, .. } => "--require-complete",
        _ => return Ok(tracing),
    };
    bail!("{flag} cannot change the exit code of a preloaded program; give it to `cutrace run` or `cutrace report`")
}
