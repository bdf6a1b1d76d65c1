//! What is remembered of a block's contents. XLA keeps many arrays in one block, so a block may have pieces.

use super::taint::{Source, Taint};
use crate::model::observations::{Step, StepTensor};
use crate::model::site::{CallSite, Seq};
use cutrace_wire::tensor::{ElementType, Shape};
use cutrace_wire::values::Digest;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

/// So many of the libraries' kernels that were given one address are remembered.
const MAX_SUSPECTED_WRITERS: usize = 8;

/// Graphs and unfinished scans keep it when its block is gone.
pub type SharedTensor = Rc<RefCell<Tensor>>;

#[derive(Default)]
pub struct Tensor {
    pub digest: Option<Digest>,
    /// What it was taken for in that digest.
    pub element: Option<ElementType>,
    pub shape: Option<Shape>,
    pub writer: Option<CallSite>,
    pub queued_scans: u64,
    pub finished_scans: u64,
    pub taint: Taint,
    /// The number of the call of a compiled function that wrote it.
    pub call: u64,
    /// What has been written into parts of it since the fields above were true of all of it.
    pub parts: Option<Box<Parts>>,
    /// All work from here up to its latest digest has been scanned.
    pub seen_since: Seq,
    /// See [`StepTensor::is_from_outside`].
    pub is_from_outside: bool,
    /// Its block, unless that was dropped inside the capture range.
    pub block: Option<Seq>,
}

#[derive(Default)]
pub struct Parts {
    /// By address. They do not overlap.
    pieces: BTreeMap<u64, Piece>,
    /// The work that has been given each address since anything was known to be written there, oldest first.
    suspected_writers: BTreeMap<u64, Vec<Rc<OpaqueStep>>>,
}

#[derive(Clone)]
pub struct Piece {
    pub id: Seq,
    pub tensor: SharedTensor,
    pub end: u64,
    /// The rest of it has been overwritten, so its digest is of no use.
    pub is_cut: bool,
}

/// A step that was given pointers without types or lengths, with what was behind them then.
pub struct OpaqueStep {
    /// It has no tensors.
    pub step: Step,
    pub inputs: Vec<(StepTensor, Taint)>,
}

impl Tensor {
    /// A tensor that holds what these do, or a part of it. The first are the likelier to matter.
    pub fn made_of(sources: &[SharedTensor]) -> Self {
        let sources = Vec::from_iter(sources.iter().map(|source| source.borrow()));
        let likeliest = |of: fn(&Taint) -> &Source| {
            let all = || sources.iter().map(|source| of(&source.taint));
            all().find(|it| it.active_trail().is_some()).or_else(|| all().find(|it| !it.is_clean())).cloned()
        };
        let (nans, infinities) =
            (likeliest(|it| &it.nans).unwrap_or_default(), likeliest(|it| &it.infinities).unwrap_or_default());
        let latest = sources.iter().max_by_key(|source| source.writer.map(|writer| writer.time));
        let (writer, call) = latest.map(|latest| (latest.writer, latest.call)).unwrap_or_default();
        Self { writer, call, taint: Taint { nans, infinities, ..Taint::default() }, ..Self::default() }
    }

    /// Whether work outside the capture range may have written it since its latest digest. `id` is its block's.
    pub fn is_stale(&self, id: Seq, inside_since: Seq) -> bool {
        id.max(self.seen_since) < inside_since
    }

    /// Starts its history anew. The NaNs and the infinities that it may hold count as data.
    pub fn forget(&mut self, may_hold: [bool; 2]) {
        let [nans, infinities] = may_hold.map(|may_hold| if may_hold { Source::Data } else { Source::Clean });
        (self.digest, self.writer, self.parts) = (None, None, None);
        self.taint = Taint { nans, infinities, ..Taint::default() };
    }

    pub fn has_pieces(&self) -> bool {
        self.parts.as_ref().is_some_and(|parts| !parts.pieces.is_empty())
    }
}

impl Parts {
    /// In the order of their addresses.
    pub fn overlapping(&self, range: &Range<u64>) -> Vec<(u64, Piece)> {
        let pieces = self.pieces.range(..range.end).rev().take_while(|(_, piece)| piece.end > range.start);
        let mut pieces = Vec::from_iter(pieces.map(|(start, piece)| (*start, piece.clone())));
        pieces.reverse();
        pieces
    }

    pub fn insert(&mut self, start: u64, new: Piece) {
        for (old_start, old) in self.overlapping(&(start..new.end)) {
            self.pieces.remove(&old_start);
            if old_start < start {
                self.pieces.insert(old_start, Piece { end: start, is_cut: true, ..old.clone() });
            }
            if old.end > new.end {
                self.pieces.insert(new.end, Piece { is_cut: true, ..old });
            }
        }
        self.suspected_writers.extract_if(start..new.end, |_, _| true).for_each(drop);
        self.pieces.insert(start, new);
    }

    pub fn latest_suspect(&self, address: u64) -> Option<Rc<OpaqueStep>> {
        self.suspected_writers.get(&address)?.last().cloned()
    }

    pub fn take_suspects(&mut self, address: u64) -> Vec<Rc<OpaqueStep>> {
        self.suspected_writers.remove(&address).unwrap_or_default()
    }

    pub fn suspect(&mut self, address: u64, step: &Rc<OpaqueStep>) {
        let writers = self.suspected_writers.entry(address).or_default();
        if writers.len() == MAX_SUSPECTED_WRITERS {
            writers.remove(1);
        }
        writers.push(step.clone());
    }
}
