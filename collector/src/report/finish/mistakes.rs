//! Groups each finding with those that follow from it, as the terminal shows and counts them.

use super::finding::Finding;
use crate::rules::Severity;

pub struct Mistake<'a> {
    pub cause: &'a Finding,
    pub consequences: Vec<&'a Finding>,
}

impl Mistake<'_> {
    /// A warning that has led to an error counts as an error, as it does for the exit code.
    pub fn severity(&self) -> Severity {
        self.consequences.iter().map(|finding| finding.severity).fold(self.cause.severity, Severity::min)
    }
}

/// In the order of their causes.
pub fn mistakes(findings: &[Finding]) -> Vec<Mistake<'_>> {
    let mut all: Vec<_> = findings.iter().map(|cause| Mistake { cause, consequences: Vec::new() }).collect();
    for finding in findings {
        let causes = std::iter::successors(finding.consequence_of, |at| findings[*at].consequence_of);
        if let Some(first) = causes.last() {
            all[first].consequences.push(finding);
        }
    }
    all.retain(|mistake| mistake.cause.consequence_of.is_none());
    all
}
