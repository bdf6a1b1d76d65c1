//! One communicator's ranks, and the first collective that they disagree on.

use super::order::Followers;
use super::sequence::{Entry, RECENT, Sequence};
use crate::event::ProcessId;
use crate::model::CallSite;
use crate::rules::{Absence, AbsentRank, Mismatch, RankSite, Side};
use std::collections::BTreeMap;

/// A live rank that is further behind than this is no longer compared.
const MAX_LEAD: usize = 1 << 18;

pub struct Member {
    /// The position of its trace among the job's.
    pub run: usize,
    pub process: ProcessId,
    /// The launcher's number for its process.
    pub job_rank: Option<u32>,
    pub joined: Option<CallSite>,
    /// How many collectives it had called before its trace begins, and how many by now.
    pub unseen: u64,
    pub called: u64,
    /// The number of the latest collective that it has put on a stream.
    pub launched: u64,
    deviation: Option<Deviation>,
    pub end: Option<End>,
}

/// The first collective in which a rank differs from the sequence.
#[derive(Clone, Copy)]
struct Deviation {
    number: u64,
    own: Entry,
    expected: Entry,
}

#[derive(Clone, Copy)]
pub enum End {
    /// How the rank left, with the call if it left by one.
    Known(Absence, Option<CallSite>),
    /// The rank's trace ends early or has lost records, so it may have called more.
    Unknown,
}

pub struct Communicator {
    pub size: u32,
    /// By rank. They are boxed because a node of the map has room for eleven members, and a run often has only one.
    pub members: BTreeMap<u32, Box<Member>>,
    /// Two ranks have the same number, so these are several communicators with one id.
    pub is_ambiguous: bool,
    /// Some rank's collectives could not be compared with the others'.
    pub has_skipped: bool,
    ended: usize,
    sequence: Sequence,
    pub followers: Followers,
}

impl Member {
    pub fn new(run: usize, process: ProcessId, job_rank: Option<u32>) -> Self {
        Self { run, process, job_rank, joined: None, unseen: 0, called: 0, launched: 0, deviation: None, end: None }
    }

    /// Whether it agreed with the others as far as it came, and is known to come no further.
    fn absence(&self) -> Option<(Absence, Option<CallSite>)> {
        match self.end {
            Some(End::Known(absence, site)) if self.deviation.is_none() => Some((absence, site)),
            _ => None,
        }
    }
}

impl Communicator {
    pub fn new(size: u32) -> Self {
        let (members, sequence, followers) = Default::default();
        Self { size, members, is_ambiguous: false, has_skipped: false, ended: 0, sequence, followers }
    }

    /// Compares a rank's collective with that of the first rank to reach `number`. With `spills`, old collectives that
    /// a rank may still need go to a file instead of being forgotten.
    pub fn follow(&mut self, number: u64, entry: Entry, spills: bool) {
        let Some(member) = self.members.get_mut(&entry.rank) else { return };
        if let Some(end) = member.end {
            // The parent of a shrink can be used after its work was aborted, when the ranks no longer count alike.
            self.has_skipped |= matches!(end, End::Known(Absence::Aborted, _));
            return;
        }
        member.called = number;
        if member.deviation.is_some() || self.is_ambiguous {
            return;
        }
        if number <= self.sequence.last() {
            match self.sequence.get(number) {
                Some(expected) if expected.operation == entry.operation => {}
                Some(expected) => member.deviation = Some(Deviation { number, own: entry, expected }),
                // Where one run was cut, its ranks were not all at the same collective.
                None => self.has_skipped |= member.unseen == 0,
            }
            return;
        }
        self.sequence.push(number, entry);
        let held = self.sequence.in_memory();
        if held > RECENT && held.is_multiple_of(RECENT) {
            if spills && (held > MAX_LEAD || !self.has_all_ranks() || self.sequence.has_spilled()) {
                // A rank that then needs them is reported as not compared.
                let _ = self.sequence.spill();
            } else {
                self.forget_agreed(held > MAX_LEAD);
            }
        }
    }

    fn forget_agreed(&mut self, is_full: bool) {
        let compared = self.members.values().filter(|member| member.end.is_none() && member.deviation.is_none());
        let slowest = compared.map(|member| member.called).min().filter(|_| !is_full);
        self.sequence.forget(slowest.unwrap_or(u64::MAX));
    }

    /// Forgets the followers that every rank has passed. With `expects_ranks`, all are kept while a rank is missing,
    /// since it may be in a trace that is yet to be read.
    pub fn sweep_followers(&mut self, expects_ranks: bool) {
        if self.followers.needs_sweep() && (self.has_all_ranks() || !expects_ranks) {
            let present = self.members.values().filter(|member| member.end.is_none());
            self.followers.sweep(present.map(|member| member.launched).min().unwrap_or(self.sequence.last()));
        }
    }

    /// Whether a number is known to mean the same collective to this rank as to the others.
    pub fn is_in_step(&self, rank: u32) -> bool {
        !self.is_ambiguous && self.members.get(&rank).is_some_and(|it| it.deviation.is_none() && it.end.is_none())
    }

    pub fn has_all_ranks(&self) -> bool {
        self.members.len() == self.size as usize
    }

    /// Whether the ranks that have come have all gone, with no mismatch between them.
    pub fn is_closed(&self) -> bool {
        self.ended == self.members.len() && self.first_difference().is_none()
    }

    /// How many collectives it holds in memory.
    pub fn weight(&self) -> usize {
        self.sequence.in_memory() + self.followers.len()
    }

    /// Notes that a rank has left. Only its first end counts, and the result says whether this is the first.
    pub fn end(&mut self, rank: u32, end: End) -> bool {
        let Some(member) = self.members.get_mut(&rank).filter(|member| member.end.is_none()) else { return false };
        member.end = Some(end);
        self.ended += 1;
        true
    }

    /// Whether every rank has come and gone, with nothing to report.
    pub fn is_settled(&self) -> bool {
        let is_clear = |member: &Member| member.deviation.is_none() && member.called == self.sequence.last();
        self.ended == self.size as usize
            && !self.is_ambiguous
            && !self.has_skipped
            && self.members.values().all(|member| is_clear(member) && member.absence().is_some())
    }

    /// The number that a report shows for each rank. The launcher's numbers are the ones that users know, but they
    /// serve only if each rank has its own.
    pub fn rank_names(&self) -> BTreeMap<u32, u32> {
        let known: BTreeMap<u32, u32> =
            self.members.iter().filter_map(|(rank, it)| Some((it.job_rank?, *rank))).collect();
        match known.len() == self.members.len() {
            true => known.into_iter().map(|(name, rank)| (rank, name)).collect(),
            false => self.members.keys().map(|rank| (*rank, *rank)).collect(),
        }
    }

    /// The number of the first collective that is wrong. A rank that was stopped from outside counts only if none other does.
    fn first_difference(&self) -> Option<u64> {
        let deviations = self.members.values().filter_map(|member| Some((false, member.deviation?.number)));
        let absences = self.members.values().filter(|member| member.called < self.sequence.last());
        let absences = absences.filter_map(|member| Some((member.absence()?.0.is_excusable(), member.called + 1)));
        deviations.chain(absences).min().map(|(_, number)| number).filter(|_| !self.is_ambiguous)
    }

    pub fn mismatch(&self) -> Option<Mismatch> {
        let number = self.first_difference()?;
        let deviation = |member: &Member| member.deviation.filter(|deviation| deviation.number == number);
        let (number, expected) = match self.members.values().find_map(|member| deviation(member)) {
            Some(deviation) => (number, deviation.expected),
            None => Some(number.max(self.sequence.first())).and_then(|it| Some((it, self.sequence.get(it)?)))?,
        };
        let place = |rank, site| {
            let Member { run, process, .. } = *self.members[&rank];
            RankSite { run, process, site }
        };
        let side =
            |entry: Entry| Side { ranks: Vec::new(), operation: entry.operation, at: place(entry.rank, entry.site) };
        let (mut sides, mut absent) = (vec![side(expected)], Vec::new());
        for (member, name) in self.members.values().zip(self.rank_names().into_values()) {
            if member.called >= number && member.unseen < number {
                let entry = deviation(member).map_or(expected, |deviation| deviation.own);
                let at = sides.iter().position(|side| side.operation == entry.operation).unwrap_or_else(|| {
                    sides.push(side(entry));
                    sides.len() - 1
                });
                sides[at].ranks.push(name);
            } else if let Some((absence, site)) = member.absence().filter(|_| member.called < number) {
                absent.push(AbsentRank { rank: name, absence, run: member.run, process: member.process, site });
            }
        }
        let made = self.members[&expected.rank].joined.map(|site| place(expected.rank, site));
        Some(Mismatch { number, size: self.size, sides, absent, made })
    }
}
