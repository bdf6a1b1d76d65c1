//! When `--values` was paused outside the capture range. Work that it did not scan may have written any tensor.

use crate::event::Time;
use crate::model::site::Seq;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

/// The device is never so many pauses behind the host. A launch from before them counts as outside the range.
const SIDES_KEPT: usize = 16;
const MAX_CAPTURED_CALLS: usize = 1 << 20;

/// The launches of the graphs that hold one captured call.
#[derive(Default)]
struct Replays {
    count: u64,
    /// The first launch after each pause or resumption, with [`Pauses::inside_since`] at that time.
    sides: VecDeque<(u64, Option<Seq>)>,
}

#[derive(Default)]
pub struct Pauses {
    pub is_paused: bool,
    /// When the latest pause ended.
    resumed_seq: Seq,
    resumed_time: Time,
    /// By the time of the captured call.
    replays: FxHashMap<Time, Replays>,
}

impl Pauses {
    pub fn resume(&mut self, seq: Seq, time: Time) {
        (self.is_paused, self.resumed_seq, self.resumed_time) = (false, seq, time);
    }

    /// The point since which all work has been scanned. `None` during a pause.
    pub fn inside_since(&self) -> Option<Seq> {
        (!self.is_paused).then_some(self.resumed_seq)
    }

    /// Whether all work that was queued at `time` or later has been scanned.
    pub fn has_none_after(&self, time: Time) -> bool {
        !self.is_paused && self.resumed_time <= time
    }

    /// A graph has been launched, whose work was captured at these times.
    pub fn note_replay(&mut self, captured: FxHashSet<Time>) {
        let side = self.inside_since();
        for time in captured {
            if self.replays.len() < MAX_CAPTURED_CALLS || self.replays.contains_key(&time) {
                let Replays { count, sides } = self.replays.entry(time).or_default();
                *count += 1;
                if sides.back().is_none_or(|(_, latest)| *latest != side) {
                    sides.push_back((*count, side));
                    sides.drain(..sides.len().saturating_sub(SIDES_KEPT));
                }
            }
        }
    }

    /// What [`Self::inside_since`] was at the nth launch of the work that was captured at this time.
    pub fn inside_since_at_replay(&self, captured: Time, nth: u64) -> Option<Seq> {
        match self.replays.get(&captured).filter(|replays| nth <= replays.count) {
            Some(replays) => replays.sides.iter().rfind(|(first, _)| *first <= nth)?.1,
            // That launch has yet to return.
            None => self.inside_since(),
        }
    }
}
