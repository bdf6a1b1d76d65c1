//! Which findings a user wants, and how severe.

use super::frames::Stack;
use super::suppressions::Suppressions;
use crate::event::Catalog;
use crate::rules::{Finding, Rule, Severity};

#[derive(Default)]
pub struct Policy {
    pub with_notes: bool,
    pub allowed: Vec<&'static Rule>,
    pub denied: Vec<&'static Rule>,
    pub suppressions: Suppressions,
}

impl Policy {
    /// `None` if it is allowed or suppressed. A note stays one: it is no likelier for being denied.
    pub fn severity_of(&self, finding: &Finding, catalog: &Catalog) -> Option<Severity> {
        let is_among = |rules: &[&Rule]| rules.iter().any(|rule| rule.id == finding.rule.id);
        let is_suppressed = !self.suppressions.is_empty()
            && self.suppressions.matches(finding.rule, Stack::of(catalog, finding.site.stack).frames());
        match finding.severity {
            _ if is_suppressed || is_among(&self.allowed) => None,
            Severity::Warning if is_among(&self.denied) => Some(Severity::Error),
            severity => Some(severity),
        }
    }

    pub(super) fn shows(&self, severity: Severity) -> bool {
        self.with_notes || severity != Severity::Note
    }
}
