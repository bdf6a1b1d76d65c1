//! Matches the tensors of two steps by what they are, since their places among the arguments may differ.

use super::operation::{Identity, Work, may_be_workspace};
use crate::model::signature::ADDRESS_LIKE;
use crate::model::{Seq, StepTensor};
use cutrace_wire::values::{Digest, Usage};

/// One tensor, as each run has it.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub tensors: [Option<&'a StepTensor>; 2],
    pub is_own: bool,
}

/// Two tensors are taken for the same if a key gives both the same numbers. The keys are tried in this order, each on the
/// tensors that the earlier ones have left.
type Key = fn(&StepTensor, &Identity) -> Option<[u64; 3]>;
const KEYS: [Key; 5] = [
    |tensor, it| is_certain(tensor).then_some([it.place, tensor.bytes, 0]),
    |tensor, it| Some([it.place, tensor.bytes, it.nth?]),
    |tensor, it| tensor.is_written().then_some([it.place, tensor.bytes, 0]),
    |tensor, it| is_certain(tensor).then_some([it.place, tensor.is_written().into(), 0]),
    |tensor, it| {
        let element = tensor.element.map_or(0, |element| element as u64 + 1);
        (is_certain(tensor) || it.is_own).then_some([element, tensor.bytes, tensor.is_written().into()])
    },
];

fn is_certain(tensor: &StepTensor) -> bool {
    tensor.usage != Usage::Possible
}

/// The step's tensors, oldest first. A library's workspace is left out: it holds what other calls have left there.
fn tensors(work: &Work) -> Vec<(&StepTensor, &Identity)> {
    let is_workspace = |tensor: &StepTensor| {
        work.step.site.api.layer.is_library()
            && may_be_workspace(tensor)
            && matches!(tensor.usage, Usage::Unknown | Usage::Possible)
    };
    let mut all = Vec::from_iter(work.step.tensors.iter().zip(&work.identities).filter(|(it, _)| !is_workspace(it)));
    all.sort_by_key(|(tensor, _)| tensor.id);
    all
}

pub fn operands(works: [Option<&Work>; 2]) -> Vec<Operand<'_>> {
    let [mut first, mut second] = works.map(|work| work.map(tensors).unwrap_or_default());
    let mut all = Vec::new();
    for key in KEYS {
        first.retain(|&(tensor, identity)| {
            let own = key(tensor, identity);
            let found = second.iter().position(|(other, its)| own.is_some() && key(other, its) == own);
            let other = found.map(|at| second.remove(at).0);
            all.extend(other.map(|other| Operand { tensors: [Some(tensor), Some(other)], is_own: identity.is_own }));
            other.is_none()
        });
    }
    // An address that only one run has in a struct is a stale one, unless the step has written there.
    for (side, rest) in [first, second].into_iter().enumerate() {
        all.extend(rest.into_iter().filter(|(it, _)| is_certain(it) || it.is_written()).map(|(tensor, identity)| {
            Operand { tensors: [0, 1].map(|at| (at == side).then_some(tensor)), is_own: identity.is_own }
        }));
    }
    all
}

impl<'a> Operand<'a> {
    pub fn any(&self, is_so: impl Fn(&'a StepTensor) -> bool) -> bool {
        self.tensors.into_iter().flatten().any(is_so)
    }

    /// The tensor's id in each run that has it, after the position of that run.
    pub fn ids(&self) -> impl Iterator<Item = (usize, Seq)> {
        self.tensors.into_iter().enumerate().filter_map(|(side, tensor)| Some((side, tensor?.id)))
    }

    pub fn digests(&self, pick: impl Fn(&StepTensor) -> Option<Digest>) -> Option<[Digest; 2]> {
        Some([pick(self.tensors[0]?)?, pick(self.tensors[1]?)?])
    }

    /// Whether the tensor was equal in both runs before the step, or `None` if the digests cannot tell.
    pub fn agreed_before(&self) -> Option<bool> {
        let digests = self.digests(|tensor| tensor.input().or(tensor.before).filter(|_| !tensor.is_behind));
        digests.map(|[first, second]| first.hash == second.hash)
    }

    pub fn agrees_after(&self) -> Option<bool> {
        self.digests(|tensor| tensor.after).map(|[first, second]| first.hash == second.hash)
    }

    pub fn is_written(&self) -> bool {
        self.any(StepTensor::is_written)
    }

    pub fn is_read(&self) -> bool {
        self.any(|tensor| tensor.usage != Usage::Written)
    }

    pub fn is_only_possible(&self) -> bool {
        !self.any(is_certain)
    }

    pub fn may_be_workspace(&self) -> bool {
        self.any(may_be_workspace)
    }

    pub fn is_floating(&self) -> bool {
        self.any(StepTensor::is_floating)
    }

    pub fn bytes(&self) -> u64 {
        self.tensors.iter().flatten().map(|tensor| tensor.bytes).max().unwrap_or(0)
    }

    /// Whether all its elements are equal in each run, so that none can be left over from an earlier block.
    pub fn is_uniform(&self) -> bool {
        let is_uniform = |digest: &Digest| digest.extremes.is_some_and(|it| it.least == it.greatest);
        self.digests(|tensor| tensor.after).is_some_and(|digests| digests.iter().all(is_uniform))
    }

    pub fn holds_addresses(&self) -> bool {
        let is_address =
            |digest: &Digest| digest.extremes.is_some_and(|it| ADDRESS_LIKE.contains(&(it.greatest as u64)));
        !self.is_floating() && self.digests(|it| it.after.or(it.before)).is_some_and(|it| it.iter().all(is_address))
    }
}
