//! The settings that are known without a collector.

use cutrace_wire::SESSION_VARIABLE;
use cutrace_wire::settings::{KernelOptions, RangeOptions, Settings, options_of_own_collector, options_of_run};
use std::sync::OnceLock;

struct Options {
    settings: Settings,
    kernels: KernelOptions,
    range: Option<RangeOptions>,
}

/// What the environment asked for when the library was loaded. The program may clear its environment later.
///
/// `None` if it named a `cutrace run`, but had lost that one's options.
pub fn at_load() -> Option<Settings> {
    read().map(|options| options.settings)
}

#[cfg_attr(windows, expect(dead_code, reason = "only Linux has --kernels"))]
pub fn kernel_options() -> KernelOptions {
    read().map(|options| options.kernels.clone()).unwrap_or_default()
}

pub fn range_options() -> Option<&'static RangeOptions> {
    read()?.range.as_ref()
}

fn read() -> Option<&'static Options> {
    static READ: OnceLock<Option<Options>> = OnceLock::new();
    let from_environment = || {
        let is_run = std::env::var_os(SESSION_VARIABLE).is_some();
        let words = if is_run { options_of_run()? } else { options_of_own_collector() };
        Some(Options {
            settings: Settings::from_options(&words),
            kernels: KernelOptions::from_options(&words),
            range: RangeOptions::from_options(&words),
        })
    };
    READ.get_or_init(from_environment).as_ref()
}
