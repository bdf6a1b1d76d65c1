//! A piece of work and the pointers that it was given. It runs at once, or each time its graph is launched.

use super::doubt::{Doubt, Doubts};
use super::signature::{Meaning, Word};
use crate::event::{Content, KernelId, ParameterBytes, Pointee};
use crate::model::calls::{Call, shape};
use crate::model::objects::{Object, ObjectId, Objects};
use crate::model::order::Position;
use crate::model::site::CallSite;
use cutrace_wire::api::{Effect, Side};
use cutrace_wire::pool::Pool;
use cutrace_wire::region::Region;
use std::rc::Rc;

#[derive(Clone, Debug)]
pub struct Work {
    /// The call that queued it, or that put it in a graph.
    pub site: CallSite,
    pub kernel: Option<KernelId>,
    /// The grid, and the block.
    pub shape: [[u32; 3]; 2],
    pub parameters: ParameterBytes,
    pub accesses: Vec<Access>,
    /// It is a launch whose arguments the trace does not have, as on a driver before CUDA 12.4.
    pub has_unknown_arguments: bool,
}

/// One pointer, texture or surface that a piece of work was given.
#[derive(Clone, Debug)]
pub struct Access {
    pub address: u64,
    /// What was there when the work was made.
    pub object: Option<ObjectId>,
    pub role: AccessRole,
    /// What leaves it in doubt that this word is a pointer that the work uses.
    pub doubts: Doubts,
    /// The address is in ordinary host memory.
    pub is_host: bool,
    /// No earlier work was given the object.
    pub is_first: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum AccessRole {
    Argument(Word),
    /// An operand of the library call that launched the kernel.
    Operand {
        is_written: bool,
    },
    Transfer(Side, Region),
}

/// An access of work that has been put on a stream.
#[derive(Clone, Debug)]
pub struct QueuedAccess {
    pub position: Position,
    /// The call that queued it.
    pub site: CallSite,
    /// Its work, if another call put that in a graph.
    in_graph: Option<Rc<Work>>,
    pub address: u64,
    /// A transfer's bytes. They are behind a pointer to save room, since each live object may have an access, and most
    /// of those are kernels'.
    region: Option<Rc<Region>>,
    pub writes: bool,
    /// A synchronous upload from pageable memory, whose last bytes may still be on their way.
    pub is_staged: bool,
    /// It certainly reads or writes the byte at `address`. Any other kernel may only count from there.
    pub touches_address: bool,
    /// It is the first work on a block, and so is what fills it.
    pub fills_block: bool,
    /// It is on the stream that the pool keeps its block for.
    pub is_on_pool_stream: bool,
    /// It is on a stream of the framework with this pool, which orders its own streams.
    pub ordered_by: Option<Pool>,
    pub doubts: Doubts,
}

impl QueuedAccess {
    /// Whether one framework answers for the order of the two. It waits in ways that the trace cannot all see, and the user
    /// has no say in it.
    pub fn is_ordered_with(&self, other: &Self) -> bool {
        self.ordered_by.is_some() && self.ordered_by == other.ordered_by
    }

    /// The call that put it in a graph, if that is not the one that queued it.
    pub fn captured(&self) -> Option<CallSite> {
        self.in_graph.as_ref().map(|work| work.site)
    }

    /// The bytes that are used. They are known for a copy or a memset, and not for a kernel.
    pub fn region(&self) -> Option<Region> {
        self.region.as_deref().copied()
    }
}

impl Work {
    /// The work of a copy or a memset. `is_fresh` says whether no work has had an object yet.
    pub fn transfer(call: &Call, site: CallSite, objects: &Objects, is_fresh: impl Fn(ObjectId) -> bool) -> Self {
        let accesses = shape::operands(call).into_iter().map(|operand| {
            let (region, address) = (operand.region, operand.region.start);
            let object = objects.transferred(address, || Some(address..region.end));
            let object = object.filter(|object| object.created_seq < call.seq).map(|object| object.id);
            let (role, is_first) = (AccessRole::Transfer(operand.side, region), object.is_some_and(&is_fresh));
            Access { address, object, role, doubts: Doubts::NONE, is_host: false, is_first }
        });
        Self { has_unknown_arguments: call.api.effect == Effect::Launch, ..Self::of_accesses(site, accesses.collect()) }
    }

    /// Work that is no kernel.
    pub fn of_accesses(site: CallSite, accesses: Vec<Access>) -> Self {
        Self {
            site,
            kernel: None,
            shape: [[0; 3]; 2],
            parameters: ParameterBytes::default(),
            accesses,
            has_unknown_arguments: false,
        }
    }

    /// The same work, with one more doubt about each of its accesses.
    pub fn with_doubt(&self, doubt: Doubt) -> Self {
        let mut work = self.clone();
        work.accesses.iter_mut().for_each(|access| access.doubts = access.doubts.with(doubt));
        work
    }

    /// The sources or the targets of a transfer. A batch has several.
    pub fn side(&self, wanted: Side) -> impl Iterator<Item = (&Access, Region)> {
        self.accesses.iter().filter_map(move |access| match access.role {
            AccessRole::Transfer(side, region) if side == wanted => Some((access, region)),
            _ => None,
        })
    }

    pub fn objects(&self) -> impl Iterator<Item = ObjectId> {
        self.accesses.iter().filter_map(|access| access.object)
    }
}

impl Access {
    pub fn live_object<'a>(&self, objects: &'a Objects) -> Option<&'a Object> {
        self.object.map(|id| &objects[id]).filter(|object| object.is_alive())
    }

    pub fn writes(&self) -> bool {
        match self.role {
            AccessRole::Argument(Word { meaning: Meaning::Tensor { is_output }, .. }) => is_output,
            AccessRole::Argument(word) => {
                !matches!(word.meaning, Meaning::Known(Content::Pointer { writable: false, .. } | Content::Texture))
            }
            AccessRole::Operand { is_written } => is_written,
            AccessRole::Transfer(side, _) => side == Side::Dst,
        }
    }

    /// What a kernel takes the memory to hold.
    pub fn pointee(&self) -> Pointee {
        match self.role {
            AccessRole::Argument(Word { meaning: Meaning::Known(Content::Pointer { to, .. }), .. }) => to,
            AccessRole::Argument(Word { meaning: Meaning::Tensor { .. }, .. }) => Pointee::Plain,
            AccessRole::Argument(_) => Pointee::Untyped,
            AccessRole::Operand { .. } | AccessRole::Transfer(..) => Pointee::Plain,
        }
    }

    /// This access of `work`, as the call at `site` queues it.
    #[inline(always)]
    pub fn queued(&self, work: &Rc<Work>, site: CallSite, position: Position) -> QueuedAccess {
        QueuedAccess {
            position,
            site,
            in_graph: (work.site.time != site.time).then(|| work.clone()),
            address: self.address,
            region: if let AccessRole::Transfer(_, region) = self.role { Some(Rc::new(region)) } else { None },
            writes: self.writes(),
            is_staged: false,
            touches_address: match self.role {
                AccessRole::Argument(word) => matches!(word.meaning, Meaning::Tensor { .. }),
                AccessRole::Operand { .. } | AccessRole::Transfer(..) => true,
            },
            fills_block: false,
            is_on_pool_stream: false,
            ordered_by: None,
            doubts: self.doubts,
        }
    }
}
