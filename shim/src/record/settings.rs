//! The settings that are known without a collector.

use cutrace_wire::SESSION_VARIABLE;
use cutrace_wire::settings::{KernelOptions, RangeOptions, Settings, options_of_own_collector, options_of_run};
use std::sync::OnceLock;

/// What the environment asked for when the library was loaded. The program may clear its environment later.
///
/// `None` if it named a `cutrace run`, but had lost that one's options.
pub fn at_load() -> Option<Settings> {
    read().as_ref().map(|(settings, ..)| *settings)
}

#[cfg_attr(windows, expect(dead_code, reason = "only Linux has --kernels"))]
pub fn kernel_options() -> KernelOptions {
    read().as_ref().map(|(_, options, _)| options.clone()).unwrap_or_default()
}

pub fn range_options() -> Option<&'static RangeOptions> {
    read().as_ref()?.2.as_ref()
}

fn read() -> &'static Option<(Settings, KernelOptions, Option<RangeOptions>)> {
    static READ: OnceLock<Option<(Settings, KernelOptions, Option<RangeOptions>)>> = OnceLock::new();
    READ.get_or_init(|| {
        let is_run = std::env::var_os(SESSION_VARIABLE).is_some();
        let options = if is_run { options_of_run()? } else { options_of_own_collector() };
        Some((
            Settings::from_options(&options),
            KernelOptions::from_options(&options),
            RangeOptions::from_options(&options),
        ))
    })
}
