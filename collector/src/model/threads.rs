//! Pairs each thread's entries with their exits, and gathers them into call trees.

use super::calls::{Call, CallTree, Outcome};
use super::objects::ObjectId;
use super::site::{CallSite, Seq};
use crate::event::{Detail, Enter, Exit, ProcessId, ThreadId, Time};
use cutrace_wire::status::Status;
use smallvec::SmallVec;

/// Calls inside one tree past this many still take effect, but are not kept.
const MAX_TREE_CALLS: usize = 1 << 16;

/// One thread's calls in progress.
pub struct OpenTree {
    pub tree: Box<CallTree>,
    /// The indices of the calls that have not returned, outermost first.
    pending: SmallVec<[usize; 4]>,
}

#[derive(Default)]
pub struct Threads {
    /// The call that each thread is in, by the thread's id.
    open: Vec<Option<OpenTree>>,
    /// The last finished tree, whose memory the next one reuses.
    spare: Option<Box<CallTree>>,
}

impl Threads {
    pub fn get(&mut self, thread: ThreadId) -> Option<&mut OpenTree> {
        self.open.get_mut(thread.0 as usize)?.as_mut()
    }

    /// The call that each thread of a process is in.
    pub fn in_progress(&self, process: ProcessId) -> impl Iterator<Item = &CallTree> {
        self.open.iter().flatten().map(|open| &*open.tree).filter(move |tree| tree.process == process)
    }

    /// The objects that a process's calls in progress have named.
    pub fn objects(&self, process: ProcessId) -> impl Iterator<Item = ObjectId> {
        let calls = self.in_progress(process).flat_map(|tree| tree.calls.iter());
        calls.flat_map(|call| call.uses.iter().filter_map(|found| found.object).chain(call.releasing.iter().copied()))
    }

    /// Begins a call, and returns it with the outermost call that it is in.
    pub fn enter(&mut self, process: ProcessId, site: CallSite, enter: &Enter, seq: Seq) -> (&mut Call, CallSite) {
        let CallSite { api, time, .. } = site;
        let Enter { thread, depth, context, .. } = *enter;
        let index = thread.0 as usize;
        if self.open.len() <= index {
            self.open.resize_with(index + 1, || None);
        }
        let open = self.open[index].get_or_insert_with(|| {
            let mut tree =
                self.spare.take().unwrap_or_else(|| Box::new(CallTree { process, site, calls: Default::default() }));
            (tree.process, tree.site) = (process, site);
            OpenTree { tree, pending: SmallVec::new() }
        });
        open.abandon_from(depth, time.saturating_sub(1), Outcome::Unknown);
        open.pending.push(open.tree.calls.len());
        let site = open.tree.site;
        let call = open.tree.calls.begin(api, seq, time);
        (call.depth, call.context) = (depth, context);
        call.values.extend_from_slice(&enter.inputs);
        (call, site)
    }

    /// Takes a thread's tree. The calls in it that have not returned get `outcome`.
    pub fn close(&mut self, thread: ThreadId, time: Time, outcome: Outcome) -> Option<Box<CallTree>> {
        let mut open = self.open.get_mut(thread.0 as usize)?.take()?;
        open.abandon_from(0, time, outcome);
        Some(open.tree)
    }

    pub fn recycle(&mut self, mut tree: Box<CallTree>) {
        tree.calls.truncate(0);
        self.spare = Some(tree);
    }
}

impl OpenTree {
    pub fn innermost(&mut self) -> Option<&mut Call> {
        self.pending.last().map(|at| &mut self.tree.calls[*at])
    }

    pub fn has_returned(&self) -> bool {
        self.pending.is_empty()
    }

    /// Ends the call that `exit` belongs to, if there is one. `apply` gets the outermost call if that is another, the
    /// call itself, and the calls inside it.
    pub fn exit(&mut self, exit: &Exit, time: Time, apply: impl FnOnce(Option<&Call>, &mut Call, &[Call])) {
        self.abandon_from(exit.depth.saturating_add(1), time.saturating_sub(1), Outcome::Unknown);
        let calls = &mut self.tree.calls;
        let is_match = |at: &usize| (calls[*at].depth, calls[*at].api.id) == (exit.depth, exit.api);
        let Some(at) = self.pending.last().copied().filter(is_match) else { return };
        self.pending.pop();
        let (before, [call, inner @ ..]) = calls.split_at_mut(at) else { return };
        (call.end, call.outcome) = (time, Outcome::Returned(Status::of(call.api.layer, exit.status)));
        for detail in &exit.details {
            call.details.push(detail.clone());
            if let Detail::Context(context) = detail {
                call.context = *context;
            }
        }
        if call.succeeded() {
            call.values.extend(exit.outputs.iter().copied());
        }
        apply(before.first(), call, inner);
        calls.truncate(at.max(MAX_TREE_CALLS));
    }

    /// Gives up on the exits of the calls at `depth` and deeper.
    #[inline(always)]
    fn abandon_from(&mut self, depth: u8, time: Time, outcome: Outcome) {
        let calls = &mut self.tree.calls;
        while let Some(&at) = self.pending.last().filter(|at| calls[**at].depth >= depth) {
            self.pending.pop();
            (calls[at].end, calls[at].outcome) = (time.max(calls[at].begin), outcome);
        }
    }
}
