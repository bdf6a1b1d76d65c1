//! One scan of `--values`, from when its work is queued until its digests make a step of it.

use super::arrays::{Arrays, Home};
use super::kernel::LaunchFacts;
use super::outcome::Outcome;
use super::tensor::{SharedTensor, Tensor};
use crate::model::observations::{Step, StepTensor};
use crate::model::site::Seq;
use cutrace_wire::values::{Digest, ScannedWork, Usage};

#[derive(Clone)]
pub struct QueuedOperand {
    pub home: Home,
    pub is_scanned: bool,
    /// How many scans of the tensor were queued before this one. A graph's scans are not counted.
    pub earlier_scans: u64,
    /// This work is the first to be given the tensor, so whatever it finds there does not matter.
    pub is_new: bool,
}

pub struct QueuedScan {
    /// Its tensors have no digests yet.
    pub step: Step,
    pub operands: Vec<QueuedOperand>,
    pub facts: LaunchFacts,
    /// It has no digests, and a later launch has taken over its inputs.
    pub is_merged: bool,
    /// All work between this point and the scan has been scanned. What was known of a tensor before then may be out of
    /// date.
    pub inside_since: Seq,
}

/// A tensor in which a step has left NaNs that some kernel is to blame for.
pub struct LeftWithNans {
    pub tensor: SharedTensor,
    /// It is a pool's block that was there before the capture range opened, such as a weight.
    pub is_older_than_range: bool,
}

impl QueuedScan {
    /// Its step, with what is known of its tensors before it.
    pub fn step(&self) -> Step {
        let mut step = self.step.clone();
        for (seen, operand) in step.tensors.iter_mut().zip(&self.operands) {
            let tensor = operand.home.tensor.borrow();
            (seen.before, seen.writer) = (tensor.digest, tensor.writer);
            seen.is_behind = tensor.finished_scans < operand.earlier_scans && seen.usage != Usage::Possible;
            seen.is_from_outside = tensor.is_from_outside;
            if tensor.is_stale(seen.id, self.inside_since) {
                (seen.before, seen.writer, seen.is_from_outside) = (None, None, !operand.is_new);
            }
        }
        step
    }

    /// Forgets what was known of each stale tensor, unless its digest shows that nothing has changed it.
    fn refresh(&self, step: &mut Step) {
        for (seen, operand) in step.tensors.iter_mut().zip(&self.operands) {
            let tensor = &mut *operand.home.tensor.borrow_mut();
            if !tensor.is_stale(seen.id, self.inside_since) {
                continue;
            }
            if seen.usage == Usage::Read && seen.after.zip(tensor.digest).is_some_and(|(now, old)| now.hash == old.hash)
            {
                (seen.before, seen.writer, seen.is_from_outside) =
                    (tensor.digest, tensor.writer, tensor.is_from_outside);
                continue;
            }
            let counts = seen.after.map_or([u64::from(seen.is_floating()); 2], |it| [it.nans, it.infinities]);
            let may_hold = counts.map(|count| count > 0 && !operand.is_new);
            tensor.forget(may_hold);
            tensor.is_from_outside = seen.is_from_outside;
            seen.is_behind |= may_hold.contains(&true) && (seen.usage != Usage::Read || seen.after.is_none());
        }
    }

    /// A launch that writes only a workspace gets no digests, as in the first half of a split-K product. So the next launch
    /// with that workspace counts as having been given its inputs.
    pub fn take_inputs_of(&mut self, earlier: &mut Self) {
        let has = |tensor: &StepTensor| self.step.tensors.iter().any(|own| own.id == tensor.id);
        if earlier.is_merged || !earlier.step.tensors.iter().any(|it| it.is_unscanned_scratch() && has(it)) {
            return;
        }
        earlier.is_merged = true;
        let inputs = earlier.step.tensors.iter().zip(&earlier.operands).filter(|(tensor, _)| !has(tensor));
        let (tensors, operands): (Vec<_>, Vec<_>) = inputs.map(|(tensor, operand)| (*tensor, operand.clone())).unzip();
        self.step.tensors.extend(tensors);
        self.operands.extend(operands);
    }

    pub fn finish(&mut self, digests: Vec<Digest>, arrays: &mut Arrays, outcomes: &mut Vec<Outcome>) {
        self.step.replay = self.step.replay.map(|replay| replay + 1);
        let mut step = self.step();
        let scanned = step.tensors.iter_mut().zip(&self.operands).filter(|(_, operand)| operand.is_scanned);
        // A graph's scan leaves a digest empty once that operand's memory has been freed.
        let digests = digests.into_iter().map(|it| Some(it).filter(|it| it.hash != 0 || step.replay.is_none()));
        scanned.zip(digests).for_each(|((tensor, _), digest)| tensor.after = digest);
        self.refresh(&mut step);
        for (seen, operand) in step.tensors.iter().zip(&self.operands) {
            if seen.after.is_some() && step.work != ScannedWork::Download {
                let mut tensor = operand.home.tensor.borrow_mut();
                tensor.finished_scans = tensor.finished_scans.max(operand.earlier_scans + 1);
                tensor.seen_since = tensor.seen_since.max(self.inside_since);
                tensor.is_from_outside &= !seen.is_written();
            }
        }
        let homes = self.operands.iter().map(|operand| &operand.home);
        let tensors = if homes.clone().any(|home| home.tensor.borrow().parts.is_some()) {
            arrays.resolve(&mut step, &Vec::from_iter(homes.cloned()), outcomes)
        } else {
            homes.map(|home| home.tensor.clone()).collect()
        };
        outcomes.push(Outcome::of(step, Some(self.facts), &tensors));
    }

    /// The tensors that this scan, which has finished, has left with NaNs. Each comes with its id.
    pub fn left_with_nans(&self) -> impl Iterator<Item = (Seq, LeftWithNans)> {
        self.step.tensors.iter().zip(&self.operands).filter_map(|(seen, QueuedOperand { home, .. })| {
            let Tensor { block, taint, .. } = &*home.tensor.borrow();
            let is_older_than_range = seen.is_block && seen.id < self.inside_since && self.step.replay.is_none();
            (*block == Some(seen.id) && seen.is_floating() && taint.nans.active_trail().is_some())
                .then(|| (seen.id, LeftWithNans { tensor: home.tensor.clone(), is_older_than_range }))
        })
    }
}
