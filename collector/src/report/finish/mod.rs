//! Turns what the rules reported into the findings of a report. Every step is here, and none reads a finding's text.

mod device_place;
mod finding;
mod lower;
mod merge;
mod mistakes;
mod place;
mod policy;
mod test_name;
#[cfg(test)]
mod tests;

pub use finding::Finding;
pub use mistakes::{Mistake, mistakes};
pub use place::{Place, Related};
pub use policy::Policy;
pub use test_name::TestName;

use crate::analysis::Results;
use crate::event::{Catalog, ThreadId, Time};
use crate::rules::{self, Severity};
use rustc_hash::FxHashSet;

#[derive(Default)]
pub struct Finished {
    pub findings: Vec<Finding>,
    /// The numbers of errors, warnings and notes. The notes count even if they are hidden.
    pub counts: [u64; 3],
    pub suppressed: u64,
    /// The calls that an error or a warning is about, each with the position of its run.
    pub explained_calls: FxHashSet<(usize, ThreadId, Time)>,
}

/// Lowers what the user cannot change, applies the policy, merges repeats, hides notes and links causes.
pub fn finish(runs: &[Results], policy: &Policy) -> Finished {
    let (mut finished, mut findings) = (Finished::default(), Vec::new());
    for (at, Results { findings: reported, catalog, .. }) in runs.iter().enumerate() {
        for mut finding in reported.in_order().into_iter().cloned() {
            if let Some(reason) = lower::reason_to_lower(&finding, catalog) {
                finding = finding.note(reason);
                finding.severity = Severity::Note;
            }
            if finding.severity != Severity::Note {
                // The driver stops a program that it dumps, in whatever call it has come to.
                let stopped = finding.related_sites().filter(|_| finding.details.dump().is_some());
                finished.explained_calls.extend(stopped.chain([finding.site]).map(|site| (at, site.thread, site.time)));
            }
            match policy.apply(&finding, finding.severity, catalog) {
                Some(severity) => {
                    finding.severity = severity;
                    findings.push(Finding::new(runs, at, finding));
                }
                None => finished.suppressed += u64::from(policy.shows(finding.severity)),
            }
        }
    }
    finished.findings = merge::merge_repeats(findings);
    finished.findings.iter_mut().for_each(Finding::name_tests);
    finished.findings.iter().for_each(|finding| finished.counts[finding.severity as usize] += 1);
    finished.findings.retain(|finding| policy.shows(finding.severity));
    mistakes::link_causes(&mut finished.findings);
    finished
}

/// The severity that [`finish`] gives one finding, or `None` if it leaves that out.
pub fn final_severity(finding: &rules::Finding, catalog: &Catalog, policy: &Policy) -> Option<Severity> {
    let severity = finding.severity.unless(lower::reason_to_lower(finding, catalog).is_some());
    policy.apply(finding, severity, catalog).filter(|severity| policy.shows(*severity))
}
