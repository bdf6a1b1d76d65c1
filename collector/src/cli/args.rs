//! The command line.

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand};
use cutrace_wire::linux::COLLECT_COMMAND;
use std::ffi::OsString;
use std::path::PathBuf;

/// Traces a program's CUDA calls, names the cause and the line of its bugs, and writes a timeline.
#[derive(Parser)]
#[command(name = "cutrace", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Trace a program and its descendants
    Run {
        #[command(flatten)]
        tracing: Tracing,
        #[command(flatten)]
        exit: ErrorExit,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        command: Vec<OsString>,
    },
    /// Print the findings of saved traces
    Report {
        #[command(flatten)]
        checks: Checks,
        /// Also write the report as JSON
        #[arg(long, value_name = "FILE")]
        json: Option<PathBuf>,
        #[command(flatten)]
        exit: ErrorExit,
        #[arg(required = true, value_name = "TRACE")]
        traces: Vec<PathBuf>,
    },
    /// Turn saved traces into a timeline for Perfetto or chrome://tracing
    Timeline {
        /// The file to write [default: the first trace's name, ending in .trace.json]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        checks: Checks,
        #[command(flatten)]
        limit: TimelineLimit,
        #[arg(required = true, value_name = "TRACE")]
        traces: Vec<PathBuf>,
    },
    /// Print every call of a saved trace
    Dump {
        /// Print each call's whole stack
        #[arg(long)]
        stacks: bool,
        trace: PathBuf,
    },
    /// Compare two runs, ignoring addresses and times; exits with 1 if they behaved differently
    Diff {
        #[arg(value_name = "A")]
        first: PathBuf,
        #[arg(value_name = "B")]
        second: PathBuf,
    },
    /// Say what a rule means and how to fix it, or list the rules
    Explain { rule: Option<String> },
    /// Print the path of the library, for LD_PRELOAD
    LibPath,
    /// Started by the preloaded library, for the process that loaded it
    #[command(name = COLLECT_COMMAND, hide = true)]
    Collect { owner: u32 },
}

/// The options of `run`, which plain `LD_PRELOAD` takes from `CUTRACE_OPTIONS`.
#[derive(Parser)]
#[command(name = "CUTRACE_OPTIONS", about = None, no_binary_name = true, disable_help_flag = true)]
pub struct Tracing {
    /// Write PREFIX.cutrace and PREFIX.trace.json [default: cutrace-PROGRAM-PID]
    #[arg(short, long, value_name = "PREFIX")]
    pub output: Option<PathBuf>,
    /// Also write the report as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    #[command(flatten)]
    pub checks: Checks,
    #[command(flatten)]
    pub device: DeviceChecks,
    /// Also record queries that succeed, such as cudaGetDevice
    #[arg(long)]
    pub all_calls: bool,
    /// Write no timeline
    #[arg(long)]
    pub no_timeline: bool,
    #[command(flatten)]
    pub limit: TimelineLimit,
}

#[derive(Args)]
pub struct Checks {
    /// Report memory and handles that are never released
    #[arg(long)]
    pub leak_check: bool,
    /// Also show notes: leads that are not likely enough to be warnings
    #[arg(long)]
    pub notes: bool,
}

#[derive(Args)]
pub struct DeviceChecks {
    /// Name the launch that faults, from progress marks
    #[arg(long)]
    pub pinpoint: bool,
    /// Stop at a fault, and report its thread and device source line; implies --pinpoint
    #[arg(long)]
    pub core: bool,
    /// End each allocation at an unmapped page, so that overruns fault at once; implies --pinpoint
    #[arg(long)]
    pub guard: bool,
    /// The most device memory that --guard may add
    #[arg(long, value_name = "SIZE", default_value = "4GiB", requires = "guard")]
    pub guard_limit: ByteSize,
    /// Check that memory which no kernel is given reads back as it was written
    #[arg(long)]
    pub verify: bool,
    /// The most host memory that --verify may add
    #[arg(long, value_name = "SIZE", default_value = "2GiB", requires = "verify")]
    pub verify_limit: ByteSize,
}

#[derive(Args)]
pub struct ErrorExit {
    /// Exit with N if there is an error finding
    #[arg(long, value_name = "N")]
    pub error_exitcode: Option<u8>,
}

#[derive(Args)]
pub struct TimelineLimit {
    /// Stop the timeline at this size; viewers fail near 500MB
    #[arg(long, value_name = "SIZE", default_value = "200MB", value_parser = timeline_size)]
    pub timeline_limit: ByteSize,
}

fn timeline_size(text: &str) -> Result<ByteSize, &'static str> {
    text.parse().ok().filter(|size| *size >= ByteSize::kb(10)).ok_or("give a size of at least 10kB, such as 50MB")
}
