//! Where each kernel has its pointers, and what it does with them.

use super::history::SlotHistory;
use super::operands::{Pointer, Pointers, Source};
use super::tensors::Declared;
use crate::capture::addresses::{find_among_allocations, is_among_allocations};
use crate::capture::arguments::KernelArguments;
use crate::capture::kernels::packed;
use crate::cuda::driver::KernelInfo;
use crate::os::memory_reader::MemoryReader;
use cutrace_wire::record::MAX_PARAMETER_BYTES;
use cutrace_wire::signature::{Kind, Pointee, Type, numba_arrays, parameter_types};
use cutrace_wire::tensor_layouts::{PYTORCH_KERNEL, TensorTable, tensor_slots};
use cutrace_wire::values::Usage;
use smallvec::SmallVec;
use std::sync::Arc;

/// PyTorch's common kernels that assert nothing about their inputs, besides its elementwise ones and its reductions.
const PLAIN_KERNELS: [&str; 4] = ["layer_norm", "GammaBetaBackward", "fused_dropout_kernel", "cunn_SoftMax"];
/// A word of a struct whose layout is not known.
const POSSIBLE: (Usage, Declared) = (Usage::Possible, Declared::Nothing);

/// Some words in a row of one parameter, each of which may be a pointer.
struct Slots {
    parameter: usize,
    /// From the start of that parameter.
    offset: usize,
    usage: Usage,
    declared: Declared,
    /// One for each word.
    histories: SmallVec<[Arc<SlotHistory>; 1]>,
}

pub struct KernelPlan {
    /// The offset and the size of each parameter.
    parameters: Vec<(usize, usize)>,
    slots: Vec<Slots>,
    /// Where PyTorch's layout is known, its tensors. They stand for all of `slots`, whose other words are padding.
    tensors: Vec<Slots>,
    /// The first parameter of a `foreach` kernel.
    table: Option<TensorTable>,
    /// It has a name from C++ and is not PyTorch's own, as the kernels of cuDNN have.
    may_be_of_library: bool,
    /// It writes only what its parameters point to, and has no assertion.
    pub is_plain: bool,
    /// It waits for other ranks.
    pub is_collective: bool,
    /// Its signature may be the first to give a type to a buffer that it writes.
    pub declares_outputs: bool,
}

impl Slots {
    fn new(parameter: usize, offset: usize, words: usize, (usage, declared): (Usage, Declared)) -> Self {
        Self { parameter, offset, usage, declared, histories: (0..words).map(|_| Arc::default()).collect() }
    }
}

fn usage_if(writable: bool) -> Usage {
    if writable { Usage::Unknown } else { Usage::Read }
}

/// The slots of one parameter, from its type in the kernel's name.
fn slots_of(
    declaration: Option<&Type>,
    is_mangled: bool,
    parameter: usize,
    (start, size): (usize, usize),
) -> Vec<Slots> {
    let element = declaration.and_then(Type::element).map(Declared::Numbers);
    let (first, is_only) = match declaration.map(Type::kind) {
        Some(Kind::Value) => return Vec::new(),
        Some(Kind::Pointer { to: Pointee::Untyped, writable }) => ((usage_if(writable), Declared::Nothing), true),
        Some(Kind::Pointer { writable, .. }) => ((usage_if(writable), element.unwrap_or(Declared::Other)), true),
        Some(Kind::TensorView { writable }) => ((usage_if(writable), Declared::Nothing), true),
        // CuPy's arrays begin with their address.
        None if size == 8 || !is_mangled => ((Usage::Unknown, Declared::Nothing), false),
        _ => (POSSIBLE, false),
    };
    let padding = start.next_multiple_of(8) - start;
    let words = (size.saturating_sub(padding) / 8).min(if is_only { 1 } else { usize::MAX });
    let leading = usize::from(padding == 0 && first != POSSIBLE).min(words);
    let both = [(0, leading, first), (padding + 8 * leading, words - leading, POSSIBLE)];
    let used = both.into_iter().filter(|(_, words, _)| *words > 0);
    used.map(|(offset, words, meaning)| Slots::new(parameter, offset, words, meaning)).collect()
}

/// The tensors of one of PyTorch's elementwise kernels or reductions, outputs first.
fn pytorch_tensors(name: &str, parameters: &[(usize, usize)]) -> Vec<Slots> {
    let mut tensors = Vec::new();
    for (index, &(start, size)) in parameters.iter().enumerate() {
        for slot in tensor_slots(name, index, size as u32).iter().filter(|_| start.is_multiple_of(8)) {
            let offset = slot.offset as usize;
            let usage = if slot.is_output { Usage::Written } else { usage_if(name.contains("for_multi_outputs")) };
            tensors.push(Slots::new(index, offset, 1, (usage, Declared::Nothing)));
            // The second result of a reduction such as `max` follows the first, and is not cleared if there is none.
            if slot.is_output && name.contains("13reduce_kernel") {
                tensors.push(Slots::new(index, offset + 8, 1, POSSIBLE));
            }
        }
    }
    tensors.sort_by_key(|slot| slot.usage != Usage::Written);
    tensors
}

impl KernelPlan {
    pub fn new(KernelInfo { name, mut parameters }: KernelInfo) -> Self {
        if parameters.iter().any(|(offset, size)| offset.saturating_add(*size) > MAX_PARAMETER_BYTES) {
            parameters.clear();
        }
        let name = String::from_utf8_lossy(&name);
        let (is_mangled, is_pytorchs) = (name.starts_with("_Z"), name.starts_with(PYTORCH_KERNEL));
        let table = parameters.first().and_then(|(_, size)| TensorTable::of(&name, *size));
        let slots: Vec<Slots> = if let Some(arrays) = numba_arrays(&name, parameters.len()) {
            let declared = |element: Option<_>| element.map_or(Declared::Other, Declared::Numbers);
            arrays.into_iter().map(|(at, element)| Slots::new(at, 0, 1, (Usage::Unknown, declared(element)))).collect()
        } else {
            let types = parameter_types(&name).filter(|types| types.len() == parameters.len()).unwrap_or_default();
            let others = parameters.iter().enumerate().skip(table.iter().len());
            others.flat_map(|(at, parameter)| slots_of(types.get(at), is_mangled, at, *parameter)).collect()
        };
        let declares = |slot: &Slots| slot.usage != Usage::Read && matches!(slot.declared, Declared::Numbers(_));
        let tensors = pytorch_tensors(&name, &parameters);
        Self {
            is_plain: if tensors.is_empty() {
                is_pytorchs && PLAIN_KERNELS.iter().any(|word| name.contains(word))
            } else {
                // This is the one elementwise operator that asserts, on the range of its inputs.
                !name.contains("binary_cross_entropy")
            },
            declares_outputs: !is_pytorchs && slots.iter().any(declares),
            is_collective: ["ncclDevKernel", "ncclKernel", "ncclSym"].iter().any(|start| name.contains(start)),
            may_be_of_library: is_mangled && !is_pytorchs,
            tensors,
            parameters,
            slots,
            table,
        }
    }

    /// The first word of each of the launch's parameters, which in a tensor map is the tensor's address.
    pub fn first_words(&self, launch: &KernelArguments, memory: &mut MemoryReader) -> Option<Vec<u64>> {
        let mut given = Given::of(launch, &self.parameters, memory)?;
        (0..self.parameters.len()).map(|parameter| first_word(given.bytes(parameter, 0, 8)?)).collect()
    }

    /// Adds the words among the launch's parameters that point into CUDA's memory.
    pub fn add_pointers<'a>(
        &'a self,
        launch: &KernelArguments,
        memory: &mut MemoryReader,
        pointers: &mut Pointers<'a>,
    ) {
        let Some(mut given) = Given::of(launch, &self.parameters, memory) else { return };
        // Another version of PyTorch may have another layout.
        let output = self.tensors.first().and_then(|output| given.bytes(output.parameter, output.offset, 8));
        let slots = if output.and_then(address_in).is_some() { &self.tensors } else { &self.slots };
        for &Slots { parameter, offset, usage, declared, ref histories } in slots {
            let may_be_workspace = self.may_be_of_library || usage == Usage::Possible;
            let bytes = given.bytes(parameter, offset, 8 * histories.len()).unwrap_or_default();
            find_among_allocations(bytes, |at, address| {
                let source = Source::Parameter { history: &histories[at], may_be_workspace };
                pointers.push(Pointer { address, usage, declared, source });
            });
        }
        if let Some(table) = &self.table {
            let bytes = given.bytes(0, 0, self.parameters[0].1).unwrap_or_default();
            for entry in table.entries(bytes, launch.grid_x) {
                let source = if entry.is_unfinished { Source::Unfinished } else { Source::Table };
                let address = bytes.get(entry.offset..).and_then(address_in);
                pointers.extend(address.map(|address| Pointer::new(address, entry.usage, source)));
            }
        } else if let (Storage::Packed(bytes), []) = (given.storage, given.layout) {
            // The driver does not describe this kernel, but its parameters came in one buffer.
            find_among_allocations(bytes, |_, at| pointers.push(Pointer::new(at, Usage::Possible, Source::Table)));
        }
    }
}

/// The parameters of one launch, where the program has them.
struct Given<'a> {
    /// The offset and the size of each, as the kernel gets them.
    layout: &'a [(usize, usize)],
    storage: Storage<'a>,
}

enum Storage<'a> {
    /// `list` is the address of a pointer to each.
    Separate {
        list: u64,
        memory: &'a mut MemoryReader,
    },
    Packed(&'a [u8]),
}

impl<'a> Given<'a> {
    fn of(launch: &KernelArguments, layout: &'a [(usize, usize)], memory: &'a mut MemoryReader) -> Option<Self> {
        let storage = match launch.params {
            0 => Storage::Packed(packed(launch.extra, memory)?),
            list => Storage::Separate { list, memory },
        };
        Some(Self { layout, storage })
    }

    /// `None` unless they all lie in that parameter. A buffer that ends early gives fewer.
    fn bytes(&mut self, parameter: usize, offset: usize, length: usize) -> Option<&[u8]> {
        let (start, _) = self.layout.get(parameter).filter(|(_, size)| offset + length <= *size)?;
        match &mut self.storage {
            Storage::Packed(bytes) => bytes.get(start + offset..bytes.len().min(start + offset + length)),
            Storage::Separate { list, memory } => {
                let address = memory.word(list.wrapping_add(8 * parameter as u64))?;
                memory.bytes(address.wrapping_add(offset as u64), length)
            }
        }
    }
}

fn first_word(bytes: &[u8]) -> Option<u64> {
    bytes.first_chunk().copied().map(u64::from_ne_bytes)
}

/// The first word, if it points into CUDA's memory.
fn address_in(bytes: &[u8]) -> Option<u64> {
    first_word(bytes).filter(|word| is_among_allocations(*word))
}
