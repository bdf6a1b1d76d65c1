//! Applies one event to the process that it belongs to, and lists the changes that observers are to hear of.

use super::actions::{HOST_ACCESS, pool_action};
use super::calls::{CallEnv, Outcome};
use super::change::Change;
use super::driver_calls::Device;
use super::nvtx_ranges::NvtxRanges;
use super::observations::DeviceReport;
use super::order::StreamId;
use super::process::Process;
use super::rundown;
use super::site::{CallSite, Seq};
use super::stalls::StallInputs;
use super::threads::Threads;
use crate::event::rundown::State;
use crate::event::{Catalog, CoreDump, Enter, Event, Exit, PoolEvent, ProcessId, StackId, ThreadId, Time};
use cutrace_wire::api::{Api, Effect, Field, Kind, Layer};
use cutrace_wire::message::{Action, Message};
use cutrace_wire::status::Status;

/// One event's turn at its process, with the parts of the model that all processes share.
pub struct Update<'a> {
    pub id: ProcessId,
    pub process: &'a mut Process,
    pub catalog: &'a Catalog,
    pub ranges: &'a mut NvtxRanges,
    pub threads: &'a mut Threads,
    pub changes: &'a mut Vec<Change>,
    pub time: Time,
    pub seq: Seq,
}

impl Update<'_> {
    #[inline(always)]
    pub fn apply(&mut self, event: &Event) {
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

    /// Applies one piece of a rundown. A call in progress is only opened again, since the rest of the rundown already
    /// shows what its entry did.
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
