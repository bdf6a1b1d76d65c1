//! Scripted runs with times: a host that takes so long for each call, and a GPU that runs its work in order.
//!
//! A test runs a program and then its fix, and so learns what that fix gains. The costs are near those of an H100.

use crate::analysis::{Results, analyze_file};
use crate::event::{
    Address, Detail, Ending, Enter, Event, Exit, Kernel, KernelId, Module, ModuleId, PYTHON_MODULE, PoolEvent, Process,
    ProcessId, Session, StackId, Symbol, Thread, ThreadId, Time,
};
use crate::model::script::{CONTEXT, tensor};
use crate::rules;
use crate::trace::Writer;
use cutrace_wire::api::Api;
use cutrace_wire::message::{Activity, CallInfo, Message, Timed};
use cutrace_wire::pool::PoolChange;
use cutrace_wire::status::Status;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use tempfile::NamedTempFile;

pub const US: Time = 1_000;
pub const MS: Time = 1_000_000;
pub const PAGEABLE: u64 = 0x5000_0000;
pub const PINNED: u64 = 0x6000_0000_0000;
const DEVICE: u64 = 0x7000_0000_0000;
const GRAPH: u64 = 0x9000;
/// The host blocks in a launch while this much work is unfinished.
const QUEUE_DEPTH: usize = 1024;
/// CUPTI hands over this many times at once.
const BUFFERED_TIMES: usize = 3000;
const PYTHON: ModuleId = ModuleId(0);
const ALLOCATOR: ModuleId = ModuleId(1);

pub struct TimedScript {
    pub now: Time,
    pub thread: u32,
    /// The user's lines that lead to the next call's, innermost first.
    pub callers: Vec<u32>,
    /// The file, the function and the line of a package's frame inside the user's.
    pub inside: Option<(&'static str, &'static str, u32)>,
    pub file: &'static str,
    /// Each time is off by up to this many percent, in a way that the seed decides.
    pub noise: (u64, u64),
    events: Vec<(Time, Event)>,
    has_gpu_times: bool,
    /// When each unfinished piece of work ends.
    queue: VecDeque<Time>,
    buffered: Vec<Timed>,
    correlation: u32,
    stacks: FxHashMap<Vec<Address>, StackId>,
    frames: FxHashMap<(&'static str, &'static str, u32), Address>,
    kernels: FxHashMap<String, KernelId>,
}

impl TimedScript {
    /// `options` are the names of checks, such as `gpu`. Its process has two threads.
    pub fn new(options: &[&str]) -> Self {
        let session = Session { options: options.iter().map(|it| (*it).into()).collect(), ..Session::default() };
        let process = Process { pid: 1, executable: "python".into(), forked_from: None, inherited_driver: false };
        let threads = [0, 1].map(|tid| Event::Thread(Thread { process: ProcessId(0), tid, name: String::new() }));
        let modules = [PYTHON_MODULE, "libc10_cuda.so"].map(|path| Event::Module(Module { path: path.into() }));
        let events = [Event::Session(session), Event::Process(process)].into_iter().chain(threads).chain(modules);
        let mut script = Self {
            now: 0,
            thread: 0,
            callers: Vec::new(),
            inside: None,
            file: "train.py",
            noise: (0, 0),
            events: events.map(|event| (0, event)).collect(),
            has_gpu_times: options.contains(&"gpu"),
            queue: VecDeque::new(),
            buffered: Vec::new(),
            correlation: 0,
            stacks: FxHashMap::default(),
            frames: FxHashMap::default(),
            kernels: FxHashMap::default(),
        };
        script.call(1, "cuDevicePrimaryCtxRetain", &[("context", CONTEXT)], 300 * MS);
        script.call(1, "cuMemAlloc_v2", &[("pointer", DEVICE), ("size", 1 << 30)], MS);
        script.call(1, "cuMemHostAlloc", &[("pointer", PINNED), ("size", 1 << 30)], 200 * MS);
        script
    }

    pub fn push(&mut self, event: Event) {
        self.events.push((self.now, event));
    }

    fn noisy(&mut self, time: Time) -> Time {
        let (percent, seed) = &mut self.noise;
        *seed = rules::strong_hash(*seed);
        time * (100_000 - 1000 * *percent + *seed % (2000 * *percent + 1)) / 100_000
    }

    fn stack(&mut self, native: Option<Address>, line: u32) -> Option<StackId> {
        let users = [line].into_iter().chain(self.callers.clone()).map(|line| (self.file, "step", line));
        let mut addresses = Vec::from_iter(native);
        for frame @ (file, function, line) in Vec::from_iter(self.inside.into_iter().chain(users)) {
            let new = Address { module: Some(PYTHON), offset: self.frames.len() as u64 };
            addresses.push(*self.frames.entry(frame).or_insert_with(|| {
                let symbol = Symbol { function: Some(function.into()), file: Some(file.into()), line: Some(line) };
                self.events.push((self.now, Event::Symbols(new, vec![symbol])));
                new
            }));
        }
        let new = StackId(self.stacks.len() as u32);
        Some(*self.stacks.entry(addresses).or_insert_with_key(|addresses| {
            self.events.push((self.now, Event::Stack(addresses.clone())));
            new
        }))
    }

    /// `inside` passes the call's time.
    fn traced(
        &mut self,
        stack: Option<StackId>,
        symbol: &str,
        fields: &[(&str, u64)],
        inside: impl FnOnce(&mut Self) -> Option<Detail>,
    ) {
        let (api, thread) = (Api::find(symbol.as_bytes()).unwrap(), ThreadId(self.thread));
        assert!(
            fields.iter().all(|(name, _)| api.fields.iter().any(|field| field.name == *name)),
            "{symbol} {fields:?}"
        );
        let value = |name| fields.iter().find(|(given, _)| *given == name).map_or(0, |(_, value)| *value);
        let values = || api.fields.iter().map(|field| value(field.name));
        let inputs = values().take(api.inputs).collect();
        self.push(Event::Enter(Enter { thread, api: api.id, depth: 0, stack, context: CONTEXT, inputs }));
        let (details, outputs) = (inside(self).into_iter().collect(), values().skip(api.inputs).collect());
        self.push(Event::Exit(Exit { thread, api: api.id, depth: 0, status: 0, outputs, details }));
        if self.buffered.len() >= BUFFERED_TIMES {
            self.flush();
        }
        self.compute(2 * US);
    }

    fn call_doing(
        &mut self,
        line: u32,
        symbol: &str,
        fields: &[(&str, u64)],
        inside: impl FnOnce(&mut Self),
    ) -> &mut Self {
        let stack = self.stack(None, line);
        self.traced(stack, symbol, fields, |script| {
            inside(script);
            None
        });
        self
    }

    pub fn call(&mut self, line: u32, symbol: &str, fields: &[(&str, u64)], time: Time) -> &mut Self {
        self.call_doing(line, symbol, fields, |script| _ = script.compute(time))
    }

    fn flush(&mut self) {
        let (finished, rest) = std::mem::take(&mut self.buffered).into_iter().partition(|it| it.time.end <= self.now);
        self.buffered = rest;
        Vec::into_iter(finished).for_each(|timed| self.push(Event::Message(ThreadId(0), Message::Timed(timed))));
    }

    fn drain(&mut self) {
        self.now = self.queue.drain(..).next_back().unwrap_or(0).max(self.now);
    }

    /// Queues pieces of work from inside a call.
    fn submit(&mut self, work: impl IntoIterator<Item = (Activity, Time)>) {
        self.correlation += 1;
        let correlation = self.correlation;
        if self.has_gpu_times {
            self.push(Event::Message(ThreadId(self.thread), Message::Call(CallInfo::Correlation(correlation))));
        }
        self.compute(4 * US);
        for (activity, time) in work {
            if self.queue.len() == QUEUE_DEPTH {
                self.now = self.queue.pop_front().unwrap().max(self.now);
            }
            let start = self.queue.back().map_or(0, |end| end + US).max(self.now + 2 * US);
            let time = start..start + self.noisy(time);
            self.queue.push_back(time.end);
            self.buffered.extend(self.has_gpu_times.then_some(Timed {
                activity,
                correlation,
                device: 0,
                stream: 7,
                time,
            }));
        }
    }

    fn kernel(&mut self, name: &str) -> (KernelId, Activity) {
        let new = KernelId(self.kernels.len() as u32);
        let id = *self.kernels.entry(name.into()).or_insert(new);
        if id == new {
            self.push(Event::Kernel(Kernel { name: name.into(), parameters: Vec::new() }));
            self.push(Event::Message(ThreadId(0), Message::KernelName(id.0.into(), name.into())));
        }
        (id, Activity::Kernel(id.0.into()))
    }

    /// The host works without CUDA.
    pub fn compute(&mut self, time: Time) -> &mut Self {
        self.now += self.noisy(time);
        self
    }

    pub fn launch(&mut self, line: u32, name: &str, time: Time) -> &mut Self {
        let (stack, (id, activity)) = (self.stack(None, line), self.kernel(name));
        self.compute(6 * US).traced(stack, "cuLaunchKernel", &[], |script| {
            script.submit([(activity, time)]);
            Some(Detail::Parameters(id, [][..].into()))
        });
        self
    }

    pub fn launch_graph(&mut self, line: u32, nodes: &[(&str, Time)]) -> &mut Self {
        let work = Vec::from_iter(nodes.iter().map(|(name, time)| (self.kernel(name).1, *time)));
        self.call_doing(line, "cuGraphLaunch", &[("exec", GRAPH)], |script| script.submit(work))
    }

    pub fn wait(&mut self, line: u32) -> &mut Self {
        self.call_doing(line, "cuStreamSynchronize", &[], |script| {
            script.drain();
            script.compute(4 * US);
        })
    }

    /// Asks whether the stream is done until it is.
    pub fn poll(&mut self, line: u32) -> &mut Self {
        while self.queue.back().is_some_and(|end| *end > self.now) {
            self.call(line, "cuStreamQuery", &[], 100 * US);
            let exit =
                self.events.iter_mut().rev().find_map(|(_, it)| if let Event::Exit(it) = it { Some(it) } else { None });
            exit.unwrap().status = Status::NOT_READY.0;
        }
        self.call(line, "cuStreamQuery", &[], US)
    }

    /// As PyTorch's `.item()` does.
    pub fn read_value(&mut self, line: u32) -> &mut Self {
        let fields = [("dst", PINNED), ("src", DEVICE), ("size", 4)];
        self.compute(3 * US)
            .call_doing(line, "cuMemcpyDtoHAsync_v2", &fields, |it| it.submit([(Activity::Copy(4), 2 * US)]));
        self.wait(line)
    }

    /// From `PINNED` at 45 GB/s, or from `PAGEABLE` at 10, which blocks unless it is small.
    pub fn upload(&mut self, line: u32, source: u64, bytes: u64) -> &mut Self {
        self.call_doing(line, "cuMemcpyHtoDAsync_v2", &[("dst", DEVICE), ("src", source), ("size", bytes)], |script| {
            script.submit([(Activity::Copy(bytes), US + bytes / if source == PINNED { 45 } else { 10 })]);
            if source == PAGEABLE && bytes > 64 << 10 {
                script.drain();
            }
        })
    }

    pub fn allocate(&mut self, line: u32, slot: u64) -> &mut Self {
        self.call(line, "cuMemAlloc_v2", &[("pointer", DEVICE + (slot << 32)), ("size", 1 << 24)], 150 * US)
    }

    pub fn free(&mut self, line: u32, slot: u64) -> &mut Self {
        self.call_doing(line, "cuMemFree_v2", &[("pointer", DEVICE + (slot << 32))], |script| {
            script.drain();
            script.compute(200 * US);
        })
    }

    /// PyTorch's pool takes a segment for one tensor, which is dropped at once.
    pub fn grow_pool(&mut self, line: u32, slot: u64) -> &mut Self {
        let (stack, address) =
            (self.stack(Some(Address { module: Some(ALLOCATOR), offset: 1 }), line), DEVICE + (slot << 32));
        self.traced(stack, "cuMemAlloc_v2", &[("pointer", address), ("size", 1 << 24)], |script| {
            script.compute(150 * US);
            None
        });
        let block = tensor(address, 512);
        for change in [PoolChange::Allocated(block), PoolChange::Freed { pool: block.pool, address, heap: None }] {
            self.push(Event::Pool(PoolEvent { thread: ThreadId(0), stack, change }));
        }
        self
    }

    /// Waits for the GPU, and ends the program.
    pub fn save(mut self) -> (NamedTempFile, Results) {
        (self.thread, self.inside) = (0, None);
        self.wait(99).flush();
        self.push(Event::ProcessEnd(ProcessId(0), Ending::Exited(0)));
        self.push(Event::End);
        save(&self.events)
    }
}

pub fn save(events: &[(Time, Event)]) -> (NamedTempFile, Results) {
    let file = NamedTempFile::new().unwrap();
    let mut writer = Writer::new(file.as_file()).unwrap();
    events.iter().for_each(|(time, event)| writer.push(*time, event).unwrap());
    writer.flush().unwrap();
    drop(writer);
    let results = analyze_file(file.path(), rules::Options::default()).unwrap();
    (file, results)
}
