//! Which node of a new graph takes the place of which node of an executable graph, in `cuGraphExecUpdate`.
//!
//! The order in which the nodes were added matters only for those that nothing depends on. The driver pairs those in
//! order, and then the dependencies of each pair in the order of their edges.

use super::graph::Graph;

/// Gives `executable` the nodes of `new`. It keeps its own node handles, and which nodes are disabled.
pub fn update_executable(executable: &mut Graph, new: &Graph) {
    let old = std::mem::replace(executable, new.clone_without_handles());
    executable.has_unseen_disabling = old.has_unseen_disabling;
    if let Some(partners) = pair(&old, new) {
        for (node, partner) in old.nodes.iter().zip(&partners) {
            executable.nodes[*partner].is_enabled &= node.is_enabled;
        }
        executable.by_handle = old.by_handle.into_iter().map(|(handle, index)| (handle, partners[index])).collect();
    } else {
        executable.has_unseen_disabling |= old.nodes.iter().any(|node| !node.is_enabled);
    }
    executable.has_unseen_changes |= executable.has_unseen_disabling;
}

/// For each node of `old`, the index of its partner in `new`. `None` if the trace does not show enough to tell.
fn pair(old: &Graph, new: &Graph) -> Option<Vec<usize>> {
    if old.nodes.len() != new.nodes.len() || old.has_unseen_edges || new.has_unseen_edges {
        return None;
    }
    if old.nodes.iter().zip(&new.nodes).all(|(old, new)| old.after == new.after) {
        return Some((0..old.nodes.len()).collect());
    }
    if old.has_unknown_edge_order || new.has_unknown_edge_order {
        return None;
    }
    let mut partners = vec![None; old.nodes.len()];
    let mut pending: Vec<_> = last_nodes(old).zip(last_nodes(new)).collect();
    while let Some((from, to)) = pending.pop() {
        let (before_old, before_new) = (&old.nodes[from].after, &new.nodes[to].after);
        match partners[from].replace(to) {
            Some(known) if known == to => {}
            None if before_old.len() == before_new.len() => {
                pending.extend(before_old.iter().copied().zip(before_new.iter().copied()));
            }
            _ => return None,
        }
    }
    partners.into_iter().collect()
}

/// The nodes that nothing depends on.
fn last_nodes(graph: &Graph) -> impl Iterator<Item = usize> {
    graph.successors().into_iter().enumerate().filter(|(_, next)| next.is_empty()).map(|(index, _)| index)
}
