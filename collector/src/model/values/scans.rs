//! Pairs each scan with its digests, and keeps each tensor's latest digest.

use super::arrays::{Arrays, Home};
use super::compiled::{CompiledScan, CompiledScans, Ran};
use super::fills;
use super::kernel::{KernelRoles, LaunchFacts};
use super::outcome::Outcome;
use super::pauses::Pauses;
use super::queued_scan::{LeftWithNans, QueuedOperand, QueuedScan};
use super::tensor::{SharedTensor, Tensor};
use crate::event::{Catalog, KernelId, StackId, ThreadId};
use crate::model::calls::Call;
use crate::model::objects::{Object, ObjectId, Objects};
use crate::model::observations::{BadValue, CompiledStep, Harm, Step, StepTensor, Suspect};
use crate::model::site::{CallSite, Seq};
use cutrace_wire::api::Effect;
use cutrace_wire::values::{ArrayScan, Digest, Operand, Scan, ScannedArray, ScannedWork, Usage};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

/// The most operands of scans that wait for digests, those in graphs included. Past it, the oldest scans are forgotten.
const MAX_WAITING_OPERANDS: usize = 1 << 20;
/// The latest launches that write no tensor, such as those that only assert, are kept in case the device faults.
const MAX_UNSCANNED: usize = 64;

#[derive(Default)]
pub struct Values {
    tensors: FxHashMap<ObjectId, SharedTensor>,
    arrays: Arrays,
    compiled: CompiledScans,
    /// The steps that the digests in hand have finished. This is empty between records.
    outcomes: Vec<Outcome>,
    /// The scans that wait for their digests, by number.
    waiting: BTreeMap<u64, QueuedScan>,
    waiting_operands: usize,
    unscanned: VecDeque<QueuedScan>,
    /// The scans of the launches that have yet to return, and so to name their kernels.
    launching: Vec<(ThreadId, u64)>,
    /// Digests that have come before their launch has returned, and all that came after them.
    early: VecDeque<(u64, Vec<Digest>)>,
    /// The kernels that have had digests, each with the stack that launched it.
    scanned: FxHashSet<(Option<KernelId>, Option<StackId>)>,
    roles: KernelRoles,
    pub pauses: Pauses,
    /// The tensors that have been left with NaNs since the latest pause, by id.
    with_nans: BTreeMap<Seq, LeftWithNans>,
    pub has_forgotten_scans: bool,
    /// The steps that the record being applied has finished, each with whether it is an origin.
    pub finished: Vec<(Rc<Step>, bool)>,
    pub bad_values: Vec<BadValue>,
}

impl Values {
    /// What is known of an operand before it has digests, and the block that it is in.
    fn locate(&mut self, operand: &Operand, (site, seq): (CallSite, Seq), objects: &Objects) -> (StepTensor, Home) {
        let object = objects.memory(operand.address);
        let tensor = object.filter(|object| object.is_alive());
        let new = |id| Rc::new(RefCell::new(Tensor { block: Some(id), ..Tensor::default() }));
        let tensor = tensor.map(|it| self.tensors.entry(it.id).or_insert_with(|| new(it.created_seq)).clone());
        let tensor = tensor.unwrap_or_default();
        let extent = object.map_or(0..u64::MAX, |object| object.address..object.end());
        let typed = object.filter(|object| object.size == operand.bytes).and_then(|object| object.tensor);
        let seen = StepTensor {
            id: object.map_or(seq, |object| object.created_seq),
            created_by: object.map_or(site, |object| object.created_by),
            is_block: object.is_some_and(|object| object.block.is_some()),
            address: operand.address,
            bytes: operand.bytes,
            element: operand.element,
            shape: typed.filter(|typed| Some(typed.element) == operand.element).and_then(|typed| typed.shape),
            usage: operand.usage,
            before: None,
            after: None,
            writer: None,
            is_behind: false,
            is_from_outside: false,
        };
        (seen, Home { tensor, extent })
    }

    pub fn queue_arrays(
        &mut self,
        scan: &ArrayScan,
        (site, seq): (CallSite, Seq),
        kernel: Option<KernelId>,
        objects: &Objects,
        catalog: &Catalog,
    ) {
        let located = scan.arrays.iter().map(|ScannedArray { operand, shape }| {
            let (seen, home) = self.locate(operand, (site, seq), objects);
            // XLA writes all of an array before it reads any, so old bytes never count.
            (StepTensor { shape: *shape, is_block: false, ..seen }, home)
        });
        let (tensors, homes) = located.unzip();
        let operation = catalog.operation(site.stack).cloned().unwrap_or_default();
        let compiled = Some(CompiledStep { operation, call: self.compiled.call_of(site.thread, scan.begins_call) });
        let step =
            Step { site, queued: seq, replay: None, work: scan.work, kernel, tensors, compiled, derived: Vec::new() };
        let is_scanned = scan.arrays.iter().map(|array| array.operand.is_scanned).collect();
        let compiled = CompiledScan { step, homes, is_scanned, inside_since: self.pauses.inside_since() };
        self.compiled.add(scan.number, scan.place, compiled);
    }

    pub fn queue(&mut self, scan: &Scan, site: CallSite, seq: Seq, objects: &Objects) {
        let (mut tensors, mut operands) = (Vec::new(), Vec::new());
        let inside_since = self.pauses.inside_since().unwrap_or(seq);
        for operand in &scan.operands {
            let is_unseen = |it: &Object| it.created_seq > inside_since && !self.tensors.contains_key(&it.id);
            let is_new = operand.usage != Usage::Read && objects.memory(operand.address).is_some_and(is_unseen);
            let (seen, home) = self.locate(operand, (site, seq), objects);
            let earlier_scans = if scan.is_captured { 0 } else { home.tensor.borrow().queued_scans };
            let is_counted = operand.is_scanned && !scan.is_captured && scan.work != ScannedWork::Download;
            home.tensor.borrow_mut().queued_scans += u64::from(is_counted);
            operands.push(QueuedOperand { home, is_scanned: operand.is_scanned, earlier_scans, is_new });
            tensors.push(seen);
        }
        let (replay, work) = (scan.is_captured.then_some(0), scan.work);
        let step = Step { site, queued: seq, replay, work, kernel: None, tensors, compiled: None, derived: Vec::new() };
        if scan.work == ScannedWork::Launch {
            self.launching.push((site.thread, scan.number));
        } else if operands.iter().all(|operand| !operand.is_scanned) {
            return;
        }
        self.take(scan.number);
        self.waiting_operands += operands.len().max(1);
        self.waiting.insert(
            scan.number,
            QueuedScan { step, operands, facts: LaunchFacts::default(), is_merged: false, inside_since },
        );
        while self.waiting_operands > MAX_WAITING_OPERANDS
            && let Some(&oldest) = self.waiting.keys().next()
        {
            self.take(oldest);
        }
    }

    fn take(&mut self, number: u64) -> Option<QueuedScan> {
        self.waiting.remove(&number).inspect(|scan| self.waiting_operands -= scan.operands.len().max(1))
    }

    pub fn is_launching(&self) -> bool {
        !self.launching.is_empty()
    }

    /// The thread's launch has returned. Without `launch`, the thread has left its call in some other way.
    pub fn end_launch(&mut self, thread: ThreadId, launch: Option<&Call>, catalog: &Catalog) {
        for (_, number) in Vec::from_iter(self.launching.extract_if(.., |(launcher, _)| *launcher == thread)) {
            let Some(scan) = self.waiting.get_mut(&number) else { continue };
            scan.facts = launch.map(|launch| self.roles.facts(launch, thread, catalog)).unwrap_or_default();
            scan.step.kernel = scan.facts.kernel;
            scan.facts.own_fill = fills::origin_kind(&scan.step, scan.facts, catalog);
            if scan.step.tensors.iter().any(StepTensor::is_opaque) {
                let listed = scan.operands.len();
                let of_thread = self.unscanned.iter_mut().filter(|earlier| earlier.step.site.thread == thread);
                of_thread.for_each(|earlier| scan.take_inputs_of(earlier));
                self.waiting_operands += scan.operands.len() - listed;
            }
            if scan.operands.iter().all(|operand| !operand.is_scanned) {
                let scan = self.take(number);
                self.unscanned.extend(scan);
                self.unscanned.drain(..self.unscanned.len().saturating_sub(MAX_UNSCANNED));
            } else if launch.is_some_and(|launch| !launch.succeeded()) {
                // Nothing has run, so the next digest of each tensor need not wait for this one.
                let operands = self.take(number).into_iter().flat_map(|scan| scan.operands);
                for operand in operands.filter(|operand| operand.is_scanned) {
                    let mut tensor = operand.home.tensor.borrow_mut();
                    tensor.queued_scans = tensor.queued_scans.saturating_sub(1);
                }
            }
        }
        self.follow_digests();
    }

    pub fn digested(&mut self, number: u64, digests: &[Digest]) {
        self.early.push_back((number, digests.into()));
        self.follow_digests();
    }

    fn follow_digests(&mut self) {
        while let Some((number, digests)) =
            self.early.pop_front_if(|(number, _)| self.launching.iter().all(|(_, launching)| launching != number))
        {
            if let Some(scan) = self.waiting.get_mut(&number) {
                if let Some(replay) = &mut scan.step.replay {
                    // A graph keeps its scans outside the capture range too.
                    let Some(since) = self.pauses.inside_since_at_replay(scan.step.site.time, *replay + 1) else {
                        *replay += 1;
                        continue;
                    };
                    scan.inside_since = since;
                }
                scan.finish(digests, &mut self.arrays, &mut self.outcomes);
                self.with_nans.extend(scan.left_with_nans());
                if scan.step.replay.is_none() {
                    self.scanned.insert((scan.step.kernel, scan.step.site.stack));
                    self.take(number);
                }
            } else {
                match self.compiled.take(number) {
                    Some(Ran::Step(scan)) => self.finish_compiled(*scan, digests.into_iter()),
                    Some(Ran::GraphStart) => {}
                    None => self.has_forgotten_scans = true,
                }
            }
            for Outcome { step, is_origin, harm } in self.outcomes.drain(..) {
                self.finished.push((step, is_origin));
                self.bad_values.extend(harm);
            }
        }
        self.report_nans_left();
    }

    pub fn pause(&mut self) {
        self.pauses.is_paused = true;
        self.report_nans_left();
    }

    /// The harm that a NaN does outside the capture range goes unseen. So once the last digests of the range have come,
    /// the NaNs that it has left count as harm.
    fn report_nans_left(&mut self) {
        if !self.pauses.is_paused
            || self.with_nans.is_empty()
            || self.waiting.values().any(|it| it.step.replay.is_none())
        {
            return;
        }
        for LeftWithNans { tensor, is_older_than_range } in std::mem::take(&mut self.with_nans).into_values() {
            let Tensor { taint, writer: Some(writer), .. } = &*tensor.borrow() else { continue };
            let Some(trail) = taint.nans.active_trail() else { continue };
            self.bad_values.extend(if is_older_than_range && taint.is_updated && !taint.is_gradient {
                trail.first_harm(Harm::KeptPastRange, *writer)
            } else {
                trail.is_harmless().then(|| trail.harm(Harm::AliveAfterRange, *writer))
            });
        }
    }

    fn finish_compiled(
        &mut self,
        CompiledScan { mut step, homes, is_scanned, inside_since }: CompiledScan,
        digests: impl Iterator<Item = Digest>,
    ) {
        let Some(inside_since) = inside_since else { return };
        for (seen, home) in step.tensors.iter().zip(&homes) {
            let block = &mut *home.tensor.borrow_mut();
            if block.is_stale(seen.id, inside_since) {
                block.forget([true; 2]);
                (block.seen_since, block.is_from_outside) = (inside_since, true);
            }
        }
        let scanned = step.tensors.iter_mut().zip(is_scanned).filter(|(_, is_scanned)| *is_scanned);
        scanned.zip(digests).for_each(|((tensor, _), digest)| tensor.after = Some(digest));
        let tensors = self.arrays.resolve(&mut step, &homes, &mut self.outcomes);
        for (seen, home) in step.tensors.iter_mut().zip(&homes) {
            let block = &mut *home.tensor.borrow_mut();
            block.seen_since = block.seen_since.max(inside_since);
            seen.is_from_outside = block.is_from_outside && seen.writer.is_none();
        }
        self.outcomes.push(Outcome::of(step, None, &tensors));
    }

    pub fn remove(&mut self, object: ObjectId) {
        if !self.tensors.is_empty()
            && let Some(tensor) = self.tensors.remove(&object)
            && !self.pauses.is_paused
            && let Some(block) = tensor.borrow_mut().block.take()
        {
            self.with_nans.remove(&block);
        }
    }

    /// After a fault: drops the suspects whose digests show that they finished, and gives the others their tensors.
    pub fn examine(&self, suspects: &mut Vec<Suspect>) {
        if self.scanned.is_empty() && self.waiting.is_empty() {
            return;
        }
        for suspect in &mut *suspects {
            let scans = self.waiting.values().chain(&self.unscanned);
            let scan = scans
                .filter(|scan| is_launch_of(suspect, &scan.step))
                .min_by_key(|scan| (scan.step.replay, scan.step.queued));
            let is_current = |scan: &&QueuedScan| {
                scan.step.replay.is_none()
                    || self.pauses.has_none_after(suspect.site.time)
                        && self.pauses.inside_since() == Some(scan.inside_since)
            };
            let Some(scan) = scan.filter(is_current) else { continue };
            let mut inputs = scan.operands.iter().zip(&scan.step.tensors).filter(|(operand, seen)| {
                seen.usage != Usage::Written && !operand.home.tensor.borrow().is_stale(seen.id, scan.inside_since)
            });
            let trail = inputs.find_map(|(operand, _)| operand.home.tensor.borrow().taint.testable().cloned());
            suspect.bad_value = trail.map(|trail| trail.harm(Harm::FailedAssertion, scan.step.site));
            suspect.step = Some(scan.step());
        }
        let has_finished = |suspect: &Suspect| {
            suspect.step.is_none()
                && self.pauses.has_none_after(suspect.site.time)
                && suspect.site.api.effect != Effect::LaunchGraph
                && suspect.works.iter().any(|work| self.scanned.contains(&(work.kernel, suspect.site.stack)))
        };
        if !suspects.iter().all(has_finished) {
            suspects.retain(|suspect| !has_finished(suspect));
        }
        let direct_step = |suspect: &Suspect| suspect.step.as_ref().filter(|it| it.replay.is_none()).map(|it| it.site);
        suspects.sort_by_key(|suspect| direct_step(suspect).unwrap_or(suspect.site).time);
    }
}

fn is_launch_of(suspect: &Suspect, step: &Step) -> bool {
    suspect.works.iter().any(|work| {
        let is_same_place = match step.replay {
            Some(_) => work.site.time == step.site.time && suspect.works.len() == 1,
            None => suspect.site.stack == step.site.stack && suspect.site.time <= step.site.time,
        };
        is_same_place && work.kernel == step.kernel && step.work == ScannedWork::Launch
    })
}
