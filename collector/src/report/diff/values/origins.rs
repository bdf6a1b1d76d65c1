//! The steps at which the runs began to differ, and which of them comes first among those that matter.

use super::operation::Work;
use crate::model::{CallSite, StepTensor};
use crate::rules::first_difference::Cause;
use std::cell::Cell;
use std::rc::Rc;

/// A difference that has reached this many whole results is no padding.
const SPREAD: u32 = 3;

/// How sure it is that the step itself wrote the bytes that differ.
#[derive(Clone, Copy, PartialEq, PartialOrd, Ord, Eq)]
pub enum Evidence {
    /// They are addresses, or old bytes beside those that a copy wrote.
    Excused,
    /// The tensor may have begun with different bytes, and the step may have written only a part of it.
    Doubtful,
    /// The step is expected to write all of the tensor.
    Whole,
    /// The tensor agreed before the step.
    Certain,
}

pub struct Origin {
    /// Its position among the steps that were followed.
    pub order: u64,
    /// The position of its operation.
    pub operation: u64,
    /// How many operations from its place came before it.
    pub earlier_repeats: u64,
    pub works: [Option<Rc<Work>>; 2],
    pub tensors: [Option<StepTensor>; 2],
    pub cause: Cause,
    pub evidence: Evidence,
    /// An input in the first run that differed where nothing is known to have written it.
    pub unwritten: Option<StepTensor>,
    pub is_suppressed: bool,
    pub effects: Effects,
}

/// What has become of a difference so far.
#[derive(Default)]
pub struct Effects {
    /// The first download that differs because of it, in each run.
    pub download: Cell<Option<[Option<CallSite>; 2]>>,
    /// How many whole results later operations have computed from it.
    pub spread: Cell<u32>,
    /// How many tensors hold it as a final result.
    pub kept: Cell<u32>,
    /// Only one run has it, and that run has gone on to download its result, or past the other's end.
    pub has_parted: Cell<bool>,
}

/// From the best reason to report a difference to the weakest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    Proven,
    Likely,
    Parted,
}

impl Origin {
    /// The first run that has it, and its step there.
    pub fn lead(&self) -> Option<(usize, &Work)> {
        self.works.iter().enumerate().find_map(|(side, work)| Some((side, work.as_deref()?)))
    }

    fn weight(&self) -> Option<Weight> {
        let Effects { download, spread, kept, has_parted } = &self.effects;
        // What is computed from old bytes matters only if the program looks at it.
        let is_computed = self.unwritten.is_none();
        if download.get().is_some() || is_computed && kept.get() > 0 && self.evidence == Evidence::Certain {
            Some(Weight::Proven)
        } else if is_computed && (kept.get() > 0 || spread.get() >= SPREAD) {
            Some(Weight::Likely)
        } else {
            has_parted.get().then_some(Weight::Parted)
        }
    }

    /// The origin with the least of these is reported. A difference that a collective brings has begun in another rank, so
    /// any origin that the traces show there comes first.
    fn precedence(&self) -> Option<impl Ord + use<>> {
        let weight = self.weight()?;
        Some((self.is_suppressed, weight == Weight::Parted, self.cause == Cause::OtherRanks, weight, self.order))
    }

    pub fn has_only_parted(&self) -> bool {
        self.weight() == Some(Weight::Parted)
    }
}

#[derive(Default)]
pub struct Origins {
    /// The origins that some tensor may still carry.
    followed: Vec<Rc<Origin>>,
    /// Of the origins that no tensor carries any more, the one that would be reported.
    settled: Option<Rc<Origin>>,
    /// When `followed` has this length, the origins that only it still holds are taken out.
    next_sweep: usize,
}

fn best(origins: impl Iterator<Item = Rc<Origin>>) -> Option<Rc<Origin>> {
    origins.filter(|origin| origin.weight().is_some()).min_by_key(|origin| origin.precedence())
}

impl Origins {
    pub fn add(&mut self, origin: Origin) -> Rc<Origin> {
        if self.followed.len() >= self.next_sweep {
            let earlier = self.settled.take();
            self.settled = best(self.followed.extract_if(.., |origin| Rc::strong_count(origin) == 1).chain(earlier));
            self.next_sweep = 2 * self.followed.len() + 64;
        }
        let origin = Rc::new(origin);
        self.followed.push(origin.clone());
        origin
    }

    pub fn first(self) -> Option<Rc<Origin>> {
        best(self.followed.into_iter().chain(self.settled))
    }
}
