//! The report's content, apart from how it is shown. Serialized, it is the JSON.

mod check_notices;
pub mod deep_coverage;
pub mod guard_coverage;
pub mod kernel_coverage;
pub mod notice;
pub mod notices;
pub mod race_coverage;
pub mod range_coverage;
pub mod report;
pub mod value_coverage;
pub mod watch_coverage;
