//! What `--values` shows: each piece of work with the digests of its tensors, and the bad values that have done harm.

use crate::event::{CompiledOperation, KernelId};
use crate::model::site::{CallSite, Seq};
use crate::text;
use cutrace_wire::tensor::{ElementType, Shape, TensorType};
use cutrace_wire::values::{Digest, Extremes, ScannedWork, Usage};
use std::rc::Rc;
use std::sync::Arc;

/// One launch, copy, memset or collective, as it ran once.
#[derive(Clone)]
pub struct Step {
    /// The call that queued it, or that put it in a graph.
    pub site: CallSite,
    /// When that call was made. Steps finish in the device's order, and this gives the program's.
    pub queued: Seq,
    /// Which launch of its graph it is a part of, counted from 1.
    pub replay: Option<u64>,
    pub work: ScannedWork,
    pub kernel: Option<KernelId>,
    pub tensors: Vec<StepTensor>,
    pub compiled: Option<CompiledStep>,
    /// The id of each of its tensors that no step wrote as a whole, with that of a tensor that it may hold a part of.
    pub derived: Vec<(Seq, Seq)>,
}

/// Where a step is in a function that XLA has compiled. Its tensors are that function's arrays, which may be parts of blocks.
#[derive(Clone)]
pub struct CompiledStep {
    pub operation: Arc<CompiledOperation>,
    /// Which of the process's calls of compiled functions the step is in, counted from 1.
    pub call: u64,
}

impl CompiledStep {
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.operation, &other.operation) && self.call == other.call
    }
}

/// A block or an allocation that a step was given. In a download, it is the part that was copied.
#[derive(Clone, Copy)]
pub struct StepTensor {
    /// When the block was created, which tells it from all others of its process.
    pub id: Seq,
    pub created_by: CallSite,
    /// A pool has handed it out, so it began with the bytes of earlier blocks.
    pub is_block: bool,
    pub address: u64,
    pub bytes: u64,
    pub element: Option<ElementType>,
    pub shape: Option<Shape>,
    pub usage: Usage,
    /// The whole block's latest digest, if it has had one.
    pub before: Option<Digest>,
    /// `None` if it was not scanned this time.
    pub after: Option<Digest>,
    /// The latest earlier step that wrote it.
    pub writer: Option<CallSite>,
    /// The digest of an earlier write has not come, so `before` is out of date.
    pub is_behind: bool,
    /// What it held before the step may have been written outside the capture range.
    pub is_from_outside: bool,
}

impl StepTensor {
    /// Whether the step has written it, as far as its usage and its digests tell.
    pub fn is_written(&self) -> bool {
        match self.usage {
            Usage::Read => false,
            Usage::Written | Usage::Updated => true,
            Usage::Unknown | Usage::Possible => self.has_changed(),
        }
    }

    /// A first digest counts as a change.
    pub fn has_changed(&self) -> bool {
        self.after.is_some_and(|after| self.before.is_none_or(|before| before.hash != after.hash))
    }

    /// What the step found in it, if the step may have read it.
    pub fn input(&self) -> Option<Digest> {
        match self.usage {
            Usage::Written => None,
            Usage::Read => self.after.or(self.before),
            _ => self.before,
        }
    }

    pub fn is_floating(&self) -> bool {
        self.element.is_some_and(ElementType::is_floating)
    }

    /// Whether its bytes may be numbers of any type, as a workspace's are.
    pub fn is_opaque(&self) -> bool {
        matches!(self.element, None | Some(ElementType::UInt8 | ElementType::Int8))
    }

    /// Whether it is a workspace that the step may have written, though no digest says so.
    pub fn is_unscanned_scratch(&self) -> bool {
        self.is_opaque() && self.after.is_none() && self.usage != Usage::Read
    }

    /// How many numbers it has. A complex element has two.
    pub fn numbers(&self) -> Option<u64> {
        self.element.map(|element| self.bytes / element.part().bytes())
    }

    /// `float16[64, 1024]`, or `4,096 bytes of unknown type`.
    pub fn title(&self) -> String {
        let Some(element) = self.element else { return format!("{} of unknown type", text::bytes(self.bytes)) };
        TensorType { element, shape: self.shape.or(Shape::new([self.bytes / element.bytes()])) }.to_string()
    }

    /// What `digest` says of its values, as in `3 NaNs, 1 infinity, from -1 to 2`. Without a type, that is nothing.
    pub fn values(&self, digest: Digest) -> Vec<String> {
        let counts = [(digest.nans, "NaN"), (digest.infinities, "infinity")];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0 && self.is_floating());
        let range = digest.extremes.map(|Extremes { least, greatest }| {
            format!("from {} to {}", text::rounded(least), text::rounded(greatest))
        });
        counts.map(|(count, noun)| text::counted(count, noun)).chain(range).collect()
    }

    /// Its title and its values, as in `int64[2, 32], from 100 to 611`.
    pub fn describe(&self, digest: Option<Digest>) -> String {
        let values = digest.into_iter().flat_map(|digest| self.values(digest));
        Vec::from_iter([self.title()].into_iter().chain(values)).join(", ")
    }
}

/// The step in which NaNs or infinities first appeared, and the position of their tensor in it.
#[derive(Clone)]
pub struct ValueOrigin {
    pub step: Rc<Step>,
    pub tensor: usize,
    pub kind: OriginKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OriginKind {
    Nan,
    Infinity,
    /// An operator has filled its result with NaNs, since it had nothing to compute it from.
    UndefinedResult,
    /// The bad values were in the block when its pool handed it out.
    OldBytes,
    /// PyTorch's deterministic mode has filled the new block with NaNs, which stand for what nothing has written yet.
    Placeholders,
    /// The step has written over some placeholders. It has made the NaNs that remain, or has not reached them.
    NanOrPlaceholders,
}

/// A NaN or an infinity that has done harm.
#[derive(Clone)]
pub struct BadValue {
    pub origin: ValueOrigin,
    /// The launch that turned the origin's infinities into NaNs.
    pub became_nan: Option<CallSite>,
    pub harm: Harm,
    /// The step that shows the harm.
    pub site: CallSite,
}

#[derive(Clone, Copy, Debug)]
pub enum Harm {
    NanDownloaded,
    InfinityDownloaded,
    /// This call wrote it into a tensor that is used again and again.
    Kept(CallSite),
    DecidedInteger,
    FailedAssertion,
    /// It is in a tensor that was there before the capture range, was updated in place, and outlives the range.
    KeptPastRange,
    /// It is in some other tensor when the range ends, and may never be used.
    AliveAfterRange,
}
