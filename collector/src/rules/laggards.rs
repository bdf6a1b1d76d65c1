//! The end of a hang's chain, where that is other ranks.

use super::finding::{Finding, RankSite};
use super::ranks::{add_related, ranks};
use crate::event::Rendezvous;
use crate::model::CallSite;

const LISTED: usize = 4;
const ELSEWHERE: &str = "of the communicator";

/// Where a process is.
#[derive(Clone, Copy)]
pub struct Whereabouts {
    /// The call that it is in, or else the last that queued work.
    pub site: Option<CallSite>,
    pub is_in_call: bool,
}

/// A rank that has not come to where another waits for it.
pub struct Laggard {
    pub rank: u32,
    pub at: Option<RankSite>,
    pub is_in_call: bool,
    /// Its trace does not show how far it came.
    pub is_cut: bool,
}

/// `unseen` are the ranks that no trace shows, by their numbers in the communicator. A later call adds the ranks of other traces.
pub fn add_laggards((run, hang): (usize, &mut Finding), laggards: &[Laggard], unseen: &[u32]) {
    let Some(rendezvous) = hang.meeting.map(|meeting| meeting.rendezvous) else { return };
    let numbers = |is_cut| Vec::from_iter(laggards.iter().filter(|it| it.is_cut == is_cut).map(|it| it.rank));
    let (late, cut) = (numbers(false), numbers(true));
    hang.notes.retain(|note| !note.contains(ELSEWHERE));
    if !late.is_empty() && matches!(rendezvous, Rendezvous::Collective(_)) {
        hang.message += &format!("; {} not joined it", ranks(&late, ["has", "have"]));
    }
    if !cut.is_empty() {
        hang.notes
            .push(format!("{} not joined it as far as the traces go, which are cut", ranks(&cut, ["has", "have"])));
    }
    if !unseen.is_empty() {
        let subject = ranks(unseen, [ELSEWHERE; 2]);
        hang.notes.push(match rendezvous {
            Rendezvous::Creation => format!("{subject} did not call this, or did so in another trace"),
            _ => format!("{subject} went unseen; give the traces of all ranks to `cutrace report`"),
        });
    }
    let place = |it: &Laggard| (it.at.map(|at| (at.run, at.site.stack, at.site.api.id)), it.is_in_call);
    let mut groups: Vec<(&Laggard, Vec<u32>)> = Vec::new();
    for laggard in laggards.iter().filter(|laggard| !laggard.is_cut) {
        let is_full = groups.len() == LISTED;
        match groups.iter_mut().find(|(first, _)| place(first) == place(laggard)) {
            Some((_, numbers)) => numbers.push(laggard.rank),
            None if is_full => {}
            None => groups.push((laggard, vec![laggard.rank])),
        }
    }
    for (first, numbers) in groups {
        let Some(at) = first.at else { continue };
        let label = match first.is_in_call {
            true => format!("{} in this call", ranks(&numbers, ["is", "are"])),
            false => format!("{} in no CUDA call, and last queued work here", ranks(&numbers, ["is", "are"])),
        };
        add_related((run, hang), label, at);
    }
}
