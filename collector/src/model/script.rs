//! Writes events by hand, for tests that need an exact order.

use super::change::Change;
use super::observer::{Observer, ProcessView};
use super::run::Model;
use crate::analysis::{Analysis, Results};
use crate::event::{
    Address, Detail, Ending, Enter, Event, Exit, Kernel, KernelId, Module, ModuleId, Parameter, PoolEvent, Process,
    ProcessId, StackId, Thread, ThreadId, Time,
};
use crate::report::{Policy, final_severity};
use crate::rules::{self, Severity};
use cutrace_wire::api::Api;
use cutrace_wire::pool::{Block, Pool, PoolChange};

pub const THREADS: u32 = 3;
pub const CONTEXT: u64 = 0xc000;

pub struct Script {
    pub events: Vec<Event>,
    pub thread: u32,
    pub context: u64,
    pub ending: Ending,
    stacks: u32,
    open: Vec<Vec<&'static Api>>,
}

impl Script {
    /// One process, whose primary context is `CONTEXT`.
    pub fn new() -> Self {
        let mut events = vec![Event::Process(Process {
            pid: 1,
            executable: "app".into(),
            forked_from: None,
            inherited_driver: false,
        })];
        events
            .extend((0..THREADS).map(|tid| Event::Thread(Thread { process: ProcessId(0), tid, name: String::new() })));
        let mut script = Self {
            events,
            thread: 0,
            context: CONTEXT,
            ending: Ending::Exited(0),
            stacks: 0,
            open: vec![Vec::new(); THREADS as usize],
        };
        script.call("cuDevicePrimaryCtxRetain", &[("context", CONTEXT)]);
        script
    }

    pub fn on(&mut self, thread: u32) -> &mut Self {
        self.thread = thread;
        self
    }

    /// Each call comes from a stack of its own. Fields that are not named are 0.
    pub fn enter(&mut self, symbol: &str, fields: &[(&str, u64)]) -> &mut Self {
        let api = Api::find(symbol.as_bytes()).unwrap();
        assert!(
            fields.iter().all(|(name, _)| api.fields.iter().any(|field| field.name == *name)),
            "{symbol} {fields:?}"
        );
        let open = &mut self.open[self.thread as usize];
        self.events.push(Event::Stack(vec![Address { module: None, offset: self.stacks.into() }]));
        self.events.push(Event::Enter(Enter {
            thread: ThreadId(self.thread),
            api: api.id,
            depth: open.len() as u8,
            stack: Some(StackId(self.stacks)),
            context: self.context,
            inputs: api.fields[..api.inputs].iter().map(|field| value(fields, field.name)).collect(),
        }));
        self.stacks += 1;
        open.push(api);
        self
    }

    pub fn exit(&mut self, status: u32, fields: &[(&str, u64)], details: Vec<Detail>) -> &mut Self {
        let open = &mut self.open[self.thread as usize];
        let api = open.pop().unwrap();
        let outputs = api.fields[api.inputs..].iter().map(|field| value(fields, field.name)).collect();
        self.events.push(Event::Exit(Exit {
            thread: ThreadId(self.thread),
            api: api.id,
            depth: open.len() as u8,
            status,
            outputs,
            details: details.into(),
        }));
        self
    }

    pub fn call(&mut self, symbol: &str, fields: &[(&str, u64)]) -> &mut Self {
        self.fail(symbol, fields, 0)
    }

    pub fn fail(&mut self, symbol: &str, fields: &[(&str, u64)], status: u32) -> &mut Self {
        self.enter(symbol, fields).exit(status, fields, Vec::new())
    }

    pub fn allocate(&mut self, pointer: u64, size: u64) -> &mut Self {
        self.call("cuMemAlloc_v2", &[("pointer", pointer), ("size", size)])
    }

    pub fn free(&mut self, pointer: u64) -> &mut Self {
        self.call("cuMemFree_v2", &[("pointer", pointer)])
    }

    /// Like a call, it comes from a stack of its own.
    pub fn pool(&mut self, change: PoolChange) -> &mut Self {
        self.events.push(Event::Stack(vec![Address { module: None, offset: self.stacks.into() }]));
        let (thread, stack) = (ThreadId(self.thread), Some(StackId(self.stacks)));
        self.events.push(Event::Pool(PoolEvent { thread, stack, change }));
        self.stacks += 1;
        self
    }

    pub fn tensor(&mut self, address: u64, size: u64) -> &mut Self {
        self.pool(PoolChange::Allocated(tensor(address, size)))
    }

    pub fn drop_tensor(&mut self, address: u64) -> &mut Self {
        self.pool(PoolChange::Freed { pool: Pool::PyTorch, address, heap: None })
    }

    pub fn memset(&mut self, pointer: u64, size: u64) -> &mut Self {
        self.call("cuMemsetD8_v2", &[("dst", pointer), ("size", size)])
    }

    /// A successful call with list arguments, each given as the words of all its elements.
    pub fn call_with_lists(&mut self, symbol: &str, fields: &[(&str, u64)], lists: &[&[u64]]) -> &mut Self {
        let details = (0..).zip(lists).map(|(index, words)| Detail::List(index, words.to_vec()));
        self.enter(symbol, fields).exit(0, fields, details.collect())
    }

    /// Defines a kernel with one word for each parameter, and returns what a launch of it records.
    pub fn kernel(&mut self, name: &str, arguments: &[u64]) -> Detail {
        let parameters = (0..arguments.len() as u32).map(|at| Parameter { offset: 8 * at, size: 8 }).collect();
        let kernel = Event::Kernel(Kernel { name: name.into(), parameters });
        if !self.events.contains(&kernel) {
            self.events.push(kernel.clone());
        }
        let id = self.events.iter().filter(|event| matches!(event, Event::Kernel(_))).position(|it| *it == kernel);
        let bytes: Vec<_> = arguments.iter().flat_map(|word| word.to_le_bytes()).collect();
        Detail::Parameters(KernelId(id.unwrap() as u32), bytes[..].into())
    }

    pub fn launch(&mut self, name: &str, stream: u64, arguments: &[u64]) -> &mut Self {
        let kernel = self.kernel(name, arguments);
        self.enter("cuLaunchKernel", &[("stream", stream)]).exit(0, &[], vec![kernel])
    }

    pub fn non_blocking_stream(&mut self, stream: u64) -> &mut Self {
        self.call("cuStreamCreate", &[("stream", stream), ("flags", 1)])
    }

    /// Gives the latest call these frames, innermost first, each as a module's path and an offset. Calls with the same frames
    /// share one stack.
    pub fn with_stack(&mut self, frames: &[(&str, u64)]) -> &mut Self {
        let mut definitions = Vec::new();
        let mut at = self.events.iter().rposition(|event| matches!(event, Event::Stack(_))).unwrap();
        for (path, offset) in frames {
            let module = Event::Module(Module { path: (*path).into() });
            if !self.events.contains(&module) {
                self.events.insert(at, module.clone());
                at += 1;
            }
            let id = self.events.iter().filter(|event| matches!(event, Event::Module(_))).position(|it| *it == module);
            definitions.push(Address { module: Some(ModuleId(id.unwrap() as u32)), offset: *offset });
        }
        self.events[at] = Event::Stack(definitions);
        let mut stacks = self.events.iter().filter(|event| matches!(event, Event::Stack(_)));
        let first = stacks.position(|stack| *stack == self.events[at]).map(|id| StackId(id as u32));
        for event in &mut self.events[at..] {
            if let Event::Enter(Enter { stack, .. }) | Event::Pool(PoolEvent { stack, .. }) = event {
                *stack = first;
            }
        }
        self
    }

    pub fn analyze(&self, options: rules::Options) -> Results {
        let mut analysis = Analysis::new(options);
        let end = Event::ProcessEnd(ProcessId(0), self.ending);
        for (time, event) in (0..).zip(self.events.iter().chain([&end])) {
            analysis.apply(time, event);
        }
        analysis.finish()
    }

    /// The rule of each finding in order, with `note:` before that of a note.
    pub fn findings(&self) -> Vec<String> {
        let results = self.analyze(rules::Options::default());
        let policy = Policy { with_notes: true, ..Policy::default() };
        let describe = |finding: &rules::Finding| {
            let is_note = final_severity(finding, &results.catalog, &policy) == Some(Severity::Note);
            format!("{}{}", if is_note { "note:" } else { "" }, finding.rule.id)
        };
        results.findings.in_order().into_iter().map(describe).collect()
    }
}

/// A block of PyTorch's pool, for the default stream of device 0.
pub fn tensor(address: u64, size: u64) -> Block {
    let (pool, pool_size) = (Pool::PyTorch, size.next_multiple_of(512));
    Block { pool, address, size, pool_size, device: Some(0), stream: Some(0), heap: None, may_be_private: false }
}

/// The model as these events leave it, with no rule watching.
pub fn model_after(events: &[Event]) -> Model {
    struct Nobody;
    impl Observer for Nobody {
        fn observe(&mut self, _: Time, _: &Change, _: ProcessView<'_>) {}
    }
    let mut model = Model::default();
    events.iter().for_each(|event| model.apply(0, event, &mut Nobody));
    model
}

fn value(fields: &[(&str, u64)], name: &str) -> u64 {
    fields.iter().find(|(given, _)| *given == name).map_or(0, |(_, value)| *value)
}
