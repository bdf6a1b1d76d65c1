//! What the options of the command line mean to the rest of the collector.

use super::args::{ALL_RULES, Checks, ErrorExit, Reports, Tracing};
use crate::live::settings::{OnHang, Settings};
use crate::report::suppressions::{self, Suppressions};
use crate::report::{Policy, Report, say};
use crate::{os, rules};
use anyhow::{Result, bail, ensure};
use cutrace_wire::checks::{self, CheckId, Systems};
use cutrace_wire::sanitizer;
use std::env;
use std::path::{Path, PathBuf};

impl Checks {
    /// `--deny leak` implies `--leak-check`, though `--deny all` does not.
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
            ignores_markers: false,
            allowed: select(&self.allow, &self.deny),
            denied: select(&self.deny, &self.allow),
            suppressions: Suppressions::new(&files?.concat())?,
        })
    }
}

impl Tracing {
    /// The opt-in checks that these options turn on.
    fn wanted(&self) -> impl Iterator<Item = CheckId> {
        checks::wanted(|check| self.names(check), self.deep).into_iter()
    }

    /// Whether an option other than `--deep` asks for the check.
    fn names(&self, check: CheckId) -> bool {
        match check {
            CheckId::Pinpoint if self.hangs.hang_timeout.is_some() => true,
            CheckId::Gpu => self.gpu,
            CheckId::HangDump => self.hangs.on_hang == OnHang::Dump,
            _ => self.device.given.contains(&check),
        }
    }

    /// A pytest session leaves no files behind, unless an option is about them.
    pub fn discards_trace(&self) -> bool {
        let makes_files = [CheckId::Core, CheckId::HangDump, CheckId::Gpu].iter().any(|check| self.wants(*check));
        self.pytest && self.output.is_none() && self.keep.is_none() && !makes_files
    }

    pub fn wants(&self, check: CheckId) -> bool {
        self.wanted().any(|wanted| wanted == check)
    }

    /// Refuses the options that this system has nothing like, and the checks that cannot work together.
    pub fn check_system(&self) -> Result<()> {
        for check in self.wanted() {
            let name = check.name();
            if let Systems::LinuxOrUse(instead) = check.spec().systems {
                ensure!(check.is_available(), "--{name} needs Linux; here, use {instead}");
            }
            if let Some(other) = check.spec().conflicts.iter().find(|other| self.wants(**other)).map(|it| it.name()) {
                bail!(
                    "--{name} cannot work beside --{other}, since the driver serves one tool at a time; make a run for each"
                );
            }
        }
        ensure!(
            self.keep.is_none() || os::REPLACES_OPEN_FILES,
            "--keep needs Linux; here, the trace holds the whole run"
        );
        Ok(())
    }

    /// The path of the Sanitizer API, if a check needs it. Refuses a run that lacks it and names such a check.
    pub fn sanitizer_library(&self) -> Result<Option<String>> {
        let Some(name) = self.wanted().find(|check| check.spec().patches_kernels).map(CheckId::name) else {
            return Ok(None);
        };
        let Some(path) = sanitizer::find(env::current_exe().ok().as_deref()) else {
            let (library, variable) = (sanitizer::LIBRARY, sanitizer::VARIABLE);
            if let Some(named) = env::var_os(variable) {
                bail!("{variable} must name NVIDIA's {library}, but there is no file {}", named.display());
            }
            if !self.wanted().any(|check| check.spec().patches_kernels && self.names(check)) {
                return Ok(None);
            }
            bail!(
                "--{name} needs NVIDIA's {library}; run `pip install nvidia-cuda-sanitizer-api`, \
                 or set CUDA_HOME to a CUDA toolkit, or {variable} to that file"
            );
        };
        Ok(Some(path.to_string_lossy().into()))
    }

    /// Without the Sanitizer API, `--deep` goes on with its other checks.
    pub fn settings(&self) -> Settings {
        self.settings_for(|check| !check.spec().patches_kernels || matches!(self.sanitizer_library(), Ok(Some(_))))
    }

    fn settings_for(&self, can_run: impl Fn(CheckId) -> bool) -> Settings {
        let (checks, unsupported): (Vec<_>, _) = self.wanted().partition(|it| it.is_available() && can_run(*it));
        for check in &unsupported {
            say(&format!("--{} is not available on this system; tracing goes on without it", check.name()));
        }
        Settings {
            all_calls: self.all_calls,
            no_pools: self.no_pools,
            checks,
            unsupported,
            is_deep: self.deep,
            capture_range: self.capture_range.clone(),
            limits: self.device.limits,
            core_prefix: None,
            hang_timeout: self.hangs.hang_timeout,
            on_hang: self.hangs.on_hang,
        }
    }
}

impl Reports {
    /// The files that take the place of older ones. That of `--gen-suppressions` is added to.
    pub fn replaced(&self) -> impl Iterator<Item = &Path> {
        self.json.iter().chain(&self.sarif).map(PathBuf::as_path)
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
            "--races --kernels-sample 3",
            "--hang-timeout 3 --on-hang kill",
            "--hang-timeout 3 --on-hang=dump --keep 2MB",
            "--kernels='a=b|c' --kernels-sample 3",
            "--guard --guard-limit 3MB --verify-limit='1.5 KiB' --verify",
            "--deep --gpu --verify-limit 1MB",
            "--deep --kernels-sample 3 --capture-range 'nvtx:a=b'",
            "--json=--guard -o 'a --core'",
        ];
        for line in flags.chain(others.map(String::from)) {
            let words = split_options(&line).unwrap();
            let of_collector = Line::try_parse_from(&words).unwrap().tracing.settings_for(|_| true).for_shim();
            assert_eq!(settings::Settings::from_options(&words), of_collector, "{line}");
        }
    }
}
