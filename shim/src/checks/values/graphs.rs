//! Knows which graphs have work that no captured scan follows.

use crate::checks::checked_call::{CallValues, SucceededCall};
use crate::os::sync::with_brief_lock;
use cutrace_wire::api::{Effect, Kind, Role};
use rustc_hash::FxHashSet;
use std::sync::Mutex;

#[derive(Default)]
pub struct BuiltGraphs(Mutex<Built>);

#[derive(Default)]
struct Built {
    /// Graphs and executable graphs.
    handles: FxHashSet<u64>,
    /// A node has been given other work, and the call did not name its graph.
    is_any_edited: bool,
}

impl BuiltGraphs {
    pub fn has(&self, graph: u64) -> bool {
        with_brief_lock(&self.0, |built| built.handles.contains(&graph))
    }

    pub fn follow(&self, call: &SucceededCall) {
        let is_destruction = [Kind::Graph, Kind::GraphExec].into_iter().any(|kind| call.api.has(Role::Destroy(kind)));
        if is_destruction {
            with_brief_lock(&self.0, |built| built.handles.remove(&call.argument(0)));
        } else if matches!(call.api.effect, Effect::AddNode | Effect::SetNode | Effect::CopyGraph)
            && let Some(values) = call.values()
        {
            with_brief_lock(&self.0, |built| built.follow(&values));
        }
    }
}

impl Built {
    fn follow(&mut self, call: &CallValues) {
        let is_graph =
            |role| matches!(role, Role::Use(Kind::Graph | Kind::GraphExec) | Role::New(Kind::Graph | Kind::GraphExec));
        let is_copy = call.api.effect == Effect::CopyGraph;
        let made = call.find(|role| matches!(role, Role::New(_)) && is_graph(role));
        let Some((_, target)) = made.or_else(|| call.find(is_graph)) else {
            self.is_any_edited |= has_work(call);
            return;
        };
        let is_built = |(role, graph)| is_graph(role) && graph != target && self.handles.contains(&graph);
        if has_work(call) || call.all().any(is_built) || is_copy && self.is_any_edited {
            self.handles.insert(target);
        } else if is_copy {
            self.handles.remove(&target);
        }
    }
}

fn has_work(call: &CallValues) -> bool {
    call.find(|role| matches!(role, Role::Kernel | Role::Dst(_))).is_some()
}
