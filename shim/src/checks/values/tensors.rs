//! The blocks and allocations that can be scanned, and their types. Both are called tensors here.
//!
//! Unlike the map in `checks/memory`, this is up to date at every launch, and a tensor leaves it before its memory goes.

use super::history::LastHash;
use cutrace_wire::pool::{Block, Pool, PoolChange};
use cutrace_wire::tensor::ElementType;
use std::collections::BTreeMap;
use std::ops::Range;

/// What a pointer's declaration says about the memory behind it.
#[derive(Clone, Copy, PartialEq)]
pub enum Declared {
    Nothing,
    Numbers(ElementType),
    /// Structs or pointers.
    Other,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Typing {
    #[default]
    Unknown,
    /// Only pointers into its middle have had this type, so its other parts may have others.
    Partly(ElementType),
    Inferred(ElementType),
    /// It has been seen under two types.
    Mixed,
    /// Its framework says what it is, and signatures do not count.
    OfFramework(Option<ElementType>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Backing {
    /// Freeing it waits for the device.
    Plain,
    /// It was allocated in the order of this stream.
    StreamOrdered(u64),
    /// It may be unmapped at once.
    Mapped,
}

#[derive(Default)]
pub struct Tensor {
    pub bytes: u64,
    /// `None` for a whole allocation.
    pub block: Option<Block>,
    typing: Typing,
    /// Some work may have written it.
    pub is_written: bool,
    /// It has been scanned under its present type, and nothing is known to have written it since.
    pub is_scanned: bool,
    pub last_hash: Option<LastHash>,
}

struct Allocation {
    end: u64,
    context: u64,
    backing: Backing,
    /// `None` if the program cuts it into pieces.
    whole: Option<Tensor>,
}

pub struct Found<'a> {
    pub start: u64,
    pub tensor: &'a mut Tensor,
    pub context: u64,
    pub backing: Backing,
    /// The memory whose release ends the tensor.
    pub memory: Range<u64>,
}

#[derive(Default)]
pub struct Tensors {
    allocations: BTreeMap<u64, Allocation>,
    /// They come and go at each launch, and each change moves the values beside it. So those are small.
    blocks: BTreeMap<u64, Box<Tensor>>,
}

impl Tensor {
    pub fn element(&self) -> Option<ElementType> {
        match self.typing {
            Typing::Inferred(element) => Some(element),
            Typing::OfFramework(element) => element,
            _ => None,
        }
    }

    pub fn is_of_framework(&self) -> bool {
        matches!(self.typing, Typing::OfFramework(_))
    }

    /// Whether a declaration could still give it a type.
    pub fn awaits_type(&self) -> bool {
        matches!(self.typing, Typing::Unknown | Typing::Partly(_))
    }

    /// Takes in that work has been given a pointer to its start, or into its middle.
    pub fn declare(&mut self, declared: Declared, is_at_start: bool) {
        self.retype(match (self.typing, declared) {
            (Typing::OfFramework(_) | Typing::Mixed, _) => return,
            (_, Declared::Nothing) if is_at_start => return,
            (_, Declared::Nothing | Declared::Other) => Typing::Mixed,
            (Typing::Partly(old) | Typing::Inferred(old), Declared::Numbers(new)) if old.part() != new.part() => {
                Typing::Mixed
            }
            (Typing::Inferred(_), _) => return,
            (_, Declared::Numbers(new)) if is_at_start => Typing::Inferred(new),
            (_, Declared::Numbers(new)) => Typing::Partly(new),
        });
    }

    fn retype(&mut self, typing: Typing) {
        let before = self.element();
        self.typing = typing;
        self.is_scanned &= self.element() == before;
    }
}

impl Tensors {
    pub fn allocate(&mut self, range: Range<u64>, context: u64, backing: Backing) {
        self.allocations.extract_if(range.clone(), |_, _| true).for_each(drop);
        // A mapping may be one page of something larger, and the device may have no access to it.
        let whole =
            (backing != Backing::Mapped).then(|| Tensor { bytes: range.end - range.start, ..Tensor::default() });
        self.allocations.insert(range.start, Allocation { end: range.end, context, backing, whole });
    }

    /// Forgets the allocation at `address`, or the mappings in `size` bytes from there. Returns their range and context.
    pub fn free(&mut self, address: u64, size: Option<u64>) -> Option<(Range<u64>, u64)> {
        let end =
            size.map(|size| address.saturating_add(size)).or_else(|| Some(self.allocations.get(&address)?.end))?;
        let is_mapping =
            |_: &u64, allocation: &mut Allocation| (allocation.backing == Backing::Mapped) == size.is_some();
        let context = self.allocations.extract_if(address..end, is_mapping).last()?.1.context;
        // A pool may map a block's memory again, as one does that lets its model sleep.
        if size.is_none() {
            self.blocks.extract_if(address..end, |_, _| true).for_each(drop);
        }
        Some((address..end, context))
    }

    pub fn end_context(&mut self, context: u64) {
        for (start, allocation) in self.allocations.extract_if(.., |_, allocation| allocation.context == context) {
            self.blocks.extract_if(start..allocation.end, |_, _| true).for_each(drop);
        }
    }

    /// Work whose operands are not known may have written anything. So the next work to read a tensor scans it.
    pub fn forget_scans(&mut self) {
        let whole = self.allocations.values_mut().filter_map(|allocation| allocation.whole.as_mut());
        whole
            .chain(self.blocks.values_mut().map(Box::as_mut))
            .for_each(|tensor| (tensor.is_written, tensor.is_scanned) = (true, false));
    }

    /// The allocation at `address` is not one tensor.
    pub fn note_pieces(&mut self, address: u64) {
        if let Some((_, allocation)) =
            self.allocations.range_mut(..=address).next_back().filter(|(_, it)| address < it.end)
        {
            allocation.whole = None;
        }
    }

    pub fn follow(&mut self, change: &PoolChange) {
        match *change {
            PoolChange::Allocated(block) if block.size > 0 => {
                self.note_pieces(block.address);
                let typing = if block.pool == Pool::Nvtx { Typing::Unknown } else { Typing::OfFramework(None) };
                self.add_block(
                    block.address,
                    Tensor { bytes: block.size, block: Some(block), typing, ..Tensor::default() },
                );
            }
            PoolChange::Freed { address, .. } => _ = self.blocks.remove(&address),
            PoolChange::Typed { address, tensor: given, .. } => {
                // With an allocator that has no pool of its own, a tensor is an allocation.
                let block = self.blocks.get_mut(&address).map(Box::as_mut);
                if let Some(tensor) = block.or_else(|| self.allocations.get_mut(&address)?.whole.as_mut()) {
                    tensor.retype(Typing::OfFramework(Some(given.element)));
                }
            }
            PoolChange::Resized { address, size } => {
                if let Some(tensor) = self.blocks.remove(&address).filter(|_| size > 0) {
                    self.add_block(address, Tensor { bytes: size, is_scanned: false, ..*tensor });
                }
            }
            PoolChange::HeapRegistered { address, .. } => self.note_pieces(address),
            PoolChange::HeapReset { heap } | PoolChange::HeapUnregistered { heap } => {
                self.blocks.retain(|_, tensor| tensor.block.is_none_or(|block| block.heap != Some(heap)));
            }
            PoolChange::Allocated(_) | PoolChange::Refused(_) => {}
        }
    }

    /// The tensor that has the byte at `address`, if all of it is mapped.
    pub fn find(&mut self, address: u64) -> Option<Found<'_>> {
        let (&first, allocation) = self.allocations.range(..=address).next_back().filter(|(_, it)| address < it.end)?;
        let (context, backing, mut memory) = (allocation.context, allocation.backing, first..allocation.end);
        if allocation.whole.is_some() {
            let tensor = self.allocations.get_mut(&first)?.whole.as_mut()?;
            return Some(Found { start: first, tensor, context, backing, memory });
        }
        let (&start, tensor) =
            self.blocks.range_mut(..=address).next_back().filter(|(at, it)| address - **at < it.bytes)?;
        let is_mapping = |allocation: &&Allocation| backing == Backing::Mapped && allocation.backing == backing;
        while start < memory.start {
            let (&before, allocation) = self.allocations.range(..memory.start).next_back()?;
            memory.start = Some(allocation).filter(is_mapping).filter(|it| it.end == memory.start).map(|_| before)?;
        }
        while memory.end - start < tensor.bytes {
            memory.end = self.allocations.get(&memory.end).filter(is_mapping)?.end;
        }
        Some(Found { start, tensor, context, backing, memory })
    }

    /// A block that overlaps the new one has gone unseen.
    fn add_block(&mut self, address: u64, tensor: Tensor) {
        let end = address.saturating_add(tensor.bytes);
        while let Some((&old, _)) =
            self.blocks.range(..end).next_back().filter(|(at, it)| at.saturating_add(it.bytes) > address)
        {
            self.blocks.remove(&old);
        }
        self.blocks.insert(address, Box::new(tensor));
    }
}
