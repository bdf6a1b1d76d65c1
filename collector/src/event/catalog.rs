//! Everything that events refer to by number.

use super::definitions::{Address, Kernel, Module, PYTHON_MODULE, Process, Session, Slot, Symbol, Thread};
use super::ids::{KernelId, ModuleId, ProcessId, StackId, ThreadId};
use super::kinds::{Event, Time};
use super::operation::{CompiledOperation, OPERATION_MODULE};
use super::platform::Platform;
use super::test_phases::{RunningTest, TestPhases};
use crate::frameworks::{self, Facts, is_users_python, nvidia};
use crate::text;
use cutrace_wire::libraries::LibraryRole;
use cutrace_wire::message::{Action, Annotation, Message};
use cutrace_wire::record::BACKWARD_OF;
use rustc_hash::FxHashMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Catalog {
    pub session: Session,
    pub platform: Platform,
    pub host: String,
    pub tests: TestPhases,
    ranks: FxHashMap<ProcessId, u32>,
    timed_kernels: FxHashMap<u64, String>,
    /// The names that NVTX gave to threads, by process and thread number.
    thread_names: FxHashMap<(ProcessId, u32), String>,
    /// The latest thread that has had each of the system's numbers in each process.
    threads_by_tid: FxHashMap<(ProcessId, u32), ThreadId>,
    processes: Vec<Process>,
    threads: Vec<Thread>,
    modules: Vec<Module>,
    stacks: Vec<Stack>,
    kernels: Vec<Kernel>,
    kernel_types: FxHashMap<KernelId, Vec<Option<Vec<Slot>>>>,
    symbols: FxHashMap<Address, Vec<Symbol>>,
    operations: FxHashMap<Address, Arc<CompiledOperation>>,
    source_lines: FxHashMap<Address, String>,
}

struct Stack {
    addresses: Vec<Address>,
    /// The innermost module that is not the shared runtime, which only ever acts for its caller.
    caller: Option<ModuleId>,
    from_nvidia: bool,
    framework: Option<&'static Facts>,
    /// How many of the addresses are the thread's own. In a backward pass, those of the forward operator follow.
    own_frames: usize,
    /// The innermost of the thread's own Python frames.
    python_line: Option<Address>,
    /// The step of a compiled function that made the call.
    operation: Option<Address>,
}

impl Catalog {
    /// Takes note of a definition, and ignores any other event.
    pub fn learn(&mut self, event: &Event) {
        match event {
            Event::Session(session) => self.session = session.clone(),
            Event::Process(process) => self.processes.push(process.clone()),
            Event::Thread(thread) => {
                self.threads_by_tid.insert((thread.process, thread.tid), ThreadId(self.threads.len() as u32));
                self.threads.push(thread.clone());
            }
            Event::Host(host) => self.host.clone_from(host),
            Event::StartedByTests { process, runner } => self.tests.add_descendant(*process, *runner),
            Event::Message(thread, message) => self.learn_message(*thread, message),
            Event::Module(module) => self.modules.push(module.clone()),
            Event::Kernel(kernel) => self.kernels.push(kernel.clone()),
            Event::KernelTypes(kernel, types) => _ = self.kernel_types.insert(*kernel, types.clone()),
            Event::Symbols(address, symbols) => _ = self.symbols.insert(*address, symbols.clone()),
            Event::Operation(address, operation) => _ = self.operations.insert(*address, operation.clone().into()),
            Event::SourceLine(address, text) => _ = self.source_lines.insert(*address, text.clone()),
            Event::Stack(addresses) => self.stacks.push(self.describe_stack(addresses)),
            _ => {}
        }
    }

    /// Works out once what the model and the rules ask about a stack at each call.
    fn describe_stack(&self, addresses: &[Address]) -> Stack {
        let has_role = |id, role| self.module(id).is_some_and(|module| module.is(role));
        let modules = || addresses.iter().map(|address| address.module);
        let caller = modules().find(|id| !has_role(*id, LibraryRole::Runtime)).flatten();
        let owner =
            modules().find(|id| !has_role(*id, LibraryRole::Binding) && !has_role(*id, LibraryRole::Nvidia)).flatten();
        let own_frames = addresses.iter().take_while(|address| !self.is_backward_marker(**address)).count();
        let is_operation =
            |address: &Address| self.module(address.module).is_some_and(|it| it.path == OPERATION_MODULE);
        Stack {
            addresses: addresses.to_vec(),
            caller,
            from_nvidia: has_role(caller, LibraryRole::Nvidia),
            framework: self.module(owner).and_then(|it| frameworks::of_library(&it.path, LibraryRole::OwnCalls)),
            own_frames,
            python_line: addresses[..own_frames].iter().copied().find(|address| self.is_python(*address)),
            operation: addresses.iter().copied().find(is_operation),
        }
    }

    fn learn_message(&mut self, thread: ThreadId, message: &Message) {
        let Some(&Thread { process, .. }) = self.thread(thread) else { return };
        match message {
            Message::Rank(rank) => _ = self.ranks.insert(process, *rank),
            Message::KernelName(number, name) => {
                _ = self.timed_kernels.insert(*number, text::shorten(&text::demangle(name)));
            }
            Message::Annotation(Annotation { action: Action::NameThread(tid), text, .. }) => {
                _ = self.thread_names.insert((process, *tid), text.clone());
            }
            _ => self.platform.learn(message),
        }
    }

    /// The test that a thread's call at `time` belongs to.
    pub fn test_at(&self, thread: ThreadId, time: Time) -> Option<RunningTest<'_>> {
        self.tests.at(self.thread(thread)?.process, time)
    }

    pub fn rank(&self, id: ProcessId) -> Option<u32> {
        self.ranks.get(&id).copied()
    }

    /// The system's numbers for every process and thread.
    pub fn system_ids(&self) -> impl Iterator<Item = u32> {
        self.processes.iter().map(|process| process.pid).chain(self.threads.iter().map(|thread| thread.tid))
    }

    pub fn thread_name(&self, process: ProcessId, tid: u32) -> Option<&str> {
        let own = || Some(&self.thread(*self.threads_by_tid.get(&(process, tid))?)?.name);
        self.thread_names.get(&(process, tid)).or_else(own).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// The name of a kernel that CUPTI has timed, demangled and short.
    pub fn timed_kernel(&self, number: u64) -> &str {
        self.timed_kernels.get(&number).map_or("kernel", String::as_str)
    }

    pub fn process(&self, id: ProcessId) -> Option<&Process> {
        self.processes.get(id.0 as usize)
    }

    pub fn thread(&self, id: ThreadId) -> Option<&Thread> {
        self.threads.get(id.0 as usize)
    }

    /// The system's numbers for a thread's process and for the thread.
    pub fn pid_and_tid(&self, id: ThreadId) -> (u32, u32) {
        let ids = self.thread(id).and_then(|thread| Some((self.process(thread.process)?.pid, thread.tid)));
        ids.unwrap_or_default()
    }

    pub fn module(&self, id: Option<ModuleId>) -> Option<&Module> {
        self.modules.get(id?.0 as usize)
    }

    pub fn kernel(&self, id: KernelId) -> Option<&Kernel> {
        self.kernels.get(id.0 as usize)
    }

    pub fn has_nccl_kernel(&self) -> bool {
        self.kernels.iter().any(|kernel| nvidia::is_nccl_kernel(&kernel.name))
    }

    /// The kernel's name, demangled and short, or empty if it is not known.
    pub fn kernel_name(&self, id: Option<KernelId>) -> String {
        id.and_then(|id| self.kernel(id)).map(|kernel| text::shorten(&text::demangle(&kernel.name))).unwrap_or_default()
    }

    pub fn kernel_types(&self, id: KernelId) -> &[Option<Vec<Slot>>] {
        self.kernel_types.get(&id).map_or(&[], Vec::as_slice)
    }

    fn stack(&self, id: Option<StackId>) -> Option<&Stack> {
        self.stacks.get(id?.0 as usize)
    }

    pub fn addresses(&self, id: Option<StackId>) -> &[Address] {
        self.stack(id).map_or(&[], |stack| &stack.addresses)
    }

    pub fn symbols(&self, address: Address) -> &[Symbol] {
        self.symbols.get(&address).map_or(&[], Vec::as_slice)
    }

    /// The step of a compiled function that made the call with this stack.
    pub fn operation(&self, id: Option<StackId>) -> Option<&Arc<CompiledOperation>> {
        self.operations.get(&self.stack(id)?.operation?)
    }

    pub fn source_line(&self, address: Address) -> Option<&str> {
        self.source_lines.get(&address).map(String::as_str)
    }

    /// The module whose code made the call with this stack.
    pub fn caller(&self, id: Option<StackId>) -> Option<&Module> {
        self.module(self.stack(id)?.caller)
    }

    pub fn has_python(&self, id: Option<StackId>) -> bool {
        self.innermost_python_line(id).is_some()
    }

    fn is_python(&self, address: Address) -> bool {
        self.module(address.module).is_some_and(|module| module.path == PYTHON_MODULE)
    }

    fn is_backward_marker(&self, address: Address) -> bool {
        self.is_python(address) && self.symbols(address).iter().any(|it| it.function.as_deref() == Some(BACKWARD_OF))
    }

    /// The frames that the thread was in, without those of the forward operator that a backward pass adds.
    pub fn own_addresses(&self, id: Option<StackId>) -> &[Address] {
        self.stack(id).map_or(&[], |stack| &stack.addresses[..stack.own_frames])
    }

    /// Each of the thread's own Python frames with its file, innermost first.
    pub(super) fn python_frames(&self, id: Option<StackId>) -> impl Iterator<Item = (Address, &str)> {
        self.with_python_files(self.own_addresses(id))
    }

    fn with_python_files(&self, addresses: &[Address]) -> impl Iterator<Item = (Address, &str)> {
        let frames = addresses.iter().copied().filter(|address| self.is_python(*address));
        frames.filter_map(|address| Some((address, self.symbols(address).first()?.file.as_deref()?)))
    }

    pub fn innermost_python_line(&self, id: Option<StackId>) -> Option<Address> {
        self.stack(id)?.python_line
    }

    /// The innermost Python frame in the user's own files, or else the innermost of all. In a backward pass, it may be the
    /// forward operator's.
    pub fn users_python_line(&self, id: Option<StackId>) -> Option<Address> {
        let forward = self.addresses(id).get(self.own_addresses(id).len() + 1..).unwrap_or_default();
        let users =
            self.python_frames(id).chain(self.with_python_files(forward)).find(|(_, file)| is_users_python(file));
        users.map(|(address, _)| address).or(self.innermost_python_line(id)).or(forward.first().copied())
    }

    /// Whether the code that launches a graph from this stack first checks that its tensors are at the captured addresses.
    pub fn checks_graph_addresses(&self, id: Option<StackId>) -> bool {
        self.python_frames(id).any(|(_, file)| frameworks::checks_graph_addresses(file))
    }

    /// The framework whose own code made the call with this stack, directly or through one of NVIDIA's libraries.
    pub fn framework(&self, id: Option<StackId>) -> Option<&'static Facts> {
        self.stack(id)?.framework
    }

    pub fn is_from_nvidia(&self, id: Option<StackId>) -> bool {
        self.stack(id).is_some_and(|stack| stack.from_nvidia)
    }
}
