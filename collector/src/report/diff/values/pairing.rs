//! Pairs the operations of two runs, while holding only a window of each.

use super::operation::Operation;
use crate::event::ThreadId;
use crate::model::CallSite;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// An operation's partner is looked for this far ahead.
const WINDOW: usize = 1 << 15;
/// Where threads share a place, this many operations of each of this many threads are compared by their contents.
const RIVALS_PER_THREAD: usize = 8;
const RIVAL_THREADS: usize = 64;
const MAX_PASSED: usize = 1024;
/// An operation of the second run gives up its place in the window once this many later ones have been read.
const MAX_AGE: u64 = 8 * WINDOW as u64;

pub trait Follower {
    fn pair(&mut self, operations: [Operation; 2]);
    /// The run at `side` has this operation where the other has none.
    fn alone(&mut self, side: usize, operation: &Operation);
}

/// How many operations were paired, and how many each run has.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub paired: u64,
    pub all: [u64; 2],
    /// The first operation that never found a partner, with the position of its run.
    pub first_alone: Option<(usize, CallSite)>,
}

#[derive(Default)]
struct PlaceQueues {
    /// The numbers of the waiting operations.
    threads: BTreeMap<ThreadId, BTreeSet<u64>>,
    first_thread: Option<ThreadId>,
    is_shared: bool,
}

#[derive(Default)]
struct ThreadQueue {
    waiting: BTreeSet<u64>,
    read: u64,
}

/// One run's next operations. They are numbered as they are read.
struct Window<I> {
    source: I,
    read: u64,
    /// The operations that have no partner yet, by their numbers. Each has its position in its thread.
    waiting: BTreeMap<u64, (Operation, u64)>,
    places: FxHashMap<u64, PlaceQueues>,
    threads: FxHashMap<ThreadId, ThreadQueue>,
}

impl<I: Iterator<Item = Operation>> Window<I> {
    fn new(source: I) -> Self {
        Self { source, read: 0, waiting: BTreeMap::new(), places: FxHashMap::default(), threads: FxHashMap::default() }
    }

    fn fill(&mut self) {
        while self.waiting.len() < WINDOW
            && let Some(operation) = self.source.next()
        {
            let (place, thread) = (self.places.entry(operation.key).or_default(), operation.thread);
            place.is_shared |= *place.first_thread.get_or_insert(thread) != thread;
            place.threads.entry(thread).or_default().insert(self.read);
            let queue = self.threads.entry(thread).or_default();
            queue.waiting.insert(self.read);
            self.waiting.insert(self.read, (operation, queue.read));
            queue.read += 1;
            self.read += 1;
        }
    }

    fn take(&mut self, number: u64) -> Option<Operation> {
        let (operation, _) = self.waiting.remove(&number)?;
        self.threads.get_mut(&operation.thread)?.waiting.remove(&number);
        let threads = &mut self.places.get_mut(&operation.key)?.threads;
        threads.get_mut(&operation.thread)?.remove(&number);
        if threads[&operation.thread].is_empty() {
            threads.remove(&operation.thread);
        }
        Some(operation)
    }

    fn oldest(&self) -> Option<u64> {
        self.waiting.keys().next().copied()
    }

    fn get(&self, number: u64) -> &Operation {
        &self.waiting[&number].0
    }

    fn is_shared(&self, key: u64) -> bool {
        self.places.get(&key).is_some_and(|place| place.is_shared)
    }

    /// The first waiting operations from a place, of each thread.
    fn rivals(&self, key: u64) -> impl Iterator<Item = u64> {
        let threads = self.places.get(&key).into_iter().flat_map(|place| place.threads.values().take(RIVAL_THREADS));
        threads.flat_map(|numbers| numbers.iter().take(RIVALS_PER_THREAD).copied())
    }

    /// The first waiting operation of the thread that has the one with this number.
    fn head(&self, number: u64) -> u64 {
        self.threads[&self.get(number).thread].waiting.first().copied().unwrap_or(number)
    }

    /// How many operations of its thread come first.
    fn distance(&self, number: u64) -> u64 {
        self.waiting[&number].1 - self.waiting[&self.head(number)].1
    }
}

/// How many of their digests the two have in common, and how many they do not.
fn overlap(one: &Operation, other: &Operation) -> (usize, usize) {
    let [own, others] = [one, other].map(|operation| BTreeSet::from_iter(operation.contents()));
    (own.intersection(&others).count(), own.symmetric_difference(&others).count())
}

struct Pairing<'a, I, F> {
    first: Window<I>,
    second: Window<I>,
    /// The second run's latest operations that found no partner in their turn. One may yet come, in another order.
    /// Each has the number of pairs that came before it.
    passed: VecDeque<(Operation, u64)>,
    paired: u64,
    /// For each run, the first operation that can no longer find a partner, after so many pairs.
    first_alone: [Option<(u64, CallSite)>; 2],
    /// For each of the first run's threads, the thread of its latest partner.
    partners: FxHashMap<ThreadId, ThreadId>,
    follower: &'a mut F,
}

/// Gives `follower` every operation, in the order of the first run.
pub fn pair_up<I: Iterator<Item = Operation>>(runs: [I; 2], follower: &mut impl Follower) -> Counts {
    let [first, second] = runs.map(Window::new);
    let (passed, partners) = (VecDeque::new(), FxHashMap::default());
    let mut pairing = Pairing { first, second, passed, paired: 0, first_alone: [None; 2], partners, follower };
    loop {
        pairing.first.fill();
        pairing.second.fill();
        let next = pairing.first.oldest();
        // An operation of a thread that has no partner would otherwise keep its room for ever.
        let is_overdue = |number: &u64| next.is_none() || pairing.second.read - number > MAX_AGE;
        if let Some(number) = pairing.second.oldest().filter(is_overdue) {
            pairing.pass(number);
            continue;
        }
        let Some(next) = next else { break };
        let partner = pairing.take_partner(next);
        match (pairing.first.take(next), partner) {
            (Some(operation), Some(partner)) => {
                pairing.paired += 1;
                pairing.partners.insert(operation.thread, partner.thread);
                pairing.follower.pair([operation, partner]);
            }
            (Some(operation), None) => {
                pairing.first_alone[0].get_or_insert((pairing.paired, operation.works[0].step.site));
                pairing.follower.alone(0, &operation);
            }
            (None, _) => break,
        }
    }
    pairing.forget_passed(0);
    let first_alone = (0..2).filter_map(|side| Some((side, pairing.first_alone[side]?)));
    let first_alone = first_alone.min_by_key(|(_, (pairs, _))| *pairs).map(|(side, (_, site))| (side, site));
    Counts { paired: pairing.paired, all: [pairing.first.read, pairing.second.read], first_alone }
}

impl<I: Iterator<Item = Operation>, F: Follower> Pairing<'_, I, F> {
    fn pass(&mut self, number: u64) {
        let Some(operation) = self.second.take(number) else { return };
        self.follower.alone(1, &operation);
        self.passed.push_back((operation, self.paired));
        self.forget_passed(MAX_PASSED);
    }

    /// Gives up on all but the latest `kept` of the operations that were passed.
    fn forget_passed(&mut self, kept: usize) {
        for (operation, pairs) in self.passed.drain(..self.passed.len().saturating_sub(kept)) {
            self.first_alone[1].get_or_insert((pairs, operation.works[0].step.site));
        }
    }

    fn take_partner(&mut self, number: u64) -> Option<Operation> {
        let Self { first, second, .. } = &*self;
        let operation = first.get(number);
        let (key, is_same) = (operation.key, |other: &Operation| overlap(operation, other).1 == 0);
        // Threads take their turns in any order, so only the contents can tell which of them did the same work.
        let is_shared = first.is_shared(key) || second.is_shared(key);
        let likeness = |rival: &u64| {
            let other = second.get(*rival);
            let (common, different) = overlap(operation, other);
            (different == 0, common, self.partners.get(&operation.thread) == Some(&other.thread), Reverse(*rival))
        };
        let found = if is_shared { second.rivals(key).max_by_key(likeness) } else { second.rivals(key).next() };
        let is_in_turn =
            |found: &u64| if is_shared { is_same(second.get(*found)) } else { second.distance(*found) == 0 };
        if let Some(found) = found.filter(is_in_turn) {
            return self.second.take(found);
        }
        if let Some(at) = self.passed.iter().position(|(other, _)| other.key == key && is_same(other)) {
            return self.passed.remove(at).map(|(operation, _)| operation);
        }
        let found = found?;
        if is_shared {
            return self.second.take(found);
        }
        // One of the runs has extra operations here. It is the one that needs fewer of them to explain this.
        let ahead_in_first = first.rivals(second.get(second.head(found)).key).map(|it| first.distance(it)).min();
        // Where both need as many, the contents decide.
        let needed_in_second = second.distance(found) + u64::from(!is_same(second.get(found)));
        if ahead_in_first.is_some_and(|distance| distance < needed_in_second) {
            return if is_same(second.get(found)) { self.second.take(found) } else { None };
        }
        while self.second.head(found) != found {
            self.pass(self.second.head(found));
        }
        self.second.take(found)
    }
}
