//! The report's content, apart from how it is shown. Serialized, it is the JSON.

pub mod deep_coverage;
pub mod kernel_coverage;
pub mod notices;
pub mod race_coverage;
pub mod range_coverage;
pub mod report;
pub mod value_coverage;
pub mod watch_coverage;
