//! The arrays that one piece of XLA's work reads and writes.
//!
//! All the temporaries of a call lie in one block, so a pointer's type and length come from its thunk. A library's kernel has
//! pointers that no shape can be matched to. They are only listed, and the next kernel to read one shows what is there.

use super::thunks::ThunkPlan;
use crate::checks::values::layout::MANY_OPERANDS;
use crate::checks::values::operands::Pointer;
use crate::checks::values::scans::Scans;
use crate::checks::values::tensors::{Declared, Tensors};
use crate::checks::values::transfers::Transfer;
use crate::cuda::driver::Driver;
use crate::xla::Thunk;
use cutrace_wire::hlo::{Arguments, Array};
use cutrace_wire::pool::{Pool, PoolChange};
use cutrace_wire::tensor::TensorType;
use cutrace_wire::values::{Operand, ScannedArray, ScannedWork, Usage};

#[derive(Clone)]
pub struct Work {
    pub thunk: Thunk,
    pub kind: ScannedWork,
    /// The handle of its last kernel, or 0.
    pub kernel: u64,
    /// The operands that it writes over, and that have no digest yet. They are scanned before it.
    pub looks: Vec<ScannedArray>,
    pub arrays: Vec<ScannedArray>,
    /// Its thunk's HLO was understood, and fits it.
    pub is_understood: bool,
}

/// Tells how far memory goes on from an address.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    pub scans: &'a Scans,
    pub driver: &'a Driver,
}

impl Memory<'_> {
    /// Whether the array can be read at `address`. XLA keeps constants in its modules, and may have been told to use no pool.
    fn holds(self, address: u64, array: &Array) -> bool {
        if array.bytes == 0 {
            return true;
        }
        let end_of_block =
            self.scans.with_tensors(|tensors| tensors.find(address).map(|it| it.start + it.tensor.bytes));
        let in_allocation = || {
            let bytes = self.driver.bytes_from(address);
            // The question may end in an error, which must not be taken for the program's.
            self.driver.new_log();
            bytes
        };
        array.bytes <= end_of_block.map_or_else(in_allocation, |end| end - address)
    }

    /// The whole of the block at `address`, if the host has filled it and no kernel has said what type it has.
    fn upload_at(self, address: u64, declared: Declared) -> Option<Array> {
        let Declared::Numbers(element) = declared else { return None };
        self.scans.with_tensors(|tensors| {
            let tensor = tensors.find(address).filter(|found| found.start == address)?.tensor;
            let is_upload = tensor.is_written && tensor.element().is_none();
            is_upload.then_some(Array { bytes: tensor.bytes, tensor: Some(TensorType { element, shape: None }) })
        })
    }
}

fn typed(address: u64, array: &Array, usage: Usage, is_scanned: bool) -> ScannedArray {
    let (element, shape) = (array.tensor.map(|it| it.element), array.tensor.and_then(|it| it.shape));
    ScannedArray { operand: Operand { address, bytes: array.bytes, element, usage, is_scanned }, shape }
}

/// A pointer whose length is not known.
fn bare(address: u64, usage: Usage) -> ScannedArray {
    typed(address, &Array { bytes: 0, tensor: None }, usage, false)
}

fn overlap(one: &Operand, other: &Operand) -> bool {
    one.address < other.address + other.bytes && other.address < one.address + one.bytes
}

impl Work {
    fn new(thunk: Thunk, plan: &ThunkPlan, kind: ScannedWork, kernel: u64) -> Self {
        Self { thunk, kind, kernel, looks: Vec::new(), arrays: Vec::new(), is_understood: plan.results.is_some() }
    }

    /// A kernel whose parameters begin with these words. `None` unless they are the thunk's operands and then its results.
    pub fn fitted(thunk: Thunk, plan: &ThunkPlan, kernel: u64, words: &[u64], memory: Memory) -> Option<Self> {
        let Arguments { operands, results } = plan.arguments.as_ref()?;
        let (inputs, rest) = words.split_at_checked(operands.len())?;
        // Triton adds parameters for scratch space, which are null.
        let (outputs, _) =
            rest.split_at_checked(results.len()).filter(|(_, rest)| rest.iter().all(|word| *word == 0))?;
        let (inputs, outputs) = (inputs.iter().copied().zip(operands), outputs.iter().copied().zip(results));
        let mut shaped =
            inputs.clone().filter_map(|(address, array)| Some((address, array.as_ref()?))).chain(outputs.clone());
        if operands.len() + results.len() > MANY_OPERANDS
            || !shaped.all(|(address, array)| memory.holds(address, array))
        {
            return None;
        }
        let mut work = Self::new(thunk, plan, ScannedWork::Launch, kernel);
        let outputs = outputs.filter(|(_, array)| array.bytes > 0);
        let outputs = Vec::from_iter(outputs.map(|(address, array)| typed(address, array, Usage::Written, true)));
        for ((address, array), has_digest) in inputs.zip(&plan.has_digest) {
            let mut input =
                array.map_or(bare(address, Usage::Read), |it| typed(address, &it, Usage::Read, !has_digest));
            let is_same =
                |known: &ScannedArray| (known.operand.address, known.operand.bytes) == (address, input.operand.bytes);
            if array.is_some_and(|array| array.bytes == 0) || work.arrays.iter().any(is_same) {
                continue;
            } else if input.operand.is_scanned && outputs.iter().any(|it| overlap(&it.operand, &input.operand)) {
                work.looks.push(input);
                input.operand.is_scanned = false;
            }
            work.arrays.push(input);
        }
        work.arrays.extend(outputs);
        Some(work)
    }

    /// Work that may read or write whatever is at these addresses.
    pub fn opaque(thunk: Thunk, plan: &ThunkPlan, kind: ScannedWork, kernel: u64, pointers: &[Pointer]) -> Self {
        let mut work = Self::new(thunk, plan, kind, kernel);
        work.is_understood &= !plan.must_fit;
        pointers.iter().for_each(|pointer| work.add(bare(pointer.address, Usage::Possible)));
        work
    }

    /// Adds what a call of cuBLAS says: which pointers are its inputs, and which is the thunk's result.
    pub fn with_operands<'a>(
        mut self,
        plan: &ThunkPlan,
        operands: impl Iterator<Item = Pointer<'a>>,
        memory: Memory,
    ) -> Self {
        let (inputs, outputs): (Vec<_>, Vec<_>) = operands.partition(|pointer| pointer.usage == Usage::Read);
        let is_result = |pointer: &&Pointer, array: &Array| {
            array.tensor.is_some_and(|tensor| pointer.declared == Declared::Numbers(tensor.element))
                && array.bytes > 0
                && memory.holds(pointer.address, array)
        };
        let result = plan.results.iter().flatten().next().filter(|_| plan.is_product);
        let Some((output, array)) = outputs.first().zip(result).filter(|(output, array)| is_result(output, array))
        else {
            return self;
        };
        let others = std::mem::take(&mut self.arrays);
        for input in inputs.iter().filter(|input| input.address != 0 && input.address != output.address) {
            let upload = memory.upload_at(input.address, input.declared);
            self.add(
                upload.map_or(bare(input.address, Usage::Read), |it| typed(input.address, &it, Usage::Read, true)),
            );
        }
        if plan.accumulates {
            self.looks.push(typed(output.address, array, Usage::Read, true));
            self.arrays.push(typed(output.address, array, Usage::Read, false));
        }
        self.arrays.push(typed(output.address, array, Usage::Written, true));
        others.into_iter().for_each(|other| self.add(other));
        self
    }

    /// A copy or a memset. It may move a slice of its thunk's operand, or fill a slice of the result.
    pub fn transfer(thunk: Thunk, plan: &ThunkPlan, kind: ScannedWork, transfers: &[Transfer], memory: Memory) -> Self {
        let mut work = Self::new(thunk, plan, kind, 0);
        let result = plan.results.as_deref().and_then(|results| results.first().filter(|_| results.len() == 1));
        for Transfer { source, target, .. } in transfers.iter().take(MANY_OPERANDS / 2) {
            for (region, usage) in [(source, Usage::Read), (target, Usage::Written)] {
                let Some(region) = region else { continue };
                let bytes = region.end - region.start;
                let tensor = result.filter(|_| !region.has_gaps()).and_then(|result| {
                    let tensor = result.tensor.filter(|tensor| bytes.is_multiple_of(tensor.element.bytes()))?;
                    Some(TensorType { shape: tensor.shape.filter(|_| bytes == result.bytes), ..tensor })
                });
                let array = Array { bytes, tensor };
                work.arrays
                    .extend(memory.holds(region.start, &array).then(|| typed(region.start, &array, usage, true)));
            }
        }
        work
    }

    fn add(&mut self, array: ScannedArray) {
        let covers = |known: &ScannedArray| {
            let Operand { address, bytes, usage, .. } = known.operand;
            address == array.operand.address
                || usage == Usage::Written && array.operand.address.wrapping_sub(address) < bytes
        };
        if !self.arrays.iter().any(covers) {
            self.arrays.push(array);
        }
    }

    /// The work of `thunk`, which consists of `parts`.
    pub fn merged(thunk: Thunk, plan: &ThunkPlan, parts: &[Self]) -> Self {
        if let [copy] = parts
            && copy.kind == ScannedWork::Copy
            && copy.thunk == thunk
        {
            return copy.clone();
        }
        let kernel = parts.iter().map(|part| part.kernel).rfind(|kernel| *kernel != 0).unwrap_or(0);
        let mut merged = Self::new(thunk, plan, ScannedWork::Launch, kernel);
        merged.is_understood &= parts.iter().all(|part| part.is_understood && part.thunk == thunk);
        // Only a launch knows where the result is. A memset may have cleared a workspace.
        let knows_result = |part: &&Self| {
            part.thunk == thunk && part.kernel != 0 && part.arrays.iter().any(|it| it.operand.usage == Usage::Written)
        };
        if let Some(last) = parts.iter().rfind(knows_result) {
            (merged.looks, merged.arrays) = (last.looks.clone(), last.arrays.clone());
        }
        let pointers = parts.iter().flat_map(|part| &part.arrays);
        pointers.for_each(|array| merged.add(bare(array.operand.address, Usage::Possible)));
        merged
    }

    /// Gives its types to the blocks that are its arrays, for the copies and for other frameworks' kernels that read them.
    pub fn type_blocks(&self, tensors: &mut Tensors, plan: &ThunkPlan) {
        for &ScannedArray { operand: Operand { address, bytes, element, usage, .. }, .. } in &self.arrays {
            let Some(block) = tensors.find(address).filter(|found| found.start == address).map(|it| it.tensor) else {
                continue;
            };
            let element = if usage == Usage::Possible {
                let result = plan.results.iter().flatten().find(|result| result.bytes == block.bytes);
                result
                    .filter(|_| block.element().is_none() && !block.is_written)
                    .and_then(|it| Some(it.tensor?.element))
            } else {
                element.filter(|_| bytes == block.bytes)
            };
            if let Some(element) = element.filter(|element| block.element() != Some(*element)) {
                let tensor = TensorType { element, shape: None };
                tensors.follow(&PoolChange::Typed { pool: Pool::Xla, address, tensor });
            }
        }
    }
}
