//! Where each kernel has its pointers, and what it does with them.

use super::history::SlotHistory;
use super::operands::{Pointer, Pointers, Source};
use super::tensors::Declared;
use crate::capture::addresses::is_among_allocations;
use crate::capture::kernels::packed;
use crate::checks::checked_call::CallValues;
use crate::cuda::driver::KernelInfo;
use crate::os::memory_reader::MemoryReader;
use cutrace_wire::api::Role;
use cutrace_wire::record::MAX_PARAMETER_BYTES;
use cutrace_wire::signature::{Kind, Pointee, Type, numba_arrays, parameter_types};
use cutrace_wire::tensor_layouts::{PYTORCH_KERNEL, TensorTable, tensor_slots};
use cutrace_wire::values::Usage;
use std::ops::Range;
use std::sync::Arc;

/// PyTorch's common kernels that assert nothing about their inputs, besides its elementwise ones and its reductions.
const PLAIN_KERNELS: [&str; 4] = ["layer_norm", "GammaBetaBackward", "fused_dropout_kernel", "cunn_SoftMax"];

/// A word of the parameters that may be a pointer.
struct Slot {
    /// From the start of the first parameter.
    offset: usize,
    usage: Usage,
    declared: Declared,
    history: Arc<SlotHistory>,
}

pub struct KernelPlan {
    /// The offset and the size of each parameter.
    parameters: Vec<(usize, usize)>,
    slots: Vec<Slot>,
    /// Where PyTorch's layout is known, its tensors. They stand for all of `slots`, whose other words are padding.
    tensors: Vec<Slot>,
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

impl Slot {
    fn new(offset: usize, usage: Usage, declared: Declared) -> Option<Self> {
        offset.is_multiple_of(8).then(|| Self { offset, usage, declared, history: Arc::default() })
    }
}

fn usage_if(writable: bool) -> Usage {
    if writable { Usage::Unknown } else { Usage::Read }
}

/// The slots of one parameter, from its type in the kernel's name.
fn slots_of(declaration: Option<&Type>, is_mangled: bool, (offset, size): (usize, usize)) -> Vec<Slot> {
    let element = declaration.and_then(Type::element).map(Declared::Numbers);
    let (first, is_only) = match declaration.map(Type::kind) {
        Some(Kind::Value) => return Vec::new(),
        Some(Kind::Pointer { to: Pointee::Untyped, writable }) => ((usage_if(writable), Declared::Nothing), true),
        Some(Kind::Pointer { writable, .. }) => ((usage_if(writable), element.unwrap_or(Declared::Other)), true),
        Some(Kind::TensorView { writable }) => ((usage_if(writable), Declared::Nothing), true),
        // CuPy's arrays begin with their address.
        None if size == 8 || !is_mangled => ((Usage::Unknown, Declared::Nothing), false),
        _ => ((Usage::Possible, Declared::Nothing), false),
    };
    let words = (offset.next_multiple_of(8)..(offset + size).saturating_sub(7)).step_by(8);
    let slot = |at| {
        if at == offset { Slot::new(at, first.0, first.1) } else { Slot::new(at, Usage::Possible, Declared::Nothing) }
    };
    words.take(if is_only { 1 } else { usize::MAX }).filter_map(slot).collect()
}

/// The tensors of one of PyTorch's elementwise kernels or reductions, outputs first.
fn pytorch_tensors(name: &str, parameters: &[(usize, usize)]) -> Vec<Slot> {
    let mut tensors = Vec::new();
    for (index, &(offset, size)) in parameters.iter().enumerate() {
        for slot in tensor_slots(name, index, size as u32) {
            let at = offset + slot.offset as usize;
            let usage = if slot.is_output { Usage::Written } else { usage_if(name.contains("for_multi_outputs")) };
            tensors.extend(Slot::new(at, usage, Declared::Nothing));
            // The second result of a reduction such as `max` follows the first, and is not cleared if there is none.
            if slot.is_output && name.contains("13reduce_kernel") {
                tensors.extend(Slot::new(at + 8, Usage::Possible, Declared::Nothing));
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
        let slots: Vec<Slot> = if let Some(arrays) = numba_arrays(&name, parameters.len()) {
            let declared = |element: Option<_>| element.map_or(Declared::Other, Declared::Numbers);
            let slot = |(at, element): (usize, _)| Slot::new(parameters[at].0, Usage::Unknown, declared(element));
            arrays.into_iter().filter_map(slot).collect()
        } else {
            let types = parameter_types(&name).filter(|types| types.len() == parameters.len()).unwrap_or_default();
            let others = parameters.iter().enumerate().skip(table.iter().len());
            others.flat_map(|(at, parameter)| slots_of(types.get(at), is_mangled, *parameter)).collect()
        };
        let declares = |slot: &Slot| slot.usage != Usage::Read && matches!(slot.declared, Declared::Numbers(_));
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
    pub fn first_words(&self, launch: &CallValues, memory: &mut MemoryReader) -> Option<Vec<u64>> {
        let mut given = Given::of(launch, &self.parameters, memory)?;
        self.parameters
            .iter()
            .map(|(offset, _)| Some(u64::from_ne_bytes(*given.bytes(*offset, 8)?.first_chunk()?)))
            .collect()
    }

    /// Adds the words among the launch's parameters that point into CUDA's memory.
    pub fn add_pointers<'a>(&'a self, launch: &CallValues, memory: &mut MemoryReader, pointers: &mut Pointers<'a>) {
        let Some(mut given) = Given::of(launch, &self.parameters, memory) else { return };
        // Another version of PyTorch may have another layout.
        let is_layout_right = self.tensors.first().is_some_and(|output| given.address_at(output.offset).is_some());
        for Slot { offset, usage, declared, history } in if is_layout_right { &self.tensors } else { &self.slots } {
            let Some(address) = given.address_at(*offset) else { continue };
            let source =
                Source::Parameter { history, may_be_workspace: self.may_be_of_library || *usage == Usage::Possible };
            pointers.push(Pointer { address, usage: *usage, declared: *declared, source });
        }
        if let Some(table) = &self.table {
            let bytes = given.bytes(0, self.parameters[0].1).unwrap_or_default();
            for entry in table.entries(bytes, launch.value(Role::Grid(0)).unwrap_or(1)) {
                let source = if entry.is_unfinished { Source::Unfinished } else { Source::Table };
                let address = bytes.get(entry.offset..).and_then(address_in);
                pointers.extend(address.map(|address| Pointer::new(address, entry.usage, source)));
            }
        } else if let (Given::Packed(bytes), []) = (given, &self.parameters[..]) {
            // The driver does not describe this kernel, but its parameters came in one buffer.
            pointers.extend(
                bytes.chunks(8).filter_map(address_in).map(|at| Pointer::new(at, Usage::Possible, Source::Table)),
            );
        }
    }
}

/// The parameters of one launch, where the program has them.
enum Given<'a> {
    /// `list` is the address of a pointer to each, and `layout` has their offsets and sizes as the kernel gets them.
    Separate {
        list: u64,
        layout: &'a [(usize, usize)],
        memory: &'a mut MemoryReader,
        /// The offsets that the parameter of the last read covers, and its address.
        last: (Range<usize>, u64),
    },
    Packed(&'a [u8]),
}

impl<'a> Given<'a> {
    fn of(launch: &CallValues, layout: &'a [(usize, usize)], memory: &'a mut MemoryReader) -> Option<Self> {
        match launch.value(Role::Params) {
            Some(list @ 1..) => Some(Self::Separate { list, layout, memory, last: (0..0, 0) }),
            _ => packed(launch.value(Role::Extra)?, memory).map(Self::Packed),
        }
    }

    /// `None` unless they all lie in one parameter.
    fn bytes(&mut self, offset: usize, length: usize) -> Option<&[u8]> {
        match self {
            Self::Packed(bytes) => bytes.get(offset..offset + length),
            Self::Separate { list, layout, memory, last: (offsets, address) } => {
                if !offsets.contains(&offset) {
                    let index = layout.partition_point(|(start, _)| *start <= offset).checked_sub(1)?;
                    let (start, size) = layout[index];
                    (*address, *offsets) = (memory.word(list.wrapping_add(8 * index as u64))?, start..start + size);
                }
                let first = address.wrapping_add((offset - offsets.start) as u64);
                memory.bytes(first, Some(length).filter(|length| offset + length <= offsets.end)?)
            }
        }
    }

    fn address_at(&mut self, offset: usize) -> Option<u64> {
        address_in(self.bytes(offset, 8)?)
    }
}

/// The first word, if it points into CUDA's memory.
fn address_in(bytes: &[u8]) -> Option<u64> {
    Some(u64::from_ne_bytes(*bytes.first_chunk()?)).filter(|word| is_among_allocations(*word))
}
