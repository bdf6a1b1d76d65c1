//! Makes steps of one process's calls: all that decides whether its GPUs have work.

use crate::analysis::Results;
use crate::event::{Catalog, ThreadId, Time};
use crate::model::{Call, CallSite, CallTree, Class, Object, ProcessView};
use crate::report::timing::{Action, Caller, Callers, Stage, Transfer, WarmUp, is_query};
use cutrace_wire::api::{Kind, Memory, Role};
use cutrace_wire::status::Status;
use rustc_hash::FxHashSet;
use std::ops::Range;

/// A framework's own work between two calls takes less than this.
pub const LONG_GAP: Time = 1_000_000;

/// A `cudaMallocAsync` that takes less has found memory in its pool.
const SHORTEST_REFILL: Time = 50_000;
/// An allocator asks once whether an event is done. A thread that gets this many refusals in a row is waiting for it.
const FEWEST_POLLS: u32 = 3;

pub struct Step {
    pub kind: StepKind,
    /// The call to blame, which for memory may be an earlier one.
    pub caller: Caller,
    pub on_host: Range<Time>,
    pub stage: Stage,
    /// Its thread launches kernels. What holds up any other thread need not hold up the GPU.
    pub is_by_launcher: bool,
    pub ends_round: bool,
    pub correlation: Option<u32>,
    pub on_gpu: Option<OnGpu>,
}

#[derive(Clone, Copy)]
pub enum StepKind {
    Kernel,
    Graph,
    Transfer(Transfer),
    Wait,
    Allocate,
    Release,
    /// No launching thread has made a call since `after`.
    Gap {
        after: Caller,
    },
    /// The host has learned that all work has finished.
    Drained,
    /// A call that matters only because it is part of a start-up.
    Other,
}

pub struct OnGpu {
    pub device: u32,
    pub time: Range<Time>,
    /// How long the work itself ran. For a graph, this is the sum over its nodes.
    pub busy: Time,
}

#[derive(Default)]
pub struct Steps {
    /// Whether the run launches any kernel or graph. If it does not, each transfer ends a round instead.
    has_launches: bool,
    warm_up: WarmUp,
    callers: Callers,
    launchers: FxHashSet<ThreadId>,
    /// The latest call of any thread that launches, with its end.
    latest: Option<(Caller, Time)>,
    /// The latest call that made a pool give back a segment.
    pool_emptier: Option<Caller>,
    /// The latest `cudaMallocAsync` that made its pool take memory, until a free follows.
    refiller: Option<Caller>,
    has_unfinished_work: bool,
    /// The first of the queries that a launching thread has just made in vain, and their count.
    polls: Option<(CallSite, u32)>,
}

fn is_pools(object: &Object, catalog: &Catalog) -> bool {
    let is_expandable =
        matches!(object.class, Class::Memory(Memory::Mapped | Memory::Reserved) | Class::Handle(Kind::Physical));
    object.segment_of.is_some() || is_expandable && catalog.framework(object.created_by.stack).is_some()
}

impl Steps {
    pub fn new(run: &Results) -> Self {
        let captured = &run.totals.captured;
        Self { has_launches: captured.launches_inside + captured.launches_outside > 0, ..Self::default() }
    }

    pub fn follow(&mut self, tree: &CallTree, view: ProcessView<'_>, catalog: &Catalog, mut add: impl FnMut(Step)) {
        let (caller, root, is_query) = (self.callers.follow(tree.site, catalog), tree.root(), is_query(tree.site.api));
        let stage = if is_query { Stage::Repeated } else { self.warm_up.follow(tree, catalog) };
        let is_by_launcher = self.launchers.contains(&tree.site.thread);
        let step = |kind, on_host| Step {
            kind,
            caller,
            on_host,
            stage,
            is_by_launcher,
            ends_round: false,
            correlation: None,
            on_gpu: None,
        };
        if stage != Stage::Repeated {
            add(step(StepKind::Other, root.begin..root.begin));
        }
        if let Some((after, end)) = self.latest.filter(|_| is_by_launcher && !is_query)
            && root.begin.saturating_sub(end) >= LONG_GAP
        {
            add(step(StepKind::Gap { after }, end..root.begin));
        }
        if is_by_launcher && let Some(begin) = self.follow_polls(tree) {
            add(step(StepKind::Wait, begin..root.end));
        }
        for call in tree.calls.iter() {
            let blamed = Action::of(call, view).and_then(|action| self.kind_and_blame(action, caller, call, catalog));
            let Some((kind, caller)) = blamed else { continue };
            let ends_round = match kind {
                StepKind::Transfer(_) => !self.has_launches,
                kind => matches!(kind, StepKind::Kernel | StepKind::Graph),
            };
            self.launchers.extend((ends_round && !is_by_launcher).then_some(tree.site.thread));
            self.has_unfinished_work |= call.streams.queued_on.is_some();
            add(Step {
                caller,
                ends_round,
                correlation: call.correlations().next(),
                ..step(kind, call.begin..call.end)
            });
        }
        if self.has_unfinished_work && view.process.device.order.busy_contexts().next().is_none() {
            self.has_unfinished_work = false;
            add(step(StepKind::Drained, root.end..root.end));
        }
        if !is_query && (is_by_launcher || self.launchers.contains(&tree.site.thread)) {
            self.latest = Some((caller, root.end));
        }
    }

    /// If the call ends a loop that has polled a stream or an event, returns when that began.
    fn follow_polls(&mut self, tree: &CallTree) -> Option<Time> {
        let polls = self.polls.take().filter(|(first, _)| first.stack == tree.site.stack);
        let (first, count) = polls.unwrap_or((tree.site, 0));
        self.polls = (tree.status() == Some(Status::NOT_READY)).then_some((first, count.saturating_add(1)));
        (tree.root().succeeded() && count >= FEWEST_POLLS).then_some(first.time)
    }

    /// `None` for a call that only takes as long as any call does.
    fn kind_and_blame(
        &mut self,
        action: Action<'_>,
        caller: Caller,
        call: &Call,
        catalog: &Catalog,
    ) -> Option<(StepKind, Caller)> {
        let (time, is_stream_ordered) = (call.end.saturating_sub(call.begin), call.api.has(Role::Use(Kind::Stream)));
        Some(match action {
            Action::Launch(_) => (StepKind::Kernel, caller),
            Action::LaunchGraph => (StepKind::Graph, caller),
            Action::Transfer(transfer) => (StepKind::Transfer(transfer), caller),
            Action::Wait => (StepKind::Wait, caller),
            Action::Allocate if is_stream_ordered && time < SHORTEST_REFILL => return None,
            Action::Allocate if is_stream_ordered => (StepKind::Allocate, *self.refiller.insert(caller)),
            Action::Release(_) if is_stream_ordered => (StepKind::Release, self.refiller.take()?),
            // The line that happens to need a new segment is not to blame for the loss of the old one.
            Action::Allocate => {
                let may_be_segment = !call.api.has(Role::Alloc(Memory::Pinned));
                let is_refill = may_be_segment && catalog.framework(caller.site.stack).is_some();
                (StepKind::Allocate, self.pool_emptier.filter(|_| is_refill).unwrap_or(caller))
            }
            Action::Release(object) if is_pools(object, catalog) => {
                (StepKind::Release, *self.pool_emptier.insert(caller))
            }
            Action::Release(object) => (StepKind::Release, Caller::of(object.created_by)),
        })
    }
}
