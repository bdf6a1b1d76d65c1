//! The steps of one run, in the units that are paired with the other run's.

use crate::event::{KernelId, ThreadId};
use crate::model::{Step, StepTensor};
use cutrace_wire::tensor::ElementType;
use cutrace_wire::values::{ScannedWork, Usage};

/// What names a tensor in both runs.
#[derive(Clone, Copy)]
pub struct Identity {
    /// The key of the place that allocated it.
    pub place: u64,
    /// How many of its size that place had allocated before it.
    pub nth: Option<u64>,
    /// The operator that is given it has also allocated it, and so is expected to write all of it.
    pub is_own: bool,
}

/// A step, with what its call adds.
#[derive(Clone)]
pub struct Work {
    pub step: Step,
    /// One for each of the step's tensors.
    pub identities: Vec<Identity>,
    /// A hash of the kind of work and of the kernel's name.
    pub code: u64,
    /// If it stands for several steps, the kernels of all of them.
    pub merged_kernels: Vec<KernelId>,
    /// It copies, selects or fills, and computes nothing.
    pub only_moves: bool,
    pub transfer: Transfer,
}

/// What the call of a copy or a memset says.
#[derive(Clone, Copy, Default)]
pub struct Transfer {
    pub bytes: Option<u64>,
    pub has_addresses: bool,
}

/// The steps of one call of an operator or a library. Which kernels those are may differ between runs.
pub struct Operation {
    /// It is equal for operations from the same place in the same rank.
    pub key: u64,
    pub thread: ThreadId,
    pub works: Vec<Work>,
}

/// Whether its bytes may be anything. An `int8` tensor may carry a NaN, but it is also a quantized result, which has to agree.
pub fn may_be_workspace(tensor: &StepTensor) -> bool {
    matches!(tensor.element, None | Some(ElementType::UInt8))
}

impl Operation {
    /// The hashes of what it certainly read, and of what it left.
    pub fn contents(&self) -> impl Iterator<Item = u64> {
        let tensors = self.works.iter().flat_map(|work| &work.step.tensors);
        let tensors = tensors
            .filter(|tensor| tensor.usage != Usage::Possible || tensor.is_written() && !may_be_workspace(tensor));
        tensors.filter_map(|tensor| tensor.after.or(tensor.input())).map(|digest| digest.hash)
    }
}

impl Work {
    /// One step that does what `works` do together.
    pub fn merged(works: &[Self]) -> Option<Self> {
        let is_launch = |work: &&Self| work.step.work == ScannedWork::Launch;
        let mut merged = works.iter().rfind(is_launch).or(works.last())?.clone();
        merged.merged_kernels = works.iter().filter_map(|work| work.step.kernel).collect();
        merged.only_moves = works.iter().all(|work| work.only_moves);
        merged.step.derived = works.iter().flat_map(|work| &work.step.derived).copied().collect();
        (merged.step.tensors, merged.identities) = (Vec::new(), Vec::new());
        for (tensor, identity) in works.iter().flat_map(|work| work.step.tensors.iter().zip(&work.identities)) {
            let Some(known) = merged.step.tensors.iter_mut().find(|known| known.id == tensor.id) else {
                merged.step.tensors.push(*tensor);
                merged.identities.push(*identity);
                continue;
            };
            known.after = tensor.after.or(known.after);
            known.usage = match (known.usage, tensor.usage) {
                (first, later) if first == later || first == Usage::Written => first,
                (Usage::Updated, _) | (Usage::Read, Usage::Written | Usage::Updated) => Usage::Updated,
                _ => Usage::Unknown,
            };
        }
        Some(merged)
    }

    pub fn kernels(&self) -> Vec<KernelId> {
        if self.merged_kernels.is_empty() { Vec::from_iter(self.step.kernel) } else { self.merged_kernels.clone() }
    }
}
