//! Pools that describe themselves through NVTX's memory extension (`nvToolsExtMem.h`).
//!
//! Without a tool NVTX reads none of its arguments, so a program may pass bad ones and never know. None is trusted.

use super::output::{self, are_pools_wanted, report_unseen};
use crate::arch::ADDRESS_BITS;
use crate::arch::registers::current_registers;
use crate::capture::thread_state::ThreadState;
use crate::os;
use crate::record::shield::shielded;
use crate::record::{backlog, session};
use cutrace_wire::pool::{Block, HeapId, Pool, PoolChange, UnseenReason};
use cutrace_wire::record::{Builder, Tag};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// `NVTX_EXT_MODULEID_MEM`, and the first byte of `NVTX_EXT_COMPATID_MEM`.
pub const MODULE_ID: u16 = 1;
pub const MAJOR_VERSION: u16 = 1;

// These are `NVTX_MEM_TYPE_VIRTUAL_ADDRESS`, `NVTX_MEM_HEAP_USAGE_TYPE_LAYOUT`, and the two `NVTX_MEM_REGION_REF_TYPE`s.
const VIRTUAL_ADDRESS: u32 = 1;
const USAGE_LAYOUT: u32 = 2;
const BY_POINTER: u32 = 1;
const BY_HANDLE: u32 = 2;
const PROCESS_WIDE_HEAP: u64 = 0;
/// The handle of a heap or a region that is of no interest.
const NO_TOOL: u64 = u64::MAX;

/// The sizes of an `nvtxMemVirtualRangeDesc_t` and of an `nvtxMemRegionRef_t`.
const RANGE_BYTES: u64 = 16;
const REFERENCE_BYTES: u64 = 8;
/// A batch that claims more is taken for garbage.
const MAX_BATCH: u64 = 1 << 24;
/// How many changes are kept from before the first CUDA call.
const MAX_EARLY_CHANGES: u64 = 4096;

/// The extension's functions, in the order of their callback ids.
pub fn functions() -> [*const (); 6] {
    [
        register_heap as *const (),
        unregister_heap as *const (),
        reset_heap as *const (),
        register_regions as *const (),
        resize_regions as *const (),
        unregister_regions as *const (),
    ]
}

fn record(change: PoolChange) {
    static EARLY_CHANGES: AtomicU64 = AtomicU64::new(0);
    if session::existing().is_some() {
        output::record(change);
    } else if are_pools_wanted() && EARLY_CHANGES.fetch_add(1, Relaxed) < MAX_EARLY_CHANGES {
        let mut builder = Builder::default();
        builder.begin_definition(Tag::Pool);
        // The change has no stack.
        builder.push(0);
        builder.extend(change.encode(&mut [0; PoolChange::MAX_WORDS]).iter().copied());
        backlog::add(builder.finish());
    }
}

/// The program's memory could not be read as NVTX describes it.
struct BadDescription;

/// Runs one of the extension's functions.
fn guarded(work: impl FnOnce() -> Result<(), BadDescription>) {
    shielded(|| work().map_err(|_| report_unseen(Pool::Nvtx, UnseenReason::BadDescription)));
}

#[inline(never)]
fn read<const WORDS: usize>(address: u64) -> Result<[u64; WORDS], BadDescription> {
    let stack_pointer = current_registers().stack_pointer;
    let read_with = |memory: &mut os::memory_reader::MemoryReader| {
        // SAFETY: the thread stays in this frame.
        unsafe { memory.begin(stack_pointer) };
        let (words, _) = memory.bytes(address, 8 * WORDS)?.as_chunks();
        Some(std::array::from_fn(|at| u64::from_ne_bytes(words[at])))
    };
    // A recorder's reader knows the thread's stack already, and reads from that without asking the system.
    let warm = ThreadState::get().with_warm_recorder(|recorder| read_with(recorder.memory()));
    warm.unwrap_or_else(|| read_with(&mut os::memory_reader::MemoryReader::new())).ok_or(BadDescription)
}

/// The first `WORDS` words of a struct that starts with its version and size, and the 32 bits that follow those two.
fn read_struct<const WORDS: usize>(address: u64) -> Result<(u32, [u64; WORDS]), BadDescription> {
    let words = read::<WORDS>(address)?;
    let size = usize::from((words[0] >> 16) as u16);
    if size < 8 * WORDS { Err(BadDescription) } else { Ok(((words[0] >> 32) as u32, words)) }
}

/// The address and the size in an `nvtxMemVirtualRangeDesc_t`.
fn read_range(description: u64) -> Result<(u64, u64), BadDescription> {
    let [size, address] = read(description)?;
    let is_possible = address != 0 && address.checked_add(size).is_some();
    if is_possible { Ok((address, size)) } else { Err(BadDescription) }
}

/// The address of each element of an array. An element must have at least `least` bytes.
fn elements(first: u64, count: u64, stride: u64, least: u64) -> Result<impl Iterator<Item = u64>, BadDescription> {
    let end = count.checked_mul(stride).and_then(|bytes| first.checked_add(bytes));
    if count != 0 && (count > MAX_BATCH || stride < least || end.is_none()) {
        return Err(BadDescription);
    }
    Ok((0..count).map(move |at| first + at * stride))
}

fn heap_id(handle: u64) -> Option<HeapId> {
    Some(HeapId(handle)).filter(|_| handle != PROCESS_WIDE_HEAP && handle != NO_TOOL)
}

/// A region's handle is its address, with its heap above that if there is room. So no table of regions is needed.
fn region_handle(heap: u64, address: u64) -> u64 {
    if heap >> (63 - ADDRESS_BITS) == 0 { heap << ADDRESS_BITS | address } else { address }
}

extern "C" fn register_heap(_domain: usize, description: u64) -> u64 {
    static HEAPS: AtomicU64 = AtomicU64::new(1);
    let mut handle = NO_TOOL;
    guarded(|| {
        let (_, [_, usage_and_type, range_bytes, range]) = read_struct(description)?;
        // Such a heap describes the members of one object, and allocates nothing.
        if usage_and_type as u32 == USAGE_LAYOUT {
            return Ok(());
        }
        if (usage_and_type >> 32) as u32 != VIRTUAL_ADDRESS || range_bytes < RANGE_BYTES {
            return Err(BadDescription);
        }
        let (address, size) = read_range(range)?;
        handle = HEAPS.fetch_add(1, Relaxed);
        record(PoolChange::HeapRegistered { heap: HeapId(handle), address, size });
        Ok(())
    });
    handle
}

extern "C" fn unregister_heap(_domain: usize, handle: u64) {
    shielded(|| heap_id(handle).map(|heap| record(PoolChange::HeapUnregistered { heap })));
}

extern "C" fn reset_heap(_domain: usize, handle: u64) {
    shielded(|| heap_id(handle).map(|heap| record(PoolChange::HeapReset { heap })));
}

extern "C" fn register_regions(_domain: usize, batch: u64) {
    guarded(|| {
        let (kind, [_, heap, count, stride, first, handles]) = read_struct(batch)?;
        if kind != VIRTUAL_ADDRESS {
            return Err(BadDescription);
        }
        for (at, element) in (0..).zip(elements(first, count, stride, RANGE_BYTES)?) {
            let (address, size) = read_range(element)?;
            if heap != NO_TOOL {
                record(PoolChange::Allocated(Block {
                    pool: Pool::Nvtx,
                    address,
                    size,
                    pool_size: size,
                    device: None,
                    stream: None,
                    heap: heap_id(heap),
                    may_be_private: false,
                }));
            }
            if handles != 0 {
                let handle = if heap == NO_TOOL { NO_TOOL } else { region_handle(heap, address) };
                write(handles.wrapping_add(8 * at), handle)?;
            }
        }
        Ok(())
    });
}

fn write(address: u64, word: u64) -> Result<(), BadDescription> {
    let on_stack = ThreadState::get().with_warm_recorder(|recorder| recorder.memory().is_on_stack(address));
    if !address.is_multiple_of(8) || on_stack != Some(true) && !os::is_writable(address) {
        return Err(BadDescription);
    }
    // SAFETY: it is writable, and the program has asked for a handle there.
    unsafe { (address as *mut u64).write(word) };
    Ok(())
}

extern "C" fn resize_regions(_domain: usize, batch: u64) {
    guarded(|| {
        let (kind, [_, count, stride, first]) = read_struct(batch)?;
        if kind != VIRTUAL_ADDRESS {
            return Err(BadDescription);
        }
        for element in elements(first, count, stride, RANGE_BYTES)? {
            let (address, size) = read_range(element)?;
            record(PoolChange::Resized { address, size });
        }
        Ok(())
    });
}

extern "C" fn unregister_regions(_domain: usize, batch: u64) {
    guarded(|| {
        let (kind, [_, count, stride, first]) = read_struct(batch)?;
        for element in elements(first, count, stride, REFERENCE_BYTES)? {
            let (address, heap) = match (kind, read(element)?) {
                (BY_POINTER, [address]) => (address, None),
                (BY_HANDLE, [NO_TOOL]) => continue,
                (BY_HANDLE, [handle]) => (handle & ((1 << ADDRESS_BITS) - 1), heap_id(handle >> ADDRESS_BITS)),
                _ => return Err(BadDescription),
            };
            record(PoolChange::Freed { pool: Pool::Nvtx, address, heap });
        }
        Ok(())
    });
}
