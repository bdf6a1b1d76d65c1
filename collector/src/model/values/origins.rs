//! Follows NaNs and infinities from the step that made them to the step in which they do harm.

use super::kernel::LaunchFacts;
use super::taint::{Source, Taint, Trail};
use crate::frameworks::KernelRole;
use crate::model::observations::{BadValue, Harm, OriginKind, Step, StepTensor, ValueOrigin};
use cutrace_wire::tensor::ElementType;
use cutrace_wire::values::{Digest, ScannedWork, Usage};
use std::rc::Rc;
use std::sync::Arc;

/// How many of the stacks that read a tensor are remembered.
const READERS_KEPT: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Bad {
    Nans,
    Infinities,
}

impl Bad {
    fn count(self, digest: Option<Digest>) -> u64 {
        digest.map_or(0, |digest| if self == Self::Nans { digest.nans } else { digest.infinities })
    }

    fn source(self, taint: &Taint) -> &Source {
        if self == Self::Nans { &taint.nans } else { &taint.infinities }
    }
}

/// One step, with the taint of each of its tensors.
pub struct Flow<'a> {
    pub step: &'a Rc<Step>,
    pub facts: LaunchFacts,
    pub taints: &'a mut [Taint],
}

impl Flow<'_> {
    /// Brings the taints up to date. Returns whether the step is an origin, and the harm that it shows.
    pub fn follow(mut self) -> (bool, Option<BadValue>) {
        if self.step.work == ScannedWork::Download {
            return (false, self.download());
        }
        (0..self.taints.len()).for_each(|at| self.prepare(at));
        let (tensors, is_compiled) = (self.step.tensors.iter().enumerate(), self.step.compiled.is_some());
        let written =
            tensors.filter(|(_, tensor)| tensor.is_written() || tensor.is_unscanned_scratch() && !is_compiled);
        let results =
            Vec::from_iter(written.map(|(at, _)| (at, [Bad::Nans, Bad::Infinities].map(|it| self.result(at, it)))));
        let harm = self
            .decision()
            .or_else(|| if is_compiled { self.return_to_origin(&results) } else { self.use_of_state(&results) });
        let tested = self.inputs().find_map(|(_, taint)| taint.testable()).cloned();
        self.remember_readers();
        let mut is_origin = false;
        for (at, [nans, infinities]) in results {
            let (tensor, site) = (&self.step.tensors[at], self.step.site);
            let is_new =
                |source: &Source| source.active_trail().is_some_and(|it| Rc::ptr_eq(&it.origin().step, self.step));
            is_origin |= is_new(&nans) || is_new(&infinities);
            let taint = &mut self.taints[at];
            (taint.nans, taint.infinities) = (nans, infinities);
            taint.is_updated = tensor.input().is_some();
            taint.is_gradient = self.facts.is_in_backward_pass;
            taint.tested = tested.clone().filter(|_| !tensor.is_floating() && !tensor.is_opaque());
            let is_scratch = tensor.is_opaque() && (tensor.is_block || tensor.after.is_none());
            taint.scratch_of = (is_scratch && site.api.layer.is_library()).then_some(site.time);
        }
        if self.facts.role == Some(KernelRole::ChecksOverflow) {
            let sources = self.taints.iter_mut().flat_map(|taint| [&mut taint.nans, &mut taint.infinities]);
            sources.filter(|source| !source.is_clean()).for_each(|source| *source = Source::Data);
        }
        (is_origin, harm)
    }

    fn inputs(&self) -> impl Iterator<Item = (&StepTensor, &Taint)> {
        self.step.tensors.iter().zip(&*self.taints).filter(|(tensor, _)| tensor.usage != Usage::Written)
    }

    fn only_moves(&self) -> bool {
        self.step.work != ScannedWork::Launch || matches!(self.facts.role, Some(KernelRole::Moves | KernelRole::Fills))
    }

    fn origin(&self, tensor: usize, kind: OriginKind) -> Source {
        let is_idle = matches!(kind, OriginKind::OldBytes | OriginKind::Placeholders | OriginKind::NanOrPlaceholders);
        Source::Made(Trail::new(ValueOrigin { step: self.step.clone(), tensor, kind }, is_idle))
    }

    /// Accounts for what a tensor held before the step, where no earlier step has.
    fn prepare(&mut self, at: usize) {
        let tensor = &self.step.tensors[at];
        if self.taints[at].scratch_of.is_some_and(|call| call != self.step.site.time) {
            self.taints[at] = Taint::default();
        }
        if tensor.is_written() || tensor.after.is_none() || !tensor.is_floating() {
            return;
        }
        let is_unwritten = tensor.is_block && tensor.before.is_none() && tensor.writer.is_none() && !tensor.is_behind;
        let [nans, infinities] = [Bad::Nans, Bad::Infinities].map(|bad| match bad.source(&self.taints[at]) {
            _ if bad.count(tensor.after) == 0 => Source::Clean,
            Source::Clean if is_unwritten => self.origin(at, OriginKind::OldBytes),
            Source::Clean => Source::Data,
            known => known.clone(),
        });
        (self.taints[at].nans, self.taints[at].infinities) = (nans, infinities);
    }

    /// Where the bad values have come from that the step has left in the tensor at `at`.
    fn result(&self, at: usize, bad: Bad) -> Source {
        let tensor = &self.step.tensors[at];
        let count = bad.count(tensor.after);
        if tensor.is_opaque() {
            return self.carried(at, bad);
        } else if count == 0 || !tensor.is_floating() {
            return Source::Clean;
        }
        let own = bad.source(&self.taints[at]);
        if let (Some(kind), Bad::Nans) = (self.facts.own_fill, bad) {
            return self.origin(at, kind);
        } else if let Some(own) = own.trail().filter(|it| it.is_idle && it.origin().kind == OriginKind::Placeholders) {
            return self.inherited(at, bad).unwrap_or_else(|| self.over_placeholders(at, own));
        }
        let is_from_earlier_run = own.trail().is_some_and(|trail| {
            let earlier = &trail.origin().step;
            tensor.usage != Usage::Updated && earlier.replay.is_some() && earlier.queued == self.step.queued
        });
        let has_grown = count > bad.count(tensor.before);
        let has_kept_own = !own.is_clean() && !is_from_earlier_run && (!has_grown || tensor.usage != Usage::Written);
        match self.inherited(at, bad) {
            Some(Source::Data) if has_kept_own && !has_grown && own.active_trail().is_some() => Some(own.clone()),
            inherited => inherited.or(has_kept_own.then(|| own.clone())),
        }
        .filter(|source| source.active_trail().is_some() || !self.adds_more(at, bad))
        .unwrap_or_else(|| self.new_source(at, bad))
    }

    /// Where the NaNs have come from that a step leaves in a tensor with placeholders, if no input has any.
    fn over_placeholders(&self, at: usize, placeholders: &Trail) -> Source {
        let tensor = &self.step.tensors[at];
        let [before, after] = [tensor.before, tensor.after].map(|digest| Bad::Nans.count(digest));
        let is_filled = self.facts.is_given_nan || self.facts.role == Some(KernelRole::Fills) && after >= before;
        // A computed NaN has other bits than a placeholder.
        let has_written_nans = after > before || Some(after) == tensor.numbers() && tensor.has_changed();
        let reads_them = tensor.usage == Usage::Updated;
        if is_filled || !matches!(self.step.work, ScannedWork::Launch | ScannedWork::Copy) {
            return Source::Data;
        } else if has_written_nans && reads_them && after == before {
            return Source::Made(self.passed_on(placeholders));
        } else if self.only_moves() || !has_written_nans && (reads_them || after == before) {
            return Source::Made(placeholders.clone());
        }
        match self.new_source(at, Bad::Nans) {
            Source::Made(new) if !has_written_nans && new.became_nan.is_none() => {
                self.origin(at, OriginKind::NanOrPlaceholders)
            }
            source => source,
        }
    }

    /// Whether the step has left more of them than it can have passed on, so that data does not explain them.
    fn adds_more(&self, at: usize, bad: Bad) -> bool {
        let tensor = &self.step.tensors[at];
        let given = self.inputs().map(|(input, _)| bad.count(input.input()));
        let kept = if tensor.usage == Usage::Written { bad.count(tensor.before) } else { 0 };
        self.facts.role == Some(KernelRole::Pointwise)
            && self.inputs().all(|(input, _)| !input.is_opaque() && input.element == tensor.element)
            && bad.count(tensor.after) > given.fold(kept, u64::saturating_add)
    }

    /// The likeliest source among the step's other tensors. Where data would explain the result too, it does.
    fn inherited(&self, at: usize, bad: Bad) -> Option<Source> {
        let result = &self.step.tensors[at];
        let count = bad.count(result.after);
        let others = self.inputs().filter(|(input, taint)| input.id != result.id && !bad.source(taint).is_clean());
        // The placeholders in its other results explain nothing, and an overflow is likelier than those in an input.
        let has_overflow = || self.inputs().any(|(_, taint)| taint.infinities.active_trail().is_some());
        let others = others.filter(|(input, taint)| {
            let is_unused = bad.source(taint).trail().is_some_and(|it| it.is_idle && it.may_be_placeholders());
            !(is_unused && (input.is_written() || has_overflow()))
        });
        let (_, taint) = others.max_by_key(|(input, taint)| {
            let (given, trail) = (bad.count(input.input()), bad.source(taint).trail());
            let is_too_few = input.numbers() == result.numbers() && given < count;
            (
                input.usage != Usage::Possible,
                input.is_floating() && given == count,
                trail.is_none_or(|trail| !trail.is_idle),
                trail.is_none() && !is_too_few,
                trail.map(|trail| trail.origin().step.queued),
            )
        })?;
        Some(match bad.source(taint) {
            Source::Made(trail) => Source::Made(self.passed_on(trail)),
            data => data.clone(),
        })
    }

    fn passed_on(&self, trail: &Trail) -> Trail {
        let mut trail = trail.clone();
        trail.is_idle &= self.only_moves();
        trail
    }

    /// An opaque tensor may hold whatever the step was given.
    fn carried(&self, at: usize, bad: Bad) -> Source {
        let (tensor, own) = (&self.step.tensors[at], bad.source(&self.taints[at]));
        let has_lookalikes = bad == Bad::Nans && bad.count(tensor.after) > 0;
        // A block's old bytes look like anything, and a workspace is written piece by piece.
        let is_judged_by_digest = !tensor.is_block && tensor.after.is_some();
        match self.inherited(at, bad) {
            _ if matches!(self.step.work, ScannedWork::Upload | ScannedWork::Collective) && has_lookalikes => {
                Source::Data
            }
            Some(source) => source,
            None if !is_judged_by_digest => own.clone(),
            None if !has_lookalikes => Source::Clean,
            None if own.is_clean() => self.new_source(at, bad),
            None => own.clone(),
        }
    }

    /// Where bad values come from that the step was not given as they are: from the step itself, from an overflow
    /// before it, or from data.
    fn new_source(&self, at: usize, bad: Bad) -> Source {
        let tensor = &self.step.tensors[at];
        if self.is_asked_for(tensor, bad) || self.step.tensors.iter().any(|tensor| tensor.is_behind) {
            return Source::Data;
        }
        let is_fresh = tensor.before.is_none();
        if self.only_moves() && is_fresh && !(bad == Bad::Infinities && self.is_too_narrow(tensor)) {
            return if tensor.is_block { self.origin(at, OriginKind::OldBytes) } else { Source::Data };
        } else if self.step.work != ScannedWork::Launch {
            return Source::Data;
        } else if bad == Bad::Infinities {
            return self.origin(at, OriginKind::Infinity);
        }
        let overflows = self.inputs().filter(|(input, _)| input.usage != Usage::Possible || !input.is_written());
        let overflows = overflows.filter_map(|(_, taint)| taint.infinities.trail());
        match overflows.max_by_key(|trail| (!trail.is_idle, trail.origin().step.queued)) {
            Some(overflow) => {
                let mut trail = self.passed_on(overflow);
                trail.became_nan = Some(self.step.site);
                Source::Made(trail)
            }
            None => self.origin(at, OriginKind::Nan),
        }
    }

    /// Whether the program has chosen these values, as with `torch.full` or a mask, so that they are no mistake.
    fn is_asked_for(&self, tensor: &StepTensor, bad: Bad) -> bool {
        let LaunchFacts { role, is_given_nan, is_given_infinity, .. } = self.facts;
        let fills_all = self.step.tensors.len() == 1
            && (tensor.before.is_none() || tensor.usage == Usage::Written)
            && Some(bad.count(tensor.after)) == tensor.numbers();
        !matches!(self.step.work, ScannedWork::Launch | ScannedWork::Copy)
            || role == Some(KernelRole::Fills)
            || fills_all
            || match bad {
                Bad::Nans => is_given_nan,
                Bad::Infinities => is_given_infinity || role == Some(KernelRole::Masks),
            }
    }

    /// Whether an input has a value that the result's type cannot hold.
    fn is_too_narrow(&self, result: &StepTensor) -> bool {
        let limit = result.element.and_then(ElementType::greatest_finite).unwrap_or(f64::MAX);
        self.inputs().filter_map(|(input, _)| input.input()?.extremes).any(|it| it.greatest.max(-it.least) > limit)
    }

    /// The harm in a copy to the host: any NaN, or an infinity that is a single number such as a loss.
    fn download(&self) -> Option<BadValue> {
        self.inputs().filter(|(tensor, _)| tensor.is_floating()).find_map(|(tensor, taint)| {
            let (source, harm) = match tensor.after? {
                Digest { nans: 1.., .. } => (&taint.nans, Harm::NanDownloaded),
                Digest { infinities: 1.., .. } if tensor.element.map(ElementType::bytes) == Some(tensor.bytes) => {
                    (&taint.infinities, Harm::InfinityDownloaded)
                }
                _ => return None,
            };
            source.active_trail()?.first_harm(harm, self.step.site)
        })
    }

    /// The harm in a kernel such as `argmax`, which turns NaNs into integers that look right.
    fn decision(&self) -> Option<BadValue> {
        let is_integer = |it: &StepTensor| !it.is_floating() && it.element.is_some_and(|element| element.bytes() > 1);
        if self.facts.role != Some(KernelRole::Decides)
            || !self.step.tensors.iter().any(|it| it.is_written() && is_integer(it))
        {
            return None;
        }
        let mut inputs = self.inputs().filter(|(tensor, _)| tensor.is_floating() && tensor.usage != Usage::Possible);
        inputs.find_map(|(_, taint)| taint.nans.active_trail()?.first_harm(Harm::DecidedInteger, self.step.site))
    }

    /// A tensor outlives the step of a loop if a line that read it once reads it again, after another line than at first
    /// has written it. A buffer that the same line fills for each round does not.
    fn use_of_state(&self, results: &[(usize, [Source; 2])]) -> Option<BadValue> {
        let mut inputs = self.inputs().filter(|(it, taint)| it.is_floating() && !it.is_written() && !taint.is_gradient);
        inputs.find_map(|(tensor, taint)| {
            let (trail, writer) = (taint.nans.active_trail()?, tensor.writer?);
            let (_, first_writer) = taint.readers.iter().find(|(reader, _)| *reader == self.step.site.stack)?;
            let spread = results.iter().filter(|(at, _)| self.step.tensors[*at].is_floating());
            let mut spread = spread.filter_map(|(_, [nans, _])| nans.trail());
            let has_spread = spread.any(|it| Rc::ptr_eq(&it.origin().step, &trail.origin().step));
            // A program without a pool may use one buffer for anything, so there the NaNs have to spread.
            let is_used = has_spread || taint.is_updated && tensor.is_block && tensor.usage != Usage::Possible;
            (is_used && *first_writer != writer.stack).then(|| trail.first_harm(Harm::Kept(writer), self.step.site))?
        })
    }

    /// A compiled function's arrays are made anew by each call. So its state has a NaN if the NaN comes round, through a later
    /// call, to the operation that made it. One operation outside `jit` may well be applied twice to a NaN that is masked later.
    fn return_to_origin(&self, results: &[(usize, [Source; 2])]) -> Option<BadValue> {
        let operation =
            Some(&self.step.compiled.as_ref()?.operation).filter(|operation| !operation.lines.is_empty())?;
        results.iter().filter_map(|(_, [nans, _])| nans.active_trail()).find_map(|trail| {
            let (origin, [writer, reader]) = (trail.origin().step.compiled.as_ref()?, trail.outlived_call?);
            Arc::ptr_eq(&origin.operation, operation).then(|| trail.first_harm(Harm::Kept(writer), reader))?
        })
    }

    fn remember_readers(&mut self) {
        let reader = self.step.site.stack;
        for (tensor, taint) in self.step.tensors.iter().zip(&mut *self.taints) {
            let is_new = taint.readers.len() < READERS_KEPT && taint.readers.iter().all(|(known, _)| *known != reader);
            if let Some(writer) = tensor.writer.filter(|_| is_new && !tensor.is_written() && reader.is_some()) {
                taint.readers.push((reader, writer.stack));
            }
        }
    }
}
