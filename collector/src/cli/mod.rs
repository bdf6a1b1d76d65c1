//! The `cutrace` command.

mod args;
mod live;
mod outputs;
mod saved;

use crate::report::{Report, explain, say, timeline};
use crate::settings::Settings;
use crate::{os, rules};
use anyhow::Result;
use args::{Checks, Cli, Command, DeviceChecks, ErrorExit, TimelineLimit, Tracing};
use clap::Parser;
use clap::error::ErrorKind;
use cutrace_wire::remark::Check;
use std::io::{self, Write};
use std::process::ExitCode;
use tracing_subscriber::filter::LevelFilter;

// As `env` has them.
const OWN_FAILURE: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

pub fn main() -> ExitCode {
    let level =
        std::env::var("CUTRACE_LOG").ok().filter(|level| !level.is_empty()).and_then(|level| level.parse().ok());
    tracing_subscriber::fmt().with_max_level(level.unwrap_or(LevelFilter::OFF)).with_writer(io::stderr).init();
    let result = match Cli::try_parse() {
        Ok(cli) => execute(cli.command),
        Err(error) if !error.use_stderr() => error.print().map(|()| 0).map_err(Into::into),
        Err(error) if error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            error.print().map(|()| OWN_FAILURE).map_err(Into::into)
        }
        Err(error) => Err(anyhow::anyhow!("{} (see --help)", one_line(&error))),
    };
    ExitCode::from(result.unwrap_or_else(|error| match error.downcast_ref::<io::Error>() {
        // Whoever reads our output, `head` perhaps, has seen enough.
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe => 0,
        _ => {
            say(&format!("{error:#}"));
            OWN_FAILURE
        }
    }))
}

fn execute(command: Command) -> Result<u8> {
    let print = |bytes: &[u8]| Ok(io::stdout().write_all(bytes).map(|()| 0)?);
    match command {
        Command::Run { tracing, exit, command } => live::run(&tracing, &exit, &command),
        Command::Collect { owner } => live::collect(owner),
        Command::Report { checks, json, exit, traces } => saved::report(&traces, &checks, json.as_deref(), &exit),
        Command::Timeline { output, checks, limit, traces } => {
            saved::timeline(&traces, &checks, &limit.timeline(&checks), output)
        }
        Command::Dump { stacks, trace } => saved::dump(&trace, stacks),
        Command::Diff { first, second } => saved::diff([&first, &second]),
        Command::Explain { rule: Some(id) } => print(explain::one(&id)?.as_bytes()),
        Command::Explain { rule: None } => print(explain::list().as_bytes()),
        Command::LibPath => print(&[os::library::locate()?.as_os_str().as_encoded_bytes(), b"\n"].concat()),
    }
}

/// What is wrong with a command line, and the nearest right spelling if there is one.
fn one_line(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let mut paragraphs = text.split("\n\n");
    let cause = paragraphs.next().unwrap_or_default().trim_start_matches("error: ");
    let similar = paragraphs.flat_map(str::lines).find_map(|line| line.trim().strip_prefix("tip: a similar"));
    let cause = cause.split_whitespace().collect::<Vec<_>>().join(" ");
    similar.map_or(cause.clone(), |similar| format!("{cause}; a similar{similar}"))
}

impl Checks {
    fn rules(&self) -> rules::Options {
        rules::Options { leak_check: self.leak_check }
    }
}

impl Tracing {
    fn settings(&self) -> Settings {
        let DeviceChecks { pinpoint, core, guard, guard_limit, verify, verify_limit } = self.device;
        let checks = [
            (pinpoint || core || guard, Check::Pinpoint),
            (core, Check::Core),
            (guard, Check::Guard),
            (verify, Check::Verify),
        ];
        Settings {
            all_calls: self.all_calls,
            checks: checks.into_iter().filter_map(|(wanted, check)| wanted.then_some(check)).collect(),
            guard_limit: guard_limit.as_u64(),
            verify_limit: verify_limit.as_u64(),
            core_prefix: None,
        }
    }
}

impl TimelineLimit {
    fn timeline(&self, checks: &Checks) -> timeline::Options {
        timeline::Options { limit: self.timeline_limit, with_notes: checks.notes }
    }
}

impl ErrorExit {
    fn code_for(&self, report: &Report) -> Option<u8> {
        self.error_exitcode.filter(|_| report.summary.errors > 0)
    }
}
