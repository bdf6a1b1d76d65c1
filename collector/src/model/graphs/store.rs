//! The graphs and the executable graphs that are alive.

use super::graph::Graph;
use crate::model::objects::{Class, Object, ObjectId, Objects};
use crate::model::site::Seq;
use cutrace_wire::api::Kind;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::rc::Rc;

/// An executable graph shares its nodes with the graph that it was made from, until either is changed.
#[derive(Default)]
pub struct Graphs {
    all: FxHashMap<ObjectId, Rc<Graph>>,
    /// The graphs that are not executable, oldest first.
    templates: BTreeSet<(Seq, ObjectId)>,
    /// For the handle of each child graph that the program can still edit, the handle of the node that holds it.
    holders: FxHashMap<u64, u64>,
}

impl Graphs {
    pub fn add(&mut self, object: &Object, graph: Rc<Graph>) {
        self.all.insert(object.id, graph);
        self.holders.remove(&object.address);
        if object.class == Class::Handle(Kind::Graph) {
            self.templates.insert((object.created_seq, object.id));
        }
    }

    pub fn remove(&mut self, object: &Object) -> Option<Rc<Graph>> {
        self.templates.remove(&(object.created_seq, object.id));
        self.all.remove(&object.id)
    }

    /// The program has the handle of the very graph that `node` runs, not of a copy.
    pub fn add_child(&mut self, child: u64, node: u64) {
        self.holders.insert(child, node);
    }

    /// The node that runs the graph with this handle.
    pub fn holder(&self, child: u64) -> Option<u64> {
        self.holders.get(&child).copied()
    }

    /// The node that runs the graph which has the node `handle`, if that graph was moved into another.
    pub fn holder_of_node(&self, handle: u64, objects: &Objects) -> Option<u64> {
        if self.holders.is_empty() {
            return None;
        }
        let (id, _) = self.find_template_node(handle)?;
        self.holder(objects[id].address)
    }

    pub fn has_template_node(&self, handle: u64) -> bool {
        self.find_template_node(handle).is_some()
    }

    fn find_template_node(&self, handle: u64) -> Option<(ObjectId, usize)> {
        self.templates.iter().rev().find_map(|(_, id)| Some((*id, self.get(*id)?.find(handle)?)))
    }

    pub fn get(&self, id: ObjectId) -> Option<&Rc<Graph>> {
        self.all.get(&id)
    }

    pub fn get_mut(&mut self, id: ObjectId) -> Option<&mut Graph> {
        self.all.get_mut(&id).map(Rc::make_mut)
    }

    /// The node of an executable graph that a call changes, as the graph and the node's index.
    pub fn executable_node(&mut self, executable: ObjectId, handle: u64) -> Option<(&mut Graph, usize)> {
        let graph = self.get_mut(executable)?;
        let index = graph.find(handle);
        // It is a captured or a cloned node, and there is no telling which.
        graph.has_unseen_changes |= index.is_none();
        Some((graph, index?))
    }

    /// The node that a call changes without naming its graph. If the node is not known, any graph that is not
    /// executable may have changed.
    pub fn template_node(&mut self, handle: u64) -> Option<(&mut Graph, usize)> {
        let found = self.find_template_node(handle);
        if found.is_none() {
            for (_, id) in &self.templates {
                if let Some(graph) = self.all.get_mut(id).filter(|graph| !graph.has_unseen_changes) {
                    Rc::make_mut(graph).has_unseen_changes = true;
                }
            }
        }
        let (id, index) = found?;
        Some((self.get_mut(id)?, index))
    }

    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        self.all.values().flat_map(|graph| graph.objects())
    }
}
