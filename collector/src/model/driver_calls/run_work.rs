//! What happens when a piece of work is queued to run, by itself or as part of a graph.

use super::array_types::type_of;
use super::build_work::{Runs, note_unseen_pointers};
use super::state::Device;
use crate::event::Pointee;
use crate::model::calls::CallEnv;
use crate::model::objects::{Block, Class, Object, Objects};
use crate::model::observations::{Fact, Origin};
use crate::model::order::{Position, StreamId};
use crate::model::site::CallSite;
use crate::model::work::signature::Meaning;
use crate::model::work::{Access, AccessRole, Doubt, Doubts, QueuedAccess, Work};
use cutrace_wire::api::{Kind, Memory, Side};
use cutrace_wire::pool::Pool;
use cutrace_wire::region::Region;
use std::rc::Rc;

/// The driver gives the addresses of an allocation this large back to the system when it is freed.
const UNMAPPED_WHEN_FREED: u64 = 16 << 20;
/// Words with these doubts are so often unused that they would crowd the real accesses out of an object's history.
const NOT_IN_HISTORY: Doubts = Doubts::of(&[Doubt::UnknownLayout, Doubt::LibraryKernel, Doubt::GraphChangedUnseen]);

/// One run of one piece of work.
pub struct Run<'a> {
    pub work: &'a Rc<Work>,
    pub position: Position,
    pub runs: Runs,
    /// The work is a synchronous upload from pageable memory.
    pub is_staged: bool,
    /// The doubts that apply to all its accesses.
    pub doubts: Doubts,
    pub objects: &'a Objects,
    pub env: &'a CallEnv<'a>,
}

impl<'a> Run<'a> {
    pub fn apply(&self, device: &mut Device) {
        let (work, site) = (self.work, self.env.site);
        note_unseen_pointers(device, work, self.env);
        device.escapes.follow(work, site);
        device.communicators.in_progress.follow_work(work, self.env, &mut device.observations);
        let ordered_by = self.orderer(device);
        let operation = self.env.catalog.operation(work.site.stack);
        for access in &work.accesses {
            let doubts = access.doubts.union(self.doubts);
            let Some(object) = self.resolve(device, access, doubts) else { continue };
            if !object.class.needs_release() && object.class != Class::Memory(Memory::Global) {
                continue;
            }
            let mut queued = access.queued(work, site, self.position);
            (queued.is_staged, queued.doubts, queued.ordered_by) = (self.is_staged, doubts, ordered_by);
            if let Some(block) = object.block {
                self.relate_to_block(device, access, (object, block), &mut queued);
                if let Some(tensor) = operation.and_then(|operation| type_of(object, access, operation)) {
                    device.typed_blocks.push((object.id, tensor));
                }
            }
            if work.kernel.is_some() {
                if access.writes() {
                    device.contents.add_writer(object.allocation(), site);
                }
                self.follow_pointers(device, access, object, doubts);
            } else if let (Runs::InGraph, AccessRole::Transfer(Side::Dst, region)) = (self.runs, access.role) {
                device.contents.overwrite(object.id, &region);
            }
            if !queued.doubts.has_any(NOT_IN_HISTORY) {
                device.history.access(object, queued, &device.order, &mut device.observations);
            }
        }
    }

    /// The pool of the framework that made the stream, if that framework orders its own streams. A custom call's work is on
    /// such a stream too.
    fn orderer(&self, device: &Device) -> Option<Pool> {
        let StreamId::Made(handle, _) = device.order.stream_at(self.position)? else { return None };
        let stream = self.objects.handle(Kind::Stream, handle, 0)?;
        self.env.catalog.framework(stream.created_by.stack).filter(|it| it.orders_own_streams)?.pool
    }

    /// Adds what the pool tells about an access to a block.
    fn relate_to_block(
        &self,
        device: &Device,
        access: &Access,
        (object, block): (&Object, Block),
        queued: &mut QueuedAccess,
    ) {
        queued.is_on_pool_stream = match block.stream {
            Some(handle) => device.order.stream_at(self.position).is_some_and(|stream| stream.has_handle(handle)),
            // Such a pool's block is kept for whichever of its framework's streams uses it.
            None => queued.ordered_by == Some(block.pool),
        };
        let may_be_filled_unseen = !object.is_on_device() || device.contents.is_in_shared_segment(object);
        let framework = || self.env.catalog.framework(self.env.site.stack);
        let may_be_replayed = || self.runs == Runs::InGraph && !framework().is_some_and(|it| it.rebinds_graphs);
        if !access.is_first || !access.writes() || may_be_filled_unseen || may_be_replayed() {
            return;
        }
        // A block that the launching line has only just allocated is that operation's result, whatever struct it is in.
        let line = |site: CallSite| (site.thread, self.env.catalog.innermost_python_line(site.stack));
        let is_result = queued.is_on_pool_stream
            && access.address == object.address
            && line(object.created_by) == line(self.env.site);
        if is_result && queued.doubts.has_any(NOT_IN_HISTORY) {
            queued.doubts = Doubts::of(&[Doubt::UntypedBlockAddress]);
        }
        queued.fills_block = is_result || device.contents.last_unseen_access < object.created_seq;
    }

    fn origin(&self, access: &Access) -> Origin {
        Origin::of(self.work, access, self.position.seq)
    }

    /// The live object that an access reaches now. Observes one that was given host memory or a dead object.
    #[inline(always)]
    fn resolve(&self, device: &mut Device, access: &Access, doubts: Doubts) -> Option<&'a Object> {
        let (objects, address, is_kernel) = (self.objects, access.address, self.work.kernel.is_some());
        let Some(object) = access.object.map(|id| &objects[id]) else {
            let now = objects.live_memory(address);
            if now.is_none() && (access.is_host || is_kernel && device.variables.at(address).is_some()) {
                device.observations.add(
                    self.env.site,
                    doubts,
                    Fact::HostPointer { origin: self.origin(access), address, position: self.position },
                );
            }
            return now;
        };
        let Some(release) = object.release else { return Some(object) };
        let now = objects.live_memory(address);
        if let Some(now) = now.filter(|now| now.block.is_some()) {
            device.contents.expose(now.id);
        }
        // For a copy that runs at once, the call's own arguments already show the dead object.
        if (is_kernel || self.runs == Runs::InGraph) && !object.is_private_block() {
            let doubts = doubts.union(match object.block {
                Some(_) => self.doubts_about_dropped_block(access, object, now),
                None => Doubts::NONE
                    .with_if(now.is_some(), Doubt::AddressReused)
                    .with_if(object.size >= UNMAPPED_WHEN_FREED && device.reads_pageable, Doubt::MayBeHostMemoryNow)
                    .with_if(now.is_none() && is_kernel && self.ends_an_argument(address), Doubt::EndOfAnotherArgument),
            });
            let fact = Fact::Dead { origin: self.origin(access), object: *object, release };
            device.observations.add(self.env.site, doubts, fact);
        }
        now
    }

    fn ends_an_argument(&self, address: u64) -> bool {
        self.work.accesses.iter().any(|other| other.live_object(self.objects).is_some_and(|it| it.end() == address))
    }

    /// A pool reuses addresses at once and packs blocks without gaps, so neither of those says much by itself.
    fn doubts_about_dropped_block(&self, access: &Access, dropped: &Object, now: Option<&Object>) -> Doubts {
        let is_replaced = now.is_some_and(|now| now.block.is_some() && now.address == dropped.address);
        let is_meant = is_replaced && self.env.catalog.checks_graph_addresses(self.env.site.stack);
        let is_declared =
            matches!(access.role, AccessRole::Argument(word) if matches!(word.meaning, Meaning::Known(_)));
        let may_be_end = self.runs == Runs::Now && is_declared && self.ends_an_argument(access.address);
        let is_captured = |object: &Object| object.block.is_some_and(|block| block.is_captured);
        let segment = self.objects.allocation(access.address).filter(|segment| segment.is_alive());
        let is_temporary = self.runs == Runs::InGraph
            && is_captured(dropped)
            && segment.is_some_and(|segment| segment.id == dropped.allocation())
            && now.is_none_or(is_captured);
        Doubts::NONE
            .with_if(is_meant, Doubt::AddressReused)
            .with_if(may_be_end, Doubt::EndOfAnotherArgument)
            .with_if(is_temporary, Doubt::CapturedTemporary)
    }

    /// A kernel is given `object`, and may follow the pointers in it.
    fn follow_pointers(&self, device: &mut Device, access: &Access, object: &Object, doubts: Doubts) {
        let (contents, pointee) = (&mut device.contents, access.pointee());
        if pointee != Pointee::Plain
            && matches!(object.class, Class::Memory(_))
            && contents.may_hold_unseen_pointers(object)
        {
            contents.last_unseen_access = self.env.seq;
        }
        if !contents.pointers.has_any(object.id) {
            return;
        }
        if pointee == Pointee::Plain {
            // The kernel takes it for numbers, and may store numbers there.
            if access.writes() {
                contents.overwrite(object.id, &Region::linear(access.address, u64::MAX));
            }
            return;
        }
        if self.work.shape == [[1; 3]; 2] && access.writes() {
            for other in self.work.objects().filter(|other| *other != object.id) {
                contents.pointers.mark_replaceable(object.id, &self.objects[other], self.objects);
            }
        }
        let paths = contents.pointers.find_dangling(object, access.address, self.objects);
        if !paths.is_empty() {
            let doubts = doubts.with_if(pointee != Pointee::Structured, Doubt::UntypedBuffer);
            device.observations.add(self.env.site, doubts, Fact::Dangling { origin: self.origin(access), paths });
        }
    }
}
