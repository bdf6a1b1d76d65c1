//! Finds the arrays of a compiled function's step among the pieces of their blocks.
//!
//! This happens when the step's digests come, since only those show which branches of a graph have run.

use super::outcome::Outcome;
use super::taint::Taint;
use super::tensor::{OpaqueStep, Piece, SharedTensor, Tensor};
use crate::event::ThreadId;
use crate::model::observations::{Step, StepTensor};
use crate::model::site::Seq;
use cutrace_wire::values::{ScannedWork, Usage};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

/// The ids of pieces count from here, above those of all blocks.
const FIRST_PIECE: u64 = 1 << 62;
const MAX_OPAQUE_INPUTS: usize = 64;

/// The block that an array is in.
#[derive(Clone)]
pub struct Home {
    pub tensor: SharedTensor,
    pub extent: Range<u64>,
}

#[derive(Default)]
pub struct Arrays {
    pieces_made: u64,
    /// Each thread's latest step, if that was a library's. One call's kernels pass data on through its workspace.
    latest_opaque: FxHashMap<ThreadId, Rc<OpaqueStep>>,
}

fn range_of(seen: &StepTensor) -> Range<u64> {
    seen.address..seen.address.saturating_add(seen.bytes.max(1))
}

fn shared(tensor: Tensor) -> SharedTensor {
    Rc::new(RefCell::new(tensor))
}

fn holding(taint: &Taint) -> SharedTensor {
    shared(Tensor { taint: taint.clone(), ..Tensor::default() })
}

impl Home {
    /// What has been written into `range`, with the block's older contents last if some of those are left there.
    fn sources(&self, id: Seq, range: &Range<u64>) -> Vec<(u64, Piece)> {
        let mut sources = self.tensor.borrow().parts.as_ref().map(|parts| parts.overlapping(range)).unwrap_or_default();
        let covered: u64 = sources.iter().map(|(start, it)| it.end.min(range.end) - range.start.max(*start)).sum();
        if covered < range.end - range.start {
            let is_cut = self.tensor.borrow().has_pieces();
            sources.push((self.extent.start, Piece { id, tensor: self.tensor.clone(), end: self.extent.end, is_cut }));
        }
        sources
    }
}

impl Arrays {
    fn next_id(&mut self) -> Seq {
        self.pieces_made += 1;
        Seq(FIRST_PIECE + self.pieces_made)
    }

    /// Gives each of the step's tensors its id and its past, and returns what holds those. The steps of libraries whose results
    /// this one is the first to read are added to `finished`.
    pub fn resolve(&mut self, step: &mut Step, homes: &[Home], finished: &mut Vec<Outcome>) -> Vec<SharedTensor> {
        let results = Vec::from_iter(step.tensors.iter().filter(|it| it.usage == Usage::Written).map(range_of));
        let may_slice = matches!(step.work, ScannedWork::Copy | ScannedWork::Download);
        let mut tensors = Vec::new();
        // XLA's results come after its operands, so those are found as they were.
        for (seen, home) in step.tensors.iter_mut().zip(homes) {
            let range = range_of(seen);
            seen.created_by = if home.extent == range { seen.created_by } else { step.site };
            if seen.usage == Usage::Written {
                tensors.push(self.write(seen, home, Tensor::default()));
                (seen.before, seen.writer) = (None, None);
                continue;
            }
            finished.extend(self.discover(seen, home));
            let mut found = self.read(seen, home, may_slice, &mut step.derived);
            if seen.usage == Usage::Read && results.iter().any(|it| it.start < range.end && range.start < it.end) {
                let old = std::mem::replace(&mut seen.id, self.next_id());
                step.derived.push((seen.id, old));
                found = shared(Tensor::made_of(&[found]));
            }
            tensors.push(found);
        }
        self.note_opaque(step, homes, &tensors);
        tensors
    }

    /// Makes `new` the contents of the range of `seen`.
    fn write(&mut self, seen: &mut StepTensor, home: &Home, new: Tensor) -> SharedTensor {
        let (range, mut block) = (range_of(seen), home.tensor.borrow_mut());
        if range == home.extent {
            *block = Tensor { queued_scans: block.queued_scans, finished_scans: block.finished_scans, ..new };
            return home.tensor.clone();
        }
        seen.id = self.next_id();
        let piece = Piece { id: seen.id, tensor: shared(new), end: range.end, is_cut: false };
        block.parts.get_or_insert_default().insert(range.start, piece.clone());
        piece.tensor
    }

    /// Finds what holds the past of an array that a step reads. `derived` gets the array's id with that of each tensor
    /// that it may hold a part of.
    fn read(
        &mut self,
        seen: &mut StepTensor,
        home: &Home,
        may_slice: bool,
        derived: &mut Vec<(Seq, Seq)>,
    ) -> SharedTensor {
        let (range, has_length) = (range_of(seen), seen.bytes > 0);
        let sources = home.sources(seen.id, &range);
        let exact = sources
            .first()
            .filter(|(start, it)| !it.is_cut && *start == range.start && (it.end == range.end || !has_length));
        let is_argument =
            exact.is_some_and(|(_, it)| Rc::ptr_eq(&it.tensor, &home.tensor) && it.tensor.borrow().digest.is_some());
        let suspect = home.tensor.borrow().parts.as_ref().and_then(|parts| parts.latest_suspect(seen.address));
        let suspect = suspect.filter(|_| !is_argument && !has_length);
        let found = if let (Some((start, piece)), None) = (exact, &suspect) {
            let known = piece.tensor.borrow();
            if !has_length && known.digest.is_some() {
                (seen.bytes, seen.element, seen.shape) = (piece.end - start, known.element, known.shape);
            }
            seen.id = piece.id;
            piece.tensor.clone()
        } else {
            let passed_on =
                suspect.iter().flat_map(|suspect| &suspect.inputs).map(|(it, taint)| (it.id, holding(taint)));
            let sources = sources.into_iter().map(|(_, piece)| (piece.id, piece.tensor));
            let (ids, tensors): (Vec<_>, Vec<_>) = sources.chain(passed_on).unzip();
            let mut whole = Tensor::made_of(&tensors);
            whole.writer = suspect.map(|suspect| suspect.step.site).or(whole.writer);
            let found = if range == home.extent || seen.after.is_some() && !may_slice {
                self.write(seen, home, whole)
            } else {
                seen.id = self.next_id();
                shared(whole)
            };
            derived.extend(ids.into_iter().map(|source| (seen.id, source)));
            found
        };
        (seen.before, seen.writer) = (found.borrow().digest, found.borrow().writer);
        found
    }

    /// If a library has written the array since its last digest, this returns the step in which it did.
    fn discover(&mut self, seen: &StepTensor, home: &Home) -> Option<Outcome> {
        let digest = seen.after?;
        let mut suspects = home.tensor.borrow_mut().parts.as_mut()?.take_suspects(seen.address);
        suspects
            .retain(|suspect| suspect.step.compiled.as_ref().is_some_and(|it| it.operation.has_result_of(seen.bytes)));
        let has_digest =
            |piece: &Piece| !piece.is_cut && piece.tensor.borrow().digest.is_some_and(|it| it.hash == digest.hash);
        let writer = suspects
            .first()
            .filter(|_| !home.sources(seen.id, &range_of(seen)).iter().any(|(_, it)| has_digest(it)))?;
        let (mut step, mut tensors) = (writer.step.clone(), Vec::new());
        for (input, taint) in suspects.iter().flat_map(|suspect| &suspect.inputs) {
            let is_overwritten = input.address == seen.address && input.bytes != seen.bytes;
            if !is_overwritten && step.tensors.iter().all(|known| known.id != input.id) {
                step.tensors.push(*input);
                tensors.push(holding(taint));
            }
        }
        let mut result = StepTensor { usage: Usage::Written, before: None, writer: None, is_block: false, ..*seen };
        tensors.push(self.write(&mut result, home, Tensor::default()));
        // A whole block keeps its id, which its old contents must not share.
        for input in step.tensors.iter_mut().filter(|input| input.id == result.id) {
            input.id = self.next_id();
            step.derived.push((input.id, result.id));
        }
        step.tensors.push(result);
        Some(Outcome::of(step, None, &tensors))
    }

    /// Remembers a step that has pointers without types, in case a later one finds that it has written there.
    fn note_opaque(&mut self, step: &Step, homes: &[Home], tensors: &[SharedTensor]) {
        let (thread, Some(compiled)) = (step.site.thread, &step.compiled) else { return };
        let is_same_thunk =
            |earlier: &Rc<OpaqueStep>| earlier.step.compiled.as_ref().is_some_and(|it| it.is_same_as(compiled));
        let earlier = self.latest_opaque.remove(&thread).filter(is_same_thunk);
        let mut pointers = step.tensors.iter().zip(homes).filter(|(seen, _)| seen.usage == Usage::Possible).peekable();
        if pointers.peek().is_none() {
            return self.latest_opaque.extend(earlier.map(|earlier| (thread, earlier)));
        }
        let given = step
            .tensors
            .iter()
            .zip(tensors)
            .filter(|(seen, _)| seen.usage != Usage::Written && (seen.writer.is_some() || seen.before.is_some()));
        let mut inputs = Vec::from_iter(given.map(|(seen, tensor)| (*seen, tensor.borrow().taint.clone())));
        for (input, taint) in earlier.iter().flat_map(|earlier| &earlier.inputs) {
            if inputs.iter().all(|(known, _)| known.id != input.id) {
                inputs.push((*input, taint.clone()));
            }
        }
        inputs.truncate(MAX_OPAQUE_INPUTS);
        let opaque =
            Rc::new(OpaqueStep { step: Step { tensors: Vec::new(), derived: Vec::new(), ..step.clone() }, inputs });
        for (seen, home) in pointers {
            home.tensor.borrow_mut().parts.get_or_insert_default().suspect(seen.address, &opaque);
        }
        self.latest_opaque.insert(thread, opaque);
    }
}
