//! Which findings a user wants, and how severe.

use crate::event::Catalog;
use crate::report::stacks::Stack;
use crate::report::suppressions::Suppressions;
use crate::rules::{Finding, Rule, Severity};

#[derive(Clone, Default)]
pub struct Policy {
    pub with_notes: bool,
    pub allowed: Vec<&'static Rule>,
    pub denied: Vec<&'static Rule>,
    pub suppressions: Suppressions,
    /// A test's marker may say that it breaks a rule on purpose. With this, such findings are shown all the same.
    pub ignores_markers: bool,
}

impl Policy {
    /// The finding's severity under this policy, or `None` if it is allowed or suppressed. A note stays a note, since
    /// `--deny` does not make it any likelier to be a bug.
    pub(super) fn apply(&self, finding: &Finding, severity: Severity, catalog: &Catalog) -> Option<Severity> {
        let is_among = |rules: &[&Rule]| rules.iter().any(|rule| rule.id == finding.rule.id);
        let is_suppressed = !self.suppressions.is_empty()
            && self.suppressions.matches(finding.rule, Stack::of(catalog, finding.site.stack).frames());
        let test = finding.test(catalog).filter(|_| !self.ignores_markers);
        let is_on_purpose =
            test.is_some_and(|test| test.phase.allowed.iter().any(|id| id == finding.rule.id || id == "all"));
        match severity {
            _ if is_suppressed || is_on_purpose || is_among(&self.allowed) => None,
            Severity::Warning if is_among(&self.denied) => Some(Severity::Error),
            severity => Some(severity),
        }
    }

    pub fn shows(&self, severity: Severity) -> bool {
        self.with_notes || severity != Severity::Note
    }
}
