//! The order in which ranks issue the collectives of different communicators.
//!
//! Only what one thread issues to one device has an order. Two ranks disagree if one has collective `i` of A before `j` of B,
//! and the other has `j` or a later one of B before `i` or an earlier one of A.

use crate::event::{ProcessId, ThreadId};
use crate::model::LaunchedCollective;
use crate::rules::{Link, Succession};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Up to this many followers are kept even when no rank that is known so far needs them.
const ALWAYS_KEPT: usize = 4096;
const MAX_FOLLOWERS: usize = 1 << 18;

/// For each thread and context of the run in hand, its latest collective on each communicator, oldest first.
#[derive(Default)]
pub struct Issuers(FxHashMap<ProcessId, FxHashMap<(ThreadId, u64), Vec<LaunchedCollective>>>);

impl Issuers {
    /// Returns what the same thread has issued on other communicators since it last used this one.
    pub fn follow(&mut self, process: ProcessId, launched: LaunchedCollective) -> Vec<LaunchedCollective> {
        let latest = self.0.entry(process).or_default().entry((launched.site.thread, launched.context)).or_default();
        let previous = latest.iter().rposition(|it| it.member.communicator == launched.member.communicator);
        let since = latest[previous.map_or(0, |at| at + 1)..].to_vec();
        if let Some(at) = previous {
            latest.remove(at);
        }
        latest.push(launched);
        since
    }

    pub fn leave(&mut self, process: ProcessId, communicator: u64) {
        let Some(threads) = self.0.get_mut(&process) else { return };
        threads.retain(|_, latest| {
            latest.retain(|it| it.member.communicator != communicator);
            !latest.is_empty()
        });
    }

    pub fn end_process(&mut self, process: ProcessId) {
        self.0.remove(&process);
    }
}

pub fn link(first: &LaunchedCollective, second: &LaunchedCollective) -> Link {
    if first.launched_at == second.launched_at {
        Link::SameGroup
    } else if first.stream == second.stream && first.waits_for_all {
        Link::Blocks
    } else {
        Link::SameThread
    }
}

/// The collectives of other communicators that some rank has issued after one of this communicator's.
#[derive(Default)]
pub struct Followers {
    /// The key is the other communicator, the link, and the follower's number in that communicator. The value has the
    /// number of the collective here that it followed. For one communicator and link, both numbers grow together.
    all: BTreeMap<(u64, Link, u64), (u64, Succession)>,
    kept_at_last_sweep: usize,
    /// What follows the collectives up to this number may have been forgotten.
    pub forgotten: u64,
}

impl Followers {
    /// The strongest case in which `number` or a later one came before `other`'s `other_number` or an earlier one.
    pub fn find(&self, number: u64, other: (u64, u64)) -> Option<Succession> {
        [Link::Blocks, Link::SameThread, Link::SameGroup].into_iter().find_map(|link| self.linked(link, number, other))
    }

    fn linked(&self, link: Link, number: u64, (other, other_number): (u64, u64)) -> Option<Succession> {
        let (_, &(latest, succession)) = self.all.range((other, link, 0)..=(other, link, other_number)).next_back()?;
        (latest >= number).then_some(succession)
    }

    pub fn add(&mut self, number: u64, (other, other_number): (u64, u64), succession: Succession) {
        let link = succession.link;
        if self.linked(link, number, (other, other_number)).is_some() {
            return;
        }
        if self.all.len() >= MAX_FOLLOWERS {
            self.forgotten = self.forgotten.max(number);
            return;
        }
        let later = (other, link, other_number)..=(other, link, u64::MAX);
        while let Some((&implied, _)) = self.all.range(later.clone()).next().filter(|(_, (it, _))| *it <= number) {
            self.all.remove(&implied);
        }
        self.all.insert((other, link, other_number), (number, succession));
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn needs_sweep(&self) -> bool {
        self.all.len() >= ALWAYS_KEPT.max(2 * self.kept_at_last_sweep)
    }

    /// Every rank has issued the collectives up to `issued`, so none can still put another before them.
    pub fn sweep(&mut self, issued: u64) {
        self.all.retain(|_, (number, _)| *number > issued);
        (self.kept_at_last_sweep, self.forgotten) = (self.all.len(), self.forgotten.max(issued));
    }
}
