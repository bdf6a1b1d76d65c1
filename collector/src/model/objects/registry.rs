//! Which object each handle and address of a process means, and what ends with what.

use super::address_map::AddressMap;
use super::arena::Arena;
use super::blocks::Blocks;
use super::class::Class;
use super::heaps::Heaps;
use super::object::{Cause, Object, ObjectId, Release};
use crate::model::site::{CallSite, Seq};
use cutrace_wire::api::{Kind, Memory};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::collections::{BTreeSet, VecDeque};
use std::ops::{Index, Range};

/// Once this many others have died after it, an object is no longer found by its handle or its address.
pub const MAX_DEAD: usize = 100_000;

type HandleKey = (Kind, u64, u64);

/// Texture and surface objects are small numbers that each context counts for itself.
fn handle_key(kind: Kind, handle: u64, context: u64) -> HandleKey {
    (kind, handle, if matches!(kind, Kind::Texture | Kind::Surface) { context } else { 0 })
}

/// Objects in one address map cannot overlap. Those in different maps can.
fn address_map(memory: Memory) -> usize {
    match memory {
        Memory::Registered => 1,
        Memory::Reserved => 2,
        _ => 0,
    }
}

#[derive(Default)]
pub struct Objects {
    pub(super) arena: Arena,
    handles: FxHashMap<HandleKey, ObjectId>,
    has_had_textures: bool,
    /// CUDA's own memory, registered host memory, and reservations, which mappings lie inside.
    addresses: [AddressMap; 3],
    pub blocks: Blocks,
    pub heaps: Heaps,
    /// The objects that still hold their resources, other than blocks. That includes one whose release has begun and
    /// not returned.
    held: BTreeSet<(Seq, ObjectId)>,
    dead: VecDeque<ObjectId>,
    children: FxHashMap<ObjectId, Vec<ObjectId>>,
    /// The physical memory of each mapping.
    pub(super) backing: FxHashMap<ObjectId, ObjectId>,
    /// The objects that have left `held` since the last `take_gone`.
    gone: Vec<ObjectId>,
}

/// Whoever keeps an id from one record to the next, and looks it up this way, must name it in each sweep.
impl Index<ObjectId> for Objects {
    type Output = Object;

    fn index(&self, id: ObjectId) -> &Object {
        self.arena.get(id).expect("a sweep keeps every object that is in use")
    }
}

impl Objects {
    pub fn handle(&self, kind: Kind, handle: u64, context: u64) -> Option<&Object> {
        self.handles.get(&handle_key(kind, handle, context)).map(|id| &self[*id])
    }

    /// The texture or the surface that a number stands for, and a live one if there is a choice.
    #[inline]
    pub fn texture_or_surface(&self, handle: u64, context: u64) -> Option<&Object> {
        let kinds = if self.has_had_textures { &[Kind::Texture, Kind::Surface][..] } else { &[] };
        kinds.iter().filter_map(|kind| self.handle(*kind, handle, context)).min_by_key(|object| !object.is_alive())
    }

    /// The object at `address` among those that cannot overlap `memory`.
    #[inline]
    pub fn at(&self, memory: Memory, address: u64) -> Option<&Object> {
        self.addresses[address_map(memory)].get(address).map(|id| &self[id])
    }

    pub fn overlapping(&self, memory: Memory, range: Range<u64>) -> impl Iterator<Item = &Object> {
        self.addresses[address_map(memory)].overlapping(range).map(|id| &self[id])
    }

    /// The block or else the allocation that a pointer refers to, alive or not.
    #[inline]
    pub fn memory(&self, address: u64) -> Option<&Object> {
        self.blocks.at(address).map(|id| &self[id]).or_else(|| self.allocation(address))
    }

    /// What CUDA has allocated at an address, alive or not. Unregistered host memory is ordinary memory again.
    #[inline]
    pub fn allocation(&self, address: u64) -> Option<&Object> {
        let registered = || self.at(Memory::Registered, address).filter(|object| object.is_alive());
        self.at(Memory::Device, address).or_else(registered)
    }

    pub fn live_memory(&self, address: u64) -> Option<&Object> {
        self.memory(address).filter(|object| object.is_alive())
    }

    /// Where a live allocation ends. Adjacent mappings form one range.
    pub fn end_of(&self, object: &Object) -> u64 {
        let is_mapping = |object: &Object| object.class == Class::Memory(Memory::Mapped) && object.is_alive();
        let mut end = object.end();
        while is_mapping(object)
            && let Some(next) = self.allocation(end).filter(|next| is_mapping(next) && next.end() > end)
        {
            end = next.end();
        }
        end
    }

    pub fn mappings_of(&self, physical: ObjectId) -> impl Iterator<Item = &Object> {
        self.backing.iter().filter(move |(_, backing)| **backing == physical).map(|(mapping, _)| &self[*mapping])
    }

    /// The objects that still hold their resources, oldest first.
    pub fn held(&self) -> impl Iterator<Item = &Object> {
        self.held.iter().map(|(_, id)| &self[*id])
    }

    /// Every object that is still known, alive or not, in no order.
    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.arena.all()
    }

    pub fn is_held(&self, object: &Object) -> bool {
        self.held.contains(&(object.created_seq, object.id))
    }

    /// Adds an object, with its physical memory if it is a mapping. Any live object in its place is released, since the
    /// trace must have missed that.
    pub fn add(&mut self, object: Object, backing: Option<ObjectId>) -> ObjectId {
        let id = self.arena.insert(object);
        if let Some(physical) = backing.and_then(|physical| self.arena.get_mut(physical)) {
            physical.mappings += 1;
            self.backing.insert(id, physical.id);
        }
        if let Some(parent) = object.parent {
            self.children.entry(parent).or_default().push(id);
        }
        let mut displaced = Vec::new();
        match object.class {
            Class::Handle(kind) => {
                self.has_had_textures |= matches!(kind, Kind::Texture | Kind::Surface);
                let old = self.handles.insert(handle_key(kind, object.address, object.context), id);
                displaced.extend(old.filter(|old| self[*old].is_alive()));
            }
            Class::Memory(memory) => {
                let range = object.address..object.end();
                displaced
                    .extend(self.overlapping(memory, range.clone()).filter(|old| old.is_alive()).map(|old| old.id));
                if address_map(memory) != 0 {
                    // The address has a new meaning, so what was freed there no longer explains anything.
                    let freed = self.overlapping(Memory::Device, range.clone()).filter(|old| !old.is_alive());
                    for old in freed.map(|old| old.id).collect::<Vec<_>>() {
                        self.unlist(old);
                    }
                }
                self.addresses[address_map(memory)].insert(range, id);
            }
        }
        self.held.insert((object.created_seq, id));
        for old in displaced {
            self.release(old, Release { site: object.created_by, cause: Cause::Explicit, seq: object.created_seq });
            self.unlist(old);
        }
        id
    }

    /// The program has handed `id` over, so that it ends with `parent` and is no longer the program's to release.
    pub fn hand_over(&mut self, id: ObjectId, parent: Option<ObjectId>) {
        let Some(object) = self.arena.get_mut(id) else { return };
        (object.parent, object.requested) = (parent, false);
        if let Some(parent) = parent {
            self.children.entry(parent).or_default().push(id);
        }
    }

    /// Gives an object one more reference, which also undoes a release that failed.
    pub fn retain(&mut self, id: ObjectId) {
        if let Some(object) = self.arena.get_mut(id) {
            (object.references, object.release) = (object.references.saturating_add(1), None);
        }
    }

    /// Takes one reference, at the entry of a call. Without any, the object counts as dead from now on.
    pub fn begin_release(&mut self, id: ObjectId, site: CallSite, seq: Seq) {
        if let Some(object) = self.arena.get_mut(id) {
            object.references = object.references.saturating_sub(1);
            if object.references == 0 {
                object.release = Some(Release { site, cause: Cause::Explicit, seq });
            }
        }
    }

    /// Ends a live object at once, whatever references it has.
    pub fn release(&mut self, id: ObjectId, release: Release) {
        if let Some(object) = self.arena.get_mut(id).filter(|object| object.is_alive()) {
            object.release = Some(release);
            self.finish_release(id, release.site, release.seq);
        }
    }

    /// Gives up the resources of a dead object, and ends what depended on it.
    pub fn finish_release(&mut self, id: ObjectId, site: CallSite, seq: Seq) {
        // Graphs can be moved into each other to any depth, so this must not recurse.
        let mut pending: SmallVec<[ObjectId; 2]> = smallvec![id];
        while let Some(id) = pending.pop() {
            let Some(cause) = self.retire(id) else { continue };
            if let Some(physical) = self.backing.remove(&id).and_then(|physical| self.arena.get_mut(physical)) {
                physical.mappings -= 1;
                pending.push(physical.id);
            }
            let cause = if cause == Cause::Reset { cause } else { Cause::Unloaded };
            for child in self.children.remove(&id).into_iter().flatten().rev() {
                if let Some(object) = self.arena.get_mut(child).filter(|object| object.is_alive()) {
                    object.release = Some(Release { site, cause, seq });
                    pending.push(child);
                }
            }
        }
    }

    /// Moves a dead object from `held` to `dead`, and returns why it died. `None` if it is alive, mapped or retired already.
    fn retire(&mut self, id: ObjectId) -> Option<Cause> {
        let object = self.arena.get(id).filter(|object| !object.is_mapped())?;
        let cause = object.release?.cause;
        if !self.held.remove(&(object.created_seq, id)) {
            return None;
        }
        self.gone.push(id);
        self.dead.push_back(id);
        if self.dead.len() > MAX_DEAD
            && let Some(oldest) = self.dead.pop_front()
        {
            self.unlist(oldest);
            self.children.remove(&oldest);
            self.arena.expire(oldest);
        }
        Some(cause)
    }

    /// The objects that have given up their resources since this was last asked, in that order.
    pub fn take_gone(&mut self) -> Vec<ObjectId> {
        std::mem::take(&mut self.gone)
    }

    /// Makes the handle or the addresses that still lead to this object lead nowhere.
    pub fn unlist(&mut self, id: ObjectId) {
        let object = self[id];
        match object.class {
            Class::Handle(kind) => {
                let key = handle_key(kind, object.address, object.context);
                if self.handles.get(&key) == Some(&id) {
                    self.handles.remove(&key);
                }
            }
            Class::Memory(memory) => {
                self.addresses[address_map(memory)].remove_object(object.address..object.end(), id)
            }
        }
    }

    /// Makes every handle and address lead nowhere. Ids stay valid, since calls in progress have them.
    pub fn unlist_all(&mut self) {
        *self = Self { arena: std::mem::take(&mut self.arena), ..Self::default() };
    }

    pub fn needs_sweep(&self) -> bool {
        self.arena.needs_sweep()
    }

    /// Frees the slots of the objects that died long ago, other than those `in_use`.
    pub fn sweep(&mut self, in_use: impl Iterator<Item = ObjectId>) {
        self.arena.sweep(in_use);
    }
}
