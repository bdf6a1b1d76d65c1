//! NVTX's ranges and marks. Each thread has a track for each domain, since two domains' ranges need not nest.

use super::entry::{EntryKind, NoArgs, Track};
use super::run_timeline::RunTimeline;
use crate::event::{ProcessId, Time};
use cutrace_wire::message::{Action, Annotation};
use std::collections::BTreeMap;
use std::ops::Range;

/// Ranges that are open beyond this many, on one track or by id, are left out.
const MAX_OPEN: usize = 1 << 16;

/// A process, a thread's number and a domain.
type Key = (ProcessId, u32, String);

#[derive(Default)]
struct RangeStack {
    track: Option<Track>,
    open: Vec<(Time, String)>,
    left_out: u64,
    /// Viewers need a track's times to differ.
    latest: Time,
}

#[derive(Default)]
pub struct Ranges {
    tracks: BTreeMap<Key, RangeStack>,
    started: BTreeMap<(ProcessId, u64), (Time, String)>,
}

impl RangeStack {
    fn tick(&mut self, time: Time) -> Time {
        self.latest = time.max(self.latest.saturating_add(1));
        self.latest
    }

    fn draw(
        &mut self,
        timeline: &mut RunTimeline<'_, '_>,
        (process, tid, domain): &Key,
        begin: Time,
        end: Option<Time>,
        text: &str,
    ) {
        if timeline.shows_in(*process, begin, end.unwrap_or(begin)) {
            let track = *self.track.get_or_insert_with(|| {
                let thread = timeline.thread_title(*process, *tid);
                timeline
                    .new_track(*process, &format!("{} on {thread}", if domain.is_empty() { "NVTX" } else { domain }))
            });
            timeline.file.add(
                end.map_or(EntryKind::Instant, EntryKind::Slice),
                "nvtx",
                text,
                (track, begin),
                NoArgs {},
            );
            timeline.file.commit();
        }
    }

    fn pop(&mut self, timeline: &mut RunTimeline<'_, '_>, key: &Key, time: Time) {
        if let Some((begin, text)) = self.open.pop() {
            let end = self.tick(time);
            self.draw(timeline, key, begin, Some(end), &text);
        }
    }
}

impl Ranges {
    pub fn follow(&mut self, timeline: &mut RunTimeline<'_, '_>, process: ProcessId, annotation: &Annotation) {
        let Annotation { tid, action, domain, text, .. } = annotation;
        let (key, time) = ((process, *tid, domain.clone()), timeline.shifted(annotation.time));
        let stack = self.tracks.entry(key.clone()).or_default();
        match *action {
            Action::Mark => {
                let time = stack.tick(time);
                stack.draw(timeline, &key, time, None, text);
            }
            Action::Push if stack.open.len() == MAX_OPEN => stack.left_out += 1,
            Action::Push => {
                let time = stack.tick(time);
                stack.open.push((time, text.clone()));
            }
            Action::Pop if stack.left_out > 0 => stack.left_out -= 1,
            Action::Pop => stack.pop(timeline, &key, time),
            Action::Start(id) if self.started.len() < MAX_OPEN => {
                _ = self.started.insert((process, id), (time, text.clone()));
            }
            Action::End(id) => {
                self.started
                    .remove(&(process, id))
                    .into_iter()
                    .for_each(|range| draw_span(timeline, process, range, time));
            }
            Action::Start(_) | Action::NameThread(_) | Action::NameStream(_) => {}
        }
    }

    pub fn end_process(&mut self, timeline: &mut RunTimeline<'_, '_>, process: ProcessId, time: Time) {
        for (key, mut stack) in self.tracks.extract_if(.., |key, _| key.0 == process) {
            for _ in 0..stack.open.len() {
                stack.pop(timeline, &key, time);
            }
        }
        for Range { start, end } in timeline.run.totals.captured.times(process) {
            let (begin, end) = (timeline.shifted(*start), timeline.shifted(*end).min(time));
            draw_span(timeline, process, (begin, "capture range".into()), end);
        }
        for (_, range) in self.started.extract_if(.., |key, _| key.0 == process) {
            draw_span(timeline, process, range, time);
        }
    }
}

fn draw_span(timeline: &mut RunTimeline<'_, '_>, process: ProcessId, (begin, text): (Time, String), end: Time) {
    if timeline.shows_in(process, begin, end) {
        let (track, id) = (timeline.process(process), timeline.file.new_id());
        timeline.file.add(EntryKind::Begin(id), "nvtx", &text, (track, begin), NoArgs {});
        timeline.file.add(EntryKind::End(id), "nvtx", &text, (track, end.max(begin)), NoArgs {});
        timeline.file.commit();
    }
}
