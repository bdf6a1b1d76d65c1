//! The command line.

use super::check_flags::{CheckFlags, PATCHING};
use crate::live::settings::OnHang;
use crate::report::timeline::Format;
use crate::rules::RULES;
use bytesize::ByteSize;
use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, Subcommand};
use cutrace_wire::capture_range::CaptureRange;
use regex_lite::Regex;
use std::ffi::OsString;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

pub const ALL_RULES: &str = "all";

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
        tracing: Box<Tracing>,
        #[command(flatten)]
        exit: ErrorExit,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        command: Vec<OsString>,
    },
    /// Say what live runs are doing now
    Status {
        /// A traced process or its cutrace [default: all runs of this user]
        #[arg(value_name = "PID")]
        pids: Vec<u32>,
        /// Also write it as JSON; - is stdout
        #[arg(long, value_name = "FILE")]
        json: Option<PathBuf>,
    },
    /// Print the findings of saved traces
    Report {
        #[command(flatten)]
        checks: Checks,
        #[command(flatten)]
        reports: Reports,
        #[command(flatten)]
        exit: ErrorExit,
        #[arg(required = true, value_name = "TRACE")]
        traces: Vec<PathBuf>,
    },
    /// Turn saved traces into a timeline for Perfetto or chrome://tracing
    Timeline {
        /// The file to write, or - for stdout: Perfetto's protobuf for a .pftrace name, and otherwise JSON [default: TRACE.trace.json]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        args: TimelineArgs,
    },
    /// Open saved traces in Perfetto's UI, serving their timeline on loopback
    View {
        #[command(flatten)]
        args: TimelineArgs,
        /// Where Perfetto's UI is
        #[arg(long, value_name = "URL", default_value = "https://ui.perfetto.dev")]
        ui: String,
        /// The port to serve on; the public UI fetches from no other than the default
        #[arg(long, default_value_t = 9001)]
        port: u16,
        /// Only print the address
        #[arg(long)]
        no_open: bool,
    },
    /// Say which lines waste time, and where the time and the memory of saved traces went
    Stats {
        /// The most rows in each table
        #[arg(long, value_name = "N", default_value = "10")]
        top: NonZeroUsize,
        /// Also write every row as JSON; - is stdout
        #[arg(long, value_name = "FILE")]
        json: Option<PathBuf>,
        #[command(flatten)]
        window: TimeWindow,
        #[arg(required = true, value_name = "TRACE")]
        traces: Vec<PathBuf>,
    },
    /// Print every call of a saved trace
    Dump {
        /// Print each call's whole stack
        #[arg(long)]
        stacks: bool,
        #[command(flatten)]
        filter: DumpFilter,
        trace: PathBuf,
    },
    /// Compare two runs: what they did, or with --time how long it took; exits with 1 if they differ
    Diff {
        /// Say what became slower in B, by line and operator
        #[arg(long, conflicts_with = "suppressions")]
        time: bool,
        /// Also write the comparison as JSON; - is stdout
        #[arg(long, value_name = "FILE")]
        json: Option<PathBuf>,
        /// Drop the findings that this TOML file matches
        #[arg(long, value_name = "FILE")]
        suppressions: Vec<PathBuf>,
        #[arg(value_name = "A")]
        first: PathBuf,
        #[arg(value_name = "B")]
        second: PathBuf,
    },
    /// Say what a rule means and how to fix it, or list the rules
    Explain { rule: Option<String> },
    /// Print the path of the library, for LD_PRELOAD
    LibPath,
    /// Print the script that completes cutrace's commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Started by the preloaded library, for the process that loaded it
    #[cfg(target_os = "linux")]
    #[command(name = cutrace_wire::os::COLLECT_COMMAND, hide = true)]
    Collect { owner: u32 },
}

/// The options of `run`, which plain `LD_PRELOAD` takes from `CUTRACE_OPTIONS`.
#[derive(Args)]
pub struct Tracing {
    /// Write PREFIX.cutrace and PREFIX.trace.json; %p, %h and %r are the pid, host and rank [default: cutrace-PROGRAM-PID]
    #[arg(short, long, value_name = "PREFIX")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub reports: Reports,
    #[command(flatten)]
    pub checks: Checks,
    /// Turn on all the checks that can run together, and say which are left out
    #[arg(long)]
    pub deep: bool,
    /// Keep the costly checks and the timeline to a part of the run: `profiler` is from cudaProfilerStart to
    /// cudaProfilerStop, and 'nvtx:step 12*' inside the NVTX ranges with such a name
    #[arg(long, value_name = "RANGE")]
    pub capture_range: Option<CaptureRange>,
    #[command(flatten)]
    pub device: CheckFlags,
    /// With --kernels or --races, check only the first N launches of each kernel and launch shape
    #[arg(long, value_name = "N", requires = PATCHING)]
    pub kernels_sample: Option<NonZeroU32>,
    #[command(flatten)]
    pub hangs: Hangs,
    /// Keep only the end of the trace, in files that never pass this size; implies --no-timeline
    #[arg(long, value_name = "SIZE", value_parser = kept_size)]
    pub keep: Option<ByteSize>,
    /// Also record queries that succeed, such as cudaGetDevice
    #[arg(long)]
    pub all_calls: bool,
    /// Do not look into memory pools, such as those of PyTorch, JAX and CuPy
    #[arg(long)]
    pub no_pools: bool,
    /// Time kernels and copies on the GPU, with CUPTI
    #[arg(long)]
    pub gpu: bool,
    /// The timeline's format
    #[arg(long, value_name = "FORMAT", default_value = "json")]
    pub timeline_format: Format,
    /// Write no timeline
    #[arg(long)]
    pub no_timeline: bool,
    /// Given by `pytest --cutrace`, which shows the findings itself
    #[arg(long, hide = true)]
    pub pytest: bool,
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
    /// Make these rules' warnings errors; `all` is every rule
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = rule_names())]
    pub deny: Vec<String>,
    /// Drop these rules' findings
    #[arg(long, value_name = "RULE", value_delimiter = ',', value_parser = rule_names())]
    pub allow: Vec<String>,
    /// Drop the findings that this TOML file matches
    #[arg(long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,
}

#[derive(Args, Clone)]
pub struct Reports {
    /// Also write the report as JSON; - is stdout
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Also write the report as SARIF 2.1.0; - is stdout
    #[arg(long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
    /// Add an entry for each finding to this suppression file; - is stdout
    #[arg(long, value_name = "FILE")]
    pub gen_suppressions: Option<PathBuf>,
}

#[derive(Args)]
pub struct DumpFilter {
    /// Only the calls of CUDA functions whose names match
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    pub function: Option<Regex>,
    /// Only the kernels whose names match, and the calls of operators whose names do
    #[arg(long, value_name = "REGEX", value_parser = Regex::new)]
    pub kernel: Option<Regex>,
    /// Only the calls on this stream; 0 is the default stream
    #[arg(long, value_name = "HANDLE", value_parser = address)]
    pub stream: Option<u64>,
    /// Only what touches the allocations and blocks that hold this address, or the object with this handle
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    pub address: Option<u64>,
}

#[derive(Args)]
pub struct TimeWindow {
    /// Leave out the part of the run before this time, such as 1.5, 200ms or 2min
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub from: Option<Duration>,
    /// Leave out the part of the run after this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub to: Option<Duration>,
}

#[derive(Args)]
pub struct TimelineArgs {
    #[command(flatten)]
    pub checks: Checks,
    #[command(flatten)]
    pub limit: TimelineLimit,
    #[command(flatten)]
    pub window: TimeWindow,
    #[arg(required = true, value_name = "TRACE")]
    pub traces: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Hangs {
    /// Report a wait of this length during which no launch finishes; implies --pinpoint
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true, value_parser = timeout)]
    pub hang_timeout: Option<Duration>,
    /// What to do after reporting a hang
    #[arg(long, value_name = "ACTION", default_value = "report", requires = "hang_timeout")]
    pub on_hang: OnHang,
}

impl clap::ValueEnum for OnHang {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Report, Self::Kill, Self::Dump]
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        let (name, help) = match self {
            Self::Report => ("report", "Let the job run on"),
            Self::Kill => ("kill", "End the program and all its descendants"),
            Self::Dump => ("dump", "First get a core dump from the driver, for the line in the kernel, and then kill"),
        };
        Some(clap::builder::PossibleValue::new(name).help(help))
    }
}

#[derive(Args)]
pub struct ErrorExit {
    /// Exit with N if there is an error finding
    #[arg(long, value_name = "N")]
    pub error_exitcode: Option<u8>,
    /// Exit with --error-exitcode's N, or with 1, if part of the run went unchecked
    #[arg(long)]
    pub require_complete: bool,
}

#[derive(Args)]
pub struct TimelineLimit {
    /// Stop the timeline at this size; viewers fail near 500MB of JSON [default: 200MB, or 400MB of protobuf]
    #[arg(long, value_name = "SIZE", value_parser = timeline_size)]
    pub timeline_limit: Option<ByteSize>,
}

fn timeline_size(text: &str) -> Result<ByteSize, &'static str> {
    text.parse().ok().filter(|size| *size >= ByteSize::kb(10)).ok_or("give a size of at least 10kB, such as 50MB")
}

fn kept_size(text: &str) -> Result<ByteSize, &'static str> {
    text.parse().ok().filter(|size| *size >= ByteSize::mb(1)).ok_or("give a size of at least 1MB, such as 200MiB")
}

fn address(text: &str) -> Result<u64, &'static str> {
    let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    number.or(Err("give a number, such as 0x7f3a00000000"))
}

fn rule_names() -> PossibleValuesParser {
    PossibleValuesParser::new(RULES.iter().map(|rule| rule.id).chain([ALL_RULES]))
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    time(text).ok().filter(|time| !time.is_zero()).ok_or("give a positive number of seconds, or a time such as 10min")
}

fn time(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or(humantime::parse_duration(text).ok()).ok_or("give seconds, or a time such as 200ms")
}
