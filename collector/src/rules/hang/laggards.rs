//! Adds to a hang the ranks that it waits for.

use crate::event::finding::{Note, NoteKind};
use crate::event::{Ending, Rendezvous};
use crate::model::CallSite;
use crate::rules::findings::Finding;
use crate::rules::support::ranks::{RankSite, add_related, fate, ranks};
use crate::text::Part;

const LISTED: usize = 4;

/// Where a process is.
#[derive(Clone, Copy)]
pub struct Whereabouts {
    /// The call that it is in, or else the last that queued work.
    pub site: Option<CallSite>,
    pub is_in_call: bool,
}

/// A rank that has not come to where another waits for it, or that has died.
pub struct Laggard {
    pub rank: u32,
    pub at: Option<RankSite>,
    pub is_in_call: bool,
    /// How its process had ended before the hang was found.
    pub ending: Option<Ending>,
    pub is_behind: bool,
    /// Its trace does not show how far it came.
    pub is_cut: bool,
}

/// `hang` is a finding of the run at position `run`. `unseen` are the ranks that no trace shows, by their numbers in
/// the communicator. This is called again with the ranks of other traces, once those have been read.
pub fn add_laggards(hang: &mut Finding, run: usize, laggards: &[Laggard], unseen: &[u32]) {
    let Some(rendezvous) = hang.details.meeting().map(|meeting| meeting.rendezvous) else { return };
    let behind = || laggards.iter().filter(|it| it.is_behind);
    let numbers = |is_cut| Vec::from_iter(behind().filter(|it| it.is_cut == is_cut).map(|it| it.rank));
    let (late, cut) = (numbers(false), numbers(true));
    hang.notes.retain(|note| note.kind != NoteKind::UnseenRanks);
    if !late.is_empty() && matches!(rendezvous, Rendezvous::Collective(_)) {
        hang.message.parts.push(Part::Words(format!("; {} not joined it", ranks(&late, ["has", "have"]))));
    }
    if !cut.is_empty() {
        hang.add_notes([format!(
            "{} not joined it as far as the traces go, which are cut",
            ranks(&cut, ["has", "have"])
        )]);
    }
    if !unseen.is_empty() {
        let subject = ranks(unseen, ["of the communicator"; 2]);
        let words = match rendezvous {
            Rendezvous::Creation => format!("{subject} did not call this, or did so in another trace"),
            _ => format!("{subject} went unseen; give the traces of all ranks to `cutrace report`"),
        };
        hang.notes.push(Note::new(NoteKind::UnseenRanks, words));
    }
    let place = |it: &Laggard| (it.at.map(|at| (at.run, at.site.stack, at.site.api.id)), it.is_in_call, it.ending);
    let mut groups: Vec<(&Laggard, Vec<u32>)> = Vec::new();
    let mut listed = Vec::from_iter(laggards.iter().filter(|laggard| !laggard.is_cut));
    listed.sort_by_key(|laggard| laggard.ending.is_none());
    for laggard in listed {
        let is_full = groups.len() == LISTED;
        match groups.iter_mut().find(|(first, _)| place(first) == place(laggard)) {
            Some((_, numbers)) => numbers.push(laggard.rank),
            None if is_full => {}
            None => groups.push((laggard, vec![laggard.rank])),
        }
    }
    for (first, numbers) in groups {
        let fate = first.ending.map(fate);
        let subject = ranks(&numbers, fate.as_deref().map_or(["is", "are"], |fate| [fate; 2]));
        match (first.at, first.is_in_call, fate) {
            (Some(at), true, _) => add_related(hang, run, format!("{subject} in this call"), at),
            (Some(at), false, Some(_)) => add_related(hang, run, format!("{subject}, and last queued work here"), at),
            (Some(at), false, None) => {
                add_related(hang, run, format!("{subject} in no CUDA call, and last queued work here"), at);
            }
            (None, _, Some(_)) => hang.add_notes([subject]),
            (None, _, None) => {}
        }
    }
}
