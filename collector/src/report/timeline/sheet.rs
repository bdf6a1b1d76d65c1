//! One trace's part of a timeline: its lanes, its window, and its place on the common clock.

use super::canvas::{Canvas, Lane, NoArgs, Shape};
use crate::analysis::Results;
use crate::event::{ProcessId, StackId, ThreadId, Time};
use crate::report::frames::Stack;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::rc::Rc;

/// Viewers tell lanes apart by the numbers of processes and threads, and those of two hosts may be the same.
pub struct Numbers {
    taken: FxHashSet<u32>,
    highest: u32,
}

impl Numbers {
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

pub struct Sheet<'a, 'b> {
    pub canvas: &'a mut Canvas<'b>,
    /// From an earlier pass, since symbols and names come later in a trace than the calls that need them.
    pub run: &'a Results,
    /// Like every time that is drawn, on the common clock.
    pub window: Range<Time>,
    /// How much later than the earliest trace this one began.
    offset: Time,
    numbers: &'a mut Numbers,
    own_numbers: FxHashMap<u32, u32>,
    processes: FxHashMap<ProcessId, Lane>,
    threads: FxHashMap<(ProcessId, u32), Lane>,
    places: FxHashMap<Option<StackId>, Rc<str>>,
}

impl<'a, 'b> Sheet<'a, 'b> {
    pub fn new(
        canvas: &'a mut Canvas<'b>,
        numbers: &'a mut Numbers,
        run: &'a Results,
        offset: Time,
        window: Range<Time>,
    ) -> Self {
        Self {
            canvas,
            run,
            window,
            offset,
            numbers,
            own_numbers: FxHashMap::default(),
            processes: FxHashMap::default(),
            threads: FxHashMap::default(),
            places: FxHashMap::default(),
        }
    }

    pub fn shifted(&self, time: Time) -> Time {
        time.saturating_add(self.offset)
    }

    pub fn shows(&self, begin: Time, end: Time) -> bool {
        begin <= self.window.end && end >= self.window.start
    }

    fn number(&mut self, system_id: u32) -> u32 {
        *self.own_numbers.entry(system_id).or_insert_with(|| self.numbers.take(Some(system_id)))
    }

    fn name(&mut self, shape: Shape, lane: Lane, name: &str) -> Lane {
        self.canvas.add(shape, "", name, (lane, 0), NoArgs {});
        self.canvas.commit(0);
        lane
    }

    pub fn process(&mut self, id: ProcessId) -> Lane {
        self.processes.get(&id).copied().unwrap_or_else(|| {
            let catalog = &self.run.catalog;
            let (pid, program) = catalog
                .process(id)
                .map_or((0, ""), |process| (process.pid, crate::text::file_name(&process.executable)));
            let name =
                catalog.rank(id).map_or(program.into(), |rank| format!("rank {rank}: {program} on {}", catalog.host));
            let pid = self.number(pid);
            let lane = self.name(Shape::Process(catalog.rank(id).unwrap_or(0)), Lane { pid, tid: pid }, &name);
            *self.processes.entry(id).or_insert(lane)
        })
    }

    pub fn thread(&mut self, id: ThreadId) -> Lane {
        let Some(thread) = self.run.catalog.thread(id) else { return Lane::default() };
        self.threads.get(&(thread.process, thread.tid)).copied().unwrap_or_else(|| {
            let lane = Lane { tid: self.number(thread.tid), ..self.process(thread.process) };
            self.name(
                Shape::Thread,
                lane,
                self.run.catalog.thread_name(thread.process, thread.tid).unwrap_or("thread"),
            );
            *self.threads.entry((thread.process, thread.tid)).or_insert(lane)
        })
    }

    /// A lane that is no thread's.
    pub fn new_lane(&mut self, process: ProcessId, name: &str) -> Lane {
        let lane = Lane { tid: self.numbers.take(None), ..self.process(process) };
        self.name(Shape::Thread, lane, name)
    }

    /// The line that a stack leads with.
    pub fn place(&mut self, stack: Option<StackId>) -> Rc<str> {
        let place = || Stack::of(&self.run.catalog, stack).lead().map(ToString::to_string).unwrap_or_default().into();
        self.places.entry(stack).or_insert_with(place).clone()
    }
}
