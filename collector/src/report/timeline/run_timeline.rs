//! One trace's part of a timeline: its tracks, its window, and its place on the common clock.

use super::entry::{EntryKind, NoArgs, Track};
use super::file::TimelineFile;
use crate::analysis::Results;
use crate::event::{ProcessId, StackId, ThreadId, Time};
use crate::report::stacks::{Operators, Stack};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::rc::Rc;

/// Viewers tell tracks apart by the numbers of processes and threads, and those of two hosts may be the same.
pub struct TrackIds {
    taken: FxHashSet<u32>,
    highest: u32,
}

impl TrackIds {
    pub fn above(system_ids: impl Iterator<Item = u32>) -> Self {
        Self { taken: FxHashSet::default(), highest: system_ids.max().unwrap_or(0) }
    }

    fn take(&mut self, wanted: Option<u32>) -> u32 {
        wanted.filter(|wanted| *wanted <= self.highest && self.taken.insert(*wanted)).unwrap_or_else(|| {
            self.highest = self.highest.wrapping_add(1);
            self.taken.insert(self.highest);
            self.highest
        })
    }
}

pub struct RunTimeline<'a, 'b> {
    pub file: &'a mut TimelineFile<'b>,
    /// From an earlier pass, since symbols and names come later in a trace than the calls that need them.
    pub run: &'a Results,
    /// The part of `asked` from the first capture range to the last. Like every time that is drawn, it is on the common clock.
    pub window: Range<Time>,
    /// From `--from` to `--to`.
    pub asked: Range<Time>,
    /// Only the capture range is drawn.
    is_ranged: bool,
    /// How much later than the earliest trace this one began.
    offset: Time,
    ids: &'a mut TrackIds,
    own_ids: FxHashMap<u32, u32>,
    processes: FxHashMap<ProcessId, Track>,
    threads: FxHashMap<(ProcessId, u32), Track>,
    places: FxHashMap<Option<StackId>, Rc<str>>,
    operators: Operators,
}

impl<'a, 'b> RunTimeline<'a, 'b> {
    pub fn new(
        file: &'a mut TimelineFile<'b>,
        ids: &'a mut TrackIds,
        run: &'a Results,
        offset: Time,
        asked: Range<Time>,
    ) -> Self {
        let captured = || run.totals.captured.all_times();
        // What `--keep` has left may lie wholly inside a range, and then does not say so.
        let is_ranged =
            run.catalog.session.capture_range().is_some() && (run.kept.is_none() || captured().next().is_some());
        let mut window = asked.clone();
        if is_ranged {
            let [first, last] = [captured().map(|it| it.start).min(), captured().map(|it| it.end).max()]
                .map(|time| time.unwrap_or(Time::MAX).saturating_add(offset));
            window = asked.start.max(first)..asked.end.min(last);
        }
        Self {
            file,
            run,
            window,
            asked,
            is_ranged,
            offset,
            ids,
            own_ids: FxHashMap::default(),
            processes: FxHashMap::default(),
            threads: FxHashMap::default(),
            places: FxHashMap::default(),
            operators: Operators::default(),
        }
    }

    pub fn shifted(&self, time: Time) -> Time {
        time.saturating_add(self.offset)
    }

    pub fn shows(&self, begin: Time, end: Time) -> bool {
        begin <= self.window.end && end >= self.window.start
    }

    /// Like [`Self::shows`], but it also leaves out what lies between the process's capture ranges.
    pub fn shows_in(&self, process: ProcessId, begin: Time, end: Time) -> bool {
        let [own_begin, own_end] = [begin, end].map(|time| time.saturating_sub(self.offset));
        self.shows(begin, end) && (!self.is_ranged || self.run.totals.captured.touches(process, own_begin, own_end))
    }

    fn number(&mut self, system_id: u32) -> u32 {
        *self.own_ids.entry(system_id).or_insert_with(|| self.ids.take(Some(system_id)))
    }

    fn name(&mut self, kind: EntryKind, track: Track, name: &str) -> Track {
        self.file.add(kind, "", name, (track, 0), NoArgs {});
        self.file.commit();
        track
    }

    pub fn process(&mut self, id: ProcessId) -> Track {
        self.processes.get(&id).copied().unwrap_or_else(|| {
            let catalog = &self.run.catalog;
            let (pid, program) = catalog
                .process(id)
                .map_or((0, ""), |process| (process.pid, crate::text::file_name(&process.executable)));
            let name =
                catalog.rank(id).map_or(program.into(), |rank| format!("rank {rank}: {program} on {}", catalog.host));
            let pid = self.number(pid);
            let track = self.name(EntryKind::Process(catalog.rank(id).unwrap_or(0)), Track { pid, tid: pid }, &name);
            *self.processes.entry(id).or_insert(track)
        })
    }

    pub fn thread(&mut self, id: ThreadId) -> Track {
        let Some(thread) = self.run.catalog.thread(id) else { return Track::default() };
        self.threads.get(&(thread.process, thread.tid)).copied().unwrap_or_else(|| {
            let track = Track { tid: self.number(thread.tid), ..self.process(thread.process) };
            self.name(
                EntryKind::Thread,
                track,
                self.run.catalog.thread_name(thread.process, thread.tid).unwrap_or("thread"),
            );
            *self.threads.entry((thread.process, thread.tid)).or_insert(track)
        })
    }

    /// A track that is no thread's.
    pub fn new_track(&mut self, process: ProcessId, name: &str) -> Track {
        let track = Track { tid: self.ids.take(None), ..self.process(process) };
        self.name(EntryKind::Thread, track, name)
    }

    pub fn operator(&mut self, stack: Option<StackId>) -> Option<Rc<str>> {
        self.operators.of(&self.run.catalog, stack)
    }

    /// What a thread is called in the names of the tracks that belong to it.
    pub fn thread_title(&self, process: ProcessId, tid: u32) -> String {
        self.run.catalog.thread_name(process, tid).map_or(format!("thread {tid}"), Into::into)
    }

    /// The line that a stack leads with.
    pub fn place(&mut self, stack: Option<StackId>) -> Rc<str> {
        let place = || Stack::of(&self.run.catalog, stack).lead().map(ToString::to_string).unwrap_or_default().into();
        self.places.entry(stack).or_insert_with(place).clone()
    }
}
