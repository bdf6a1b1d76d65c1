//! Turns the pointers that work was given into its operands, and decides which of them to scan.

use super::history::{self, Observation, SlotHistory};
use super::tensors::{Backing, Declared, Found, Tensors};
use cutrace_wire::pool::Pool;
use cutrace_wire::tensor::ElementType;
use cutrace_wire::values::{Operand, Usage};
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Arc;

/// A library's workspace of this size is not worth scanning after each launch.
const LARGE_WORKSPACE: u64 = 1 << 20;
/// An allocation of this size without a type is taken for a pool once a kernel is given a pointer into its middle.
const LEAST_POOL: u64 = 2 << 20;
/// One of this size is taken for a pool for as long as it has no type.
const CERTAIN_POOL: u64 = 1 << 30;

/// Few kernels take more than fit here without an allocation.
pub type Pointers<'a> = SmallVec<[Pointer<'a>; 12]>;
type Candidates = SmallVec<[Candidate; 8]>;

#[derive(Clone, Copy)]
pub struct Pointer<'a> {
    pub address: u64,
    pub usage: Usage,
    pub declared: Declared,
    pub source: Source<'a>,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// A kernel's parameters. `may_be_workspace` is false if the kernel is known to take only tensors there.
    Parameter { history: &'a Arc<SlotHistory>, may_be_workspace: bool },
    /// A kernel's parameters, in which the pointer has no fixed place.
    Table,
    /// A table whose tensor the next launch goes on with. That launch's scan will do for both.
    Unfinished,
    /// The library call that the work is part of. Its word is the last on that tensor.
    Library,
    /// A copy or a memset of this many bytes.
    Transfer(u64),
}

/// Where the work runs.
#[derive(Clone, Copy)]
pub struct Place {
    pub context: u64,
    pub device: u32,
    pub stream: u64,
    pub is_captured: bool,
    pub is_in_library: bool,
    /// The most operands that can be scanned.
    pub room: usize,
}

#[derive(Default)]
pub struct Selection {
    pub operands: Vec<Operand>,
    /// For each operand that is scanned in a graph: the memory whose release ends it.
    pub memory: Vec<Range<u64>>,
    pub observations: Vec<Observation>,
    /// The work may write a buffer whose type a later launch could give.
    pub has_untyped_data: bool,
    /// A tensor to be scanned is not a block that its pool keeps for the work's stream.
    pub is_open_to_other_streams: bool,
}

/// All the pointers into one tensor.
struct Candidate {
    start: u64,
    usage: Usage,
    is_of_library: bool,
    is_workspace: bool,
    is_unfinished: bool,
    /// Only for a tensor that is large enough, and that the kernel may or may not write.
    slots: Vec<Arc<SlotHistory>>,
}

impl Place {
    fn is_on(&self, stream: Option<u64>) -> bool {
        stream.is_some_and(|stream| stream.max(1) == self.stream.max(1))
    }
}

impl Pointer<'_> {
    pub fn new(address: u64, usage: Usage, source: Source<'static>) -> Self {
        Self { address, usage, declared: Declared::Nothing, source }
    }
}

impl Selection {
    fn add(&mut self, operand: Operand, memory: Range<u64>, place: &Place) {
        self.operands.push(operand);
        self.memory.extend((operand.is_scanned && place.is_captured).then_some(memory));
    }
}

fn merged(one: Usage, other: Usage) -> Usage {
    use Usage::*;
    match (one, other) {
        _ if one == other => one,
        (Updated, _) | (_, Updated) | (Read, Written) | (Written, Read) => Updated,
        _ => Unknown,
    }
}

/// The library's operands must come first among `pointers`.
pub fn select(tensors: &mut Tensors, pointers: &[Pointer], place: &Place) -> Selection {
    let mut candidates = Candidates::with_capacity(pointers.len());
    let mut has_new_output = false;
    for pointer in pointers {
        has_new_output |= add_candidate(&mut candidates, tensors, pointer, place) == Some(true);
    }
    let (mut selection, mut scanned) = (Selection::default(), 0);
    selection.operands.reserve_exact(candidates.len());
    for Candidate { start, usage, is_workspace, is_unfinished, slots, .. } in candidates.drain(..) {
        let Some(found) = tensors.find(start) else { continue };
        let can_scan = scanned < place.room && !is_unfinished && is_safe_to_scan(&found, usage, place);
        let Found { tensor, memory, .. } = found;
        let (element, was_scanned) = (tensor.element(), tensor.is_scanned);
        if !tensor.is_written {
            slots.iter().for_each(|slot| slot.note_write());
        }
        tensor.is_written |= usage != Usage::Read || !was_scanned && tensor.is_of_framework();
        selection.has_untyped_data |= tensor.is_written && tensor.awaits_type();
        if element.is_none() && tensor.block.is_none() && tensor.bytes >= CERTAIN_POOL {
            continue;
        }
        let is_workspace =
            is_workspace && tensor.bytes >= LARGE_WORKSPACE && element.is_none_or(|it| it == ElementType::UInt8);
        // A kernel that works in place may write the same values for a long time, and then others.
        let is_left_alone =
            || has_new_output && !slots.is_empty() && slots.iter().filter(|slot| !slot.may_skip()).count() == 0;
        // Kernels in C++ also write through pointers that they find in memory, so a buffer of theirs may have changed unseen.
        let is_needed = !was_scanned || if usage == Usage::Read { !tensor.is_of_framework() } else { !is_left_alone() };
        let is_scanned = is_needed && can_scan && !is_workspace;
        tensor.is_scanned = is_scanned || !is_needed;
        if is_scanned && tensor.bytes >= history::LEAST_BYTES && !place.is_captured {
            let last_hash = Arc::clone(tensor.last_hash.get_or_insert_default());
            selection.observations.push(Observation { index: scanned, last_hash, slots });
        }
        scanned += usize::from(is_scanned);
        selection.is_open_to_other_streams |= is_scanned && !place.is_on(tensor.block.and_then(|block| block.stream));
        let element = element.filter(|_| !is_workspace);
        selection.add(Operand { address: start, bytes: tensor.bytes, element, usage, is_scanned }, memory, place);
    }
    selection
}

/// Returns whether the pointer leads to a tensor that this work may be the first to write.
fn add_candidate(candidates: &mut Candidates, tensors: &mut Tensors, pointer: &Pointer, place: &Place) -> Option<bool> {
    let &Pointer { address, usage, declared, source } = pointer;
    let Found { start, tensor, context, .. } = tensors.find(address)?;
    let known = Some(tensor.last_place as usize).filter(|at| candidates.get(*at).is_some_and(|it| it.start == start));
    let is_of_library = matches!(source, Source::Library);
    if usage == Usage::Possible && context != place.context
        || !is_of_library && known.is_some_and(|at| candidates[at].is_of_library)
    {
        return None;
    }
    // Whatever else a library's own work is given is its workspace, in which it keeps any type.
    let is_librarys_own = place.is_in_library && !is_of_library;
    let (history, may_be_workspace) = match source {
        Source::Parameter { history, may_be_workspace } => (Some(history), may_be_workspace),
        Source::Transfer(bytes) => (None, bytes < tensor.bytes && tensor.element().is_none()),
        Source::Library | Source::Table | Source::Unfinished => (None, false),
    };
    if history.is_some() && !is_librarys_own {
        let is_piece = address != start && declared == Declared::Nothing && tensor.element().is_none();
        if is_piece && usage != Usage::Possible && tensor.block.is_none() && tensor.bytes >= LEAST_POOL {
            tensors.note_pieces(start);
            return None;
        }
        tensor.declare(declared, address == start);
    } else if declared != Declared::Nothing && !is_librarys_own {
        tensor.declare(declared, address == start);
    }
    let is_workspace = is_librarys_own || may_be_workspace && tensor.is_of_framework();
    let is_unfinished = matches!(source, Source::Unfinished);
    let at = known.unwrap_or_else(|| {
        tensor.last_place = candidates.len() as u32;
        candidates.push(Candidate { start, usage, is_of_library, is_workspace, is_unfinished, slots: Vec::new() });
        candidates.len() - 1
    });
    let candidate = &mut candidates[at];
    candidate.usage = merged(candidate.usage, usage);
    candidate.is_workspace &= is_workspace;
    candidate.is_unfinished &= is_unfinished;
    match candidate.usage {
        Usage::Unknown | Usage::Possible if tensor.bytes >= history::LEAST_BYTES => {
            candidate.slots.extend(history.cloned())
        }
        _ => candidate.slots.clear(),
    }
    Some(usage != Usage::Read && !tensor.is_written && !is_workspace)
}

/// A scan that faults would end the program. The program keeps memory mapped for its own work, and so for the scan that
/// follows that. But it knows nothing of the work behind a pointer that is only left over.
fn is_safe_to_scan(found: &Found, usage: Usage, place: &Place) -> bool {
    let block = found.tensor.block;
    let is_kept = |stream| usage != Usage::Possible || place.is_captured || place.is_on(stream);
    found.context == place.context
        && match found.backing {
            Backing::Plain => true,
            Backing::StreamOrdered(stream) => is_kept(Some(stream)),
            // The context that maps memory need not be that of its device.
            // XLA's allocator does not name a device, but maps each pool in the context of its own.
            Backing::Mapped => block.is_some_and(|block| {
                let is_xlas = matches!(block.pool, Pool::Xla | Pool::TensorFlow);
                (is_xlas || block.device == Some(place.device)) && is_kept(block.stream)
            }),
        }
}

/// The buffers that have been written without a type, and get one from these pointers of work that may write them again.
/// Integers count though they are only read: after a bad index, no scan would run.
pub fn select_newly_typed(tensors: &mut Tensors, pointers: &[Pointer], place: &Place) -> Selection {
    let is_waiting = |tensors: &mut Tensors, pointer: &Pointer| {
        let found = tensors.find(pointer.address).filter(|found| found.start == pointer.address);
        found.is_some_and(|found| found.tensor.is_written && found.tensor.awaits_type())
    };
    let typed = pointers.iter().filter(
        |it| matches!(it.declared, Declared::Numbers(element) if it.usage != Usage::Read || !element.is_floating()),
    );
    let looks: Vec<_> = typed
        .filter(|pointer| {
            (!place.is_in_library || matches!(pointer.source, Source::Library)) && is_waiting(tensors, pointer)
        })
        .map(|pointer| Pointer { usage: Usage::Read, source: Source::Library, ..*pointer })
        .collect();
    select(tensors, &looks, place)
}

/// The tensors among `pointers` that may have been written outside the capture range. Without a look at them, the work
/// could not be told from the NaNs that they already hold.
pub fn select_stale(tensors: &mut Tensors, pointers: &[Pointer], place: &Place) -> Selection {
    let is_stale = |pointer: &&Pointer| {
        let found = tensors.find(pointer.address).filter(|it| it.start == pointer.address || it.tensor.block.is_some());
        found.is_some_and(|found| std::mem::take(&mut found.tensor.is_stale))
    };
    let stale = pointers.iter().filter(|pointer| pointer.usage != Usage::Possible).filter(is_stale);
    let looks = Vec::from_iter(stale.map(|it| Pointer { usage: Usage::Read, source: Source::Library, ..*it }));
    select(tensors, &looks, place)
}

/// The bytes that a download reads. With `has_gaps` it skips some of them, so they have no type.
pub fn add_download(
    selection: &mut Selection,
    tensors: &mut Tensors,
    range: Range<u64>,
    has_gaps: bool,
    place: &Place,
) {
    let Some(found) = tensors.find(range.start) else { return };
    let (offset, bytes) = (range.start - found.start, range.end.min(found.start + found.tensor.bytes) - range.start);
    let is_whole_elements = |element: &ElementType| (offset | bytes).is_multiple_of(element.part().bytes());
    let element = found.tensor.element().filter(|element| !has_gaps && is_whole_elements(element));
    let is_scanned = selection.operands.len() < place.room && is_safe_to_scan(&found, Usage::Read, place);
    selection.add(
        Operand { address: range.start, bytes, element, usage: Usage::Read, is_scanned },
        found.memory,
        place,
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use cutrace_wire::pool::{Block, Pool, PoolChange};
    use cutrace_wire::tensor::TensorType;
    use cutrace_wire::values::Digest;

    const BLOCK: u64 = 4 << 20;
    const PLACE: Place = Place { context: 1, device: 0, stream: 7, is_captured: false, is_in_library: false, room: 9 };

    /// Makes the nth block anew, for the stream of `PLACE`.
    fn renew(tensors: &mut Tensors, nth: u64, element: ElementType) {
        let (pool, address, device, stream) = (Pool::PyTorch, nth * BLOCK, Some(0), Some(PLACE.stream));
        let block =
            Block { pool, address, size: BLOCK, pool_size: BLOCK, device, stream, heap: None, may_be_private: false };
        tensors.follow(&PoolChange::Allocated(block));
        tensors.follow(&PoolChange::Typed { pool, address, tensor: TensorType { element, shape: None } });
    }

    /// Two blocks of floats, and one of bytes. Each lies in two pieces of memory if that is mapped.
    fn pool(backing: Backing) -> Tensors {
        let (mut tensors, piece) = (Tensors::default(), if backing == Backing::Mapped { BLOCK / 2 } else { 4 * BLOCK });
        (0..4 * BLOCK).step_by(piece as usize).for_each(|start| tensors.allocate(start..start + piece, 1, backing));
        for (nth, element) in [(0, ElementType::Float32), (1, ElementType::Float32), (2, ElementType::UInt8)] {
            renew(&mut tensors, nth, element);
        }
        tensors
    }

    fn launch(tensors: &mut Tensors, slots: &[Arc<SlotHistory>], given: &[(u64, Usage)], place: &Place) -> Selection {
        let pointer = |(&(nth, usage), history)| {
            let source = Source::Parameter { history, may_be_workspace: usage == Usage::Possible };
            Pointer { address: nth * BLOCK + 8, usage, declared: Declared::Nothing, source }
        };
        select(tensors, &Vec::from_iter(given.iter().zip(slots).map(pointer)), place)
    }

    fn scanned(tensors: &mut Tensors, given: &[(u64, Usage)], place: &Place) -> Vec<(Usage, bool)> {
        let operands = launch(tensors, &<[_; 3]>::default(), given, place).operands;
        operands.iter().map(|operand| (operand.usage, operand.is_scanned)).collect()
    }

    #[test]
    fn a_block_that_is_read_is_scanned_once_and_a_workspace_or_a_gap_never() {
        use Usage::*;
        let mut tensors = pool(Backing::Plain);
        let mut scanned = |given: &[_]| scanned(&mut tensors, given, &PLACE);
        assert_eq!(scanned(&[(0, Written), (1, Read), (3, Unknown)]), [(Written, true), (Read, true)]);
        assert_eq!(scanned(&[(0, Written), (1, Read), (0, Read)]), [(Updated, true), (Read, false)]);
        assert_eq!(scanned(&[(1, Possible), (2, Possible)]), [(Possible, true), (Possible, false)]);
        assert_eq!(scanned(&[(2, Read)]), [(Read, true)]);
    }

    #[test]
    fn mapped_memory_is_scanned_only_while_it_is_sure_to_be_there() {
        use Usage::*;
        let (mut tensors, given) = (pool(Backing::Mapped), [(0, Possible), (1, Unknown)]);
        assert_eq!(scanned(&mut tensors, &given, &PLACE), [(Possible, true), (Unknown, true)]);
        assert_eq!(scanned(&mut tensors, &given, &Place { stream: 8, ..PLACE }), [(Possible, false), (Unknown, true)]);
        assert_eq!(scanned(&mut tensors, &given, &Place { context: 2, ..PLACE }), [(Unknown, false)]);
        tensors.free(BLOCK / 2, Some(BLOCK / 2));
        assert_eq!(scanned(&mut tensors, &given, &PLACE), [(Unknown, true)]);
    }

    #[test]
    fn a_tensor_that_never_changes_is_left_alone_unless_the_kernel_may_work_in_place() {
        let scans_of_second = |has_new_output: bool, changes: bool| {
            let (mut tensors, slots) = (pool(Backing::Plain), <[_; 2]>::default());
            let first = launch(&mut tensors, &<[_; 1]>::default(), &[(1, Usage::Written)], &PLACE);
            let digest = |hash| Digest { hash, nans: 0, infinities: 0, extremes: None };
            first.observations.into_iter().for_each(|it| it.conclude(&[digest(1)]));
            let is_scanned = |step: &u64| {
                if has_new_output {
                    renew(&mut tensors, 0, ElementType::Float32);
                }
                let selection = launch(&mut tensors, &slots, &[(0, Usage::Unknown), (1, Usage::Unknown)], &PLACE);
                let digests = [digest(1), digest(if changes { 2 + step } else { 1 })];
                selection.observations.into_iter().for_each(|it| it.conclude(&digests));
                assert!(selection.operands[0].is_scanned);
                selection.operands[1].is_scanned
            };
            (0..20).filter(is_scanned).count()
        };
        assert_eq!(
            [scans_of_second(true, false), scans_of_second(false, false), scans_of_second(true, true)],
            [4, 20, 20]
        );
    }
}
