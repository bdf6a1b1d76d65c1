//! The rings in host memory through which kernels report. They can still be read after a fault.

use crate::cuda::device_api::DeviceApi;
use crate::cuda::functions::{CallError, CallResult, result_of};
use crate::os::sync::lock;
use cutrace_wire::status::Status;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, fence};
use std::sync::{Mutex, OnceLock};

const MAX_CONTEXTS: usize = 64;
const PORTABLE_AND_MAPPED: u32 = 3;

/// A slot of a ring. The device writes the stamp last: the report's number, counted from 1.
#[repr(C, align(8))]
pub struct Stamped<R> {
    report: R,
    stamp: AtomicU32,
}

/// A ring of `N` reports. Any bits must be a valid `R`.
pub struct Ring<R, const N: usize> {
    memory: memmap2::MmapRaw,
    taken: AtomicU32,
    reports: PhantomData<R>,
}

/// A ring for each context. A context that ends leaves its ring to a later one.
pub struct Rings<R, const N: usize> {
    rings: [OnceLock<Ring<R, N>>; MAX_CONTEXTS],
    /// The context of each ring. The lock is also held while a ring is read or restarted.
    owners: Mutex<[Option<u64>; MAX_CONTEXTS]>,
}

impl<R: Copy, const N: usize> Ring<R, N> {
    const BYTES: usize = N * size_of::<Stamped<R>>();

    /// Lets the current context write to the ring.
    pub fn register(&'static self, cuda: &DeviceApi) -> CallResult {
        // SAFETY: the ring is never unmapped.
        unsafe { cuda.register(self.memory.as_ptr().addr(), Self::BYTES, PORTABLE_AND_MAPPED) }
    }

    pub fn device_address(&self, cuda: &DeviceApi) -> CallResult<u64> {
        result_of(|address| cuda.get_device_address(address, self.memory.as_ptr().addr(), 0))
    }

    /// The next slot, and by how many reports its stamp is ahead of the next report's number.
    fn next(&self) -> (*const Stamped<R>, i32) {
        let taken = self.taken.load(Relaxed);
        let slot = self.memory.as_ptr().cast::<Stamped<R>>().wrapping_add(taken as usize % N);
        // SAFETY: the slot is inside the mapping.
        (slot, unsafe { &(*slot).stamp }.load(Acquire).wrapping_sub(taken.wrapping_add(1)) as i32)
    }

    /// The inner `None` stands for a report that was overwritten.
    fn take(&self) -> Option<Option<R>> {
        let (slot, ahead) = Some(self.next()).filter(|(_, ahead)| *ahead >= 0)?;
        // SAFETY: as in `next`, and any bits are a report.
        let report = unsafe { (&raw const (*slot).report).read_volatile() };
        // The report must have been read before its stamp is read again.
        fence(Acquire);
        let is_intact = ahead == 0 && self.next().1 == 0;
        self.taken.fetch_add(1, Relaxed);
        Some(is_intact.then_some(report))
    }
}

impl<R, const N: usize> Default for Rings<R, N> {
    fn default() -> Self {
        Self { rings: [const { OnceLock::new() }; MAX_CONTEXTS], owners: Mutex::new([None; MAX_CONTEXTS]) }
    }
}

impl<R: Copy, const N: usize> Rings<R, N> {
    /// Gives a context that is being set up an empty ring, in which its reports count from 0.
    pub fn assign(&self, context: u64) -> CallResult<&Ring<R, N>> {
        let (mut owners, bytes) = (lock(&self.owners), Ring::<R, N>::BYTES);
        let at = [Some(context), None].iter().find_map(|wanted| owners.iter().position(|owner| owner == wanted));
        let at = at.ok_or(CallError { function: "cuMemHostRegister", status: Status::OUT_OF_RESOURCES })?;
        let ring = self.rings[at].get().or_else(|| {
            let memory = memmap2::MmapMut::map_anon(bytes).ok()?.into();
            Some(self.rings[at].get_or_init(|| Ring { memory, taken: 0.into(), reports: PhantomData }))
        });
        let ring = ring.ok_or(CallError { function: "mmap", status: Status::OUT_OF_MEMORY })?;
        if ring.taken.swap(0, Relaxed) != 0 {
            // SAFETY: the mapping has that size, and the context that wrote to it is gone.
            unsafe { ring.memory.as_mut_ptr().write_bytes(0, bytes) };
        }
        owners[at] = Some(context);
        Ok(ring)
    }

    pub fn release(&self, context: u64) {
        lock(&self.owners).iter_mut().filter(|owner| **owner == Some(context)).for_each(|owner| *owner = None);
    }

    /// Takes no lock, so it may be asked after every call.
    #[inline]
    pub fn has_reports(&self) -> bool {
        self.rings.iter().map_while(OnceLock::get).any(|ring| ring.next().1 >= 0)
    }

    /// Gives `read` each waiting report. Returns whether any was lost, because more came than a ring holds.
    pub fn drain(&self, mut read: impl FnMut(R)) -> bool {
        let _only_reader = lock(&self.owners);
        let reports = self.rings.iter().map_while(OnceLock::get).flat_map(|ring| std::iter::from_fn(|| ring.take()));
        reports.filter(|report| report.map(&mut read).is_none()).count() > 0
    }
}
