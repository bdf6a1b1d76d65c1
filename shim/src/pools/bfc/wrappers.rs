//! The functions that take the place of `AllocateRaw` and `DeallocateRaw`, and record each block.
//!
//! They have nothing to clean up, so C++ exceptions pass through them.

use crate::capture::binding;
use crate::checks::spacing::{self, PADDING};
use crate::os::modules::Module;
use crate::pools::output::{is_recording, record};
use crate::record::shield::shielded;
use cutrace_wire::pool::{Block, Pool, PoolChange, Refusal};
use std::mem::transmute;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// Values of `tsl::AllocatorMemoryType`. The other pools have ordinary host memory.
const DEVICE: u32 = 1;
const PINNED: u32 = 3;

/// The addresses of one copy of the allocator's functions.
#[derive(Clone, Copy)]
pub struct Methods {
    pub allocate: usize,
    pub deallocate: usize,
    allocated_size: usize,
    memory_type: usize,
}

impl Methods {
    pub fn new([allocate, deallocate, allocated_size, memory_type]: [Option<usize>; 4]) -> Option<Self> {
        Some(Self {
            allocate: allocate?,
            deallocate: deallocate?,
            allocated_size: allocated_size?,
            memory_type: memory_type?,
        })
    }

    /// `None` if the allocator's blocks are not to be recorded.
    ///
    /// # Safety
    /// `this` must be an allocator of this copy.
    #[inline(always)]
    unsafe fn recorded_memory(&self, this: usize) -> Option<u32> {
        // SAFETY: the caller's promise.
        let ask = || unsafe { transmute::<usize, unsafe extern "C-unwind" fn(usize) -> u32>(self.memory_type)(this) };
        is_recording().then(ask).filter(|memory| matches!(*memory, DEVICE | PINNED))
    }
}

struct Wrapped {
    pool: Pool,
    methods: Methods,
    /// A slot that leads to this copy's `allocate` for as long as its library stays loaded.
    witness: usize,
}

/// A process may hold TensorFlow and JAX's plugins for several releases of CUDA. Each copy gets wrappers of its own.
static COPIES: [OnceLock<Wrapped>; 4] = [const { OnceLock::new() }; _];

fn addresses(copy: usize) -> [usize; 2] {
    fn of<const COPY: usize>() -> [usize; 2] {
        [allocate::<COPY> as *const () as usize, deallocate::<COPY> as *const () as usize]
    }
    [of::<0>, of::<1>, of::<2>, of::<3>][copy]()
}

/// Returns the wrappers for `AllocateRaw` and `DeallocateRaw`, unless all are taken.
pub fn make(pool: Pool, methods: Methods, witness: usize) -> Option<[usize; 2]> {
    COPIES.iter().position(|copy| copy.set(Wrapped { pool, methods, witness }).is_ok()).map(addresses)
}

/// Whether the module's slots lead to wrappers.
pub fn are_in(module: &Module<'_>) -> bool {
    COPIES.iter().enumerate().filter_map(|(at, copy)| Some((at, copy.get()?.witness))).any(|(at, slot)| {
        // SAFETY: the slot is an aligned word of the module.
        module.is_data(slot) && unsafe { (slot as *const usize).read() } == addresses(at)[0]
    })
}

unsafe extern "C-unwind" fn allocate<const COPY: usize>(
    this: usize,
    alignment: usize,
    size: u64,
    attributes: usize,
) -> u64 {
    type Allocate = unsafe extern "C-unwind" fn(usize, usize, u64, usize) -> u64;
    type AllocatedSize = unsafe extern "C-unwind" fn(usize, u64) -> u64;
    let Wrapped { pool, methods, .. } = *COPIES[COPY].wait();
    // SAFETY: but for the size, these are the caller's own arguments to the function that was in the slot.
    let real = |size| unsafe { transmute::<usize, Allocate>(methods.allocate)(this, alignment, size, attributes) };
    // SAFETY: as above.
    let Some(memory) = unsafe { methods.recorded_memory(this) }.filter(|_| size > 0) else { return real(size) };
    let address =
        if spacing::applies_to(size) { spacing::ask_pool(false, || real(size + PADDING)).0 } else { real(size) };
    if address == 0 {
        let device = (memory == DEVICE).then(|| device_of(this));
        record(PoolChange::Refused(Refusal { pool, size, device, allocated: None, reserved: None }));
        return 0;
    }
    if memory == DEVICE {
        remember(this, address);
    }
    // SAFETY: the allocator has just handed this block out.
    let pool_size = unsafe { transmute::<usize, AllocatedSize>(methods.allocated_size)(this, address) };
    let (device, stream, heap) = (None, None, None);
    record(PoolChange::Allocated(Block {
        pool,
        address,
        size,
        pool_size,
        device,
        stream,
        heap,
        may_be_private: false,
    }));
    address
}

unsafe extern "C-unwind" fn deallocate<const COPY: usize>(this: usize, address: u64) {
    let Wrapped { pool, methods, .. } = *COPIES[COPY].wait();
    // SAFETY: these are the caller's own arguments to the function that was in the slot.
    unsafe {
        // The free is recorded first, since another thread may get the address at once.
        if address != 0 && methods.recorded_memory(this).is_some() {
            record(PoolChange::Freed { pool, address, heap: None });
        }
        transmute::<usize, unsafe extern "C-unwind" fn(usize, u64)>(methods.deallocate)(this, address);
    }
}

/// Each allocator of device memory with its latest block. An allocator does not tell its device, but the driver knows a block's.
static LATEST_BLOCKS: [(AtomicUsize, AtomicU64); 64] = [const { (AtomicUsize::new(0), AtomicU64::new(0)) }; _];

#[inline]
fn remember(this: usize, address: u64) {
    let is_own = |allocator: &AtomicUsize| match allocator.load(Relaxed) {
        0 => allocator.compare_exchange(0, this, Relaxed, Relaxed).map_or_else(|other| other == this, |_| true),
        other => other == this,
    };
    if let Some((_, block)) = LATEST_BLOCKS.iter().find(|(allocator, _)| is_own(allocator)) {
        block.store(address, Relaxed);
    }
}

#[cold]
#[inline(never)]
fn device_of(this: usize) -> u32 {
    let latest = LATEST_BLOCKS.iter().find(|(allocator, _)| allocator.load(Relaxed) == this);
    let ask = || {
        let driver = binding::latest_driver()?;
        latest.and_then(|(_, block)| driver.device_of(block.load(Relaxed))).or_else(|| driver.current_device())
    };
    shielded(ask).flatten().unwrap_or(0)
}
