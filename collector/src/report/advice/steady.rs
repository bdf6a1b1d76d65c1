//! Adds up the steady part of a process's run.
//!
//! A *round* is the time from one launch to the next. It is steady if the process has made every call in it before. That leaves
//! out start-up, compiling, the first pass through each loop, and all that follows the last launch.

use super::rules::Waste;
use super::steps::Step;
use crate::event::{StackId, Time};
use crate::report::timing::{Caller, Stage};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Blame {
    pub waste: Waste,
    pub caller: Caller,
    /// For a gap, the call before it.
    pub after: Option<Caller>,
}

/// What some calls have lost in steady rounds.
#[derive(Clone)]
pub struct Tally {
    pub calls: u64,
    /// How many rounds had such a call.
    pub rounds: u64,
    pub lost: Time,
    pub most_in_one_round: Time,
    /// From the first of those rounds to the last, on a clock that only runs in steady rounds.
    pub span: Range<Time>,
}

/// A length of time, and how much of it each GPU was busy.
#[derive(Default)]
pub struct Usage {
    pub time: Time,
    pub busy: SmallVec<[(u32, Time); 2]>,
}

#[derive(Default)]
struct Round {
    number: u64,
    start: Time,
    is_spoiled: bool,
    /// Each blame has its number of calls and the time that they have lost in this round.
    blamed: Vec<(Blame, u64, Time)>,
    usage: Usage,
    has_untimed_work: bool,
}

#[derive(Default)]
pub struct Steady {
    pub tallies: FxHashMap<(Waste, Option<StackId>), (Blame, Tally)>,
    /// How many rounds the window has, without those that end in a compiler's launch.
    pub rounds: u64,
    pub steady_rounds: u64,
    /// The length of all steady rounds, and of the longest one.
    pub time: Time,
    pub longest_round: Time,
    /// The part of `time` that has GPU times, without its longest round.
    pub timed: Usage,
    longest_timed: Usage,
    window: Range<Time>,
    round: Round,
}

impl Blame {
    pub fn key(&self) -> (Waste, Option<StackId>) {
        (self.waste, self.caller.site.stack)
    }
}

impl Tally {
    pub fn merge(&mut self, other: &Self) {
        *self = Self {
            calls: self.calls + other.calls,
            rounds: self.rounds + other.rounds,
            lost: self.lost.saturating_add(other.lost),
            most_in_one_round: self.most_in_one_round.max(other.most_in_one_round),
            span: self.span.start.min(other.span.start)..self.span.end.max(other.span.end),
        };
    }
}

impl Usage {
    fn add_busy(&mut self, (device, time): (u32, Time)) {
        match self.busy.iter_mut().find(|(known, _)| *known == device) {
            Some((_, busy)) => *busy = busy.saturating_add(time),
            None => self.busy.push((device, time)),
        }
    }
}

impl Steady {
    pub fn new(window: Range<Time>) -> Self {
        Self { window, round: Round { is_spoiled: true, ..Round::default() }, ..Self::default() }
    }

    pub fn round(&self) -> u64 {
        self.round.number
    }

    pub fn spoil_round(&mut self) {
        self.round.is_spoiled = true;
    }

    pub fn count(&mut self, blame: Blame) {
        self.add(blame, 1, 0);
    }

    pub fn lose(&mut self, blame: Blame, time: Time) {
        self.add(blame, 0, time);
    }

    fn add(&mut self, blame: Blame, calls: u64, time: Time) {
        match self.round.blamed.iter_mut().rfind(|(known, ..)| known.key() == blame.key()) {
            Some((_, known_calls, lost)) => (*known_calls, *lost) = (*known_calls + calls, lost.saturating_add(time)),
            None if self.round.is_spoiled => {}
            None => self.round.blamed.push((blame, calls, time)),
        }
    }

    /// Takes a GPU and how much longer it is busy, or `None` for work without times.
    pub fn add_busy(&mut self, work: Option<(u32, Time)>) {
        match work {
            Some(work) => self.round.usage.add_busy(work),
            None => self.round.has_untimed_work = true,
        }
    }

    /// Returns whether the round was steady. The host may be far ahead of the GPU, so a round ends with whichever is later.
    pub fn end_round(&mut self, launch: &Step, busy_until: Option<Time>) -> bool {
        let Self { round, window, .. } = self;
        let end = round.start.max(launch.on_host.end).max(busy_until.unwrap_or(0));
        let counts = window.contains(&round.start) && window.contains(&end) && launch.stage != Stage::Compiling;
        let (is_steady, length) = (counts && !round.is_spoiled, end - round.start);
        self.rounds += u64::from(counts);
        if is_steady {
            let span = self.time..self.time + length;
            (self.steady_rounds, self.time) = (self.steady_rounds + 1, span.end);
            self.longest_round = self.longest_round.max(length);
            for &(blame, calls, lost) in &round.blamed {
                let tally = Tally { calls, rounds: calls.min(1), lost, most_in_one_round: lost, span: span.clone() };
                let entry = self.tallies.entry(blame.key());
                entry.and_modify(|(_, known)| known.merge(&tally)).or_insert((blame, tally));
            }
            if !round.has_untimed_work {
                round.usage.time = length;
                if length > self.longest_timed.time {
                    std::mem::swap(&mut round.usage, &mut self.longest_timed);
                }
                self.timed.time += round.usage.time;
                round.usage.busy.iter().for_each(|work| self.timed.add_busy(*work));
            }
        }
        round.blamed.clear();
        round.usage.busy.clear();
        (round.number, round.start, round.is_spoiled, round.has_untimed_work) = (round.number + 1, end, false, false);
        is_steady
    }
}
