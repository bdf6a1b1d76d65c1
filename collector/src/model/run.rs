//! The model of a whole run. It gives each event to its process, and tells an observer what has changed.

use super::change::Change;
use super::nvtx_ranges::NvtxRanges;
use super::observer::{Observer, ProcessView};
use super::process::Process;
use super::rundown;
use super::site::{CallSite, Seq};
use super::threads::Threads;
use super::update::Update;
use crate::event::rundown::State;
use crate::event::{self, Catalog, Ending, Enter, Event, Exit, PoolEvent, ProcessId, Time};
use cutrace_wire::checks::CheckId;
use cutrace_wire::message::Message;
use rustc_hash::FxHashMap;
use std::ops::Range;

#[derive(Default)]
pub struct Model {
    pub catalog: Catalog,
    pub ranges: NvtxRanges,
    /// The processes by id. Those that have ended are `None`.
    processes: Vec<Option<Box<Process>>>,
    /// The call that initialized the driver in each process that has ended. A fork of that process may yet call CUDA.
    initializers: FxHashMap<ProcessId, CallSite>,
    /// The parent of each fork that has inherited the driver, until the fork's first call.
    new_forks: FxHashMap<ProcessId, ProcessId>,
    /// The trace begins with a rundown, and no other has followed yet.
    is_restoring: bool,
    threads: Threads,
    seq: Seq,
    changes: Vec<Change>,
}

impl Model {
    pub fn apply(&mut self, time: Time, event: &Event, observer: &mut impl Observer) {
        self.seq.0 += 1;
        match event {
            Event::Enter(_) | Event::Exit(_) | Event::Pool(_) => {}
            Event::RundownBegins => self.is_restoring = self.processes.is_empty(),
            Event::State(..) if !self.is_restoring => return,
            Event::State(id, state) if let State::Ended(ending) = **state => {
                return self.apply(time, &Event::ProcessEnd(*id, ending), observer);
            }
            Event::Message(_, Message::TestPhase(phase)) if let Some(runner) = self.process_of(event) => {
                self.catalog.tests.begin(runner, time, phase);
            }
            _ => self.catalog.learn(event),
        }
        if let Event::Process(process) = event {
            return self.start_process(process);
        }
        let Some(id) = self.process_of(event) else { return };
        if !self.new_forks.is_empty() && matches!(event, Event::Enter(_) | Event::ProcessEnd(..)) {
            self.inherit_initializer(id);
        }
        let Some(Some(process)) = self.processes.get_mut(id.0 as usize) else { return };
        let Self { catalog, ranges, threads, changes, .. } = self;
        Update { id, process, catalog, ranges, threads, changes, time, seq: self.seq }.apply(event);
        for change in &self.changes {
            observer.observe(time, change, ProcessView { id, process, catalog });
        }
        while let Some(change) = self.changes.pop() {
            if let Change::Finished(tree) = change {
                self.threads.recycle(tree);
            }
        }
        if let Event::ProcessEnd(..) = event {
            self.initializers.extend(process.initialized.map(|site| (id, site)));
            self.processes[id.0 as usize] = None;
        } else if process.objects.needs_sweep() {
            process.objects.sweep(process.device.objects_in_use().chain(self.threads.objects(id)));
        }
        if self.ranges.needs_sweep() {
            self.sweep_ranges(observer);
        }
    }

    pub fn is_restoring(&self) -> bool {
        self.is_restoring
    }

    /// The state of the processes that are running, with what matters most first.
    pub fn rundown(&self) -> impl Iterator<Item = (ProcessId, State)> {
        let processes = || (0..).map(ProcessId).zip(&self.processes).filter_map(|(id, it)| Some((id, it.as_deref()?)));
        let essentials = processes().flat_map(|(id, process)| {
            let calls = self.threads.in_progress(id).flat_map(|tree| rundown::calls_in_progress(tree, &self.ranges));
            rundown::contexts_and_communicators(process, &self.ranges).chain(calls).map(move |state| (id, state))
        });
        essentials
            .chain(processes().flat_map(|(id, it)| rundown::objects(it, &self.ranges).map(move |state| (id, state))))
    }

    /// `None` once the process has ended.
    pub fn view(&self, id: ProcessId) -> Option<ProcessView<'_>> {
        Some(ProcessView { id, process: self.processes.get(id.0 as usize)?.as_deref()?, catalog: &self.catalog })
    }

    pub fn calls_in_progress(&self, id: ProcessId) -> impl Iterator<Item = CallSite> {
        self.threads.in_progress(id).map(|tree| tree.site)
    }

    /// The calls in progress and the fruitless queries of a process, each with the time that it has taken. There are none
    /// during a stall, nor after a loss, which may have taken a call's exit.
    pub fn waits(&self, id: ProcessId, now: Time) -> Vec<(CallSite, Range<Time>)> {
        let process = self.view(id).map(|view| view.process);
        let Some(process) = process.filter(|it| !it.history_lost && !it.device.stalls.is_stalled()) else {
            return Vec::new();
        };
        let polls = process.device.stalls.polls().map(|(latest, since)| (latest, since..latest.time));
        self.calls_in_progress(id).map(|site| (site, site.time..now)).chain(polls).collect()
    }

    fn sweep_ranges(&mut self, observer: &impl Observer) {
        let objects = self.processes.iter().flatten().flat_map(|process| process.objects.held());
        let sites = objects.map(|object| object.created_by).chain(observer.kept_sites());
        self.ranges.sweep(sites.map(|site| site.range));
    }

    /// Ends the processes that a trace which was cut short leaves running.
    pub fn finish(&mut self, time: Time, observer: &mut impl Observer) {
        for id in 0..self.processes.len() {
            self.apply(time, &Event::ProcessEnd(ProcessId(id as u32), Ending::Untraced), observer);
        }
    }

    #[inline(always)]
    fn process_of(&self, event: &Event) -> Option<ProcessId> {
        match event {
            Event::Enter(Enter { thread, .. })
            | Event::Exit(Exit { thread, .. })
            | Event::Pool(PoolEvent { thread, .. })
            | Event::EarlyAccess { thread, .. }
            | Event::ArrayScan { thread, .. }
            | Event::ThreadEnd(thread)
            | Event::Message(thread, _) => self.catalog.thread(*thread).map(|thread| thread.process),
            Event::Loss(process, _)
            | Event::ProcessEnd(process, _)
            | Event::Variable(process, _)
            | Event::Unreached(process, _)
            | Event::Stalled { process, .. }
            | Event::FailedAssertions(process, _)
            | Event::DumpRequested(process)
            | Event::State(process, _)
            | Event::CoreDump(process, _)
            | Event::FileGone(process, _) => Some(*process),
            _ => None,
        }
    }

    fn start_process(&mut self, process: &event::Process) {
        let id = ProcessId(self.processes.len() as u32);
        self.new_forks.extend(process.forked_from.filter(|_| process.inherited_driver).map(|parent| (id, parent)));
        let verifies = self.catalog.session.has(CheckId::Verify);
        self.processes.push(Some(Box::new(Process::new(process.inherited_driver, verifies))));
    }

    /// A process is announced as soon as it connects, which may be before its parent's earlier calls have been read. Its own
    /// first call comes after those.
    #[cold]
    fn inherit_initializer(&mut self, id: ProcessId) -> Option<()> {
        let parent = self.new_forks.remove(&id)?;
        let running = self.view(parent).and_then(|view| view.process.initialized);
        let initialized = running.or(self.initializers.get(&parent).copied());
        self.processes.get_mut(id.0 as usize)?.as_mut()?.initialized = initialized;
        Some(())
    }
}
