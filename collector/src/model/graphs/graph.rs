//! One graph: its nodes and their dependencies.

use super::escapes::Escape;
use crate::model::objects::ObjectId;
use crate::model::site::CallSite;
use crate::model::work::{Doubt, Work};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// Something that a node does.
#[derive(Clone, Debug)]
pub enum Item {
    Work(Rc<Work>),
    /// The record of an event, with the call that added the node.
    Record(ObjectId, CallSite),
    Wait(ObjectId),
    /// A wait for something that the trace cannot see happen.
    ExternalWait,
    HostFunction,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// What the node does. A child graph's node has the items of the whole child.
    pub items: Vec<Item>,
    /// The indices of the nodes that it depends on.
    pub after: Vec<usize>,
    pub is_enabled: bool,
    /// Kernels may change its parameters, or disable it.
    is_device_updatable: bool,
}

impl Node {
    pub fn set_items(&mut self, items: Vec<Item>) {
        self.items = items;
        if self.is_device_updatable {
            self.make_device_updatable();
        }
    }

    /// Puts the node's accesses in doubt for good, since CUDA offers no way to undo this.
    pub fn make_device_updatable(&mut self) {
        self.is_device_updatable = true;
        for item in &mut self.items {
            if let Item::Work(work) = item {
                *work = Rc::new(work.with_doubt(Doubt::GraphChangedUnseen));
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// The index of each node whose handle the trace has seen. It has not seen those of captured or cloned nodes.
    pub(super) by_handle: FxHashMap<u64, usize>,
    /// It may have dependencies that were not seen.
    pub has_unseen_edges: bool,
    /// A node may have been changed unseen.
    pub has_unseen_changes: bool,
    /// It is not known which of its nodes are disabled. An update does not change that.
    pub has_unseen_disabling: bool,
    /// The driver may keep its edges or its last nodes in another order than this.
    pub has_unknown_edge_order: bool,
    /// The work that ran outside its capture, and whose results it reads.
    pub escapes: Vec<Rc<Escape>>,
}

impl Graph {
    /// Returns the new node's index.
    pub fn add(&mut self, handle: Option<u64>, items: Vec<Item>, mut after: Vec<usize>) -> usize {
        let index = self.nodes.len();
        // A recapture empties the graph, though another capture into it may still be at one of the old nodes.
        if after.iter().any(|before| *before >= index) {
            after.clear();
            self.has_unseen_edges = true;
        }
        self.nodes.push(Node { items, after, is_enabled: true, is_device_updatable: false });
        self.by_handle.extend(handle.filter(|handle| *handle != 0).map(|handle| (handle, index)));
        index
    }

    pub fn find(&self, handle: u64) -> Option<usize> {
        self.by_handle.get(&handle).copied()
    }

    /// The indices of `handles`. If one is not known there are none, and the graph's order is in doubt.
    pub fn find_all(&mut self, handles: impl Iterator<Item = u64>) -> Vec<usize> {
        let found: Option<Vec<usize>> = handles.map(|handle| self.find(handle)).collect();
        self.has_unseen_edges |= found.is_none();
        found.unwrap_or_default()
    }

    /// The handle may now be given to another node.
    pub fn forget_handle(&mut self, handle: u64) {
        self.by_handle.remove(&handle);
        self.has_unknown_edge_order = true;
    }

    pub fn set_edge(&mut self, from: usize, to: usize, is_present: bool) {
        self.has_unknown_edge_order |= !is_present;
        let after = &mut self.nodes[to].after;
        after.retain(|before| *before != from);
        if is_present {
            after.push(from);
        }
    }

    /// A clone's nodes have handles of their own.
    pub fn clone_without_handles(&self) -> Self {
        Self { nodes: self.nodes.clone(), by_handle: FxHashMap::default(), escapes: self.escapes.clone(), ..*self }
    }

    /// What a launch of the graph does.
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.nodes.iter().filter(|node| node.is_enabled).flat_map(|node| &node.items)
    }

    /// The objects that its work was given, in disabled nodes too.
    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        self.nodes.iter().flat_map(|node| &node.items).filter_map(Item::work).flat_map(|work| work.objects())
    }

    /// For each node, whether it comes before or after `node`, or is it.
    pub fn ordered_with(&self, node: usize, successors: &[Vec<usize>]) -> Vec<bool> {
        let mut ordered = vec![false; self.nodes.len()];
        for forwards in [false, true] {
            let mut pending = vec![node];
            while let Some(at) = pending.pop() {
                let next = if forwards { &successors[at] } else { &self.nodes[at].after };
                pending.extend(next.iter().filter(|next| !std::mem::replace(&mut ordered[**next], true)));
            }
        }
        ordered[node] = true;
        ordered
    }

    pub fn successors(&self) -> Vec<Vec<usize>> {
        let mut successors = vec![Vec::new(); self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate() {
            for before in &node.after {
                successors[*before].push(at);
            }
        }
        successors
    }
}

impl Item {
    pub fn work(&self) -> Option<&Rc<Work>> {
        if let Self::Work(work) = self { Some(work) } else { None }
    }
}
