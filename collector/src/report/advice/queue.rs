//! Holds a process's steps until CUPTI has told when they ran.

use super::steps::{OnGpu, Step};
use crate::event::Catalog;
use cutrace_wire::checks::CheckId;
use cutrace_wire::message::Timed;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// CUPTI hands over about 5,000 times at once. A step whose times come later than this counts as having none.
const HELD_STEPS: usize = 1 << 17;

pub struct Queue {
    capacity: usize,
    steps: VecDeque<Step>,
    /// How many steps have left the queue.
    passed: usize,
    /// The number of each step among all so far, by CUPTI's number for its call.
    positions: FxHashMap<u32, usize>,
}

impl Queue {
    pub fn new(catalog: &Catalog) -> Self {
        let capacity = if catalog.session.has(CheckId::Gpu) { HELD_STEPS } else { 0 };
        Self { capacity, steps: VecDeque::new(), passed: 0, positions: FxHashMap::default() }
    }

    /// Returns the step that has to make room.
    pub fn push(&mut self, step: Step) -> Option<Step> {
        if self.capacity == 0 {
            return Some(step);
        }
        let oldest = if self.steps.len() == self.capacity { self.steps.pop_front() } else { None };
        if let Some(oldest) = &oldest {
            self.passed += 1;
            if let Some(number) = oldest.correlation {
                self.positions.remove(&number);
            }
        }
        self.positions.extend(step.correlation.map(|number| (number, self.passed + self.steps.len())));
        self.steps.push_back(step);
        oldest
    }

    pub fn add_times(&mut self, Timed { correlation, device, time, .. }: &Timed) {
        let Some(position) = self.positions.get(correlation) else { return };
        let known = self.steps[position - self.passed].on_gpu.get_or_insert(OnGpu {
            device: *device,
            time: time.clone(),
            busy: 0,
        });
        known.time = known.time.start.min(time.start)..known.time.end.max(time.end);
        known.busy = known.busy.saturating_add(time.end.saturating_sub(time.start));
    }

    pub fn into_steps(self) -> impl Iterator<Item = Step> {
        self.steps.into_iter()
    }
}
