//! Vector clocks, with one entry for each queue. A queue is what a stream has while it has work.

use crate::model::site::Seq;
use smallvec::SmallVec;

/// Where one piece of work is. Sequence numbers only grow, so a queue can be reused once its work has finished.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    pub queue: usize,
    pub seq: Seq,
}

/// The latest work in each queue that is ordered before some point.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    latest: SmallVec<[Seq; 4]>,
    /// The point also follows a wait for something that the trace cannot see.
    pub has_unseen_order: bool,
}

impl Clock {
    pub fn get(&self, queue: usize) -> Seq {
        self.latest.get(queue).copied().unwrap_or_default()
    }

    pub fn includes(&self, position: Position) -> bool {
        self.get(position.queue) >= position.seq
    }

    pub fn positions(&self) -> impl Iterator<Item = Position> {
        self.latest.iter().enumerate().map(|(queue, &seq)| Position { queue, seq })
    }

    #[inline]
    pub fn advance(&mut self, position: Position) {
        self.grow_to(position.queue + 1);
        self.latest[position.queue] = self.latest[position.queue].max(position.seq);
    }

    pub fn join(&mut self, other: &Self) {
        self.grow_to(other.latest.len());
        for (own, other) in self.latest.iter_mut().zip(&other.latest) {
            *own = (*own).max(*other);
        }
        self.has_unseen_order |= other.has_unseen_order;
    }

    #[inline(always)]
    fn grow_to(&mut self, queues: usize) {
        if self.latest.len() < queues {
            self.latest.resize(queues, Seq::default());
        }
    }
}
