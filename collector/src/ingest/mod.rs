//! Turns the rings of all threads into one stream of events. It trusts nothing in the shared memory.
//!
//! A round reads the clock, then drains every ring, then passes on the records stamped before that reading. Whatever
//! caused a record was published before that record was stamped, so it is in this round or an earlier one. A record
//! that turns up late was concurrent with everything that overtook it.

mod cells;
mod decode;
mod definitions;
mod device_code;
mod driver_log;
mod sender;
mod thunks;
mod timebase;

use crate::event::batch::{Batch, Probe};
use crate::event::{self, Ending, Event, Gap, ProcessId, ThreadId};
use crate::os::Shared;
use crate::{core_dump, symbols};
use cutrace_wire::clock::Clock;
use cutrace_wire::ring::Reader;
use cutrace_wire::shared::{self, Control, ThreadRing};
use decode::Decoder;
use definitions::Definitions;
use rustc_hash::FxHashMap;
use sender::EventSender;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use timebase::Timebase;

const GAPS: [(shared::HookFailure, Gap); 8] = [
    (shared::HookFailure::CudaBeforeStart, Gap::CudaBeforeStart),
    (shared::HookFailure::ThreadsBeforeStart, Gap::ThreadsBeforeStart),
    (shared::HookFailure::PatchFailed, Gap::PatchFailed),
    (shared::HookFailure::OutOfThunks, Gap::OutOfThunks),
    (shared::HookFailure::ChildNotTraced, Gap::ChildNotTraced),
    (shared::HookFailure::SettingsUnknown, Gap::SettingsUnknown),
    (shared::HookFailure::PythonUnsupported, Gap::PythonUnsupported),
    (shared::HookFailure::ForkedWithStrippedRuntime, Gap::ForkedWithStrippedRuntime),
];

struct Process {
    id: ProcessId,
    control: Arc<Shared<Control>>,
    /// Where the driver writes its dump.
    core: Option<PathBuf>,
    dropped: u64,
    failed_assertions: u64,
    gaps: u32,
}

struct Thread {
    process: ProcessId,
    thread_ring: Shared<ThreadRing>,
    reader: Reader,
    decoder: Decoder,
    /// The thread had finished before its ring was last drained, so no more records will come.
    finished: bool,
}

pub struct Ingest {
    timebase: Timebase,
    sender: EventSender,
    definitions: Definitions,
    processes: Vec<Process>,
    threads: Vec<Thread>,
    tokens: FxHashMap<u64, ProcessId>,
    process_count: u32,
    thread_count: u32,
}

impl Ingest {
    pub fn new(clock: Clock, sink: crossbeam_channel::Sender<Batch>, symbols: symbols::Requests) -> Self {
        Self {
            timebase: Timebase::new(clock),
            sender: EventSender::new(sink),
            definitions: Definitions::new(symbols),
            processes: Vec::new(),
            threads: Vec::new(),
            tokens: FxHashMap::default(),
            process_count: 0,
            thread_count: 0,
        }
    }

    pub fn emit(&mut self, event: Event) {
        self.sender.push(self.timebase.latest(), event);
    }

    fn define_process(&mut self, process: event::Process) -> ProcessId {
        self.emit(Event::Process(process));
        self.process_count += 1;
        ProcessId(self.process_count - 1)
    }

    pub fn add_process(
        &mut self,
        pid: u32,
        executable: String,
        control: Arc<Shared<Control>>,
        core: Option<PathBuf>,
    ) -> ProcessId {
        let forked_from = self.tokens.get(&control.parent_token.load(Relaxed)).copied();
        let inherited_driver = control.inherited_driver.is_raised();
        let id = self.define_process(event::Process { pid, executable, forked_from, inherited_driver });
        self.tokens.insert(control.token.load(Relaxed), id);
        self.processes.push(Process { id, control, core, dropped: 0, failed_assertions: 0, gaps: 0 });
        id
    }

    /// Notes a process that uses CUDA and cannot be traced.
    pub fn refuse_process(&mut self, pid: u32, executable: String, why: Gap) {
        let id = self.define_process(event::Process { pid, executable, forked_from: None, inherited_driver: false });
        self.emit(Event::Gap(id, why));
        self.emit(Event::ProcessEnd(id, Ending::Untraced));
    }

    /// Notes a process of the job that has not called CUDA, and whose end matters to the report.
    pub fn add_untraced_process(&mut self, pid: u32, executable: String, ending: Ending) {
        let id = self.define_process(event::Process { pid, executable, forked_from: None, inherited_driver: false });
        self.emit(Event::ProcessEnd(id, ending));
    }

    pub fn add_thread(&mut self, process: ProcessId, thread_ring: Shared<ThreadRing>) {
        let Some(control) = self.processes.iter().find(|known| known.id == process).map(|known| known.control.clone())
        else {
            return;
        };
        let (tid, name) =
            (thread_ring.thread_id.load(Relaxed), String::from_utf8_lossy(&thread_ring.name.load()).into());
        self.emit(Event::Thread(event::Thread { process, tid, name }));
        let decoder = Decoder::new(ThreadId(self.thread_count), process, control, self.timebase.start);
        self.thread_count += 1;
        self.threads.push(Thread { process, thread_ring, reader: Reader::default(), decoder, finished: false });
    }

    /// Reads the clock. New processes and threads must be added after this and before [`Self::finish_round`].
    pub fn begin_round(&mut self) {
        self.timebase.advance();
    }

    /// Passes on the round's records, then the end of the processes that were gone before it began. Returns whether
    /// there were any records.
    pub fn finish_round(&mut self, ended: &[(ProcessId, Ending)]) -> bool {
        let mut overwritten = Vec::new();
        for thread in &mut self.threads {
            thread.finished = thread.thread_ring.finished.is_raised();
            if thread.reader.drain(thread.thread_ring.ring(), thread.decoder.buffer()).is_err() {
                overwritten.push(thread.process);
            }
        }
        self.report_losses();
        self.report_failed_assertions();
        for process in overwritten {
            self.report_overwritten(process);
        }
        let active = self.merge();

        let gone = |process| ended.iter().any(|(id, _)| *id == process);
        let time = self.timebase.latest();
        for thread in self.threads.extract_if(.., |thread| thread.finished && thread.decoder.is_empty()) {
            self.sender.push(time, Event::ThreadEnd(thread.decoder.thread()));
        }
        self.threads.retain(|thread| !gone(thread.process));
        for process in self.processes.extract_if(.., |process| gone(process.id)) {
            let fallback = crate::os::path_from_bytes(&process.control.fallback_core_path.load());
            if let Some(path) = process.core.and_then(|path| [path, fallback].into_iter().find(|path| path.is_file())) {
                self.sender.push(time, Event::Unreached(process.id, process.control.marks.unreached()));
                self.sender.push(time, Event::CoreDump(process.id, Box::new(core_dump::read(&path))));
            }
        }
        for &(process, ending) in ended {
            self.emit(Event::ProcessEnd(process, ending));
        }
        self.sender.flush();
        active
    }

    /// Reads how far each process's streams have come. It must follow a round, so that every launch has issued its mark.
    pub fn probe(&mut self) {
        let probes = self.processes.iter().map(|Process { id, control, .. }| {
            let unreached = control.marks.unreached();
            Probe { process: *id, reached: control.marks.latest().wrapping_sub(unreached.len() as u32), unreached }
        });
        self.sender.send_probes(self.timebase.latest(), probes.collect());
    }

    /// Sends a barrier behind the records so far, and another behind their symbols.
    pub fn send_barriers(&mut self) {
        self.sender.send_barrier();
        self.definitions.send_barrier();
    }

    fn report_losses(&mut self) {
        let time = self.timebase.latest();
        for process in &mut self.processes {
            let (dropped, gaps) = (process.control.dropped.load(Acquire), process.control.hook_failures.load(Relaxed));
            if dropped > process.dropped {
                self.sender.push(time, Event::Loss(process.id, dropped - process.dropped));
                process.dropped = dropped;
            }
            for (_, gap) in GAPS.into_iter().filter(|(bit, _)| gaps & !process.gaps & *bit as u32 != 0) {
                self.sender.push(time, Event::Gap(process.id, gap));
            }
            process.gaps |= gaps;
        }
    }

    fn report_failed_assertions(&mut self) {
        for process in &mut self.processes {
            let count = process.control.failed_assertions.load(Acquire);
            if count > process.failed_assertions {
                self.sender.push(self.timebase.latest(), Event::FailedAssertions(process.id, count));
                process.failed_assertions = count;
            }
        }
    }

    fn report_overwritten(&mut self, process: ProcessId) {
        self.emit(Event::Gap(process, Gap::Overwritten));
        self.emit(Event::Loss(process, 1));
    }

    fn merge(&mut self) -> bool {
        let stamps =
            self.threads.iter().enumerate().filter_map(|(at, thread)| Some(Reverse((thread.decoder.stamp()?, at))));
        let mut queue: BinaryHeap<_> = stamps.collect();
        let active = !queue.is_empty();
        let (round_end, first_impossible_stamp) = (self.timebase.round_end(), self.timebase.first_impossible_stamp());
        while let Some(Reverse((_, at))) = queue.pop() {
            let (thread, next) = (&mut self.threads[at], queue.peek().map_or(u64::MAX, |Reverse((stamp, _))| *stamp));
            let mut is_valid = true;
            while let Some(stamp) =
                thread.decoder.stamp().filter(|stamp| is_valid && !(round_end..first_impossible_stamp).contains(stamp))
            {
                if stamp > next {
                    queue.push(Reverse((stamp, at)));
                    break;
                }
                let time = self.timebase.time(stamp);
                is_valid = stamp < first_impossible_stamp
                    && thread.decoder.decode(time, &mut self.definitions, &mut self.sender).is_ok();
            }
            if !is_valid {
                thread.decoder.discard();
                let process = thread.process;
                self.report_overwritten(process);
            }
        }
        active
    }
}

#[cfg(test)]
mod fuzz;
