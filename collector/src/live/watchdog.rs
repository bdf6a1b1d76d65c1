//! `--hang-timeout`: decides when a process has waited too long. The model then says what for.

use crate::event::batch::Probe;
use crate::event::{Event, ProcessId, Time};
use crate::model::Model;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Probes come more often than this. What a gap has beyond it is time in which the collector was stopped or frozen, and
/// probably the job with it.
const LONGEST_GAP: Time = 250_000_000;

pub struct Watchdog {
    timeout: Time,
    last_check: Time,
    progress: FxHashMap<ProcessId, Progress>,
}

struct Progress {
    /// How many progress marks the process has reached, and since when.
    reached: u32,
    since: Time,
    /// The times in which the process may not have been able to run, oldest first.
    pauses: Vec<Range<Time>>,
}

impl Progress {
    fn add_pause(&mut self, pause: Range<Time>) {
        match self.pauses.last_mut() {
            _ if pause.is_empty() => {}
            Some(last) if last.end >= pause.start => last.end = pause.end,
            _ => self.pauses.push(pause),
        }
    }

    /// How much of `wait` the process has spent running and without progress.
    fn counted(&self, wait: &Range<Time>) -> Time {
        let start = wait.start.max(self.since);
        let paused = self.pauses.iter().map(|pause| pause.end.min(wait.end).saturating_sub(pause.start.max(start)));
        wait.end.saturating_sub(start).saturating_sub(paused.sum())
    }
}

impl Watchdog {
    pub fn new(timeout: Time) -> Self {
        Self { timeout, last_check: 0, progress: FxHashMap::default() }
    }

    /// The stalls that have begun. `model` must have had every event up to `now`.
    pub fn check(&mut self, now: Time, probes: &[Probe], model: &Model) -> Vec<Event> {
        let (mut before, last_check) =
            (std::mem::take(&mut self.progress), std::mem::replace(&mut self.last_check, now));
        let stalls = probes.iter().filter_map(|probe| {
            let unchanged = before.remove(&probe.process).filter(|progress| progress.reached == probe.reached);
            let progress = unchanged.unwrap_or(Progress { reached: probe.reached, since: now, pauses: Vec::new() });
            let progress = self.progress.entry(probe.process).or_insert(progress);
            let waits = model.waits(probe.process, now);
            let is_stopped = crate::os::processes::is_stopped(model.catalog.process(probe.process)?.pid);
            progress.add_pause(if is_stopped { last_check..now } else { last_check + LONGEST_GAP..now });
            progress.pauses.retain(|pause| waits.iter().any(|(_, wait)| wait.start < pause.end));
            let waits = waits.iter().map(|(site, wait)| (site, progress.counted(wait), wait.start));
            let (site, waited, _) =
                waits.filter(|(_, waited, _)| *waited >= self.timeout).min_by_key(|(.., start)| *start)?;
            Some(Event::Stalled {
                process: probe.process,
                call_time: site.time,
                waited,
                unreached: probe.unreached.clone(),
            })
        });
        stalls.collect()
    }
}
