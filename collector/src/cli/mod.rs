//! The `cutrace` command.

mod args;
mod check_flags;
mod destination;
mod exit_code;
mod failure;
mod file_names;
mod options;
mod output_check;
mod outputs;
#[cfg(target_os = "linux")]
mod preloaded;
mod pytest;
mod report_file;
mod reports;
mod run;
mod saved;
#[cfg(target_os = "linux")]
mod status;
mod usage_error;
mod viewer;

use crate::os;
use crate::report::explain;
use anyhow::Result;
use args::{Cli, Command};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use exit_code::OWN_FAILURE;
use std::io::{self, Write};
use tracing_subscriber::filter::LevelFilter;
use usage_error::one_line;

/// Returns the exit code, which has 32 bits on Windows.
pub fn main() -> u32 {
    let level =
        std::env::var("CUTRACE_LOG").ok().filter(|level| !level.is_empty()).and_then(|level| level.parse().ok());
    tracing_subscriber::fmt().with_max_level(level.unwrap_or(LevelFilter::OFF)).with_writer(io::stderr).init();
    os::signals::survive_file_size_limit();
    let result = match Cli::try_parse() {
        Ok(cli) => execute(cli.command),
        Err(error) if !error.use_stderr() => error.print().map(|()| 0).map_err(Into::into),
        Err(error) if error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            error.print().map(|()| OWN_FAILURE).map_err(Into::into)
        }
        Err(error) => Err(anyhow::anyhow!("{} (see --help)", one_line(&error))),
    };
    result.unwrap_or_else(|error| {
        if outputs::has_reader_left(&error) {
            return 0;
        }
        failure::say_failure(&error);
        OWN_FAILURE
    })
}

fn execute(command: Command) -> Result<u32> {
    let print = |bytes: &[u8]| Ok(io::stdout().write_all(bytes).map(|()| 0)?);
    match command {
        Command::Run { tracing, exit, command } => run::run(&tracing, &exit, &command),
        #[cfg(target_os = "linux")]
        Command::Collect { owner } => preloaded::collect(owner),
        #[cfg(target_os = "linux")]
        Command::Status { pids, json } => status::status(&pids, json.as_deref()),
        #[cfg(windows)]
        Command::Status { .. } => anyhow::bail!("`cutrace status` needs Linux; here, run with --hang-timeout"),
        Command::Report { checks, reports, exit, traces } => saved::report(&traces, &checks, &reports, &exit),
        Command::Timeline { output, args } => saved::timeline(&args, output),
        Command::View { args, ui, port, no_open } => saved::view(&args, &ui, port, !no_open),
        Command::Stats { top, json, window, traces } => saved::stats(&traces, &window, top.get(), json.as_deref()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cutrace", &mut script);
            print(&script)
        }
        Command::Dump { stacks, filter, trace } => saved::dump(&trace, filter, stacks),
        Command::Diff { time: true, json, first, second, .. } => saved::diff_times(&[first, second], json.as_deref()),
        Command::Diff { time: false, json, suppressions, first, second } => {
            saved::diff(&[first, second], suppressions, json.as_deref())
        }
        Command::Explain { rule: Some(id) } => print(explain::one(&id)?.as_bytes()),
        Command::Explain { rule: None } => print(explain::list().as_bytes()),
        Command::LibPath => print(&[os::library::locate()?.as_os_str().as_encoded_bytes(), b"\n"].concat()),
    }
}
