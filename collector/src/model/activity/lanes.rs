//! Happens-before between streams and the host.
//!
//! Where it has to approximate, it assumes more order than there is, which can hide a race but never invent one. What one
//! host thread has waited for counts for all of them. A piece of work costs time in the number of lanes at most.

use super::clock::{Clock, Stamp};
use super::graphs::Capturing;
use crate::event::ThreadId;
use crate::model::Step;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::{Rc, Weak};

/// Past this many streams with unfinished work, the one that has been idle longest is taken to have finished.
const MAX_LANES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavor {
    /// Waits for all blocking streams of its context, and they for it.
    Legacy,
    Blocking,
    NonBlocking,
}

/// Tells a stream from every other that its process has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StreamId {
    /// A context's legacy stream, or a thread's own in it.
    Default(u64, Option<ThreadId>),
    /// With its handle and its generation.
    Made(u64, Step),
}

#[derive(Debug)]
pub struct Stream {
    pub id: StreamId,
    pub context: u64,
    flavor: Flavor,
    /// A stream gets a lane at its first use.
    lane: Option<usize>,
    pub capturing: Option<Capturing>,
}

pub type SharedStream = Rc<RefCell<Stream>>;

struct Lane {
    owner: Weak<RefCell<Stream>>,
    context: u64,
    flavor: Flavor,
    clock: Clock,
}

#[derive(Default)]
pub struct Lanes {
    lanes: Vec<Lane>,
    /// The legacy stream of each context, and the per-thread one of each of its threads.
    defaults: FxHashMap<(u64, Option<ThreadId>), SharedStream>,
    /// What the host has waited for.
    finished: Clock,
    /// What the host may have heard of through a callback or a flag in memory.
    signalled: Clock,
}

impl Stream {
    pub fn new(id: StreamId, context: u64, flavor: Flavor) -> SharedStream {
        Rc::new(RefCell::new(Self { id, context, flavor, lane: None, capturing: None }))
    }
}

impl Lanes {
    pub fn default_stream(&mut self, context: u64, thread: Option<ThreadId>) -> SharedStream {
        let flavor = if thread.is_some() { Flavor::Blocking } else { Flavor::Legacy };
        self.defaults
            .entry((context, thread))
            .or_insert_with(|| Stream::new(StreamId::Default(context, thread), context, flavor))
            .clone()
    }

    pub fn end_thread(&mut self, thread: ThreadId) {
        self.defaults.retain(|(_, owner), _| *owner != Some(thread));
    }

    fn latest(&self, lane: usize) -> Stamp {
        Stamp { lane, step: self.lanes[lane].clock.get(lane) }
    }

    fn lane_of(&mut self, stream: &SharedStream) -> usize {
        let Stream { context, flavor, lane, .. } = *stream.borrow();
        lane.unwrap_or_else(|| {
            let fresh = Lane { owner: Rc::downgrade(stream), context, flavor, clock: Clock::default() };
            let mut all = 0..self.lanes.len();
            let unused =
                all.clone().find(|at| self.lanes[*at].owner.strong_count() == 0 && self.is_finished(self.latest(*at)));
            let at = match unused
                .or_else(|| (all.len() == MAX_LANES).then(|| all.by_ref().min_by_key(|at| self.latest(*at).step))?)
            {
                Some(at) => {
                    let old = std::mem::replace(&mut self.lanes[at], fresh);
                    self.finished.join(&old.clock);
                    if let Some(owner) = old.owner.upgrade() {
                        owner.borrow_mut().lane = None;
                    }
                    at
                }
                None => {
                    self.lanes.push(fresh);
                    self.lanes.len() - 1
                }
            };
            stream.borrow_mut().lane = Some(at);
            at
        })
    }

    /// Puts a piece of work on a stream, after whatever the default streams' rules put before it.
    pub fn enqueue(&mut self, stream: &SharedStream, step: Step) -> Stamp {
        let lane = self.lane_of(stream);
        let Lane { context, flavor, .. } = self.lanes[lane];
        let awaited = match flavor {
            Flavor::Legacy => Some(Flavor::Blocking),
            Flavor::Blocking => Some(Flavor::Legacy),
            Flavor::NonBlocking => None,
        };
        for other in (0..self.lanes.len()).filter(|_| awaited.is_some()) {
            let latest = self.latest(other);
            if let Ok([own, other]) = self.lanes.get_disjoint_mut([lane, other])
                && (other.context, Some(other.flavor)) == (context, awaited)
                && !own.clock.includes(latest)
            {
                own.clock.join(&other.clock);
            }
        }
        let stamp = Stamp { lane, step };
        self.lanes[lane].clock.advance(stamp);
        stamp
    }

    /// Everything up to and including the latest work on the lane of `stamp`.
    pub fn clock(&mut self, stamp: Stamp) -> &mut Clock {
        &mut self.lanes[stamp.lane].clock
    }

    pub fn finish(&mut self, clock: &Clock) {
        self.finished.join(clock);
    }

    pub fn finish_lane(&mut self, stamp: Stamp) {
        self.finished.join(&self.lanes[stamp.lane].clock);
    }

    /// Whether everything in `clock` has finished or comes before `later`, the latest work on its lane.
    pub fn all_precede(&self, clock: &Clock, later: Stamp) -> bool {
        (0..self.lanes.len())
            .all(|lane| self.order(Stamp { lane, step: clock.get(lane) }, Some(later)) == Order::Before)
    }

    pub fn has_unfinished_signal(&self) -> bool {
        !self.has_finished(&self.signalled)
    }

    pub fn signal(&mut self, stamp: Stamp) {
        self.signalled.join(&self.lanes[stamp.lane].clock);
    }

    /// All the work so far in the contexts that are `wanted`.
    pub fn everything(&self, wanted: impl Fn(u64) -> bool) -> Clock {
        let mut all = Clock::default();
        for lane in self.lanes.iter().filter(|lane| wanted(lane.context)) {
            all.join(&lane.clock);
        }
        all
    }

    pub fn is_finished(&self, stamp: Stamp) -> bool {
        self.finished.includes(stamp)
    }

    pub fn has_finished(&self, clock: &Clock) -> bool {
        (0..self.lanes.len()).all(|lane| self.is_finished(Stamp { lane, step: clock.get(lane) }))
    }

    /// `later` is the latest work on its lane, or `None` for the host.
    pub fn order(&self, earlier: Stamp, later: Option<Stamp>) -> Order {
        let clock = later.map_or(&self.finished, |later| &self.lanes[later.lane].clock);
        if clock.includes(earlier) || self.is_finished(earlier) {
            Order::Before
        } else if clock.has_unseen_order || self.signalled.includes(earlier) {
            Order::Unknown
        } else {
            Order::None
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Before,
    Unknown,
    None,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn destroyed_streams_give_their_lanes_back_and_busy_ones_are_bounded() {
        for (waits, most) in [(true, 1), (false, MAX_LANES)] {
            let mut lanes = Lanes::default();
            for step in 1..2000 {
                let stamp = lanes.enqueue(&Stream::new(StreamId::Made(1, Step(step)), 1, Flavor::Blocking), Step(step));
                if waits {
                    lanes.finish_lane(stamp);
                }
            }
            assert_eq!(lanes.lanes.len(), most);
        }
    }
}
