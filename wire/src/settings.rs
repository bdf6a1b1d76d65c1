//! What the user asks of each traced process.
//!
//! The collector sends these when it admits a process. But it may be slow or stopped, and some settings are needed before
//! there is one. So the shim also reads them itself, from the options that the collector has or will have.

use crate::capture_range::CaptureRange;
use crate::checks::{self, CheckId};
use crate::{COMMAND_VARIABLE, OPTIONS_VARIABLE};
use bytesize::ByteSize;
use std::env;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub all_calls: bool,
    pub no_pools: bool,
    /// A set of `CheckId::bit`s.
    pub checks: u32,
    /// The most memory that each check may add, by its `CheckId`.
    pub limits: [u64; checks::COUNT],
}

impl Default for Settings {
    fn default() -> Self {
        Self { all_calls: false, no_pools: false, checks: 0, limits: checks::ALL.map(CheckId::default_limit) }
    }
}

impl Settings {
    pub fn limit(&self, check: CheckId) -> u64 {
        self.limits[check as usize]
    }

    /// Whether a query of the driver matters even if it succeeds. `--guard` corrects the answers about its memory.
    pub fn needs_answers(self) -> bool {
        self.all_calls || self.checks & CheckId::Guard.bit() != 0
    }
}

/// The words of `CUTRACE_OPTIONS`. `None` if a quote is not closed.
pub fn split_options(text: &str) -> Option<Vec<String>> {
    // It may have been read from a file that was saved on Windows.
    shlex::split(&text.trim_start_matches('\u{feff}').replace('\r', ""))
}

/// The options of the `cutrace run` that this process descends from.
pub fn options_of_run() -> Option<Vec<String>> {
    let mut words = shlex::split(&env::var(COMMAND_VARIABLE).ok()?)?;
    let _program = words.pop()?;
    Some(words)
}

/// The options of a collector that this process would start now.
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

/// Which launches `--kernels` and `--races` check. The shim always reads these from the options.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelOptions {
    /// By the `CheckId`.
    patterns: [Option<String>; checks::COUNT],
    pub sample: Option<u32>,
}

impl KernelOptions {
    pub fn from_options(words: &[String]) -> Self {
        let pattern = |check: CheckId| {
            let given = words.iter().find_map(|word| word.strip_prefix(&format!("--{}=", check.name())));
            given.filter(|pattern| !pattern.is_empty()).map(String::from)
        };
        let sample = names_and_values(words).find(|(name, _)| *name == "--kernels-sample");
        Self { patterns: checks::ALL.map(pattern), sample: sample.and_then(|(_, value)| value.parse().ok()) }
    }

    pub fn pattern(&self, check: CheckId) -> Option<&str> {
        self.patterns[check as usize].as_deref()
    }
}

/// What `--capture-range` asks for. The shim always reads this from the options, since a range may open before there is
/// a session.
#[derive(Clone, Debug, PartialEq)]
pub struct RangeOptions {
    pub range: CaptureRange,
    /// `--hang-timeout` needs a progress mark after every launch of the run.
    pub needs_all_marks: bool,
}

impl RangeOptions {
    pub fn from_options(words: &[String]) -> Option<Self> {
        let value_of = |wanted| names_and_values(words).find_map(|(name, value)| (name == wanted).then_some(value));
        let range = value_of("--capture-range")?.parse().ok()?;
        Some(Self { range, needs_all_marks: value_of("--hang-timeout").is_some() })
    }
}

impl Settings {
    /// The settings of a collector that this process would start now.
    pub fn of_own_collector() -> Self {
        Self::from_options(&options_of_own_collector())
    }

    /// Picks the settings out of the options of `run`. Refusing bad options is left to the collector.
    pub fn from_options(words: &[String]) -> Self {
        let value_of = |wanted: &str| {
            names_and_values(words).find_map(|(name, value)| (name.strip_prefix("--")? == wanted).then_some(value))
        };
        let has = |flag: &str| match flag.split_once(' ') {
            Some((name, value)) => value_of(name) == Some(value),
            None => value_of(flag).is_some(),
        };
        let is_named = |check: CheckId| has(check.name()) || check == CheckId::Pinpoint && has("hang-timeout");
        let wanted = checks::wanted(is_named, has("deep")).into_iter();
        let limit = |check: CheckId| value_of(check.spec().limit.as_ref()?.name)?.parse::<ByteSize>().ok();
        Self {
            all_calls: has("all-calls"),
            no_pools: has("no-pools"),
            checks: wanted.filter(|check| check.is_available()).map(CheckId::bit).sum(),
            limits: checks::ALL.map(|check| limit(check).map_or(check.default_limit(), |size| size.as_u64())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_os = "linux")]
    fn deep_adds_every_check_that_can_run_beside_those_that_are_named() {
        use CheckId::*;
        let has = |line| {
            let settings = Settings::from_options(&split_options(line).unwrap());
            [Kernels, Values, Verify, Guard, Core].map(|check| settings.checks & check.bit() != 0)
        };
        assert_eq!(has("--deep"), [true, true, true, false, false]);
        assert_eq!(has("--deep --guard"), [true, true, true, true, false]);
        assert_eq!(has("--gpu --deep"), [false, true, true, true, true]);
    }

    #[test]
    fn a_check_brings_what_it_implies_and_its_default_limit() {
        let settings = Settings::from_options(&split_options("--guard --verify-limit=3KiB --on-hang kill").unwrap());
        assert_eq!(settings.checks, CheckId::Guard.bit() | CheckId::Pinpoint.bit());
        assert_eq!([CheckId::Guard, CheckId::Verify].map(|check| settings.limit(check)), [4 << 30, 3 << 10]);
    }
}
