//! Merges the findings that are one mistake, which only their resolved stacks can show.

use super::finding::Finding;
use crate::report::stacks::Frame;
use crate::rules::{API_ERROR, Severity};
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// A failure that a library expects, such as a probe for a function that the driver lacks. It is the same failure from
/// each of the library's call sites, and under each of the user's lines.
fn is_expected_by_library(finding: &Finding) -> bool {
    finding.severity == Severity::Note && finding.rule == API_ERROR.id && finding.library.is_some()
}

#[derive(PartialEq, Eq, Hash)]
enum Identity<'a, Line> {
    ExpectedByLibrary {
        library: &'a Option<String>,
        message: &'a str,
        notes: &'a [String],
    },
    /// Equal for the same lines, wherever the compiler put their code, and whatever sizes each rank has.
    Mistake {
        rule: &'a str,
        severity: Severity,
        message: String,
        stacks: Vec<Vec<Line>>,
    },
}

fn identity(finding: &Finding) -> Identity<'_, impl Hash + Eq> {
    if is_expected_by_library(finding) {
        let Finding { library, message, notes, .. } = finding;
        return Identity::ExpectedByLibrary { library, message, notes };
    }
    let places = [&finding.place].into_iter().chain(finding.related.iter().map(|related| &related.place));
    Identity::Mistake {
        rule: finding.rule,
        severity: finding.severity,
        message: finding.message.replace(|c: char| c.is_ascii_digit() || c == ',', ""),
        stacks: places.map(|place| place.stack.frames().iter().map(Frame::identity).collect()).collect(),
    }
}

/// Where each finding will be in the merged list.
fn merged_positions(findings: &[Finding]) -> Vec<usize> {
    let mut positions = FxHashMap::default();
    let mut position_of = |finding| {
        let next = positions.len();
        *positions.entry(identity(finding)).or_insert(next)
    };
    findings.iter().map(&mut position_of).collect()
}

pub fn merge_repeats(findings: Vec<Finding>) -> Vec<Finding> {
    let positions = merged_positions(&findings);
    let mut merged: Vec<Finding> = Vec::new();
    for (mut finding, at) in findings.into_iter().zip(&positions) {
        finding.consequence_of = finding.consequence_of.map(|cause| positions[cause]);
        let Some(first) = merged.get_mut(*at) else {
            merged.push(finding);
            continue;
        };
        // A cause has to be that of every repeat.
        if first.consequence_of != finding.consequence_of {
            first.consequence_of = None;
        }
        if is_expected_by_library(&finding) {
            first.other_leads.extend(finding.place.stack.lead().cloned());
        }
        first.count += finding.count;
        first.ranks.extend(finding.ranks);
        first.processes.extend(finding.processes);
    }
    drop_false_causes(&mut merged);
    merged
}

/// Drops the notes, none of which may be a cause.
pub fn without_notes(mut findings: Vec<Finding>) -> Vec<Finding> {
    let (mut positions, mut kept) = (Vec::new(), 0);
    for finding in &findings {
        positions.push(kept);
        kept += usize::from(finding.severity != Severity::Note);
    }
    findings.retain(|finding| finding.severity != Severity::Note);
    for finding in &mut findings {
        finding.consequence_of = finding.consequence_of.map(|cause| positions[cause]);
    }
    findings
}

/// Leaves only the links between errors and warnings, and none that closes a circle. A cause may have been lowered to a
/// note, and merging or a damaged trace may have made two findings follow from each other.
fn drop_false_causes(findings: &mut [Finding]) {
    let claimed: Vec<_> = findings.iter_mut().map(|finding| finding.consequence_of.take()).collect();
    for (at, cause) in claimed.into_iter().enumerate().filter_map(|(at, cause)| Some((at, cause?))) {
        let mut chain = std::iter::successors(Some(cause), |earlier| findings[*earlier].consequence_of);
        if [at, cause].iter().all(|it| findings[*it].severity != Severity::Note) && !chain.any(|earlier| earlier == at)
        {
            findings[at].consequence_of = Some(cause);
        }
    }
}
