//! Whether anything has written an allocation, and who has its address.

use super::pointers::UploadedPointers;
use crate::model::objects::{Class, Object, ObjectId, Objects};
use crate::model::site::{CallSite, Seq};
use cutrace_wire::api::Memory;
use cutrace_wire::region::Region;
use rangemap::RangeSet;
use rustc_hash::FxHashMap;

const MAX_WRITERS: usize = 4;

#[derive(Clone, Copy, Default)]
struct Flags {
    is_written: bool,
    /// Its address has reached a kernel, an upload, a texture or another process.
    is_exposed: bool,
    is_shared: bool,
    /// A graph's copy or memset may write it at any time.
    is_graph_target: bool,
    /// It may hold pointers that were not seen going in.
    has_unseen_pointers: bool,
}

#[derive(Default)]
pub struct Contents {
    /// By the object's slot.
    flags: Vec<Flags>,
    pub pointers: UploadedPointers,
    /// For each allocation whose `--guard` padding can be trusted: the latest distinct launches that could write it.
    writers: FxHashMap<ObjectId, Vec<CallSite>>,
    /// The last time that something could have reached memory through a pointer that the trace did not see.
    pub last_unseen_access: Seq,
    /// The last launch whose arguments are unknown. It may have been given any allocation.
    pub last_unknown_arguments: Seq,
    /// The last upload that held a pointer.
    pub last_pointer_upload: Seq,
    /// The addresses of the mappings whose physical memory another process can reach.
    shared_mappings: RangeSet<u64>,
}

impl Contents {
    /// Starts following a new object. This has to come before any other use of its id.
    pub fn add(&mut self, id: ObjectId, is_guarded: bool) {
        if self.flags.len() <= id.slot() {
            self.flags.resize(id.slot() + 1, Flags::default());
        }
        self.flags[id.slot()] = Flags::default();
        if is_guarded {
            self.writers.insert(id, Vec::new());
        }
    }

    pub fn remove(&mut self, object: &Object) {
        let id = object.id;
        if object.class == Class::Memory(Memory::Mapped) && object.address < object.end() {
            self.shared_mappings.remove(object.address..object.end());
        }
        self.flags[id.slot()] = Flags::default();
        self.writers.remove(&id);
        self.pointers.remove(id);
    }

    /// Notes that the object's address has reached a kernel, an upload, a texture or another process. Returns whether
    /// the object was fresh until now.
    pub fn expose(&mut self, id: ObjectId) -> bool {
        let was_fresh = self.is_fresh(id);
        self.flags[id.slot()].is_exposed = true;
        was_fresh
    }

    /// Whether nothing has written it or had its address.
    pub fn is_fresh(&self, id: ObjectId) -> bool {
        !self.is_exposed(id) && !self.is_written(id)
    }

    /// A call has taken the allocation as a whole, perhaps to hand it to another process.
    pub fn share(&mut self, id: ObjectId) {
        self.flags[id.slot()].is_shared = true;
    }

    pub fn is_shared(&self, id: ObjectId) -> bool {
        self.flags[id.slot()].is_shared
    }

    /// Another process can reach the physical memory behind `mapping`.
    pub fn share_mapping(&mut self, mapping: &Object) {
        if mapping.address < mapping.end() {
            self.shared_mappings.insert(mapping.address..mapping.end());
        }
    }

    /// Whether another process may reach a block through its segment, or through one of the mappings under it.
    pub fn is_in_shared_segment(&self, object: &Object) -> bool {
        object.block.is_some()
            && (self.is_shared(object.allocation()) || self.shared_mappings.overlaps(&(object.address..object.end())))
    }

    pub fn is_exposed(&self, id: ObjectId) -> bool {
        self.flags[id.slot()].is_exposed
    }

    /// Whether it is alive, and nothing but this process's copies and memsets has had its address.
    pub fn is_private(&self, object: &Object) -> bool {
        matches!(object.class, Class::Memory(Memory::Device | Memory::StreamOrdered))
            && !self.is_exposed(object.id)
            && !self.is_in_shared_segment(object)
            && object.is_alive()
    }

    pub fn is_written(&self, id: ObjectId) -> bool {
        self.flags[id.slot()].is_written
    }

    pub fn is_graph_target(&self, id: ObjectId) -> bool {
        self.flags[id.slot()].is_graph_target
    }

    pub fn may_hold_unseen_pointers(&self, object: &Object) -> bool {
        !object.is_on_device() || self.flags[object.id.slot()].has_unseen_pointers
    }

    pub fn lose_track_of_pointers(&mut self, id: ObjectId) {
        self.flags[id.slot()].has_unseen_pointers = true;
    }

    /// Notes that a graph has a copy or a memset that writes the object.
    pub fn add_graph_write(&mut self, id: ObjectId) {
        let flags = &mut self.flags[id.slot()];
        (flags.is_written, flags.is_graph_target) = (true, true);
    }

    pub fn overwrite(&mut self, id: ObjectId, region: &Region) {
        self.flags[id.slot()].is_written = true;
        self.pointers.erase(id, region);
    }

    /// Writes `region` from the host. `words` are offsets in it, each with a value that may be a pointer.
    pub fn upload(&mut self, to: &Object, region: &Region, words: &[[u64; 2]], objects: &Objects, by: (CallSite, Seq)) {
        self.overwrite(to.id, region);
        self.pointers.upload(to, region.start, words, objects, by);
    }

    /// Copies `source` of `from` to `target` of `to`, which may be the same object.
    pub fn copy(&mut self, (to, target): (&Object, &Region), (from, source): (&Object, &Region)) {
        let is_complete = self.pointers.copy((to, target), (from.id, source));
        if !is_complete || self.may_hold_unseen_pointers(from) {
            self.lose_track_of_pointers(to.id);
        }
        self.flags[to.id.slot()].is_written = true;
    }

    /// Notes that the launch at `site` could write the allocation.
    pub fn add_writer(&mut self, id: ObjectId, site: CallSite) {
        if let Some(writers) = self.writers.get_mut(&id) {
            writers.retain(|known| known.stack != site.stack);
            writers.push(site);
            writers.drain(..writers.len().saturating_sub(MAX_WRITERS));
        }
    }

    /// The latest launches that could write the allocation. `None` unless it has `--guard` padding that only a kernel
    /// can have changed.
    pub fn writers(&self, id: ObjectId) -> Option<&[CallSite]> {
        self.writers.get(&id).map(Vec::as_slice)
    }

    /// Notes that a copy or a memset has run into the allocation's padding, so that no kernel is blamed for a change
    /// there.
    pub fn distrust_padding(&mut self, id: ObjectId) {
        self.writers.remove(&id);
    }
}
