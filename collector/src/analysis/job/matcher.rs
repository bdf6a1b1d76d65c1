//! Gives what each process does with a communicator to that communicator.

use super::communicator::{Communicator, End, Member};
use super::sequence::Entry;
use crate::event::{Ending, Membership, ProcessId, Rendezvous};
use crate::model::{Change, CommunicatorChange, Departure, NcclCall, ProcessView};
use crate::rules::Absence;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Job {
    /// The position of the trace that is being read.
    pub run: usize,
    /// More than one trace is read.
    pub has_several_runs: bool,
    pub(super) communicators: BTreeMap<u64, Communicator>,
    /// Those whose mismatch a trace holds as a finding.
    pub reported: BTreeSet<u64>,
    unidentified: u64,
}

/// Why some collectives were not compared.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Uncompared {
    /// These ranks of a communicator of this size are in none of the traces.
    Missing(Vec<u32>, u32),
    /// The traces of these ranks end early or have lost records.
    Cut(Vec<u32>),
    Ambiguous,
    Skipped,
    /// This many were on communicators whose creation was not seen.
    Unidentified(u64),
}

impl Job {
    /// `was_interrupted` says whether the run has had a signal, such as Ctrl-C.
    #[inline]
    pub fn follow(&mut self, change: &Change, view: ProcessView<'_>, was_interrupted: bool) {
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
                CommunicatorChange::Unidentified => self.unidentified += 1,
            },
            Change::Ended(ending) => {
                let end = match *ending {
                    Ending::Untraced => End::Unknown,
                    Ending::Exited(_) => known(Absence::Ended(*ending), None),
                    Ending::Killed(signal) if signal.is_crash() => known(Absence::Ended(*ending), None),
                    Ending::Killed(_) | Ending::Replaced | Ending::Vanished => known(Absence::Stopped, None),
                };
                for communicator in view.process.device.communicators.all.values() {
                    self.end(communicator.member, view.id, end);
                }
            }
            _ => {}
        }
    }

    fn join(&mut self, Membership { communicator, rank, size }: Membership, view: ProcessView<'_>) -> &mut Member {
        let communicator = self.communicators.entry(communicator).or_insert_with(|| Communicator::new(size));
        communicator.is_ambiguous |= communicator.size != size || communicator.members.contains_key(&rank);
        communicator.members.entry(rank).or_insert(Member::new(self.run, view.id, view.catalog.rank(view.id)))
    }

    /// `None` unless this process is that rank.
    fn communicator_of(&mut self, member: Membership, process: ProcessId) -> Option<&mut Communicator> {
        let communicator = self.communicators.get_mut(&member.communicator)?;
        let known = communicator.members.get(&member.rank)?;
        ((known.run, known.process) == (self.run, process)).then_some(communicator)
    }

    fn call(&mut self, NcclCall { meeting, operation, site }: NcclCall, process: ProcessId) {
        let spills = self.has_several_runs;
        if let Rendezvous::Collective(number) = meeting.rendezvous
            && let Some(communicator) = self.communicator_of(meeting.member, process)
        {
            communicator.follow(number, Entry { rank: meeting.member.rank, operation, site }, spills);
        }
    }

    fn end(&mut self, member: Membership, process: ProcessId, end: End) {
        let Some(communicator) = self.communicator_of(member, process) else { return };
        communicator.end(member.rank, end);
        if communicator.is_settled() {
            self.communicators.remove(&member.communicator);
        }
    }

    /// The communicators that have one.
    pub fn mismatched(&self) -> impl Iterator<Item = u64> {
        self.communicators.iter().filter(|(_, communicator)| communicator.mismatch().is_some()).map(|(id, _)| *id)
    }

    pub fn uncompared(&self) -> BTreeSet<Uncompared> {
        let mut reasons =
            BTreeSet::from_iter((self.unidentified > 0).then_some(Uncompared::Unidentified(self.unidentified)));
        let mut cut = BTreeSet::new();
        for communicator in self.communicators.values().filter(|communicator| communicator.size > 1) {
            let (members, size) = (&communicator.members, communicator.size);
            if communicator.is_ambiguous {
                reasons.insert(Uncompared::Ambiguous);
            } else if members.values().any(|member| member.called > 0) {
                let missing: Vec<u32> = (0..size).filter(|rank| !members.contains_key(rank)).collect();
                reasons.extend((!missing.is_empty()).then_some(Uncompared::Missing(missing, size)));
                let lacks_start = self.has_several_runs && members.values().any(|member| member.unseen > 0);
                reasons.extend((communicator.has_skipped || lacks_start).then_some(Uncompared::Skipped));
                let named = members.values().zip(communicator.rank_names().into_values());
                cut.extend(named.filter(|(member, _)| matches!(member.end, Some(End::Unknown))).map(|(_, name)| name));
            }
        }
        reasons.extend((!cut.is_empty()).then(|| Uncompared::Cut(cut.into_iter().collect())));
        reasons
    }
}
