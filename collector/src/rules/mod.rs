//! The rules. Each has one file with its explanation, its message and its detector. They do no I/O, and only read the model.

mod api_error;
mod capture_violation;
mod collective_mismatch;
mod dangling_nested_pointer;
mod destroyed_in_flight;
mod device_symbol_misuse;
mod double_free;
mod engine;
mod event_timing;
mod findings;
pub mod first_difference;
mod hang;
mod host_buffer_changed;
mod host_pointer_argument;
mod host_race;
mod invalid_free;
mod invalid_launch;
mod invalid_pool_region;
mod kernel_fault;
mod kernel_race;
mod leak;
mod memory_corrupted;
mod misaligned_access;
mod no_context;
mod non_finite;
mod out_of_bounds;
mod out_of_memory;
mod stale_registration;
mod stream_race;
mod support;
mod undersized_operand;
mod uninitialized_read;
mod unordered_free;
mod use_after_destroy;
mod use_after_fork;
mod use_after_free;
mod use_after_reset;
mod use_after_shutdown;
mod wait_before_record;
mod wrong_direction;

pub use api_error::RULE as API_ERROR;
pub use collective_mismatch::order::{Inversion, Link, Succession, report_inversion};
pub use collective_mismatch::{Absence, AbsentRank, Mismatch, RULE as COLLECTIVE_MISMATCH, Side, report_mismatch};
pub use engine::{Checker, Options};
pub use findings::{Finding, FindingId, Findings, Leftovers, Rule, Severity, strong_hash};
pub use first_difference::RULE as FIRST_DIFFERENCE;
pub use hang::RULE as HANG;
pub use hang::laggards::{Laggard, Whereabouts, add_laggards};
pub use kernel_fault::RULE as KERNEL_FAULT;
pub use leak::RULE as LEAK;
pub use non_finite::RULE as NON_FINITE;
pub use stream_race::RULE as STREAM_RACE;
pub use support::evidence::{place, python_frames};
pub use support::holders::{Holder, holders};
pub use support::ranks::RankSite;
pub use unordered_free::RULE as UNORDERED_FREE;

/// Each module has a `RULE`, and a function `detector` that makes its detector for one process. A submodule after `+` has a
/// second detector for the same rule. The rule that takes two runs has none.
macro_rules! rules {
    ($($module:ident $(+ $more:ident)?,)*) => {
        pub static RULES: &[&Rule] = &[$(&$module::RULE,)* &FIRST_DIFFERENCE];
        static DETECTORS: &[engine::NewDetector] = &[$($module::detector $(, $module::$more::detector)?),*];
    };
}

// Most specific first: the first rule that explains a call is the only one to report it.
rules! {
    use_after_fork,
    use_after_shutdown,
    use_after_reset,
    use_after_destroy,
    double_free,
    device_symbol_misuse,
    invalid_free,
    use_after_free,
    undersized_operand,
    host_pointer_argument,
    dangling_nested_pointer,
    capture_violation,
    wrong_direction,
    out_of_bounds,
    misaligned_access,
    invalid_launch,
    event_timing,
    unordered_free,
    destroyed_in_flight,
    wait_before_record,
    stream_race + nccl,
    uninitialized_read,
    stale_registration,
    no_context,
    non_finite,
    kernel_fault,
    hang,
    collective_mismatch,
    memory_corrupted,
    host_buffer_changed,
    host_race,
    kernel_race,
    out_of_memory,
    invalid_pool_region,
    api_error,
    leak,
}

pub fn find(id: &str) -> Result<&'static Rule, String> {
    let rule = RULES.iter().find(|rule| rule.id == id).copied();
    rule.ok_or_else(|| no_such_rule(id))
}

pub fn no_such_rule(id: &str) -> String {
    format!("there is no rule called `{id}`; `cutrace explain` lists them")
}

pub fn checker(options: Options) -> Checker {
    Checker::new(DETECTORS, options)
}

#[cfg(test)]
mod tests;
