//! Makes steps of one process's calls: all that decides whether its GPUs have work.

use crate::analysis::Results;
use crate::event::{Catalog, ThreadId, Time};
use crate::frameworks::is_backward_thread;
use crate::model::{Call, CallSite, CallTree, Class, Object, ProcessView};
use crate::report::timing::{Action, Stage, Transfer, WarmUp, is_query};
use cutrace_wire::api::{Kind, Memory, Role};
use rustc_hash::FxHashSet;
use std::ops::Range;

/// A framework's own work between two calls takes less than this.
pub const LONG_GAP: Time = 1_000_000;

pub struct Step {
    pub kind: StepKind,
    /// The call to blame, which for memory may be an earlier one.
    pub site: CallSite,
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
        after: CallSite,
    },
    /// The host has learned that all work has finished.
    Drained,
    /// A call that matters only because it is part of a start-up.
    Other,
}

pub struct OnGpu {
    pub device: u32,
    pub time: Range<Time>,
    /// The sum over a graph's nodes.
    pub busy: Time,
}

#[derive(Default)]
pub struct Steps {
    /// If not, its transfers set the pace as launches otherwise do.
    has_launches: bool,
    warm_up: WarmUp,
    launchers: FxHashSet<ThreadId>,
    /// The latest call of any of those, with its end.
    latest: Option<(CallSite, Time)>,
    latest_in_python: Option<CallSite>,
    /// The latest call that made a pool give back a segment.
    pool_emptier: Option<CallSite>,
    has_unfinished_work: bool,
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
        let (site, root, is_query) = (self.site_of(tree, catalog), tree.root(), is_query(tree.site.api));
        let stage = if is_query { Stage::Repeated } else { self.warm_up.follow(tree, catalog) };
        let is_by_launcher = self.launchers.contains(&site.thread);
        let step = |kind, on_host| Step {
            kind,
            site,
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
        for call in tree.calls.iter() {
            let Some(action) = Action::of(call, view) else { continue };
            let (kind, site) = self.kind_and_blame(action, site, call, catalog);
            let ends_round = match kind {
                StepKind::Transfer(_) => !self.has_launches,
                kind => matches!(kind, StepKind::Kernel | StepKind::Graph),
            };
            self.launchers.extend((ends_round && !is_by_launcher).then_some(tree.site.thread));
            self.has_unfinished_work |= call.streams.queued_on.is_some();
            add(Step { site, ends_round, correlation: call.correlations().next(), ..step(kind, call.begin..call.end) });
        }
        if self.has_unfinished_work && view.process.device.order.busy_contexts().next().is_none() {
            self.has_unfinished_work = false;
            add(step(StepKind::Drained, root.end..root.end));
        }
        if !is_query && (is_by_launcher || self.launchers.contains(&site.thread)) {
            self.latest = Some((site, root.end));
        }
    }

    /// A part of the backward pass that has no forward line is put down to the line that is waiting for that pass.
    fn site_of(&mut self, tree: &CallTree, catalog: &Catalog) -> CallSite {
        // One call's NVTX range, such as "step 12", would mislead about all the others.
        let site = CallSite { range: None, ..tree.site };
        if catalog.has_python(site.stack) {
            self.latest_in_python = Some(site);
            return site;
        }
        let has_forward_line = catalog.own_addresses(site.stack).len() < catalog.addresses(site.stack).len();
        let is_backward = || catalog.thread(site.thread).is_some_and(|thread| is_backward_thread(&thread.name));
        let waiting = self.latest_in_python.filter(|_| !has_forward_line && is_backward());
        CallSite { stack: waiting.unwrap_or(site).stack, ..site }
    }

    fn kind_and_blame(
        &mut self,
        action: Action<'_>,
        site: CallSite,
        call: &Call,
        catalog: &Catalog,
    ) -> (StepKind, CallSite) {
        match action {
            Action::Launch(_) => (StepKind::Kernel, site),
            Action::LaunchGraph => (StepKind::Graph, site),
            Action::Transfer(transfer) => (StepKind::Transfer(transfer), site),
            Action::Wait => (StepKind::Wait, site),
            // The line that happens to need a new segment is not to blame for the loss of the old one.
            Action::Allocate => {
                let may_be_segment = !call.api.has(Role::Alloc(Memory::Pinned));
                let is_refill = may_be_segment && catalog.framework(site.stack).is_some();
                (StepKind::Allocate, self.pool_emptier.filter(|_| is_refill).unwrap_or(site))
            }
            Action::Release(object) if is_pools(object, catalog) => {
                (StepKind::Release, *self.pool_emptier.insert(site))
            }
            Action::Release(object) => (StepKind::Release, CallSite { range: None, ..object.created_by }),
        }
    }
}
