//! Puts what only the whole job shows among the findings of its runs.

use super::communicator::{End, Member};
use super::matcher::Job;
use crate::event::{Meeting, ProcessId, Rendezvous};
use crate::rules::{self, Finding, Findings, Laggard, RankSite, Whereabouts};

/// Adds each mismatch to the findings of the run that has its call, or brings it up to date there.
pub fn add_mismatches(job: &Job, runs: &mut [&mut Findings]) {
    for (&id, communicator) in job.communicators.iter().filter(|(id, _)| !job.reported.contains(id)) {
        if let Some(mismatch) = communicator.mismatch() {
            rules::report_mismatch(id, &mismatch, runs);
        }
    }
}

/// Adds to a hang in the run at position `run` the ranks that it waits for, as far as those are in the runs that `locate`
/// knows. That says where a process is.
pub fn add_absent_ranks(
    job: &Job,
    (run, hang): (usize, &mut Finding),
    locate: impl Fn(usize, ProcessId) -> Option<Whereabouts>,
) {
    let Some(Meeting { member, rendezvous }) = hang.meeting else { return };
    let Some(communicator) = job.communicators.get(&member.communicator).filter(|it| !it.is_ambiguous) else { return };
    let is_awaited =
        |rank: u32| if let Rendezvous::Peer(peer) = rendezvous { rank == peer } else { rank != member.rank };
    let is_behind = |other: &Member| match rendezvous {
        Rendezvous::Creation => false,
        Rendezvous::Collective(number) => other.called < number,
        Rendezvous::Peer(_) => true,
    };
    let members = communicator.members.iter().zip(communicator.rank_names().into_values());
    let laggards =
        members.filter(|((rank, other), _)| is_awaited(**rank) && is_behind(other)).filter_map(|((_, other), rank)| {
            let whereabouts = locate(other.run, other.process)?;
            let at = whereabouts.site.map(|site| RankSite { run: other.run, process: other.process, site });
            Some(Laggard {
                rank,
                at,
                is_in_call: whereabouts.is_in_call,
                is_cut: matches!(other.end, Some(End::Unknown)),
            })
        });
    let unseen: Vec<u32> =
        (0..member.size).filter(|rank| is_awaited(*rank) && !communicator.members.contains_key(rank)).collect();
    rules::add_laggards((run, hang), &Vec::from_iter(laggards), &unseen);
}
