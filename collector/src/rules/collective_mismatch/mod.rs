pub(super) mod order;

use super::engine::{Detector, Options, Stateless};
use super::findings::{Finding, Findings, Key, Rule, Severity};
use super::support::ranks::{RankSite, add_related, fate, ranks};
use crate::event::{Ending, NcclOperation, ProcessId};
use crate::model::CallSite;
use crate::text::{counted, number};
use std::collections::BTreeSet;

pub static RULE: Rule = Rule {
    id: "collective-mismatch",
    severity: Severity::Error,
    summary: "The ranks of an NCCL communicator call different collectives or call them in different orders, or one ends without a collective",
    explanation: "\
NCCL pairs the nth collective of each rank with the nth of all the others, and does not check that they agree. If they differ \
in kind, count, type, reduction or root, the job hangs or gets wrong numbers. The usual cause is a condition, a loop count or a \
shape that depends on the rank or on its data. Only the first difference in each communicator is reported, since all later \
collectives are paired wrongly too. ncclCommSplit counts as a collective of its parent.

Ranks that share two communicators must also use them in the same order. Where one thread of each rank has them in opposite \
orders, that is an error if each rank has the two on one stream and so must hang, a note if a rank has them in one group, and \
otherwise a warning. The order is not compared between different threads, or for captured collectives.

Ranks are compared when one cutrace traces them all, and by `cutrace report` on their traces. The report says if a rank's trace is missing \
or ends early. A rank that was stopped from outside, or that aborted its communicator, gives only a note. Empty \
collectives, sends and receives are not compared, and a captured collective counts once.",
    help: "make every rank call the same collectives in the same order, whatever its own data is",
};

const LISTED: usize = 4;

/// No process shows a mismatch by itself. The analysis compares them, and calls [`report_mismatch`].
pub fn detector(_: Options) -> Box<dyn Detector> {
    Box::new(Stateless(|_, _| false))
}

/// The first collective that a communicator's ranks disagree on.
pub struct Mismatch {
    pub number: u64,
    pub size: u32,
    /// The first side has the rank that reached the collective first.
    pub sides: Vec<Side>,
    pub absent: Vec<AbsentRank>,
    /// The call that made the communicator.
    pub made: Option<RankSite>,
}

/// The ranks that agree with each other.
pub struct Side {
    pub ranks: Vec<u32>,
    pub operation: NcclOperation,
    pub at: RankSite,
}

/// A rank that will never call the collective.
pub struct AbsentRank {
    pub rank: u32,
    pub absence: Absence,
    pub run: usize,
    pub process: ProcessId,
    /// The call by which the rank left the communicator.
    pub site: Option<CallSite>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Absence {
    Finalized,
    /// The process exited or crashed.
    Ended(Ending),
    Aborted,
    /// A signal from outside stopped the process.
    Stopped,
}

impl Absence {
    /// Whether a correct job could show this too. An abort or a signal finds its ranks at different collectives.
    pub fn is_excusable(self) -> bool {
        matches!(self, Self::Aborted | Self::Stopped)
    }

    fn describe(self) -> String {
        match self {
            Self::Finalized => "closed the communicator".into(),
            Self::Ended(ending) => fate(ending),
            Self::Aborted => "aborted the communicator".into(),
            Self::Stopped => "stopped on a signal".into(),
        }
    }
}

/// Adds the mismatch to the run that has the call of the side with the fewest ranks. `runs` has the findings of every
/// run in the job.
pub fn report_mismatch(communicator: u64, mismatch: &Mismatch, runs: &mut [&mut Findings]) {
    let Some(odd) = mismatch.sides.iter().rev().min_by_key(|side| side.ranks.len()) else { return };
    let Some(findings) = runs.get_mut(odd.at.run) else { return };
    let mut finding = describe(mismatch, odd);
    // A rank that has failed for a reason of its own leaves the others waiting.
    let has_failed = |other: &&Finding| {
        let is_absent = |it: &AbsentRank| it.run == odd.at.run && other.processes.contains(&it.process);
        let is_cause = other.severity == Severity::Error && ![RULE.id, super::hang::RULE.id].contains(&other.rule.id);
        is_cause && mismatch.sides.len() == 1 && mismatch.absent.iter().any(is_absent)
    };
    finding.cause = findings.all().iter().find(has_failed).map(|cause| cause.id);
    let is_error = finding.severity == Severity::Error;
    let id = findings.replace(Key::new(&RULE, communicator), finding).filter(|_| is_error);
    for hang in findings
        .all_mut()
        .iter_mut()
        .filter(|it| it.details.meeting().is_some_and(|it| it.member.communicator == communicator))
    {
        hang.cause = id;
    }
}

fn describe(mismatch: &Mismatch, odd: &Side) -> Finding {
    let label = |side: &Side| format!("{} {}", ranks(&side.ranks, ["calls", "call"]), side.operation);
    let others: Vec<_> = mismatch.sides.iter().filter(|side| !std::ptr::eq(*side, odd)).collect();
    let absences = absences(&mismatch.absent);
    let collective = format!("collective {}", number(mismatch.number));
    let subject = format!("{collective} of a communicator of {}", counted(mismatch.size.into(), "rank"));
    let differences = others.iter().flat_map(|side| side.operation.differences(&odd.operation));
    let differences = Vec::from_iter(BTreeSet::from_iter(differences));
    let absent = absences.first().map(|(_, first)| std::mem::discriminant(&first.absence));
    let message = match absences.first().filter(|_| others.is_empty()) {
        Some((absence, _)) => format!("{absence} without calling {collective}"),
        None => format!("the ranks disagree on the {} of {subject}", differences.join(" and the ")),
    };
    let mut finding = Finding::at(&RULE, odd.at.site, message, label(odd)).variant((differences, absent));
    (finding.processes, finding.ranks) = ([odd.at.process].into(), odd.ranks.clone());
    finding.severity =
        RULE.severity.unless(others.is_empty() && mismatch.absent.iter().all(|it| it.absence.is_excusable()));
    for side in others.iter().take(LISTED) {
        add_related(&mut finding, odd.at.run, label(side), side.at);
    }
    finding.add_notes(
        others
            .get(LISTED..)
            .filter(|rest| !rest.is_empty())
            .map(|rest| format!("other ranks call it in {}", counted(rest.len() as u64, "more way"))),
    );
    for (index, (absence, first)) in absences.iter().take(LISTED).enumerate() {
        match first.site.map(|site| RankSite { run: first.run, process: first.process, site }) {
            Some(at) => add_related(&mut finding, odd.at.run, format!("{absence} here"), at),
            None if index > 0 || !others.is_empty() => finding.add_notes([format!("{absence} without calling it")]),
            None => {}
        }
    }
    if let Some(made) = mismatch.made {
        add_related(&mut finding, odd.at.run, "the communicator was made here".into(), made);
    }
    finding
}

/// Describes each kind of absence, as in `ranks 2-3 exited`, and gives the first of its ranks. The excusable kinds come
/// last.
fn absences(absent: &[AbsentRank]) -> Vec<(String, &AbsentRank)> {
    let mut groups: Vec<(&AbsentRank, Vec<u32>)> = Vec::new();
    for rank in absent {
        match groups.iter_mut().find(|(first, _)| first.absence == rank.absence) {
            Some((_, numbers)) => numbers.push(rank.rank),
            None => groups.push((rank, vec![rank.rank])),
        }
    }
    groups.sort_by_key(|(first, _)| first.absence.is_excusable());
    groups
        .into_iter()
        .map(|(first, numbers)| (ranks(&numbers, [&first.absence.describe(); 2].map(String::as_str)), first))
        .collect()
}
