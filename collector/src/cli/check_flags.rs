//! The flags that come from the table of checks.

use bytesize::ByteSize;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Args, Command, Error, FromArgMatches, value_parser};
use cutrace_wire::checks::{self, CheckId, Flag, Spec};
use regex_lite::Regex;

/// The group of the flags whose checks patch kernels, and `--deep`.
pub const PATCHING: &str = "patching";

pub struct CheckFlags {
    pub given: Vec<CheckId>,
    pub limits: [u64; checks::COUNT],
}

/// The id of the group that has a check's flag and `--deep`, for an option that needs either.
pub fn or_deep(name: &str) -> &'static str {
    format!("{name} or deep").leak()
}

fn flags_of(&Spec { name, ref flag, ref limit, .. }: &Spec) -> impl Iterator<Item = Arg> {
    let named = |name: &'static str, help: &'static str| Arg::new(name).long(name).help(help);
    let flag = match *flag {
        Flag::Switch(help) => Some(named(name, help).action(ArgAction::SetTrue)),
        Flag::Pattern(help) => {
            let optional = named(name, help).num_args(0..=1).require_equals(true).default_missing_value("");
            Some(optional.value_name("REGEX").value_parser(Regex::new))
        }
        Flag::Elsewhere => None,
    };
    let limit = limit.as_ref().map(|it| named(it.name, it.help).default_value(it.default).requires(or_deep(name)));
    flag.into_iter().chain(limit.map(|limit| limit.value_name("SIZE").value_parser(value_parser!(ByteSize))))
}

impl Args for CheckFlags {
    fn augment_args(command: Command) -> Command {
        let group = |check: CheckId| ArgGroup::new(or_deep(check.name())).args([check.name(), "deep"]).multiple(true);
        let groups = checks::ALL.into_iter().filter(|check| check.is_deep()).map(group);
        let patching = checks::ALL.into_iter().filter(|check| check.spec().patches_kernels).map(CheckId::name);
        let command = command.args(checks::ALL.into_iter().flat_map(|check| flags_of(check.spec())));
        command.group(ArgGroup::new(PATCHING).args(patching).arg("deep").multiple(true)).groups(groups)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for CheckFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let is_given = |check: &CheckId| {
            !matches!(check.spec().flag, Flag::Elsewhere)
                && matches.value_source(check.name()) == Some(ValueSource::CommandLine)
        };
        let limit = |check: CheckId| matches.get_one(check.spec().limit.as_ref()?.name).map(ByteSize::as_u64);
        Ok(Self {
            given: checks::ALL.into_iter().filter(is_given).collect(),
            limits: checks::ALL.map(|check| limit(check).unwrap_or(0)),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
