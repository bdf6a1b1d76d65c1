//! The arena's sweeps, and which objects end with which.

use super::arena::Arena;
use super::{Cause, Class, Object, Objects};
use crate::model::fixtures::{allocate, create, release, site};
use crate::model::site::Seq;
use cutrace_wire::api::{Kind, Memory};

fn object(class: Class, address: u64) -> Object {
    Object::new(class, address, site(0), Seq(0))
}

#[test]
fn an_object_is_small_enough_to_have_millions() {
    // A tensor's type and shape take 32 of these bytes. Rules copy an object, and describe it after its block has gone.
    assert!(size_of::<Object>() <= 256, "{}", size_of::<Object>());
}

#[test]
fn a_sweep_reuses_only_the_slots_that_have_expired_and_are_not_in_use() {
    let mut arena = Arena::default();
    let [alive, in_use, unused] = [1, 2, 3].map(|handle| arena.insert(object(Class::Handle(Kind::Event), handle)));
    arena.expire(in_use);
    arena.expire(unused);
    arena.sweep([in_use].into_iter());
    let next = arena.insert(object(Class::Handle(Kind::Event), 4));
    assert_eq!(next.slot(), unused.slot());
    let handles = [alive, in_use, unused, next].map(|id| arena.get(id).map(|object| object.address));
    assert_eq!(handles, [Some(1), Some(2), None, Some(4)]);

    arena.sweep(std::iter::empty());
    assert!(arena.get(in_use).is_none());
}

#[test]
fn a_child_ends_with_its_parent() {
    let mut objects = Objects::default();
    let module = create(&mut objects, Kind::Module, 8);
    let kernel = objects.add(Object { parent: Some(module.id), ..object(Class::Handle(Kind::Function), 16) }, None);
    release(&mut objects, &module);
    assert_eq!(objects.take_gone(), [module.id, kernel]);
    assert_eq!(objects[kernel].release.unwrap().cause, Cause::Unloaded);
}

#[test]
fn graphs_that_are_nested_to_any_depth_end_with_the_outermost() {
    const DEPTH: u64 = 20_000;
    let mut objects = Objects::default();
    let graphs = Vec::from_iter((1..=DEPTH).map(|handle| create(&mut objects, Kind::Graph, handle)));
    graphs.windows(2).for_each(|pair| objects.hand_over(pair[1].id, Some(pair[0].id)));
    release(&mut objects, &graphs[0]);
    assert!(objects.take_gone().into_iter().eq(graphs.iter().map(|graph| graph.id)));
}

#[test]
fn physical_memory_is_held_until_its_last_mapping_ends() {
    let mut objects = Objects::default();
    let physical = create(&mut objects, Kind::Physical, 8);
    let mapping = objects.add(object(Class::Memory(Memory::Mapped), 0x1000), Some(physical.id));
    release(&mut objects, &physical);
    assert!(objects.is_held(&physical));
    let mapping = objects[mapping];
    release(&mut objects, &mapping);
    assert_eq!(objects.take_gone(), [mapping.id, physical.id]);
}

#[test]
fn an_allocation_displaces_a_live_one_whose_free_was_missed() {
    let mut objects = Objects::default();
    let (old, new) = (allocate(&mut objects, 0x1000, 512), allocate(&mut objects, 0x1100, 512));
    assert_eq!(objects.take_gone(), [old.id]);
    assert_eq!([0x1000, 0x1100].map(|at| objects.memory(at).map(|object| object.id)), [None, Some(new.id)]);
}
