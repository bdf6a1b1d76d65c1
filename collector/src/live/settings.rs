//! What the collector asks of each traced process.

use crate::event::Session;
use cutrace_wire::capture_range::CaptureRange;
use cutrace_wire::checks::{self, CheckId};
use cutrace_wire::settings;
use cutrace_wire::shared::Control;
use std::path::PathBuf;
use std::time::Duration;

pub struct Settings {
    pub all_calls: bool,
    pub no_pools: bool,
    pub checks: Vec<CheckId>,
    /// The checks that were asked for, and that this system cannot do.
    pub unsupported: Vec<CheckId>,
    pub is_deep: bool,
    pub capture_range: Option<CaptureRange>,
    pub limits: [u64; checks::COUNT],
    /// With `--core` or `--on-hang dump`: the absolute path that a pid and a suffix are added to.
    pub core_prefix: Option<PathBuf>,
    pub hang_timeout: Option<Duration>,
    pub on_hang: OnHang,
}

/// What to do after reporting a hang.
#[derive(Clone, Copy, PartialEq)]
pub enum OnHang {
    Report,
    Kill,
    Dump,
}

impl Settings {
    /// These settings, as the options of the trace's session.
    pub fn session_options(&self) -> impl Iterator<Item = String> {
        let checks = self.checks.iter().map(|check| check.name().into());
        checks
            .chain(self.unsupported.iter().copied().map(Session::unsupported_option))
            .chain(self.is_deep.then(Session::deep_option))
            .chain(self.capture_range.iter().map(Session::capture_range_option))
    }

    pub fn for_shim(&self) -> settings::Settings {
        settings::Settings {
            all_calls: self.all_calls,
            no_pools: self.no_pools,
            checks: self.checks.iter().fold(0, |all, check| all | check.bit()),
            limits: self.limits,
        }
    }

    /// Gives a process its settings, and returns where its core dump will be.
    pub fn write_to(&self, control: &Control, pid: u32) -> Option<PathBuf> {
        control.settings.store(self.for_shim());
        let path = self.core_prefix.as_ref()?.with_added_extension(format!("{pid}.nvcudmp"));
        control.core_path.store(path.as_os_str().as_encoded_bytes());
        // A dump from an earlier run must not be taken for this one's.
        let _ = std::fs::remove_file(&path);
        Some(path)
    }
}
