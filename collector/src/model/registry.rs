//! Which object each handle and address of a process means, alive or recently dead.

use super::{Class, Object, Step};
use cutrace_wire::api::{Kind, Memory};
use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;

/// A use of an object that died longer ago than this many others goes unexplained.
pub const REMEMBERED_DEAD: usize = 100_000;

type Key = (Kind, u64, u64);

/// Texture and surface objects are small numbers that each context counts for itself.
fn key(kind: Kind, handle: u64, context: u64) -> Key {
    (kind, handle, if matches!(kind, Kind::Texture | Kind::Surface) { context } else { 0 })
}

#[derive(Default)]
pub struct Registry {
    handles: FxHashMap<Key, Rc<Object>>,
    /// CUDA's own memory, registered host memory, and reservations, which mappings lie inside.
    spaces: [RangeMap<u64, Rc<Object>>; 3],
    live: BTreeMap<Step, Rc<Object>>,
    dead: VecDeque<Rc<Object>>,
}

fn space(memory: Memory) -> usize {
    match memory {
        Memory::Registered => 1,
        Memory::Reserved => 2,
        _ => 0,
    }
}

impl Registry {
    pub fn handle(&self, kind: Kind, handle: u64, context: u64) -> Option<&Rc<Object>> {
        self.handles.get(&key(kind, handle, context))
    }

    /// The object at `address` among those that can overlap `memory`.
    pub fn at(&self, memory: Memory, address: u64) -> Option<&Rc<Object>> {
        self.spaces[space(memory)].get(&address)
    }

    pub fn overlapping(&self, memory: Memory, range: Range<u64>) -> impl Iterator<Item = &Rc<Object>> {
        let found = (!range.is_empty()).then(|| self.spaces[space(memory)].overlapping(range));
        found.into_iter().flatten().map(|(_, object)| object)
    }

    /// The memory that a pointer refers to. Unregistered host memory is ordinary memory again.
    pub fn memory(&self, address: u64) -> Option<&Rc<Object>> {
        let registered = || self.at(Memory::Registered, address).filter(|object| object.death().is_none());
        self.at(Memory::Device, address).or_else(registered)
    }

    /// Where a live allocation ends. Adjacent mappings form one range.
    pub fn end_of(&self, object: &Rc<Object>) -> u64 {
        let is_mapping =
            |object: &&Rc<Object>| object.class == Class::Memory(Memory::Mapped) && object.death().is_none();
        let next = |last: &&Rc<Object>| {
            self.memory(last.end()).filter(|next| is_mapping(last) && is_mapping(next) && next.end() > last.end())
        };
        std::iter::successors(Some(object), next).last().unwrap_or(object).end()
    }

    /// Oldest first.
    pub fn live(&self) -> impl Iterator<Item = &Rc<Object>> {
        self.live.values()
    }

    /// Returns the live objects that it displaces, whose release the trace must have missed.
    pub(super) fn insert(&mut self, object: Rc<Object>) -> Vec<Rc<Object>> {
        let mut displaced = Vec::new();
        match object.class {
            Class::Handle(kind) => {
                displaced.extend(self.handles.insert(key(kind, object.address, object.context), object.clone()));
            }
            Class::Memory(memory) => {
                let range = object.address..object.end();
                displaced.extend(self.overlapping(memory, range.clone()).cloned());
                if space(memory) != 0 {
                    // The address has a new meaning, so what was freed there no longer explains anything.
                    let freed = self.overlapping(Memory::Device, range.clone()).filter(|old| old.death().is_some());
                    for old in &freed.cloned().collect::<Vec<_>>() {
                        self.forget(old);
                    }
                }
                self.spaces[space(memory)].insert(range, object.clone());
            }
        }
        self.live.insert(object.born, object);
        displaced.retain(|old| old.death().is_none());
        displaced
    }

    /// Moves an object to the dead. Returns false if it was there already.
    pub(super) fn bury(&mut self, object: &Rc<Object>) -> bool {
        let Some(object) = self.live.remove(&object.born) else { return false };
        self.dead.push_back(object);
        if self.dead.len() > REMEMBERED_DEAD
            && let Some(oldest) = self.dead.pop_front()
        {
            self.forget(&oldest);
        }
        true
    }

    /// Makes whatever still leads to `object` lead nowhere.
    pub(super) fn forget(&mut self, object: &Rc<Object>) {
        match object.class {
            Class::Handle(kind) => {
                let key = key(kind, object.address, object.context);
                if self.handles.get(&key) == Some(object) {
                    self.handles.remove(&key);
                }
            }
            Class::Memory(memory) => {
                let space = &mut self.spaces[space(memory)];
                let pieces = space.overlapping(object.address..object.end()).filter(|(_, found)| *found == object);
                let pieces: Vec<_> = pieces.map(|(range, _)| range.clone()).collect();
                for range in pieces {
                    space.remove(range);
                }
            }
        }
    }
}
