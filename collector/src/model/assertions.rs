//! The assertions that have failed on the device since the context was last reset.

use cutrace_wire::message::DeviceAssertion;

/// More distinct assertions than this add nothing to a report.
const MAX_KEPT: usize = 8;

#[derive(Default)]
pub struct Assertions {
    distinct: Vec<DeviceAssertion>,
    /// Counted over the whole life of the process.
    failures: u64,
    failures_before_reset: u64,
}

impl Assertions {
    /// The first failure of each assertion, earliest first.
    pub fn distinct(&self) -> &[DeviceAssertion] {
        &self.distinct
    }

    pub fn failed_threads(&self) -> u64 {
        self.failures.saturating_sub(self.failures_before_reset).max(self.distinct.len() as u64)
    }

    pub fn add(&mut self, assertion: &DeviceAssertion) {
        if self.distinct.len() < MAX_KEPT {
            self.distinct.push(assertion.clone());
        }
    }

    pub fn set_failures(&mut self, failures: u64) {
        self.failures = failures;
    }

    pub fn clear(&mut self) {
        self.distinct.clear();
        self.failures_before_reset = self.failures;
    }
}
