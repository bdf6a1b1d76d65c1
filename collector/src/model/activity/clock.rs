//! Vector clocks over lanes.

use crate::model::Step;
use smallvec::SmallVec;

/// One piece of work. Steps only grow, so a lane's number can be reused once its work has finished.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub lane: usize,
    pub step: Step,
}

/// The latest work on each lane that is ordered before some point.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    steps: SmallVec<[Step; 4]>,
    /// The point also follows a wait for something that the trace cannot see.
    pub has_unseen_order: bool,
}

impl Clock {
    pub fn get(&self, lane: usize) -> Step {
        self.steps.get(lane).copied().unwrap_or_default()
    }

    pub fn includes(&self, stamp: Stamp) -> bool {
        self.get(stamp.lane) >= stamp.step
    }

    pub fn advance(&mut self, stamp: Stamp) {
        if self.steps.len() <= stamp.lane {
            self.steps.resize(stamp.lane + 1, Step::default());
        }
        self.steps[stamp.lane] = self.steps[stamp.lane].max(stamp.step);
    }

    pub fn join(&mut self, other: &Self) {
        for (lane, &step) in other.steps.iter().enumerate().rev() {
            self.advance(Stamp { lane, step });
        }
        self.has_unseen_order |= other.has_unseen_order;
    }
}
