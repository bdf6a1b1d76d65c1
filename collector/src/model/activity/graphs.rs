//! What graphs hold, whether they were captured or built by hand.

use super::work::Work;
use crate::model::{Object, Site};
use std::cell::RefCell;
use std::rc::Rc;

#[derive(Clone, Debug)]
pub enum Item {
    Work(Rc<Work>),
    Record(Rc<Object>, Site),
    Wait(Rc<Object>),
    /// For something that the trace cannot see happen.
    ExternalWait,
    HostFunction,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// 0 where the program has not been told it.
    pub handle: u64,
    /// Those of a whole graph, for a child graph's node.
    pub items: Vec<Item>,
    pub after: Vec<usize>,
    pub is_enabled: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// It may have dependencies that were not seen.
    pub has_unseen_edges: bool,
    /// A node may have been changed unseen.
    pub has_unseen_changes: bool,
}

pub type SharedGraph = Rc<RefCell<Graph>>;

#[derive(Debug)]
pub struct Capture {
    pub begin: Site,
    pub graph: SharedGraph,
}

/// A stream's or an event's place in a capture. It means nothing once the capture has ended.
#[derive(Clone, Debug)]
pub struct Capturing {
    pub capture: std::rc::Weak<Capture>,
    /// The nodes that the next one comes after.
    pub frontier: Vec<usize>,
}

impl Capturing {
    pub fn add(&mut self, items: Vec<Item>) {
        if let Some(capture) = self.capture.upgrade() {
            self.frontier = vec![capture.graph.borrow_mut().add(0, items, std::mem::take(&mut self.frontier))];
        }
    }

    pub fn is_active(&self) -> bool {
        self.capture.strong_count() > 0
    }
}

impl Graph {
    pub fn add(&mut self, handle: u64, items: Vec<Item>, after: Vec<usize>) -> usize {
        self.nodes.push(Node { handle, items, after, is_enabled: true });
        self.nodes.len() - 1
    }

    pub fn position(&self, handle: u64) -> Option<usize> {
        self.nodes.iter().rposition(|node| node.handle == handle && handle != 0)
    }

    /// The positions of `handles`. One that is not known leaves the graph's order in doubt.
    pub fn positions(&mut self, handles: impl Iterator<Item = u64>) -> Vec<usize> {
        let found: Option<Vec<usize>> = handles.map(|handle| self.position(handle)).collect();
        self.has_unseen_edges |= found.is_none();
        found.unwrap_or_default()
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.nodes.iter().filter(|node| node.is_enabled).flat_map(|node| &node.items)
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
