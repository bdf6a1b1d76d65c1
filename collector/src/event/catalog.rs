//! Everything that events refer to by number.

use super::{
    Address, Event, Kernel, KernelId, Module, ModuleId, Platform, Process, ProcessId, Session, Slot, StackId, Symbol,
    Thread, ThreadId,
};
use crate::text;
use rustc_hash::FxHashMap;

/// The starts of the file names of NVIDIA's libraries, other than the runtime.
const NVIDIA_LIBRARIES: [&str; 21] = [
    "libcuda.",
    "libcublas",
    "libcudnn",
    "libcufft",
    "libcufile",
    "libcurand",
    "libcusolver",
    "libcusparse",
    "libcutensor",
    "libcupti",
    "libcudss",
    "libnccl",
    "libnpp",
    "libnvjpeg",
    "libnvinfer",
    "libnvshmem",
    "libnvrtc",
    "libnvidia-",
    "libnvcuvid",
    "libnvoptix",
    "libnvblas",
];

#[derive(Default)]
pub struct Catalog {
    pub session: Session,
    pub platform: Platform,
    processes: Vec<Process>,
    threads: Vec<Thread>,
    modules: Vec<Module>,
    stacks: Vec<Stack>,
    kernels: Vec<Kernel>,
    kernel_types: FxHashMap<KernelId, Vec<Option<Vec<Slot>>>>,
    symbols: FxHashMap<Address, Vec<Symbol>>,
}

struct Stack {
    addresses: Vec<Address>,
    /// The innermost module that is not the shared runtime, which only ever acts for its caller.
    caller: Option<ModuleId>,
    from_nvidia: bool,
}

impl Module {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_runtime(&self) -> bool {
        self.name().starts_with("libcudart")
    }

    pub fn is_nvidia_library(&self) -> bool {
        NVIDIA_LIBRARIES.iter().any(|start| self.name().starts_with(start))
    }
}

impl Catalog {
    /// Takes note of a definition, and ignores any other event.
    pub fn learn(&mut self, event: &Event) {
        match event {
            Event::Session(session) => self.session = session.clone(),
            Event::Process(process) => self.processes.push(process.clone()),
            Event::Thread(thread) => self.threads.push(thread.clone()),
            Event::Remark(_, remark) => self.platform.learn(remark),
            Event::Module(module) => self.modules.push(module.clone()),
            Event::Kernel(kernel) => self.kernels.push(kernel.clone()),
            Event::KernelTypes(kernel, types) => _ = self.kernel_types.insert(*kernel, types.clone()),
            Event::Symbols(address, symbols) => _ = self.symbols.insert(*address, symbols.clone()),
            Event::Stack(addresses) => {
                let mut modules = addresses.iter().map(|address| address.module);
                let caller = modules.find(|id| !self.module(*id).is_some_and(Module::is_runtime)).flatten();
                let from_nvidia = self.module(caller).is_some_and(Module::is_nvidia_library);
                self.stacks.push(Stack { addresses: addresses.clone(), caller, from_nvidia });
            }
            _ => {}
        }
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

    /// Demangled and short, or empty.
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

    /// The module whose code made the call with this stack.
    pub fn caller(&self, id: Option<StackId>) -> Option<&Module> {
        self.module(self.stack(id)?.caller)
    }

    pub fn is_from_nvidia(&self, id: Option<StackId>) -> bool {
        self.stack(id).is_some_and(|stack| stack.from_nvidia)
    }
}
