//! Follows the NCCL calls of every process in a job, and hands each call to its communicator to be compared.

use super::closed::Closed;
use super::communicator::{Communicator, End, Member};
use super::order::{Issuers, link};
use super::sequence::Entry;
use super::uncompared::{Omissions, Tally, Uncompared};
use crate::event::{Ending, Membership, ProcessId, Rendezvous, Time};
use crate::model::{Change, CommunicatorChange, Departure, LaunchedCollective, NcclCall, ProcessView};
use crate::rules::{Absence, Inversion, Link, Succession};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// Past this many pairs of communicators, an inversion is left out unless it is worse than a note.
const MAX_INVERSIONS: usize = 1024;

#[derive(Default)]
pub struct Job {
    /// The position of the trace that is being read.
    pub run: usize,
    /// More than one trace is read.
    pub has_several_runs: bool,
    /// The events come from files, which end. So a temporary file can hold all that a rank is behind by.
    pub is_from_files: bool,
    pub(super) communicators: BTreeMap<u64, Communicator>,
    /// The key is the exclusive or of the two communicators' ids.
    pub(super) inversions: BTreeMap<u64, Inversion>,
    /// The communicators and the pairs of them whose mismatch a trace holds as a finding.
    pub reported: BTreeSet<u64>,
    /// How each process ended that still had a communicator, and when, in nanoseconds since 1970.
    pub(super) deaths: FxHashMap<(usize, ProcessId), (Ending, u64)>,
    /// The latest process to use NCCL.
    pub latest_process: Option<ProcessId>,
    issuers: Issuers,
    closed: Closed,
    /// What went uncompared, other than in the communicators that are still in memory.
    omitted: Tally,
}

impl Job {
    /// `was_interrupted` says whether the run has had a signal, such as Ctrl-C.
    #[inline]
    pub fn follow(&mut self, time: Time, change: &Change, view: ProcessView<'_>, was_interrupted: bool) {
        if let Change::Communicator(_) = change {
            self.latest_process = Some(view.id);
        }
        let known = |absence, site| End::Known(if was_interrupted { Absence::Stopped } else { absence }, site);
        match change {
            Change::Communicator(change) => match **change {
                CommunicatorChange::Joined(member, site) => self.join(member, view).joined = Some(site),
                CommunicatorChange::Restored(member, called) => {
                    let member = self.join(member, view);
                    (member.unseen, member.called) = (called, called);
                }
                CommunicatorChange::Called(call) => self.call(call, view.id),
                CommunicatorChange::Left(member, departure, site) => {
                    let end = match departure {
                        Departure::Finalized => known(Absence::Finalized, site),
                        Departure::Aborted => known(Absence::Aborted, site),
                        Departure::Unknown => End::Unknown,
                    };
                    self.end(member, view.id, end);
                }
                CommunicatorChange::Launched(launched) => self.launch(launched, view.id),
                CommunicatorChange::Unidentified => self.omitted.unidentified += 1,
                CommunicatorChange::PastGroupLimit => self.omitted.past_group_limit += 1,
                // The ranks of one run were compared while it ran.
                CommunicatorChange::Dropped if !self.has_several_runs => {}
                CommunicatorChange::Dropped => self.omitted.add(Uncompared::Skipped, true),
            },
            Change::Ended(ending) => {
                let end = match *ending {
                    Ending::Untraced => End::Unknown,
                    Ending::Exited(_) => known(Absence::Ended(*ending), None),
                    Ending::Killed(signal) if signal.is_crash() => known(Absence::Ended(*ending), None),
                    Ending::Killed(_) | Ending::Replaced | Ending::Vanished => known(Absence::Stopped, None),
                };
                let (open, start) = (&view.process.device.communicators.all, view.catalog.session.start_unix_ns);
                for communicator in open.values() {
                    self.end(communicator.member, view.id, end);
                }
                if !open.is_empty() && *ending != Ending::Untraced {
                    self.deaths.insert((self.run, view.id), (*ending, start.saturating_add(time)));
                }
                self.issuers.end_process(view.id);
            }
            _ => {}
        }
    }

    fn join(&mut self, Membership { communicator, rank, size }: Membership, view: ProcessView<'_>) -> &mut Member {
        if self.closed.was_dropped(communicator) {
            self.omitted.add(Uncompared::Skipped, true);
        }
        let communicator = self.communicators.entry(communicator).or_insert_with(|| Communicator::new(size));
        communicator.is_ambiguous |= communicator.size != size || communicator.members.contains_key(&rank);
        communicator.members.entry(rank).or_insert(Member::new(self.run, view.id, view.catalog.rank(view.id)).into())
    }

    /// The communicator of `member`, unless some other process has joined it as that rank.
    fn communicator_of(&mut self, member: Membership, process: ProcessId) -> Option<&mut Communicator> {
        let communicator = self.communicators.get_mut(&member.communicator)?;
        let known = communicator.members.get(&member.rank)?;
        ((known.run, known.process) == (self.run, process)).then_some(communicator)
    }

    fn call(&mut self, NcclCall { meeting, operation, site }: NcclCall, process: ProcessId) {
        let (Rendezvous::Collective(number), spills) = (meeting.rendezvous, self.is_from_files) else { return };
        if !self.communicators.contains_key(&meeting.member.communicator) {
            // All its ranks have left it, as they do in a shrink that aborts, and this one goes on using it.
            self.omitted.add(Uncompared::Skipped, meeting.member.size > 1);
        } else if let Some(communicator) = self.communicator_of(meeting.member, process) {
            communicator.follow(number, Entry { rank: meeting.member.rank, operation, site }, spills);
        }
    }

    /// Compares the order of the collectives on different communicators.
    fn launch(&mut self, second: LaunchedCollective, process: ProcessId) {
        let (run, expects_ranks, rank) = (self.run, self.has_several_runs, second.member.rank);
        let Some(communicator) = self.communicator_of(second.member, process).filter(|it| it.is_in_step(rank)) else {
            return;
        };
        let Some(member) = communicator.members.get_mut(&rank) else { return };
        member.launched = second.number;
        let rank = member.job_rank.unwrap_or(rank);
        for first in self.issuers.follow(process, second) {
            let ids = [first, second].map(|it| it.member.communicator);
            let own =
                Succession { rank, run, process, first: first.site, second: second.site, link: link(&first, &second) };
            let Some(earlier) = self.communicators.get_mut(&ids[0]).filter(|it| it.is_in_step(first.member.rank))
            else {
                continue;
            };
            earlier.followers.add(first.number, (ids[1], second.number), own);
            earlier.sweep_followers(expects_ranks);
            let Some(later) = self.communicators.get_mut(&ids[1]) else { continue };
            later.has_skipped |= second.number <= later.followers.forgotten;
            let opposite = later.followers.find(second.number, (ids[0], first.number));
            // A thread that drives several ranks takes them in turns.
            if let Some(other) = opposite.filter(|other| (other.run, other.first.thread) != (run, first.site.thread)) {
                self.add_inversion(ids[0] ^ ids[1], Inversion([other, own]));
            }
        }
    }

    /// Keeps the worst inversion of each pair, and of equals the first.
    fn add_inversion(&mut self, pair: u64, inversion: Inversion) {
        let is_wanted = match self.inversions.get(&pair) {
            Some(known) => known.link() < inversion.link(),
            None => self.inversions.len() < MAX_INVERSIONS || inversion.link() > Link::SameGroup,
        };
        self.inversions.extend(is_wanted.then_some((pair, inversion)));
    }

    fn end(&mut self, member: Membership, process: ProcessId, end: End) {
        self.issuers.leave(process, member.communicator);
        let expects_ranks = self.has_several_runs;
        let Some(communicator) = self.communicator_of(member, process) else { return };
        if !communicator.end(member.rank, end) {
            return;
        }
        if communicator.is_settled() {
            self.communicators.remove(&member.communicator);
        } else if !expects_ranks && communicator.is_closed() {
            let weight = communicator.weight();
            self.closed.add(member.communicator, weight);
            self.drop_oldest_closed();
        }
    }

    fn drop_oldest_closed(&mut self) {
        while let Some(id) = self.closed.take_excess() {
            // Another rank may have joined it since.
            if let Some(communicator) = self.communicators.get(&id).filter(|it| it.is_closed()) {
                self.omitted.add_communicator(communicator, self.has_several_runs);
                self.communicators.remove(&id);
                self.closed.note_dropped(id);
            }
        }
    }

    /// The ids of the communicators that have a mismatch, and the keys of the pairs that have an inversion.
    pub fn mismatched(&self) -> impl Iterator<Item = u64> {
        let communicators = self.communicators.iter().filter(|(_, communicator)| communicator.mismatch().is_some());
        communicators.map(|(id, _)| *id).chain(self.inversions.keys().copied())
    }

    pub fn uncompared(&self) -> Omissions {
        let mut tally = self.omitted.clone();
        self.communicators.values().for_each(|it| tally.add_communicator(it, self.has_several_runs));
        tally.finish()
    }
}
