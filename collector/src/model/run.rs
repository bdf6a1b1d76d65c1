//! The model of a whole run. It gives each event to its process, and tells an observer what has changed.

use super::actions::{HOST_ACCESS, pool_action};
use super::calls::{CallEnv, Outcome};
use super::change::Change;
use super::driver_calls::Device;
use super::nvtx_ranges::NvtxRanges;
use super::observations::DeviceReport;
use super::observer::{Observer, ProcessView};
use super::order::StreamId;
use super::process::Process;
use super::rundown;
use super::site::{CallSite, Seq};
use super::stalls::StallInputs;
use super::threads::Threads;
use crate::event::rundown::State;
use crate::event::{
    self, Catalog, CoreDump, Ending, Enter, Event, Exit, PoolEvent, ProcessId, StackId, ThreadId, Time,
};
use cutrace_wire::api::{Api, Effect, Field, Kind, Layer};
use cutrace_wire::checks::CheckId;
use cutrace_wire::message::{Action, Message};
use cutrace_wire::status::Status;
use rustc_hash::FxHashMap;
use std::ops::Range;

#[derive(Default)]
pub struct Model {
    pub catalog: Catalog,
    pub ranges: NvtxRanges,
    /// By id. Those that have ended are `None`.
    processes: Vec<Option<Box<Process>>>,
    /// Who initialized the driver in each process that has ended. A fork of it may yet call CUDA.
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

    /// `None` once it has ended.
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

/// Applies one event to the process that it belongs to.
struct Update<'a> {
    id: ProcessId,
    process: &'a mut Process,
    catalog: &'a Catalog,
    ranges: &'a mut NvtxRanges,
    threads: &'a mut Threads,
    changes: &'a mut Vec<Change>,
    time: Time,
    seq: Seq,
}

impl Update<'_> {
    #[inline(always)]
    fn apply(&mut self, event: &Event) {
        let device = &mut self.process.device;
        match event {
            Event::Enter(_) | Event::Exit(_) | Event::ThreadEnd(_) if self.process.is_being_dumped => {}
            Event::Enter(enter) => self.enter(enter),
            Event::Exit(exit) => self.exit(exit),
            Event::Message(thread, Message::CallLeft) => self.close(*thread, self.time, Outcome::Unknown),
            Event::Message(thread, message) => self.message(*thread, message),
            Event::Pool(PoolEvent { thread, stack, change }) => {
                let site = self.site(pool_action(change), *thread, *stack);
                self.process.follow_pool(*change, site, self.seq, self.changes);
            }
            Event::EarlyAccess { thread, stack, copy } => {
                let site = self.site(&HOST_ACCESS, *thread, *stack);
                self.process.device.verify(&self.process.objects, |verifier, _| verifier.touched_early(*copy, site));
            }
            Event::ArrayScan { thread, stack, kernel, scan } if !self.process.history_lost => {
                let Some(open) = self.threads.get(*thread) else { return };
                let (site, objects) = (CallSite { stack: *stack, ..open.tree.site }, &self.process.objects);
                device.values.queue_arrays(scan, (site, self.seq), *kernel, objects, self.catalog);
            }
            Event::ThreadEnd(thread) => {
                device.order.end_thread(*thread);
                self.ranges.end_thread(self.id, self.catalog.pid_and_tid(*thread).1);
                self.close(*thread, self.time, Outcome::Unknown);
            }
            Event::Variable(_, variable) => device.variables.add(variable),
            Event::FileGone(_, file) => device.variables.remove_file(*file),
            Event::Unreached(_, marks) => device.in_flight.finish_marks_other_than(marks, &mut device.order),
            Event::Stalled { call_time, waited, unreached, .. } => {
                let (objects, calls) = (&self.process.objects, Vec::from_iter(self.threads.in_progress(self.id)));
                let (order, in_flight, communicators) = (&device.order, &device.in_flight, &device.communicators);
                let inputs = StallInputs { objects, order, in_flight, communicators, catalog: self.catalog, unreached };
                let stall = device.stalls.begin(*call_time, *waited, &calls, inputs);
                device.reports.extend(stall.map(Box::new).map(DeviceReport::Stalled));
            }
            Event::State(_, state) => self.restore(state),
            Event::DumpRequested(_) => self.process.is_being_dumped = true,
            Event::CoreDump(_, dump) if self.process.is_being_dumped => {
                device.reports.push(DeviceReport::Dumped(dump.clone()));
            }
            Event::CoreDump(_, dump) => {
                let site = self.threads.in_progress(self.id).next().map(|tree| tree.site);
                self.fault(site, None, Some(dump));
            }
            Event::FailedAssertions(_, count) => {
                device.assertions.set_failures(*count);
                self.revise_fault();
            }
            Event::Loss(..) => {
                self.ranges.close_all(self.id);
                self.process.lose_history(self.changes);
            }
            Event::ProcessEnd(_, ending) => {
                for thread in self.threads.in_progress(self.id).map(|tree| tree.site.thread).collect::<Vec<_>>() {
                    self.close(thread, self.time, Outcome::Interrupted(*ending));
                }
                // The process may have ended before any call could return the error.
                if !self.process.device.assertions.distinct().is_empty() {
                    self.fault(None, None, None);
                }
                self.ranges.end_process(self.id);
                self.changes.push(Change::Ended(*ending));
            }
            _ => {}
        }
        let Device { values, reports, .. } = &mut self.process.device;
        if !values.finished.is_empty() || !values.bad_values.is_empty() {
            self.changes
                .extend(values.finished.drain(..).map(|(step, is_origin)| Change::Digested { step, is_origin }));
            reports.extend(values.bad_values.drain(..).map(Box::new).map(DeviceReport::BadValue));
        }
        if !reports.is_empty() {
            self.changes.extend(reports.drain(..).map(Box::new).map(Change::Reported));
        }
    }

    /// Where `thread` is now.
    fn site(&self, api: &'static Api, thread: ThreadId, stack: Option<StackId>) -> CallSite {
        let range = self.catalog.thread(thread).and_then(|thread| self.ranges.current(self.id, thread.tid));
        CallSite { api, stack, thread, time: self.time, range }
    }

    fn enter(&mut self, enter: &Enter) {
        let Some(api) = enter.api.get() else { return };
        if self.threads.get(enter.thread).is_some_and(|open| open.tree.root().depth >= enter.depth) {
            self.close(enter.thread, self.time.saturating_sub(1), Outcome::Unknown);
        }
        let site = self.site(api, enter.thread, enter.stack);
        let (call, site) = self.threads.enter(self.id, site, enter, self.seq);
        self.process.enter(call, &CallEnv { catalog: self.catalog, site, seq: self.seq, operands: &[] }, self.changes);
        self.announce_observations(enter.thread);
    }

    /// A call in progress has had the effects of its entry already.
    fn restore(&mut self, state: &State) {
        let State::Call { site, depth, context, inputs } = state else {
            return rundown::restore(self.process, state, self.seq, self.ranges, self.changes);
        };
        let site = rundown::restore_site(site, self.ranges);
        let Some(api) = site.api.id.get() else { return };
        let value = |field: &Field| inputs.iter().find(|input| input.name == field.name).map_or(0, |input| input.value);
        let (thread, inputs) = (site.thread, api.fields[..api.inputs].iter().map(value).collect());
        if self.catalog.thread(thread).is_some_and(|thread| thread.process == self.id) {
            let enter = Enter { thread, api: api.id, depth: *depth, stack: site.stack, context: *context, inputs };
            self.threads.enter(self.id, site, &enter, self.seq);
        }
    }

    fn exit(&mut self, exit: &Exit) {
        let Some(open) = self.threads.get(exit.thread) else { return };
        let site = open.tree.site;
        open.exit(exit, self.time, |outermost, call, inner| {
            let operands = outermost.map_or(&[][..], |outermost| &outermost.operands);
            let env = CallEnv { catalog: self.catalog, site, seq: self.seq, operands };
            self.process.exit(call, inner, &env, self.changes);
            let values = &mut self.process.device.values;
            if values.is_launching() && call.api.effect == Effect::Launch {
                values.end_launch(exit.thread, Some(call), self.catalog);
            }
            if call.api.effect == Effect::LaunchGraph {
                self.process.device.note_replay(call, self.catalog);
            }
        });
        let has_returned = open.has_returned();
        self.announce_observations(exit.thread);
        if has_returned {
            self.close(exit.thread, self.time, Outcome::Unknown);
        }
    }

    fn announce_observations(&mut self, thread: ThreadId) {
        let observations = &mut self.process.device.observations;
        if !observations.is_empty() {
            self.changes.push(Change::Observed(thread, observations.take()));
        }
    }

    /// Finishes a thread's call, with or without the exits in it.
    fn close(&mut self, thread: ThreadId, time: Time, outcome: Outcome) {
        let Some(tree) = self.threads.close(thread, time, outcome) else { return };
        let (site, error) = (tree.site, tree.fault());
        if self.process.device.values.is_launching() {
            self.process.device.values.end_launch(thread, None, self.catalog);
        }
        if self.process.device.stalls.finish_call(&tree) {
            self.process.device.reports.push(DeviceReport::Resumed);
        }
        self.changes.push(Change::Finished(tree));
        if error.is_some() {
            self.fault(Some(site), error, None);
        }
    }

    fn fault(&mut self, site: Option<CallSite>, error: Option<(Layer, Status)>, dump: Option<&CoreDump>) {
        if let Some(fault) = self.process.device.fault(site, error, dump, self.catalog) {
            self.changes.push(Change::Reported(Box::new(DeviceReport::Fault(Box::new(fault)))));
        }
    }

    /// The driver's text about an assertion, and the last digests, can come after the call that returned the error.
    fn revise_fault(&mut self) {
        let device = &mut self.process.device;
        device.reports.extend(device.revised_fault(self.catalog).map(Box::new).map(DeviceReport::Fault));
    }

    fn message(&mut self, thread: ThreadId, message: &Message) {
        let (open, process) = (self.threads.get(thread), &mut *self.process);
        match message {
            Message::Call(info) => {
                if let Some(call) = open.and_then(|open| open.innermost()) {
                    call.info.push(*info);
                }
            }
            Message::Checking(number) if let Some(open) = &open => {
                process.device.checked_launches.begin(*number, open.tree.site, self.seq);
            }
            // The objects that it would be compared with are out of date.
            Message::BadAccess(_) | Message::Scanning(_) | Message::Digested(..) if process.history_lost => {}
            Message::Scanning(scan) if let Some(open) = &open => {
                process.device.values.queue(scan, open.tree.site, self.seq, &process.objects);
            }
            Message::Digested(number, digests) => {
                process.device.values.digested(*number, digests);
                self.revise_fault();
            }
            Message::CaptureRange(changes) => self.changes.push(Change::CaptureRange(*changes)),
            Message::ChecksPaused => {
                process.device.checked_launches.has_unchecked = true;
                process.device.values.pause();
            }
            Message::ChecksResumed => process.device.values.pauses.resume(self.seq, self.time),
            Message::Timed(timed) => self.changes.push(Change::Timed(Box::new(timed.clone()))),
            Message::CommunicatorReady(handle) => process.device.communicators.in_progress.finish(*handle),
            &Message::SplitFinished { slot, handle, rank, size } => {
                process.device.communicators.finish_split((slot, handle), rank, size, self.changes);
            }
            Message::LibraryHandleDestroyed(handle) => process.libraries.destroy_handle(*handle),
            Message::DeviceAssertion(assertion) => {
                process.device.assertions.add(assertion);
                self.revise_fault();
            }
            Message::Annotation(annotation) => {
                self.ranges.follow(self.id, annotation, process.initialized.is_none());
                let named = match annotation.action {
                    Action::NameStream(handle) => process.objects.handle(Kind::Stream, handle, 0),
                    _ => None,
                };
                let stream = named.map(|stream| StreamId::Made(stream.address, stream.created_seq));
                self.changes.push(Change::Annotated(Box::new(annotation.clone()), stream));
            }
            _ => process.device.follow_message(message, open.map(|open| open.tree.site), &process.objects),
        }
    }
}
