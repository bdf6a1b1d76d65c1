//! Gives each distinct module, stack and kernel one number for the whole session.

use super::cells::Cells;
use super::sender::EventSender;
use crate::event::{
    Address, CompiledOperation, Event, Kernel, KernelId, Module, ModuleId, OPERATION_MODULE, PYTHON_MODULE, ProcessId,
    StackId, Symbol, Time,
};
use crate::symbols;
use cutrace_wire::hlo::ThunkText;
use rustc_hash::FxHashMap;
use std::hash::Hash;

const LAUNCHING_FRAMES: usize = 3;

pub struct Definitions {
    modules: FxHashMap<Vec<u8>, u32>,
    stacks: FxHashMap<Vec<Address>, u32>,
    kernels: FxHashMap<Kernel, u32>,
    python_frames: FxHashMap<Symbol, u32>,
    operations: FxHashMap<CompiledOperation, u32>,
    /// The addresses that stand for each thunk, by the ids of its texts.
    pub thunks: FxHashMap<(ProcessId, [u64; ThunkText::COUNT]), Vec<Address>>,
    pub cells: Cells,
    symbols: symbols::Requests,
    /// The innermost addresses of each stack, where the code that launches a kernel is.
    callers: Vec<Vec<Address>>,
    types: symbols::KernelTypes,
}

/// Returns the number of `key`, and first calls `define` if the key is new.
fn intern<K: Hash + Eq>(known: &mut FxHashMap<K, u32>, key: K, define: impl FnOnce(&K)) -> u32 {
    let next = known.len() as u32;
    *known.entry(key).or_insert_with_key(|key| {
        define(key);
        next
    })
}

impl Definitions {
    pub fn new(symbols: symbols::Requests) -> Self {
        Self {
            modules: FxHashMap::default(),
            stacks: FxHashMap::default(),
            kernels: FxHashMap::default(),
            python_frames: FxHashMap::default(),
            operations: FxHashMap::default(),
            thunks: FxHashMap::default(),
            cells: Cells::default(),
            symbols,
            callers: Vec::new(),
            types: symbols::KernelTypes::default(),
        }
    }

    pub fn send_barrier(&self) {
        self.symbols.send_barrier();
    }

    pub fn module(&mut self, path: &[u8], time: Time, sender: &mut EventSender) -> ModuleId {
        ModuleId(intern(&mut self.modules, path.to_vec(), |path| {
            sender.push(time, Event::Module(Module { path: String::from_utf8_lossy(path).into() }));
            self.types.add_module(crate::os::path_from_bytes(path));
            self.symbols.add_module(crate::os::path_from_bytes(path));
        }))
    }

    pub fn python_frame(&mut self, symbol: Symbol, time: Time, sender: &mut EventSender) -> Address {
        let (module, next) =
            (Some(self.module(PYTHON_MODULE.as_bytes(), time, sender)), self.python_frames.len() as u64);
        let define = |symbol: &Symbol| {
            let address = Address { module, offset: next };
            sender.push(time, Event::Symbols(address, vec![symbol.clone()]));
            self.cells.add_frame(symbol, address, time, sender);
        };
        Address { module, offset: intern(&mut self.python_frames, symbol, define).into() }
    }

    pub fn operation(&mut self, operation: CompiledOperation, time: Time, sender: &mut EventSender) -> Address {
        let module = Some(self.module(OPERATION_MODULE.as_bytes(), time, sender));
        let next = Address { module, offset: self.operations.len() as u64 };
        let define = |operation: &CompiledOperation| {
            let function = operation.operator.clone().or_else(|| Some(operation.function.clone()));
            sender.push(time, Event::Symbols(next, vec![Symbol { function, ..Symbol::default() }]));
            sender.push(time, Event::Operation(next, Box::new(operation.clone())));
        };
        Address { module, offset: intern(&mut self.operations, operation, define).into() }
    }

    pub fn stack(&mut self, addresses: Vec<Address>, time: Time, sender: &mut EventSender) -> StackId {
        StackId(intern(&mut self.stacks, addresses, |addresses| {
            sender.push(time, Event::Stack(addresses.clone()));
            self.callers.push(addresses.iter().take(LAUNCHING_FRAMES).copied().collect());
            self.symbols.resolve(addresses.clone());
        }))
    }

    /// The model needs a kernel's types before its first launch, so unlike symbols they are read at once.
    pub fn kernel(&mut self, kernel: Kernel, stack: Option<StackId>, time: Time, sender: &mut EventSender) -> KernelId {
        let id = KernelId(self.kernels.len() as u32);
        KernelId(intern(&mut self.kernels, kernel, |kernel| {
            sender.push(time, Event::Kernel(kernel.clone()));
            let callers = stack.and_then(|stack| self.callers.get(stack.0 as usize));
            if let Some(types) = callers.and_then(|callers| self.types.find(kernel, callers)) {
                sender.push(time, Event::KernelTypes(id, types));
            }
        }))
    }
}
