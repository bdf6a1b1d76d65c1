//! PyTorch's caching allocator, in `libc10_cuda.so`.
//!
//! The allocator tells the profiler of every block, through two functions of `libc10.so` that the shim exports too. It
//! holds its lock meanwhile, so a free is recorded before any thread can get the block again. Those reports lack the
//! exact size and the stream, which come from wrappers in the allocator's vtable.
//!
//! The wrappers have nothing to clean up, so C++ exceptions pass through them.

use super::settings::is_switched_off;
use crate::arch::memory_result::{call_returning_in_memory, returning_in_memory};
use crate::capture::block_request::BlockRequest;
use crate::capture::thread_state::ThreadState;
use crate::checks::spacing::{self, Attempt, Quarantine};
use crate::os::memory_reader::MemoryReader;
use crate::os::modules::{self, Module};
use crate::pools::output::{are_pools_wanted, is_recording, record};
use crate::pools::real::Real;
use crate::pools::typing;
use cutrace_wire::pool::{Block, Pool, PoolChange, Refusal, UnseenReason};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

pub const REPORT_USAGE: &str = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
pub const REPORT_OUT_OF_MEMORY: &str = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";
pub const LIBRARY: &std::ffi::CStr = c"libc10_cuda.so";
const CURRENT_ALLOCATOR: &str = "_ZN3c104cuda20CUDACachingAllocator9allocatorE";
const NATIVE_VTABLE: &str = "_ZTVN3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocatorE";
const CURRENT_STREAM: &str = "_ZN3c104cuda20getCurrentCUDAStreamEa";
const STREAM_HANDLE: &str = "_ZNK3c104cuda10CUDAStream6streamEv";

/// A `c10::Device`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Device {
    kind: i8,
    index: i8,
}

const CUDA_DEVICE: i8 = 1;

/// A `c10::cuda::CUDAStream`.
#[repr(C)]
struct Stream([u64; 2]);

static ALLOCATE: Real = Real::new();
static RAW_ALLOC: Real = Real::new();
static RAW_ALLOC_WITH_STREAM: Real = Real::new();
static BEGIN_PRIVATE: Real = Real::new();
static END_PRIVATE: Real = Real::new();
/// `raw_delete` is found only if the pool is on, and so its blocks can be spaced.
static RAW_DELETE: Real = Real::new();
static GET_CURRENT_STREAM: Real = Real::new();
static GET_STREAM_HANDLE: Real = Real::new();

/// Where the library that was looked at last is loaded, and its patched vtable slot for `allocate` or else 0.
static INSPECTED: AtomicUsize = AtomicUsize::new(0);
static PATCHED_SLOT: AtomicUsize = AtomicUsize::new(0);
/// For each device, how many private pools are taking requests.
static OPEN_PRIVATE_POOLS: [AtomicU32; 256] = [const { AtomicU32::new(0) }; 256];

/// The blocks that are held back from the pool, by their addresses.
static HELD: Quarantine<u64> = Quarantine::new();

/// Patches the allocator, if `module` is its library. PyTorch counts the devices before it allocates, so the library's
/// first CUDA call is early enough.
///
/// The caller holds the loader's lock, which keeps two threads from doing this at once.
pub fn attach(module: &Module<'_>) {
    if !module.is_called(LIBRARY) || !are_pools_wanted() {
        return;
    }
    let slot = PATCHED_SLOT.load(Acquire);
    // SAFETY: the slot is in the module. It has lost its patch if the library was loaded again.
    let is_patched = module.holds(slot) && unsafe { *(slot as *const usize) } == allocate as *const () as usize;
    let is_known_to_differ = slot == 0 && INSPECTED.load(Relaxed) == module.bias;
    if !is_patched && !is_known_to_differ {
        INSPECTED.store(module.bias, Relaxed);
        PATCHED_SLOT.store(patch(module).unwrap_or(0), Release);
    }
}

/// Patches the vtable, and returns the slot of `allocate`. A mangled name holds the types of the parameters, and a slot
/// is patched only if it points to the function of that name. Nothing is touched unless all are found.
fn patch(module: &Module<'_>) -> Option<usize> {
    macro_rules! method {
        ($rest:literal) => {
            concat!("_ZN3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocator", $rest)
        };
    }
    let [vtable, raw_delete, functions @ ..] = module.symbols([
        NATIVE_VTABLE,
        method!("10raw_deleteEPv"),
        method!("8allocateEm"),
        method!("9raw_allocEm"),
        method!("21raw_alloc_with_streamEmP11CUstream_st"),
        method!("19beginAllocateToPoolEaSt4pairIyyESt8functionIFbP11CUstream_stEE"),
        method!("17endAllocateToPoolEaSt4pairIyyE"),
    ])?;
    let wrappers = [
        (&ALLOCATE, allocate as *const ()),
        (&RAW_ALLOC, raw_alloc as *const ()),
        (&RAW_ALLOC_WITH_STREAM, raw_alloc_with_stream as *const ()),
        (&BEGIN_PRIVATE, begin_private as *const ()),
        (&END_PRIVATE, end_private as *const ()),
    ];
    if !module.imports(REPORT_USAGE) || !module.imports(REPORT_OUT_OF_MEMORY) {
        return None;
    }
    let (vtable, mut slots) = (vtable?, Vec::new());
    for function in functions {
        let function = function?.start;
        // SAFETY: the vtable lies in the module.
        let holds_function = |slot: &usize| unsafe { (*slot as *const usize).read_unaligned() } == function;
        slots.push((vtable.clone().step_by(size_of::<usize>()).find(holds_function)?, function));
    }
    RAW_DELETE.set(raw_delete.filter(|_| !is_switched_off()).map_or(0, |function| function.start));
    GET_CURRENT_STREAM.set(module.export(CURRENT_STREAM)?);
    GET_STREAM_HANDLE.set(module.export(STREAM_HANDLE)?);
    for (&(slot, function), (real, wrapper)) in slots.iter().zip(wrappers) {
        real.set(function);
        // SAFETY: the wrapper has the signature that the function's name gives.
        if !unsafe { module.replace_slot(slot, wrapper as usize) } {
            return None;
        }
    }
    Some(slots[0].0)
}

/// Makes a request, and leaves its size and stream for [`on_usage`]. `real` asks the allocator `this` for a number of bytes.
#[inline(always)]
fn with_request(this: usize, size: usize, stream: Option<u64>, real: impl Fn(usize) -> usize + Copy) -> usize {
    let request = BlockRequest::new(size as u64, stream);
    if spacing::applies_to(request.size) && RAW_DELETE.is_found() {
        return with_spacing(this, request, &real);
    }
    ThreadState::get().block_request.set(request);
    let result = real(size);
    ThreadState::get().block_request.take();
    result
}

/// A held block's `DataPtr` is overwritten without being destroyed, which leaves the block to us.
#[inline(never)]
fn with_spacing(this: usize, request: BlockRequest, real: &dyn Fn(usize) -> usize) -> usize {
    // SAFETY: it is a block of this allocator that nothing else owns.
    let release = |block| unsafe { RAW_DELETE.get::<unsafe extern "C-unwind" fn(usize, u64)>()(this, block) };
    let allocate = |padded, may_hold| {
        ThreadState::get().block_request.set(request);
        let (result, held) = spacing::ask_pool(may_hold, || real(padded as usize));
        ThreadState::get().block_request.take();
        held.map_or(Attempt::Done(result), |block| Attempt::Hold(block, padded))
    };
    HELD.allocate(request.size, allocate, release)
}

returning_in_memory! {
    /// The `DataPtr` that it returns is built at `result`.
    #[unsafe(link_section = ".text$hot")]
    unsafe extern "C-unwind" fn allocate(result: usize, this: usize, size: usize) -> usize {
        // SAFETY: these are the caller's own arguments to the function that was in the slot.
        with_request(this, size, None, |size| unsafe {
            call_returning_in_memory!(ALLOCATE.get(), result, this, size)
        })
    }
}

unsafe extern "C-unwind" fn raw_alloc(this: usize, size: usize) -> usize {
    // SAFETY: as in `allocate`.
    with_request(this, size, None, |size| unsafe {
        RAW_ALLOC.get::<unsafe extern "C-unwind" fn(usize, usize) -> usize>()(this, size)
    })
}

unsafe extern "C-unwind" fn raw_alloc_with_stream(this: usize, size: usize, stream: u64) -> usize {
    // SAFETY: as in `allocate`.
    with_request(this, size, Some(stream), |size| unsafe {
        RAW_ALLOC_WITH_STREAM.get::<unsafe extern "C-unwind" fn(usize, usize, u64) -> usize>()(this, size, stream)
    })
}

/// The pool's id takes two words.
unsafe extern "C-unwind" fn begin_private(this: usize, device: i8, first: u64, second: u64, filter: usize) {
    type Function = unsafe extern "C-unwind" fn(usize, i8, u64, u64, usize);
    // SAFETY: as in `allocate`.
    unsafe { BEGIN_PRIVATE.get::<Function>()(this, device, first, second, filter) };
    OPEN_PRIVATE_POOLS[usize::from(device as u8)].fetch_add(1, Relaxed);
}

unsafe extern "C-unwind" fn end_private(this: usize, device: i8, first: u64, second: u64) {
    // SAFETY: as in `allocate`.
    unsafe { END_PRIVATE.get::<unsafe extern "C-unwind" fn(usize, i8, u64, u64)>()(this, device, first, second) };
    let _ = OPEN_PRIVATE_POOLS[usize::from(device as u8)].fetch_update(Relaxed, Relaxed, |open| open.checked_sub(1));
}

/// The allocator of host memory reports through the same functions.
#[inline(always)]
fn is_wanted(device: Device) -> bool {
    device.kind == CUDA_DEVICE && PATCHED_SLOT.load(Acquire) != 0 && is_recording()
}

/// Records a block that the allocator has handed out, or taken back if `bytes` is negative.
#[inline]
pub fn on_usage(address: u64, bytes: i64, device: Device) {
    if !is_wanted(device) {
        return;
    }
    if bytes < 0 {
        if HELD.note_free(address) {
            record(PoolChange::Freed { pool: Pool::PyTorch, address, heap: None });
        }
        return;
    }
    let pool_size = bytes as u64;
    // A request that ended in an exception is still there, and may be too large for this block.
    let request = Some(ThreadState::get().block_request.take()).filter(|asked| (1..=pool_size).contains(&asked.size));
    let is_private_open = OPEN_PRIVATE_POOLS[usize::from(device.index as u8)].load(Relaxed) != 0;
    // No block of a graph's pool is held back, since PyTorch checks such a pool for blocks that nobody owns.
    if spacing::end_pool_request() && request.is_some() && !is_private_open && HELD.wants(address..address + pool_size)
    {
        return spacing::hold_back(address);
    }
    if let Some(request) = request {
        typing::note_block(address, request.size);
    }
    record(PoolChange::Allocated(Block {
        pool: Pool::PyTorch,
        address,
        size: request.map_or(pool_size, |request| request.size),
        pool_size,
        device: device.index.try_into().ok(),
        stream: request.map(|request| request.stream().unwrap_or_else(|| current_stream(device))),
        heap: None,
        // Only `setCheckpointPoolState` makes a block that nobody has asked for.
        may_be_private: is_private_open || request.is_none(),
    }));
}

fn current_stream(device: Device) -> u64 {
    // SAFETY: `patch` found both. The allocator has just made the same two calls, so they neither fail nor call CUDA.
    unsafe {
        let stream = GET_CURRENT_STREAM.get::<unsafe extern "C-unwind" fn(i8) -> Stream>()(device.index);
        GET_STREAM_HANDLE.get::<unsafe extern "C-unwind" fn(&Stream) -> u64>()(&stream)
    }
}

pub fn on_out_of_memory(rounded_size: u64, allocated: u64, reserved: u64, device: Device) {
    if is_wanted(device) {
        spacing::end_pool_request();
        let asked = ThreadState::get().block_request.take().size;
        record(PoolChange::Refused(Refusal {
            pool: Pool::PyTorch,
            size: if asked == 0 { rounded_size } else { asked },
            device: device.index.try_into().ok(),
            allocated: Some(allocated),
            reserved: Some(reserved),
        }));
    }
}

pub fn why_unseen() -> Option<UnseenReason> {
    let class = modules::with_all(|all| {
        let module = all.iter().find(|module| module.is_called(LIBRARY))?;
        // An executable that refers to the variable has the copy that counts.
        let variable = all.iter().find_map(|module| module.exported_variable(CURRENT_ALLOCATOR));
        // With a static runtime, none of the library's calls has come through an export.
        attach(module);
        class_of_object_in(variable?)
    });
    match class {
        Some(class) if class.contains("CudaMallocAsyncAllocator") => None,
        Some(class) if !class.contains("NativeCachingAllocator") => Some(UnseenReason::CustomAllocator),
        _ if is_switched_off() || PATCHED_SLOT.load(Acquire) != 0 => None,
        _ => Some(UnseenReason::UnrecognizedVersion),
    }
}

/// The mangled name of the class of the C++ object that `variable` points to.
fn class_of_object_in(variable: usize) -> Option<String> {
    let mut memory = MemoryReader::new();
    let object = memory.word(variable as u64)?;
    let vtable = memory.word(object)?;
    // The word before a vtable points to the class's `std::type_info`, whose second word points to the name.
    let type_info = memory.word(vtable.wrapping_sub(8))?;
    let name = memory.word(type_info.wrapping_add(8))?;
    Some(String::from_utf8_lossy(memory.c_string(name, 256)).into())
}
