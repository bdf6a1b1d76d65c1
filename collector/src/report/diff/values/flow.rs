//! Follows each difference from the step that made it through the steps that read it.
//!
//! A digest covers a whole block, and a new block holds the bytes of earlier ones. So digests that differ are no evidence
//! until the difference has gone somewhere.

use super::drift::has_drifted;
use super::operands::{Operand, operands};
use super::operation::{Operation, Work};
use super::origins::{Effects, Evidence, Origin, Origins};
use super::pairing::Follower;
use super::recent::Recent;
use crate::model::{CallSite, Seq, StepTensor};
use crate::rules::first_difference::{Cause, Drift};
use cutrace_wire::api::Layer;
use cutrace_wire::values::{ScannedWork, Usage};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::rc::Rc;

/// Why a tensor differs between the runs.
#[derive(Clone)]
struct Trail {
    origin: Rc<Origin>,
    /// It is likely to be padding or scratch space, so it does not explain the results of a step that is given it.
    is_weak: bool,
    /// It is a result that nothing has used up. The origin counts these.
    is_kept: bool,
    /// The step that wrote it took no digest of it.
    is_assumed: bool,
    /// How many bytes copies have written into a block that began with old ones.
    copied: u64,
    operation: u64,
}

/// What the comparison has found.
#[derive(Default)]
pub struct Found {
    pub origins: Origins,
    pub drift: Option<Drift>,
    pub paired_steps: u64,
    /// The paired steps that left different bytes though their inputs agreed.
    pub candidates: u64,
    /// The downloads that differ in bytes which are addresses, or which no step is known to have written.
    pub excused_downloads: u64,
    /// One run had a step alone before any step was paired.
    pub begins_apart: bool,
}

pub struct Flow<'a> {
    found: Found,
    is_suppressed: &'a mut dyn FnMut(usize, CallSite) -> bool,
    trails: Recent<(usize, Seq), Trail>,
    operation: u64,
    order: u64,
    /// How many operations have come from each place.
    repeats: FxHashMap<u64, u64>,
    earlier_repeats: u64,
    /// A difference that an earlier step of this operation was given. It may have gone into a workspace.
    carried: Option<Rc<Origin>>,
    /// The first launch that has had no partner since the latest pair.
    tail: Option<Rc<Origin>>,
}

/// A step as each run has it.
struct Steps<'a> {
    works: &'a [Option<Rc<Work>>; 2],
    lead: &'a Work,
    operands: Vec<Operand<'a>>,
}

/// How a step's inputs differ.
#[derive(Default)]
struct Inputs {
    /// The difference that explains its results.
    source: Option<Rc<Origin>>,
    /// An input that differs without explaining them, and why it does, if that is known.
    doubtful: Option<(StepTensor, Option<Trail>)>,
}

impl<'a> Steps<'a> {
    fn of(works: &'a [Option<Rc<Work>>; 2]) -> Option<Self> {
        let lead = works.iter().flatten().next()?;
        Some(Self { works, lead, operands: operands(works.each_ref().map(Option::as_deref)) })
    }

    fn sites(&self) -> [Option<CallSite>; 2] {
        self.works.each_ref().map(|work| Some(work.as_ref()?.step.site))
    }

    fn cause(&self) -> Cause {
        let [Some(first), Some(second)] = self.works else { return Cause::Alone };
        let is_from_outside = |it: &Operand<'_>| {
            let may_differ = it.agreed_before() != Some(true) || first.step.work == ScannedWork::Download;
            it.any(|it| it.is_from_outside && ![Usage::Written, Usage::Possible].contains(&it.usage))
                && may_differ
                && !it.holds_addresses()
        };
        match first.step.work {
            _ if self.operands.iter().any(is_from_outside) => Cause::BeforeRange,
            ScannedWork::Collective => Cause::OtherRanks,
            _ if first.step.site.api.layer == Layer::Nccl => Cause::OtherRanks,
            ScannedWork::Upload => Cause::HostData,
            ScannedWork::Download => Cause::UnseenWriter,
            ScannedWork::Launch if first.merged_kernels.is_empty() && first.code == second.code => Cause::SameKernel,
            ScannedWork::Launch => Cause::OtherKernels,
            _ if second.step.work == ScannedWork::Launch => Cause::OtherKernels,
            _ => Cause::OtherArguments,
        }
    }

    /// The typed results that agree. One that the step may never have touched is left out.
    fn agreeing_results(&self) -> impl Iterator<Item = &Operand<'a>> {
        self.operands.iter().filter(|it| {
            let is_touched = !it.is_only_possible() || it.is_own || it.any(|tensor| tensor.before.is_some());
            it.is_written() && is_touched && !it.may_be_workspace() && it.agrees_after() == Some(true)
        })
    }

    /// Whether the step's main result agrees, which makes this one likely to be statistics with padding, or a stale address.
    fn has_agreeing_sibling(&self, result: &Operand<'_>) -> bool {
        let may_be_stale = result.is_only_possible() && !result.is_own;
        self.agreeing_results().any(|sibling| may_be_stale || sibling.bytes() >= result.bytes())
    }

    fn evidence(&self, result: &Operand<'_>, copied: u64) -> Evidence {
        let Work { transfer, only_moves, step, .. } = self.lead;
        let is_filled = *only_moves && result.is_uniform();
        let has_unknown_size = step.work == ScannedWork::Upload && transfer.bytes.is_none();
        if transfer.has_addresses || result.holds_addresses() {
            Evidence::Excused
        } else if result.agreed_before() == Some(true) {
            Evidence::Certain
        } else if copied >= result.bytes() || is_filled || result.is_own && !self.has_agreeing_sibling(result) {
            Evidence::Whole
        } else if *only_moves && !has_unknown_size {
            Evidence::Excused
        } else {
            Evidence::Doubtful
        }
    }

    /// Whether it would be a result of the program if nothing used it.
    fn is_result(&self, result: &Operand<'_>, evidence: Evidence) -> bool {
        let is_alone = self.agreeing_results().next().is_none();
        match evidence {
            _ if result.may_be_workspace() => false,
            Evidence::Certain => result.is_floating() || is_alone,
            Evidence::Whole => result.is_floating() && is_alone && !result.is_only_possible(),
            Evidence::Doubtful | Evidence::Excused => false,
        }
    }
}

impl<'a> Flow<'a> {
    pub fn new(is_suppressed: &'a mut dyn FnMut(usize, CallSite) -> bool) -> Self {
        let (found, trails) = (Found::default(), Recent::default());
        Self {
            found,
            is_suppressed,
            trails,
            operation: 0,
            order: 0,
            repeats: FxHashMap::default(),
            earlier_repeats: 0,
            carried: None,
            tail: None,
        }
    }

    pub fn finish(self) -> Found {
        self.tail.inspect(|origin| origin.effects.has_parted.set(true));
        self.found
    }

    fn trail(&mut self, operand: &Operand<'_>) -> Option<Trail> {
        operand.ids().filter_map(|id| self.trails.get(id).cloned()).min_by_key(|trail| trail.is_weak)
    }

    fn set(&mut self, operand: &Operand<'_>, trail: Option<Trail>) {
        for id in operand.ids() {
            if let Some(old) = self.trails.remove(id) {
                old.origin.effects.kept.update(|count| count - u32::from(old.is_kept));
            }
            if let Some(new) = &trail {
                new.origin.effects.kept.update(|count| count + u32::from(new.is_kept));
                self.trails.insert(id, new.clone());
            }
        }
    }

    fn trail_from(&self, origin: Rc<Origin>) -> Trail {
        Trail { origin, is_weak: false, is_kept: false, is_assumed: false, copied: 0, operation: self.operation }
    }

    fn origin(
        &mut self,
        steps: &Steps<'_>,
        result: Option<&Operand<'_>>,
        evidence: Evidence,
        inputs: &Inputs,
    ) -> Rc<Origin> {
        let side = usize::from(steps.works[0].is_none());
        self.found.origins.add(Origin {
            order: self.order,
            earlier_repeats: self.earlier_repeats,
            operation: self.operation,
            works: steps.works.clone(),
            tensors: result.map_or([None; 2], |result| result.tensors.map(Option::<&StepTensor>::copied)),
            cause: steps.cause(),
            evidence,
            unwritten: inputs.doubtful.as_ref().map(|(tensor, _)| *tensor).filter(|it| !it.is_from_outside),
            is_suppressed: (self.is_suppressed)(side, steps.lead.step.site),
            effects: Effects::default(),
        })
    }

    fn follow(&mut self, works: [Option<Work>; 2]) {
        let works = works.map(|work| work.map(Rc::new));
        let Some(steps) = Steps::of(&works) else { return };
        let is_paired = works.iter().all(Option::is_some);
        self.order += 1;
        self.derive(&works);
        match steps.lead.step.work {
            ScannedWork::Download => self.download(&steps, is_paired),
            _ if is_paired => self.compare(&steps),
            _ => self.follow_alone(&steps),
        }
    }

    /// An array that is put together from others, or cut from one, differs for the reason that they do.
    fn derive(&mut self, works: &[Option<Rc<Work>>; 2]) {
        for (side, work) in works.iter().enumerate() {
            for &(array, source) in work.iter().flat_map(|work| &work.step.derived) {
                let is_explained = self.trails.get((side, array)).is_some_and(|trail| !trail.is_weak);
                if let Some(trail) = self.trails.get((side, source)).filter(|_| !is_explained).cloned() {
                    self.trails.insert((side, array), Trail { is_kept: false, ..trail });
                }
            }
        }
    }

    fn read(&mut self, steps: &Steps<'_>) -> Inputs {
        let (mut sources, mut doubtful) = (Vec::new(), None);
        for operand in &steps.operands {
            let (agreed, trail) = (operand.agreed_before(), self.trail(operand));
            if agreed == Some(true) && trail.as_ref().is_none_or(|trail| !trail.is_assumed) {
                self.set(operand, None);
                continue;
            } else if !operand.is_read() {
                continue;
            }
            let is_input = !operand.is_only_possible()
                && (!operand.is_written() || operand.any(|tensor| tensor.usage == Usage::Updated));
            match trail {
                Some(trail) if !trail.is_weak => {
                    // A result that certainly differs stays one, unless it is its operation's scratch space.
                    let is_kept = trail.is_kept
                        && trail.origin.evidence == Evidence::Certain
                        && trail.operation != self.operation;
                    sources.push((!operand.is_only_possible(), trail.origin.clone()));
                    self.set(operand, Some(Trail { is_kept, ..trail }));
                }
                _ if agreed == Some(false) && is_input && !operand.may_be_workspace() && !operand.holds_addresses() => {
                    doubtful = doubtful.or(operand.tensors[0].map(|tensor| (*tensor, trail)));
                }
                _ => {}
            }
        }
        let source = sources.into_iter().max_by_key(|(is_given, origin)| {
            let is_sure = origin.evidence >= Evidence::Whole;
            (*is_given, !origin.is_suppressed, origin.unwritten.is_none(), is_sure, Reverse(origin.order))
        });
        let has_workspace = steps.lead.step.tensors.iter().any(super::operation::may_be_workspace);
        let source = source.map(|(_, origin)| origin).or(self.carried.clone().filter(|_| has_workspace));
        self.carried = source.clone().or(self.carried.take());
        Inputs { source, doubtful }
    }

    fn compare(&mut self, steps: &Steps<'_>) {
        let inputs = self.read(steps);
        let mut has_new = false;
        for result in steps.operands.iter().filter(|operand| operand.is_written()) {
            let trail = match (result.agrees_after(), &inputs.source) {
                (Some(true), _) => None,
                (Some(false), _) => Some(self.differing_result(steps, result, &inputs)),
                (None, Some(source)) => Some(Trail { is_assumed: true, ..self.trail_from(source.clone()) }),
                (None, None) => continue,
            };
            has_new |= trail.as_ref().is_some_and(|trail| trail.origin.order == self.order);
            self.set(result, trail);
        }
        self.found.candidates += u64::from(has_new);
        if inputs.source.is_some() && !steps.lead.only_moves {
            self.excuse_padding(steps);
        }
    }

    fn differing_result(&mut self, steps: &Steps<'_>, result: &Operand<'_>, inputs: &Inputs) -> Trail {
        let (own, bytes) = (self.trail(result), steps.lead.transfer.bytes.unwrap_or(0));
        let copied = own.as_ref().map_or(0, |own| own.copied).saturating_add(bytes);
        let evidence = steps.evidence(result, copied);
        let is_kept = steps.is_result(result, evidence);
        let is_whole = evidence >= Evidence::Whole && !result.may_be_workspace();
        let trail = if let Some(source) = &inputs.source {
            // Within one operator, a buffer that is sized for the worst case often leads to another.
            let has_spread = is_whole && !steps.lead.only_moves && source.operation != self.operation;
            source.effects.spread.update(|count| count.saturating_add(has_spread.into()));
            Trail { is_kept, ..self.trail_from(source.clone()) }
        } else if let Some(own) = own.filter(|own| !own.is_weak && bytes < result.bytes()) {
            Trail { is_assumed: false, ..own }
        } else if let Some((StepTensor { is_from_outside: false, .. }, given)) = &inputs.doubtful
            && steps.lead.only_moves
            && evidence != Evidence::Certain
        {
            // A copy of padding is padding.
            let origin = given.as_ref().map(|given| given.origin.clone());
            let origin = origin.unwrap_or_else(|| self.origin(steps, Some(result), Evidence::Excused, inputs));
            Trail { is_weak: true, ..self.trail_from(origin) }
        } else {
            let is_workspace = result.may_be_workspace()
                && result.any(|it| it.is_block)
                && steps.lead.step.work == ScannedWork::Launch;
            let is_minor =
                steps.has_agreeing_sibling(result) && (evidence != Evidence::Certain || result.is_only_possible());
            // Another stream was writing the block too, so its digest depends on which came first.
            let is_contended = result.any(|tensor| tensor.is_behind);
            let is_weak = evidence == Evidence::Excused || is_workspace || is_minor || is_contended;
            let origin = self.origin(steps, Some(result), evidence, inputs);
            Trail { is_weak, is_kept: is_kept && !is_weak, copied, ..self.trail_from(origin) }
        };
        if is_whole && !trail.is_weak && trail.origin.unwritten.is_none() {
            self.look_for_drift(steps, result);
        }
        trail
    }

    fn look_for_drift(&mut self, steps: &Steps<'_>, result: &Operand<'_>) {
        if self.found.drift.is_none()
            && let [Some(first), Some(second)] = result.tensors
            && first.element.zip(result.digests(|it| it.after)).is_some_and(|(element, it)| has_drifted(element, it))
        {
            self.found.drift = Some(Drift { site: steps.lead.step.site, tensors: [*first, *second] });
        }
    }

    /// Takes the difference in a doubtful input for padding, if the step has computed from that input a result that is as
    /// precise and that agrees.
    fn excuse_padding(&mut self, steps: &Steps<'_>) {
        if steps.operands.iter().any(|it| it.is_written() && !it.may_be_workspace() && it.agrees_after() != Some(true))
        {
            return;
        }
        let width = |operand: &Operand<'_>| operand.tensors[0].and_then(|it| it.element).map(|element| element.bytes());
        let results = steps.agreeing_results().filter(|it| it.is_floating() && Some(it.bytes()) > width(it));
        let Some(widest) = results.filter_map(width).max() else { return };
        for input in steps.operands.iter().filter(|it| !it.is_only_possible() && width(it) <= Some(widest)) {
            if let Some(trail) = self.trail(input).filter(|trail| trail.origin.evidence == Evidence::Doubtful) {
                self.set(input, Some(Trail { is_weak: true, is_kept: false, ..trail }));
            }
        }
    }

    fn download(&mut self, steps: &Steps<'_>, is_paired: bool) {
        // Its digests are those of the bytes that were copied, so its operands match by their position.
        let tensors = steps.works.each_ref().map(|work| work.as_ref()?.step.tensors.first());
        let operand = Operand { tensors, is_own: false };
        let trail = self.trail(&operand);
        if !is_paired {
            let is_computed = |origin: &Origin| origin.lead().is_some_and(|(_, work)| !work.only_moves);
            let origin = trail.map(|trail| trail.origin).filter(|it| it.cause == Cause::Alone && is_computed(it));
            origin.inspect(|origin| origin.effects.has_parted.set(true));
            return;
        }
        let is_whole_block = operand.any(|it| it.after.map(|it| it.hash) == it.before.map(|it| it.hash));
        if operand.agrees_after() != Some(false) {
            if is_whole_block {
                self.set(&operand, None);
            }
            return;
        }
        let is_excused = match &trail {
            Some(trail) => trail.is_weak && trail.origin.evidence == Evidence::Excused && is_whole_block,
            None => operand.any(|tensor| tensor.is_block && tensor.writer.is_none() && !tensor.is_from_outside),
        };
        if is_excused || operand.holds_addresses() && trail.as_ref().is_none_or(|trail| trail.is_weak) {
            self.found.excused_downloads += 1;
            return;
        }
        let origin = trail.map(|trail| trail.origin);
        let origin = origin.unwrap_or_else(|| self.origin(steps, Some(&operand), Evidence::Whole, &Inputs::default()));
        origin.effects.download.update(|first| first.or(Some(steps.sites())));
    }

    fn follow_alone(&mut self, steps: &Steps<'_>) {
        let inputs = self.read(steps);
        let origin = inputs.source.clone().unwrap_or_else(|| self.origin(steps, None, Evidence::Doubtful, &inputs));
        for result in
            steps.operands.iter().filter(|it| it.is_written() && !(it.may_be_workspace() && it.is_only_possible()))
        {
            self.set(result, Some(self.trail_from(origin.clone())));
        }
        if self.tail.is_none() && !steps.lead.only_moves {
            let is_own = origin.cause == Cause::Alone;
            self.tail = Some(if is_own { origin } else { self.origin(steps, None, Evidence::Doubtful, &inputs) });
        }
    }

    fn begin_operation(&mut self, key: u64) {
        let repeats = self.repeats.entry(key).or_default();
        self.earlier_repeats = std::mem::replace(repeats, *repeats + 1);
        self.operation += 1;
        self.carried = None;
    }
}

impl Follower for Flow<'_> {
    fn pair(&mut self, operations: [Operation; 2]) {
        self.begin_operation(operations[0].key);
        self.tail = None;
        let [mut first, mut second] = operations.map(|operation| operation.works);
        self.found.paired_steps += first.len() as u64;
        if !first.iter().map(|work| work.code).eq(second.iter().map(|work| work.code)) {
            // Other kernels have other steps in between, so only what the whole operation did can be compared.
            let merged = [&mut first, &mut second].map(|works| {
                Work::merged(&Vec::from_iter(works.extract_if(.., |work| work.step.work != ScannedWork::Download)))
            });
            self.follow(merged);
        }
        first.into_iter().zip(second).for_each(|(first, second)| self.follow([Some(first), Some(second)]));
    }

    fn alone(&mut self, side: usize, operation: &Operation) {
        self.begin_operation(operation.key);
        self.found.begins_apart |= self.found.paired_steps == 0;
        for work in &operation.works {
            self.follow([0, 1].map(|at| (at == side).then(|| work.clone())));
        }
    }
}
