//! The blocks and allocations that can be scanned, and their types. Both are called tensors here.
//!
//! Unlike the map in `checks/memory`, this is up to date at every launch, and a tensor leaves it before its memory goes.

use super::history::LastHash;
use cutrace_wire::pool::{Block, Pool, PoolChange};
use cutrace_wire::tensor::ElementType;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Freed blocks are dropped once there are so many entries, and then whenever the rest have doubled.
const FIRST_SWEEP: usize = 1 << 12;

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
    /// Work that was not scanned may have written it, and no launch has been given it since.
    pub is_stale: bool,
    pub last_hash: Option<LastHash>,
    /// Its place among the operands of the last work that was given it.
    pub last_place: u32,
    /// A freed block keeps its entry, since a pool mostly hands out the same address again.
    is_freed: bool,
    /// `None` until it has been looked up, and again once any of its memory has been released.
    home: Option<Home>,
}

/// One allocation, or the mappings that lie side by side under one block.
#[derive(Clone)]
struct Home {
    memory: Range<u64>,
    context: u64,
    backing: Backing,
}

pub struct Found<'a> {
    pub start: u64,
    pub tensor: &'a mut Tensor,
    pub context: u64,
    pub backing: Backing,
    /// The memory whose release ends the tensor.
    pub memory: Range<u64>,
}

/// No two tensors overlap.
#[derive(Default)]
pub struct Tensors {
    allocations: BTreeMap<u64, Home>,
    /// By their starts, which is where most pointers point.
    tensors: FxHashMap<u64, Tensor>,
    /// The same keys in order, for the other pointers.
    starts: BTreeSet<u64>,
    left_by_sweep: usize,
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
    pub fn allocate(&mut self, memory: Range<u64>, context: u64, backing: Backing) {
        self.allocations.extract_if(memory.clone(), |_, _| true).for_each(drop);
        if backing == Backing::Mapped {
            // A mapping may be one page of something larger, and the device may have no access to it.
            self.release(memory.clone(), Backing::Mapped);
        } else {
            self.add(memory.start, Tensor { bytes: memory.end - memory.start, ..Tensor::default() });
        }
        self.allocations.insert(memory.start, Home { memory, context, backing });
    }

    /// Forgets the allocation at `address`, or the mappings in `size` bytes from there. Returns their range and context.
    pub fn free(&mut self, address: u64, size: Option<u64>) -> Option<(Range<u64>, u64)> {
        let end = size.map(|size| address.saturating_add(size));
        let end = end.or_else(|| Some(self.allocations.get(&address)?.memory.end))?;
        let is_meant = |_: &u64, home: &mut Home| (home.backing == Backing::Mapped) == size.is_some();
        let (_, last) = self.allocations.extract_if(address..end, is_meant).last()?;
        self.release(address..end.max(last.memory.end), last.backing);
        Some((address..end, last.context))
    }

    pub fn end_context(&mut self, context: u64) {
        for (_, home) in Vec::from_iter(self.allocations.extract_if(.., |_, home| home.context == context)) {
            self.remove_overlapping(home.memory);
        }
    }

    /// Work whose operands are not known may have written anything. So the next work to read a tensor scans it.
    pub fn forget_scans(&mut self) {
        for tensor in self.tensors.values_mut() {
            (tensor.is_written, tensor.is_scanned, tensor.is_stale) = (true, false, true);
        }
    }

    /// The allocation at `address` is not one tensor.
    pub fn note_pieces(&mut self, address: u64) {
        if let Some(start) = self.start_of(address).filter(|start| self.tensors[start].block.is_none()) {
            self.remove(start);
        }
    }

    pub fn follow(&mut self, change: &PoolChange) {
        match *change {
            PoolChange::Allocated(block) if block.size > 0 => {
                let tells_types = !matches!(block.pool, Pool::Nvtx | Pool::Rmm);
                let typing = if tells_types { Typing::OfFramework(None) } else { Typing::Unknown };
                self.add_block(
                    block.address,
                    Tensor { bytes: block.size, block: Some(block), typing, ..Tensor::default() },
                );
            }
            PoolChange::Freed { address, .. } => {
                if let Some(tensor) = self.tensors.get_mut(&address) {
                    tensor.is_freed = tensor.block.is_some();
                }
            }
            // With an allocator that has no pool of its own, the tensor is a whole allocation.
            PoolChange::Typed { address, tensor: given, .. } => {
                if let Some(tensor) = self.tensors.get_mut(&address) {
                    tensor.retype(Typing::OfFramework(Some(given.element)));
                }
            }
            PoolChange::Resized { address, size } => {
                if let Some(tensor) = self.remove_block(address).filter(|it| size > 0 && !it.is_freed) {
                    self.add(address, Tensor { bytes: size, is_scanned: false, home: None, ..tensor });
                }
            }
            PoolChange::HeapRegistered { address, .. } => self.note_pieces(address),
            PoolChange::HeapReset { heap } | PoolChange::HeapUnregistered { heap } => {
                self.retain(|tensor| tensor.block.is_none_or(|block| block.heap != Some(heap)));
            }
            PoolChange::Allocated(_) | PoolChange::Refused(_) => {}
        }
    }

    /// The tensor that has the byte at `address`, if all of it is mapped.
    pub fn find(&mut self, address: u64) -> Option<Found<'_>> {
        let start = self.start_of(address)?;
        let tensor = self.tensors.get_mut(&start).filter(|tensor| !tensor.is_freed)?;
        if tensor.home.is_none() {
            tensor.home = home_of(&self.allocations, start, tensor.bytes);
        }
        let Home { memory, context, backing } = tensor.home.clone()?;
        Some(Found { start, tensor, context, backing, memory })
    }

    fn start_of(&self, address: u64) -> Option<u64> {
        if self.tensors.contains_key(&address) {
            return Some(address);
        }
        self.last_in(address..address.saturating_add(1))
    }

    /// The start of the last tensor that has a byte in `range`.
    fn last_in(&self, range: Range<u64>) -> Option<u64> {
        let start = *self.starts.range(..range.end).next_back()?;
        (start.saturating_add(self.tensors[&start].bytes) > range.start).then_some(start)
    }

    /// What it overlaps is the allocation that a pool has cut it from, or a block that has gone unseen.
    fn add(&mut self, start: u64, tensor: Tensor) {
        self.remove_overlapping(start..start.saturating_add(tensor.bytes.max(1)));
        self.starts.insert(start);
        self.tensors.insert(start, tensor);
    }

    /// A block that fits where another was overlaps nothing else, and lies in the same allocation.
    fn add_block(&mut self, start: u64, block: Tensor) {
        if let Some(old) = self.tensors.get_mut(&start).filter(|old| old.bytes >= block.bytes) {
            let home = old.home.take().filter(|home| home.backing != Backing::Mapped || old.bytes == block.bytes);
            *old = Tensor { home, ..block };
            return;
        }
        if self.tensors.len() >= FIRST_SWEEP.max(2 * self.left_by_sweep) {
            self.retain(|tensor| !tensor.is_freed);
            self.left_by_sweep = self.tensors.len();
        }
        self.add(start, block);
    }

    fn retain(&mut self, is_kept: impl Fn(&Tensor) -> bool) {
        self.tensors.retain(|_, tensor| is_kept(tensor));
        self.starts.retain(|start| self.tensors.contains_key(start));
    }

    fn remove(&mut self, start: u64) -> Option<Tensor> {
        self.starts.remove(&start);
        self.tensors.remove(&start)
    }

    fn remove_block(&mut self, start: u64) -> Option<Tensor> {
        self.tensors.get(&start)?.block?;
        self.remove(start)
    }

    fn remove_overlapping(&mut self, memory: Range<u64>) {
        while let Some(start) = self.last_in(memory.clone()) {
            self.remove(start);
        }
    }

    /// A pool may map a block's memory again, as one does that lets its model sleep. So blocks outlive their mappings.
    fn release(&mut self, mut memory: Range<u64>, backing: Backing) {
        while let Some(start) = self.last_in(memory.clone()) {
            memory.end = start;
            match self.tensors.get_mut(&start) {
                Some(tensor) if backing == Backing::Mapped && tensor.block.is_some() => tensor.home = None,
                _ => _ = self.remove(start),
            }
        }
    }
}

fn home_of(allocations: &BTreeMap<u64, Home>, start: u64, bytes: u64) -> Option<Home> {
    let mut home = allocations.range(..=start).next_back().filter(|(_, it)| start < it.memory.end)?.1.clone();
    while home.memory.end - start < bytes {
        let is_mapped = |next: &&Home| home.backing == Backing::Mapped && next.backing == Backing::Mapped;
        home.memory.end = allocations.get(&home.memory.end).filter(is_mapped)?.memory.end;
    }
    Some(home)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(tensors: &mut Tensors, address: u64, size: u64) {
        let (pool, device, stream) = (Pool::PyTorch, None, None);
        let block = Block { pool, address, size, pool_size: size, device, stream, heap: None, may_be_private: false };
        tensors.follow(&PoolChange::Allocated(block));
    }

    fn give_back(tensors: &mut Tensors, address: u64) {
        tensors.follow(&PoolChange::Freed { pool: Pool::PyTorch, address, heap: None });
    }

    fn starts<const N: usize>(tensors: &mut Tensors, addresses: [u64; N]) -> [Option<u64>; N] {
        addresses.map(|address| Some(tensors.find(address)?.start))
    }

    #[test]
    fn a_block_replaces_what_it_overlaps_and_goes_with_its_allocation() {
        let mut tensors = Tensors::default();
        tensors.allocate(100..200, 1, Backing::Plain);
        give_back(&mut tensors, 100);
        assert_eq!(starts(&mut tensors, [99, 100, 199, 200]), [None, Some(100), Some(100), None]);
        [(110, 10), (120, 10), (140, 10), (115, 10)].into_iter().for_each(|(at, size)| cut(&mut tensors, at, size));
        assert_eq!(starts(&mut tensors, [100, 110, 124, 125, 149]), [None, None, Some(115), None, Some(140)]);
        tensors.free(100, None);
        assert_eq!(starts(&mut tensors, [115, 140]), [None, None]);
    }

    #[test]
    fn a_freed_block_is_not_found_and_its_successor_inherits_nothing() {
        let mut tensors = Tensors::default();
        [100..200, 200..300].into_iter().for_each(|memory| tensors.allocate(memory, 1, Backing::Mapped));
        cut(&mut tensors, 150, 100);
        tensors.find(150).unwrap().tensor.is_scanned = true;
        give_back(&mut tensors, 150);
        tensors.follow(&PoolChange::Resized { address: 150, size: 100 });
        assert_eq!(starts(&mut tensors, [150, 160]), [None, None]);
        for (size, memory) in [(100, 100..300), (10, 100..200), (100, 100..300)] {
            cut(&mut tensors, 150, size);
            let Found { tensor, memory: found, .. } = tensors.find(150).unwrap();
            assert_eq!((tensor.bytes, std::mem::replace(&mut tensor.is_scanned, true), found), (size, false, memory));
            give_back(&mut tensors, 150);
        }
    }

    #[test]
    fn a_pool_that_never_reuses_an_address_leaves_few_entries() {
        let mut tensors = Tensors::default();
        tensors.allocate(0..1 << 20, 1, Backing::Plain);
        cut(&mut tensors, 0, 1);
        for address in 1..100_000 {
            cut(&mut tensors, address, 1);
            give_back(&mut tensors, address);
        }
        assert!(tensors.starts.len() <= FIRST_SWEEP && tensors.tensors.len() <= FIRST_SWEEP);
        assert_eq!(starts(&mut tensors, [0, 1, 99_999]), [Some(0), None, None]);
    }

    #[test]
    fn a_block_is_found_only_while_all_of_it_is_mapped() {
        let mut tensors = Tensors::default();
        [100..200, 200..300].into_iter().for_each(|memory| tensors.allocate(memory, 1, Backing::Mapped));
        cut(&mut tensors, 150, 100);
        assert_eq!(tensors.find(150).map(|found| found.memory), Some(100..300));
        tensors.free(200, Some(100));
        assert_eq!(starts(&mut tensors, [150]), [None]);
        tensors.allocate(200..300, 1, Backing::Mapped);
        assert_eq!(starts(&mut tensors, [249, 250]), [Some(150), None]);
    }
}
