//! Looks the addresses in a graph's nodes up again, for a framework that updates a node only when an address changes.
//!
//! XLA replays a graph over a new array that has a freed one's address. A graph that the user has captured means the
//! array that was there at the time, and is left alone.

use super::state::Device;
use crate::model::graphs::Item;
use crate::model::objects::{Class, ObjectId, Objects};
use crate::model::work::Access;
use std::rc::Rc;

/// The memory that has taken the place of what the access was given, if there is any.
fn successor(access: &Access, objects: &Objects) -> Option<ObjectId> {
    let old = &objects[access.object?];
    let is_gone = !old.is_alive() && matches!(old.class, Class::Memory(_));
    is_gone.then(|| objects.memory(access.address))?.map(|now| now.id).filter(|now| *now != old.id)
}

pub fn rebind(device: &mut Device, executable: ObjectId, objects: &Objects) {
    let is_outdated = |item: &Item| {
        item.work().is_some_and(|work| work.accesses.iter().any(|access| successor(access, objects).is_some()))
    };
    // Changing the graph copies it, if it is still shared.
    if !device.graphs.get(executable).is_some_and(|graph| graph.items().any(is_outdated)) {
        return;
    }
    let nodes = device.graphs.get_mut(executable).into_iter().flat_map(|graph| &mut graph.nodes);
    for item in nodes.filter(|node| node.is_enabled).flat_map(|node| &mut node.items).filter(|item| is_outdated(item)) {
        let Item::Work(work) = item else { continue };
        for access in &mut Rc::make_mut(work).accesses {
            if let Some(now) = successor(access, objects) {
                access.object = Some(now);
                access.is_first = objects[now].is_alive() && device.contents.expose(now);
            }
        }
    }
}
