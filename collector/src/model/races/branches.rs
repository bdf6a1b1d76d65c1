//! Looks for a copy or a memset in one branch of a graph that conflicts with work in another.

use super::conflict::conflict;
use crate::model::graphs::{Graph, Item};
use crate::model::objects::{ObjectId, Objects};
use crate::model::observations::{Conflict, Fact, Observations};
use crate::model::order::Position;
use crate::model::site::CallSite;
use crate::model::work::{Doubt, Doubts};
use rustc_hash::FxHashMap;

/// A graph is searched until its nodes times the transfers so far reach this.
const MAX_SEARCH: usize = 1 << 24;
/// The search only takes words that are declared to be pointers, or have been seen to be.
const TOLERATED: Doubts = Doubts::of(&[Doubt::UntypedParameter, Doubt::UntypedBlockAddress]);

/// Observes the races between a graph's branches at `site`, the call that instantiates it. Returns whether all of the
/// graph was searched.
pub fn check_branches(graph: &Graph, site: CallSite, objects: &Objects, out: &mut Observations) -> bool {
    if graph.nodes.iter().enumerate().skip(1).all(|(at, node)| node.after.contains(&(at - 1))) {
        return true;
    }
    // A wait for something outside the graph may be what orders two of its branches.
    let has_wait = graph.items().any(|item| matches!(item, Item::Wait(_) | Item::ExternalWait));
    let is_order_unknown = has_wait || graph.has_unseen_edges || graph.has_unseen_changes;
    let mut by_object: FxHashMap<ObjectId, Vec<_>> = FxHashMap::default();
    let mut transfers = Vec::new();
    for (index, node) in graph.nodes.iter().enumerate().filter(|(_, node)| node.is_enabled) {
        for work in node.items.iter().filter_map(Item::work) {
            for access in work.accesses.iter().filter(|access| access.doubts.is_subset(TOLERATED)) {
                let Some(id) = access.object.filter(|id| objects[*id].class.needs_release()) else { continue };
                let access = access.queued(work, work.site, Position::default());
                if access.region().is_some() {
                    transfers.push((index, access.clone(), &objects[id]));
                }
                by_object.entry(id).or_default().push((index, access));
            }
        }
    }
    let searched = transfers.len().min(MAX_SEARCH / graph.nodes.len());
    let successors = graph.successors();
    let races = transfers[..searched].iter().flat_map(|(index, transfer, object)| {
        let ordered = graph.ordered_with(*index, &successors);
        let others = by_object[&object.id].iter().filter(move |(other, _)| !ordered[*other]);
        others.filter_map(move |(_, other)| {
            let (earlier, later) =
                if transfer.site.time < other.site.time { (transfer, other) } else { (other, transfer) };
            let doubts = conflict(earlier, later, object)?.with_if(is_order_unknown, Doubt::OrderUnknown);
            Some((doubts, (*object, earlier, later)))
        })
    });
    out.add_alternatives(site, races, |(object, earlier, later)| {
        Fact::Race(Box::new(Conflict { object: *object, earlier: earlier.clone(), later: later.clone() }))
    });
    searched == transfers.len()
}
