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
    for (&pair, inversion) in job.inversions.iter().filter(|(pair, _)| !job.reported.contains(pair)) {
        rules::report_inversion(pair, inversion, runs);
    }
}

/// Adds to a hang in the run at position `run` the ranks that it waits for, as far as those are in the runs that `locate`
/// knows. `locate` says where a process is, and `found_at` is the time of the hang, in nanoseconds since 1970.
pub fn add_absent_ranks(
    job: &Job,
    hang: &mut Finding,
    run: usize,
    found_at: u64,
    locate: impl Fn(usize, ProcessId) -> Option<Whereabouts>,
) {
    let Some(Meeting { member, rendezvous }) = hang.details.meeting().filter(|it| it.member.is_possible()) else {
        return;
    };
    let Some(communicator) = job.communicators.get(&member.communicator).filter(|it| !it.is_ambiguous) else { return };
    let is_awaited =
        |rank: u32| if let Rendezvous::Peer(peer) = rendezvous { rank == peer } else { rank != member.rank };
    let is_behind = |other: &Member| match rendezvous {
        Rendezvous::Creation => false,
        Rendezvous::Collective(number) => other.called < number,
        Rendezvous::Peer(_) => true,
    };
    let members = communicator.members.iter().zip(communicator.rank_names().into_values());
    let laggards = members.filter(|((rank, _), _)| is_awaited(**rank)).filter_map(|((_, other), rank)| {
        // A rank that ended later was stopped along with the job, and is no cause.
        let death = job.deaths.get(&(other.run, other.process)).filter(|(_, time)| *time <= found_at);
        let (ending, is_behind) = (death.map(|(ending, _)| *ending), is_behind(other));
        let whereabouts = locate(other.run, other.process).filter(|_| is_behind || ending.is_some())?;
        let at = whereabouts.site.map(|site| RankSite { run: other.run, process: other.process, site });
        Some(Laggard {
            rank,
            at,
            ending,
            is_behind,
            is_in_call: whereabouts.is_in_call,
            is_cut: matches!(other.end, Some(End::Unknown)),
        })
    });
    let unseen: Vec<u32> =
        (0..member.size).filter(|rank| is_awaited(*rank) && !communicator.members.contains_key(rank)).collect();
    rules::add_laggards(hang, run, &Vec::from_iter(laggards), &unseen);
}
