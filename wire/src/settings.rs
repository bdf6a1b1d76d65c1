//! What the user asks of each traced process.
//!
//! The collector sends these when it admits a process. But it may be slow or stopped, and some settings are needed before
//! there is one. So the shim also reads them itself, from the options that the collector has or will have.

use crate::message::Check;
use crate::{COMMAND_VARIABLE, OPTIONS_VARIABLE};
use bytesize::ByteSize;
use std::env;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub all_calls: bool,
    pub no_pools: bool,
    /// A set of `Check::bit`s.
    pub checks: u32,
    /// The most memory that each of these checks may add.
    pub guard_limit: u64,
    pub verify_limit: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { all_calls: false, no_pools: false, checks: 0, guard_limit: 4 << 30, verify_limit: 2 << 30 }
    }
}

impl Settings {
    /// Whether a query of the driver matters even if it succeeds. `--guard` corrects the answers about its memory.
    pub fn needs_answers(self) -> bool {
        self.all_calls || self.checks & Check::Guard.bit() != 0
    }
}

/// The words of `CUTRACE_OPTIONS`. `None` if a quote is not closed.
pub fn split_options(text: &str) -> Option<Vec<String>> {
    // It may have been read from a file that was saved on Windows.
    shlex::split(&text.trim_start_matches('\u{feff}').replace('\r', ""))
}

/// Those of the `cutrace run` that this process descends from.
pub fn options_of_run() -> Option<Vec<String>> {
    let mut words = shlex::split(&env::var(COMMAND_VARIABLE).ok()?)?;
    let _program = words.pop()?;
    Some(words)
}

/// Those of a collector that this process would start now.
pub fn options_of_own_collector() -> Vec<String> {
    match env::var_os(OPTIONS_VARIABLE) {
        Some(text) => text.to_str().and_then(split_options),
        None => options_of_run(),
    }
    .unwrap_or_default()
}

/// Each option's name, and what would be its value. A value that is a word of its own never starts with `--`.
fn names_and_values(words: &[String]) -> impl Iterator<Item = (&str, &str)> {
    words.iter().enumerate().map(|(at, word)| {
        let next = words.get(at + 1).map_or("", String::as_str);
        word.split_once('=').unwrap_or((word, next))
    })
}

/// Which launches `--kernels` checks. The shim always reads these from the options.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelOptions {
    pub pattern: Option<String>,
    pub sample: Option<u32>,
}

impl KernelOptions {
    pub fn from_options(words: &[String]) -> Self {
        let pattern = words.iter().find_map(|word| word.strip_prefix("--kernels=")).filter(|it| !it.is_empty());
        let sample = names_and_values(words).find(|(name, _)| *name == "--kernels-sample");
        Self { pattern: pattern.map(String::from), sample: sample.and_then(|(_, value)| value.parse().ok()) }
    }
}

impl Settings {
    /// Those of a collector that this process would start now.
    pub fn of_own_collector() -> Self {
        Self::from_options(&options_of_own_collector())
    }

    /// Picks the settings out of the options of `run`. Refusing bad options is left to the collector.
    pub fn from_options(words: &[String]) -> Self {
        let mut settings = Self::default();
        for (name, value) in names_and_values(words) {
            let size = |default| value.parse().map_or(default, |size: ByteSize| size.as_u64());
            match name {
                "--all-calls" => settings.all_calls = true,
                "--no-pools" => settings.no_pools = true,
                "--pinpoint" | "--hang-timeout" => settings.checks |= Check::Pinpoint.bit(),
                "--core" => settings.checks |= Check::Core.bit() | Check::Pinpoint.bit(),
                "--guard" => settings.checks |= Check::Guard.bit() | Check::Pinpoint.bit(),
                "--on-hang" if value == "dump" => settings.checks |= Check::HangDump.bit(),
                "--verify" => settings.checks |= Check::Verify.bit(),
                "--gpu" if cfg!(target_os = "linux") => settings.checks |= Check::Gpu.bit(),
                "--kernels" if cfg!(target_os = "linux") => settings.checks |= Check::Kernels.bit(),
                "--guard-limit" => settings.guard_limit = size(settings.guard_limit),
                "--verify-limit" => settings.verify_limit = size(settings.verify_limit),
                _ => {}
            }
        }
        settings
    }
}
