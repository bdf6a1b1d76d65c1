//! Links each finding to its cause, and groups it with those that follow from it, as the terminal shows and counts them.

use super::finding::Finding;
use crate::rules::Severity;
use rustc_hash::FxHashMap;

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

/// Only errors and warnings are linked, and no link closes a circle. A finding whose cause was lowered, allowed or
/// suppressed stands by itself.
pub(super) fn link_causes(findings: &mut [Finding]) {
    let linkable = findings.iter().enumerate().filter(|(_, finding)| finding.severity != Severity::Note);
    let positions: FxHashMap<_, _> = linkable.clone().map(|(at, finding)| (finding.id, at)).collect();
    let links: Vec<_> = linkable.filter_map(|(at, finding)| Some((at, *positions.get(&finding.cause?)?))).collect();
    for (at, cause) in links {
        if !chain(Some(cause), findings).any(|earlier| earlier == at) {
            findings[at].consequence_of = Some(cause);
        }
    }
}

/// The position `start`, that of its cause, and so on.
fn chain(start: Option<usize>, findings: &[Finding]) -> impl Iterator<Item = usize> {
    std::iter::successors(start, |at| findings[*at].consequence_of)
}

/// Groups the findings under their first causes, and keeps the order of those.
pub fn mistakes(findings: &[Finding]) -> Vec<Mistake<'_>> {
    let mut all: Vec<_> = findings.iter().map(|cause| Mistake { cause, consequences: Vec::new() }).collect();
    for finding in findings {
        if let Some(first) = chain(finding.consequence_of, findings).last() {
            all[first].consequences.push(finding);
        }
    }
    all.retain(|mistake| mistake.cause.consequence_of.is_none());
    all
}
