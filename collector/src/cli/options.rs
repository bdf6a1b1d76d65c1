//! What the options of the command line mean to the rest of the collector.

use super::args::{ALL_RULES, Checks, DeviceChecks, ErrorExit, Tracing};
use crate::live::settings::{OnHang, Settings};
use crate::report::suppressions::{self, Suppressions};
use crate::report::{Policy, Report, say};
use crate::{os, rules};
use anyhow::{Result, bail, ensure};
use cutrace_wire::message::Check;
use cutrace_wire::sanitizer;
use std::env;

impl Checks {
    /// Denying leaks by name asks for them.
    pub fn rules(&self) -> rules::Options {
        rules::Options { leak_check: self.leak_check || self.deny.iter().any(|id| id == rules::LEAK.id) }
    }

    /// A rule that is named wins over `all`.
    pub fn policy(&self) -> Result<Policy> {
        let has = |names: &[String], id: &str| names.iter().any(|name| name == id);
        if let Some(both) = self.deny.iter().find(|id| self.allow.contains(id)) {
            bail!("`{both}` is given to both --deny and --allow");
        }
        let select = |own: &[String], other: &[String]| {
            rules::RULES
                .iter()
                .copied()
                .filter(|rule| has(own, rule.id) || has(own, ALL_RULES) && !has(other, rule.id))
                .collect()
        };
        let files: Result<Vec<_>> = self.suppressions.iter().map(|path| suppressions::read(path)).collect();
        Ok(Policy {
            with_notes: self.notes,
            allowed: select(&self.allow, &self.deny),
            denied: select(&self.deny, &self.allow),
            suppressions: Suppressions::new(&files?.concat())?,
        })
    }
}

impl Tracing {
    pub fn dumps_on_hang(&self) -> bool {
        self.hangs.on_hang == OnHang::Dump
    }

    /// Refuses the options that this system has nothing like.
    pub fn check_system(&self) -> Result<()> {
        let lacks_dumps = os::UNSUPPORTED_CHECKS.contains(&Check::HangDump);
        ensure!(!(self.dumps_on_hang() && lacks_dumps), "--on-hang dump needs Linux; here, use --on-hang kill");
        ensure!(
            self.keep.is_none() || os::REPLACES_OPEN_FILES,
            "--keep needs Linux; here, the trace holds the whole run"
        );
        Ok(())
    }

    /// The path of the library that `--kernels` needs, if that flag was given. Refuses a run in which it cannot work.
    pub fn sanitizer_library(&self) -> Result<Option<String>> {
        if self.kernel_checks.kernels.is_none() {
            return Ok(None);
        }
        ensure!(!os::UNSUPPORTED_CHECKS.contains(&Check::Kernels), "--kernels needs Linux; here, use --guard --verify");
        for (is_given, flag) in
            [(self.gpu, "--gpu"), (self.device.core, "--core"), (self.dumps_on_hang(), "--on-hang dump")]
        {
            ensure!(
                !is_given,
                "--kernels cannot work beside {flag}, since the driver serves one tool at a time; make a run for each"
            );
        }
        let Some(path) = sanitizer::find(env::current_exe().ok().as_deref()) else {
            let (library, variable) = (sanitizer::LIBRARY, sanitizer::VARIABLE);
            if let Some(named) = env::var_os(variable) {
                bail!("{variable} must name NVIDIA's {library}, but there is no file {}", named.display());
            }
            bail!(
                "--kernels needs NVIDIA's {library}; run `pip install nvidia-cuda-sanitizer-api`, \
                 or set CUDA_HOME to a CUDA toolkit, or {variable} to that file"
            );
        };
        Ok(Some(path.to_string_lossy().into()))
    }

    pub fn settings(&self) -> Settings {
        let DeviceChecks { pinpoint, core, guard, guard_limit, verify, verify_limit } = self.device;
        let checks = [
            (pinpoint || core || guard || self.hangs.hang_timeout.is_some(), Check::Pinpoint),
            (core, Check::Core),
            (guard, Check::Guard),
            (verify, Check::Verify),
            (self.gpu, Check::Gpu),
            (self.kernel_checks.kernels.is_some(), Check::Kernels),
            (self.dumps_on_hang(), Check::HangDump),
        ];
        let wanted = checks.into_iter().filter_map(|(wanted, check)| wanted.then_some(check));
        let (unsupported, checks): (Vec<_>, _) = wanted.partition(|check| os::UNSUPPORTED_CHECKS.contains(check));
        for check in &unsupported {
            say(&format!("--{} is not available on this system; tracing goes on without it", check.name()));
        }
        Settings {
            all_calls: self.all_calls,
            no_pools: self.no_pools,
            checks,
            unsupported,
            guard_limit: guard_limit.as_u64(),
            verify_limit: verify_limit.as_u64(),
            core_prefix: None,
            hang_timeout: self.hangs.hang_timeout,
            on_hang: self.hangs.on_hang,
        }
    }
}

impl ErrorExit {
    /// The exit code that takes the place of the program's own, if one does.
    pub fn code_for(&self, report: &Report) -> Option<u32> {
        if self.require_complete && !report.summary.complete {
            return Some(self.error_exitcode.filter(|code| *code != 0).map_or(1, u32::from));
        }
        self.error_exitcode.filter(|_| report.summary.errors > 0).map(u32::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::{CommandFactory, Parser};
    use cutrace_wire::settings::{self, split_options};

    #[derive(Parser)]
    #[command(no_binary_name = true, disable_help_flag = true)]
    struct Line {
        #[command(flatten)]
        tracing: Tracing,
    }

    #[test]
    fn the_shim_reads_from_each_option_what_the_collector_does() {
        let command = Line::command();
        let flags = command.get_arguments().filter(|option| !option.get_action().takes_values());
        let flags = flags.map(|flag| format!("--{}", flag.get_long().unwrap()));
        let others = [
            "",
            "--kernels",
            "--hang-timeout 3 --on-hang kill",
            "--hang-timeout 3 --on-hang=dump --keep 2MB",
            "--kernels='a=b|c' --kernels-sample 3",
            "--guard --guard-limit 3MB --verify-limit='1.5 KiB' --verify",
            "--json=--guard -o 'a --core'",
        ];
        for line in flags.chain(others.map(String::from)) {
            let words = split_options(&line).unwrap();
            let of_collector = Line::try_parse_from(&words).unwrap().tracing.settings().for_shim();
            assert_eq!(settings::Settings::from_options(&words), of_collector, "{line}");
        }
    }
}
