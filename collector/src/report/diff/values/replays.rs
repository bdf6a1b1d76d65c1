//! Says when the program launched the graph in which a step ran.
//!
//! The order of digests cannot say that: those of two graphs come in the device's order, and may come before the launch has
//! returned. So the launches that hold each captured call are counted, as its replays are.

use super::recent::Recent;
use crate::event::{ProcessId, Time};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

/// The device is never so many launches of one graph behind the host.
const LAUNCHES_KEPT: usize = 1 << 14;

/// The launches of the captured calls that were first launched together.
#[derive(Default)]
struct Launches {
    count: u64,
    latest: VecDeque<Time>,
}

#[derive(Default)]
pub struct Replays {
    /// By the time of each captured call.
    launches: Recent<(ProcessId, Time), Rc<RefCell<Launches>>>,
    /// When a thread last entered a call that launches a graph.
    latest_entry: Time,
}

impl Replays {
    pub fn note_entry(&mut self, time: Time) {
        self.latest_entry = time;
    }

    /// The launch at `time` has returned. Its graph holds the calls that were made at the times of `captured`.
    pub fn note_launch(&mut self, process: ProcessId, time: Time, captured: impl Iterator<Item = Time>) {
        let new = Rc::default();
        for call in captured {
            let launches = self.launches.get((process, call)).cloned().unwrap_or_else(|| {
                self.launches.insert((process, call), Rc::clone(&new));
                Rc::clone(&new)
            });
            let Launches { count, latest } = &mut *launches.borrow_mut();
            if latest.back() != Some(&time) {
                *count += 1;
                latest.push_back(time);
                latest.drain(..latest.len().saturating_sub(LAUNCHES_KEPT));
            }
        }
    }

    /// The time of the nth launch, counted from 1, that held the call made at `captured`.
    pub fn launch_of(&mut self, process: ProcessId, captured: Time, nth: u64) -> Time {
        let returned = self.launches.get((process, captured)).and_then(|launches| {
            let Launches { count, latest } = &*launches.borrow();
            latest.iter().nth_back(count.checked_sub(nth)? as usize).copied()
        });
        returned.unwrap_or(self.latest_entry)
    }
}
