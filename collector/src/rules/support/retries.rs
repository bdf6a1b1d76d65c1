//! Tells whether a call that succeeds repeats one that was refused.

use crate::event::{Address, ThreadId};
use crate::model::{CallTree, ProcessView};
use crate::text::file_name;
use cutrace_wire::api::{ApiId, Role};
use smallvec::SmallVec;

pub struct Attempt {
    pub thread: ThreadId,
    family: ApiId,
    /// The innermost frames, which stand for the line that made the call.
    line: SmallVec<[Address; 2]>,
    /// Where an allocator is to store its result.
    result_slot: Option<u64>,
    /// What an allocator is asked for, if the call's arguments show it.
    bytes: Option<u64>,
    /// A framework checks each of its calls, and recovers by many paths.
    is_from_framework: bool,
    /// It failed, and a later allocation looked like a retry, but may have been another one through the same helper function.
    pub seems_retried: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Retry {
    Certain,
    /// The call fills the same variable, or asks for less from the same line. But a helper function or a loop does that
    /// for unrelated allocations too.
    Apparent,
}

impl Attempt {
    pub fn of(tree: &CallTree, view: ProcessView<'_>) -> Self {
        let call = tree.root();
        let allocates = call.api.fields.iter().any(|field| matches!(field.role, Role::Alloc(_) | Role::New(_)));
        let rows = || Some(call.value(Role::Width)?.saturating_mul(call.value(Role::Height)?.max(1)));
        // In a program, the first frame is often the cudaMalloc template of CUDA's header. In a library, it is the
        // allocator that the library recovers through.
        let (caller, process) = (view.catalog.caller(tree.site.stack), view.catalog.process(view.id));
        let is_program = caller.zip(process).is_some_and(|(caller, it)| caller.name() == file_name(&it.executable));
        let frames = if is_program { 2 } else { 1 };
        Self {
            thread: tree.site.thread,
            family: call.api.family,
            line: view.catalog.addresses(tree.site.stack).iter().take(frames).copied().collect(),
            result_slot: call.value(Role::ResultSlot).filter(|slot| *slot != 0),
            bytes: call.value(Role::Bytes).or_else(rows).filter(|_| allocates),
            is_from_framework: view.catalog.framework(tree.site.stack).is_some(),
            seems_retried: false,
        }
    }

    /// Whether `success` is certainly a retry of this failed attempt. Only the first call that looks like one counts.
    /// `is_noticed` says that the program has read the error.
    pub fn follow_success(&mut self, success: &Self, is_noticed: bool) -> bool {
        let retry = success.retry_of(self, is_noticed).filter(|_| !self.seems_retried);
        self.seems_retried |= retry == Some(Retry::Apparent);
        retry == Some(Retry::Certain)
    }

    fn retry_of(&self, failed: &Self, is_noticed: bool) -> Option<Retry> {
        let (is_same_line, is_smaller) = (self.line == failed.line, self.bytes < failed.bytes);
        let is_checked = is_noticed || failed.is_from_framework;
        match self.result_slot.zip(failed.result_slot) {
            _ if self.thread != failed.thread && !failed.is_from_framework => None,
            // This may be another allocator, such as managed memory in place of the device's.
            Some((own, other)) if own == other => {
                let has_changed = is_smaller || self.family != failed.family;
                Some(if is_checked || has_changed { Retry::Certain } else { Retry::Apparent })
            }
            _ if self.family != failed.family => None,
            Some(_) if !is_checked => (is_same_line && is_smaller).then_some(Retry::Apparent),
            Some(_) if !failed.is_from_framework => is_same_line.then_some(Retry::Certain),
            _ => (is_same_line || !is_smaller).then_some(Retry::Certain),
        }
    }
}
