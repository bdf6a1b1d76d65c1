//! The functions that take the place of RMM's, and record each block.
//!
//! The pool and the arena report their own blocks, since much code asks them directly, as Thrust does for its temporaries. A
//! `device_buffer` adds its exact size and its stream. A buffer from any other resource is either a whole allocation, which
//! needs no record, or a *loose* block of a pool whose other blocks go unseen.

use crate::arch::memory_result::{call_returning_in_memory, returning_in_memory};
use crate::capture::binding;
use crate::checks::spacing::PADDING;
use crate::pools::output::{is_recording, record, record_without_checks, report_unseen};
use crate::pools::real::Real;
use crate::record::shield::shielded;
use cutrace_wire::pool::{Block, Pool, PoolChange, Refusal, UnseenReason};
use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const ALIGNMENT: u64 = 256;

/// A function of RMM that allocates, and the one that frees.
pub struct Pair {
    allocate: Real,
    free: Real,
    wrappers: fn() -> [*const (); 2],
}

impl Pair {
    const fn new(wrappers: fn() -> [*const (); 2]) -> Self {
        Self { allocate: Real::new(), free: Real::new(), wrappers }
    }

    /// Returns the wrappers, which from now on call these functions.
    pub fn wrap(&self, [allocate, free]: [usize; 2]) -> [usize; 2] {
        self.allocate.set(allocate);
        self.free.set(free);
        (self.wrappers)().map(|wrapper| wrapper as usize)
    }
}

pub static BUFFER: Pair = Pair::new(|| [allocate_buffer as _, free_buffer as _]);
pub static POOL: Pair = Pair::new(|| [take_from_pool as _, return_to_pool as _]);
pub static ARENA: Pair = Pair::new(|| [take_from_arena as _, return_to_arena as _]);

static HAS_LOOSE_BLOCKS: AtomicBool = AtomicBool::new(false);

/// How far the request of the thread's `device_buffer` has come.
#[derive(Clone, Copy)]
enum Request {
    Asking { size: u64 },
    Answered,
}

thread_local! {
    static REQUEST: Cell<Option<Request>> = const { Cell::new(None) };
}

fn block(address: u64, size: u64, stream: Option<u64>) -> Block {
    let pool_size = size.next_multiple_of(ALIGNMENT);
    Block { pool: Pool::Rmm, address, size, pool_size, device: None, stream, heap: None, may_be_private: false }
}

fn freed(address: u64) -> PoolChange {
    PoolChange::Freed { pool: Pool::Rmm, address, heap: None }
}

/// A buffer's block is recorded once the pool has returned, so that its stack is the same whichever way the pool found it.
/// An adaptor may ask the pool for more than the buffer needs, and then the block is the adaptor's.
#[inline(always)]
fn on_block(address: u64, size: u64, stream: Option<u64>) {
    match REQUEST.get() {
        Some(Request::Asking { size: asked }) if asked.div_ceil(ALIGNMENT) == size.div_ceil(ALIGNMENT) => {
            REQUEST.set(Some(Request::Answered));
        }
        _ => record(PoolChange::Allocated(block(address, size, stream))),
    }
}

/// Records a refusal if it is dropped, as it is by the exception that RMM throws.
struct Unanswered(u64);

impl Drop for Unanswered {
    #[cold]
    fn drop(&mut self) {
        REQUEST.set(None);
        let device = shielded(|| binding::latest_driver()?.current_device()).flatten();
        record(PoolChange::Refused(Refusal { pool: Pool::Rmm, size: self.0, device, allocated: None, reserved: None }));
    }
}

/// A buffer starts with its address, its size, from RMM 26.6 on its alignment, then its capacity and its stream. Only its
/// constructors call this, so the sizes are still 0 and the alignment is not.
unsafe extern "C-unwind" fn allocate_buffer(buffer: *mut u64, size: u64) {
    // SAFETY: these are the caller's own arguments to the function that was in the slot.
    let real = || unsafe { BUFFER.allocate.get::<unsafe extern "C-unwind" fn(*mut u64, u64)>()(buffer, size) };
    if size == 0 || !is_recording() {
        return real();
    }
    // SAFETY: a buffer of any version has at least five words.
    let word = |at| unsafe { buffer.add(at).read() };
    let capacity_at = if word(2) == 0 { 2 } else { 3 };
    let stream = Some(word(capacity_at + 1));
    REQUEST.set(Some(Request::Asking { size }));
    let unanswered = Unanswered(size);
    real();
    std::mem::forget(unanswered);
    let is_answered = matches!(REQUEST.take(), Some(Request::Answered));
    if [word(1), word(capacity_at)] != [size; 2] {
        shielded(|| report_unseen(Pool::Rmm, UnseenReason::UnrecognizedVersion));
    } else if is_answered {
        record(PoolChange::Allocated(block(word(0), size, stream)));
    } else if shielded(|| is_in_larger_allocation(word(0), size)) == Some(true) {
        HAS_LOOSE_BLOCKS.store(true, Relaxed);
        shielded(|| report_unseen(Pool::Rmm, UnseenReason::PartlySeen));
        // Its bytes may next go to a block that is not seen, and so may any bytes around it.
        record_without_checks(PoolChange::Allocated(Block { may_be_private: true, ..block(word(0), size, stream) }));
    }
}

/// `--kernels` pads an allocation, and `--guard` puts it at the end of a larger one. So only what follows it is looked at.
fn is_in_larger_allocation(address: u64, size: u64) -> bool {
    binding::latest_driver()
        .is_some_and(|driver| driver.bytes_from(address).saturating_sub(size) > PADDING + 2 * ALIGNMENT)
}

unsafe extern "C-unwind" fn free_buffer(buffer: *mut u64) {
    // SAFETY: as in `allocate_buffer`.
    unsafe {
        if HAS_LOOSE_BLOCKS.load(Relaxed) && *buffer != 0 {
            record_without_checks(freed(*buffer));
        }
        BUFFER.free.get::<unsafe extern "C-unwind" fn(*mut u64)>()(buffer);
    }
}

returning_in_memory! {
    /// The pool cuts the new block from the start of a free one, whose first word is its address. It holds its lock meanwhile.
    unsafe extern "C-unwind" fn take_from_pool(result: usize, this: usize, free: *const u64, size: u64) -> usize {
        // SAFETY: as in `allocate_buffer`.
        let (address, result) =
            unsafe { (*free, call_returning_in_memory!(POOL.allocate.get(), result, this, free, size)) };
        on_block(address, size, None);
        result
    }
}

returning_in_memory! {
    unsafe extern "C-unwind" fn return_to_pool(result: usize, this: usize, address: u64, size: u64) -> usize {
        record(freed(address));
        // SAFETY: as in `allocate_buffer`.
        unsafe { call_returning_in_memory!(POOL.free.get(), result, this, address, size) }
    }
}

unsafe extern "C-unwind" fn take_from_arena(this: usize, stream: u64, size: u64, alignment: u64) -> u64 {
    type Function = unsafe extern "C-unwind" fn(usize, u64, u64, u64) -> u64;
    // SAFETY: as in `allocate_buffer`.
    let address = unsafe { ARENA.allocate.get::<Function>()(this, stream, size, alignment) };
    if address != 0 {
        on_block(address, size, Some(stream));
    }
    address
}

unsafe extern "C-unwind" fn return_to_arena(this: usize, stream: u64, address: u64, size: u64, alignment: u64) {
    type Function = unsafe extern "C-unwind" fn(usize, u64, u64, u64, u64);
    if address != 0 {
        record(freed(address));
    }
    // SAFETY: as in `allocate_buffer`.
    unsafe { ARENA.free.get::<Function>()(this, stream, address, size, alignment) }
}
