//! Something that CUDA created. CUDA reuses handles and addresses at once, so each creation makes a new object.

use super::class::{Class, MemoryCategory};
use crate::model::site::{CallSite, Seq};
use crate::text;
use cutrace_wire::api::{Kind, Memory};
use cutrace_wire::pool::{HeapId, Pool};
use cutrace_wire::region::Region;
use cutrace_wire::tensor::TensorType;
use std::ops::Range;

/// Names one object of one process. A later object in the same slot of the arena has another generation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId {
    pub(super) slot: u32,
    pub(super) generation: u32,
}

impl ObjectId {
    /// A small number that no other object has at the same time, for tables with an entry for every object.
    pub fn slot(self) -> usize {
        self.slot as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A call freed or destroyed this very object.
    Explicit,
    /// Its module or library was unloaded, or its parent graph destroyed.
    Unloaded,
    /// Its context was reset, destroyed or released for the last time.
    Reset,
}

/// How an object's life ended.
#[derive(Clone, Copy, Debug)]
pub struct Release {
    pub site: CallSite,
    pub cause: Cause,
    pub seq: Seq,
}

/// What a piece of memory has when a pool has cut it from a larger allocation, its segment.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub pool: Pool,
    /// The object's size as the pool has rounded it up.
    pub pool_size: u64,
    /// The handle of the stream that the pool keeps it for. The pool hands it out again at once for that stream.
    pub stream: Option<u64>,
    pub heap: Option<HeapId>,
    /// Its memory outlives it by design, as in a graph's private pool. A use after its drop is no mistake.
    pub is_private: bool,
    /// It was allocated for a stream that was being captured.
    pub is_captured: bool,
    /// It lies in a block of another pool, which counts its bytes already.
    pub is_nested: bool,
}

/// Only what every object has. A stream's place in the order, a buffer's contents and the like are kept by their owners.
#[derive(Clone, Copy, Debug)]
pub struct Object {
    pub id: ObjectId,
    /// What it is a part of, and dies with: a kernel's or a variable's module, a block's segment, or the graph that a graph
    /// was moved into.
    pub parent: Option<ObjectId>,
    pub class: Class,
    /// The handle, or the first address.
    pub address: u64,
    /// In bytes, or 0 where that is unknown or meaningless.
    pub size: u64,
    /// The context that was current when it was created.
    pub context: u64,
    pub dies_with_context: bool,
    pub device: Option<u32>,
    /// From one row to the next, for pitched memory.
    pub pitch: u64,
    pub flags: u32,
    pub created_by: CallSite,
    pub created_seq: Seq,
    /// The program's call asked for it, as opposed to making it along the way.
    pub requested: bool,
    pub block: Option<Block>,
    /// What its framework has said that it holds.
    pub tensor: Option<TensorType>,
    /// The pool that has cut blocks from it.
    pub segment_of: Option<Pool>,
    /// Set from the entry of the call that releases it.
    pub release: Option<Release>,
    /// How many releases it takes to end it.
    pub(super) references: u32,
    /// For physical memory: how many mappings it has.
    pub(super) mappings: u32,
}

impl Object {
    /// It gets its id when it is added to the process's objects.
    pub fn new(class: Class, address: u64, created_by: CallSite, created_seq: Seq) -> Self {
        Self {
            id: ObjectId::default(),
            parent: None,
            class,
            address,
            size: 0,
            context: 0,
            dies_with_context: false,
            device: None,
            pitch: 0,
            flags: 0,
            created_by,
            created_seq,
            requested: false,
            block: None,
            tensor: None,
            segment_of: None,
            release: None,
            references: 1,
            mappings: 0,
        }
    }

    pub fn is_alive(&self) -> bool {
        self.release.is_none()
    }

    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.size.max(1))
    }

    /// The addresses that a pool has set aside for a block, with the padding after it.
    pub fn pool_range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.block.map_or(self.size, |block| block.pool_size))
    }

    /// The allocation that CUDA knows it by: a block's segment, or else itself.
    pub fn allocation(&self) -> ObjectId {
        self.parent.filter(|_| self.block.is_some()).unwrap_or(self.id)
    }

    pub fn is_private_block(&self) -> bool {
        self.block.is_some_and(|block| block.is_private)
    }

    /// Whether going past its end is a mistake. The sizes of other kinds are guesses, or have ordinary memory after them.
    pub fn has_exact_size(&self) -> bool {
        use Memory::*;
        self.block.is_some() || matches!(self.class, Class::Memory(Device | Pinned | Managed | StreamOrdered | Mapped))
    }

    /// Whether only calls and kernels can change it. The host writes the other kinds directly.
    pub fn is_on_device(&self) -> bool {
        matches!(self.class, Class::Memory(Memory::Device | Memory::StreamOrdered | Memory::Mapped | Memory::Global))
    }

    /// Whether `region` has every byte of it, apart from the padding of its rows.
    pub fn is_covered_by(&self, region: &Region) -> bool {
        let padding =
            if region.rows > 1 && self.pitch == region.pitch { region.pitch.saturating_sub(region.row) } else { 0 };
        (padding > 0 || !region.has_gaps())
            && region.start <= self.address
            && region.end.saturating_add(padding) >= self.end()
    }

    /// The total that its `size` counts towards. A block has none, since its segment is counted.
    pub fn category(&self) -> Option<MemoryCategory> {
        self.memory_category().filter(|_| self.block.is_none())
    }

    /// For a block: the total of memory in use in pools that its `pool_size` counts towards.
    pub fn block_category(&self) -> Option<MemoryCategory> {
        self.memory_category().filter(|_| self.block.is_some_and(|block| !block.is_nested))
    }

    fn memory_category(&self) -> Option<MemoryCategory> {
        match self.class {
            Class::Memory(Memory::Device | Memory::StreamOrdered)
            | Class::Handle(Kind::Physical | Kind::Array | Kind::MipmappedArray) => {
                Some(MemoryCategory::Device(self.device.unwrap_or(0)))
            }
            Class::Memory(Memory::Pinned | Memory::Registered) => Some(MemoryCategory::Pinned),
            Class::Memory(Memory::Managed) => Some(MemoryCategory::Managed),
            _ => None,
        }
    }

    /// Physical memory that a mapping keeps alive, whatever has become of its handle.
    pub fn is_mapped(&self) -> bool {
        self.mappings > 0
    }

    /// `an event`, `4,096 bytes of device memory`, `a tensor of 4,096 bytes`, or `a float32[32, 32] tensor of 4,096 bytes`.
    pub fn describe(&self) -> String {
        let noun = self.block.map_or(self.class.noun(), |block| block.pool.block_noun());
        let noun = match self.tensor.filter(|_| self.block.is_some()) {
            Some(tensor) => format!("{tensor} {noun}"),
            None => noun.into(),
        };
        let article = if noun.starts_with(['a', 'e', 'i']) { "an" } else { "a" };
        match self.class {
            _ if self.block.is_some() => format!("{article} {noun} of {}", text::bytes(self.size)),
            Class::Memory(_) => format!("{} of {noun}", text::bytes(self.size)),
            Class::Handle(_) => format!("{article} {noun}"),
        }
    }
}
