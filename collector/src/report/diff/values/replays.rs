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

/// One run of a captured call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Replay {
    pub process: ProcessId,
    /// When the program made the call.
    pub captured: Time,
    /// Which of the launches that held the call ran it, counted from 1.
    pub nth: u64,
}

#[derive(Default)]
pub struct Replays {
    /// By the time of each captured call.
    launches: Recent<(ProcessId, Time), Rc<RefCell<Launches>>>,
}

impl Replays {
    /// The launch at `time` has returned. Its graph holds the calls that were made at the times of `calls`.
    pub fn note_launch(&mut self, process: ProcessId, time: Time, calls: impl Iterator<Item = Time>) -> Vec<Replay> {
        let (new, mut replays) = (Rc::default(), Vec::new());
        for captured in calls {
            let launches = self.launches.get((process, captured)).cloned().unwrap_or_else(|| {
                self.launches.insert((process, captured), Rc::clone(&new));
                Rc::clone(&new)
            });
            let Launches { count, latest } = &mut *launches.borrow_mut();
            if latest.back() != Some(&time) {
                *count += 1;
                latest.push_back(time);
                latest.drain(..latest.len().saturating_sub(LAUNCHES_KEPT));
            }
            replays.push(Replay { process, captured, nth: *count });
        }
        replays
    }

    /// The time of its launch, if that has returned.
    pub fn launch_of(&mut self, Replay { process, captured, nth }: Replay) -> Option<Time> {
        let Launches { count, latest } = &*self.launches.get((process, captured))?.borrow();
        latest.iter().nth_back(count.checked_sub(nth)? as usize).copied()
    }
}
