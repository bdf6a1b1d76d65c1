//! `--kernels`: checks each access of a kernel against the bounds of what is alive.
//!
//! Before each checked launch, a small kernel on the same stream applies the changes in the map of memory to a shadow on
//! the device. The patch looks each access up there, and writes the bad ones to a ring, which later calls read.

mod allocations;
mod change_log;
mod device_shadow;
mod layout;
mod reports;
pub mod spacing;

use super::check::Check;
use super::checked_call::{CheckedCall, SucceededCall};
use super::device::own_work::as_own_work;
use super::device::per_context::PerContext;
use super::device::scratch::Scratch;
use super::instrument::client::{CheckedLaunch, Client};
use super::instrument::sanitizer::{Instruction, Patch, Sanitizer};
use super::instrument::selection::Kernel;
use super::memory::LiveMemory;
use super::memory::event::MemoryEvent;
use crate::capture::addresses::is_among_allocations;
use crate::cuda::device_api::DeviceApi;
use crate::cuda::driver::Driver;
use crate::cuda::functions::{CallError, CallResult};
use cutrace_wire::api::{Effect, Kind, Role};
use cutrace_wire::pool::PoolChange;
use cutrace_wire::status::Status;
use device_shadow::DeviceShadow;
use std::cell::Cell;
use std::ops::Range;

const ILLEGAL_ADDRESS: Status = Status(700);

/// A thread locks its context's shadow first, and the map of memory after that.
#[derive(Default)]
pub struct Bounds {
    memory: LiveMemory<change_log::ChangeLog>,
    shadows: PerContext<DeviceShadow>,
    reports: reports::Reports,
    held: allocations::Held,
}

thread_local! {
    /// The version that had been queued when the thread began to wait for the device.
    static QUEUED_AT_WAIT: Cell<u64> = const { Cell::new(0) };
    /// Bytes of padding added to this thread's current allocation.
    static PADDING_GIVEN: Cell<u64> = const { Cell::new(0) };
}

impl Check for Bounds {
    fn before_call(&'static self, call: &CheckedCall) -> Option<Status> {
        match call.api.effect {
            Effect::SyncContext => {
                let context = call.driver.current_context();
                QUEUED_AT_WAIT.set(self.shadows.with_ready(context, |shadow| shadow.queued()).unwrap_or(0));
            }
            Effect::None => return self.answer(call),
            _ => self.memory.before_call(call),
        }
        None
    }

    fn after_success(&'static self, call: &SucceededCall) -> CallResult {
        match call.api.effect {
            Effect::SyncContext => {
                let context = call.driver.current_context();
                self.reports.conclude(false);
                if call.api.fields.is_empty() || [0, context].contains(&call.argument(0)) {
                    self.shadows.with_ready(context, |shadow| shadow.settle(QUEUED_AT_WAIT.get()));
                }
            }
            Effect::None if call.api.has(Role::Destroy(Kind::Stream)) => {
                self.shadows.with_ready(call.driver.current_context(), |shadow| shadow.forget_stream(call.argument(0)));
            }
            _ => self.memory.after_success(call, |event| match (event, PADDING_GIVEN.take()) {
                (Some(MemoryEvent::Allocated { padding, .. }), given) => *padding = given,
                (Some(MemoryEvent::Freed { address, size: None, stays_mapped: false }), _) => {
                    _ = self.held.note_free(*address)
                }
                _ => {}
            }),
        }
        Ok(())
    }

    fn after_failure(&self, _: &CheckedCall, status: Status) {
        if status.is_sticky() {
            self.reports.conclude(status == ILLEGAL_ADDRESS);
        }
    }

    fn after_context_ended(&self, _: &Driver, context: u64) {
        self.held.forget(|(_, owner)| *owner == context);
        self.shadows.remove(context);
        self.reports.rings.release(context);
        self.memory.tell(MemoryEvent::ContextEnded(context));
    }

    fn pool_changed(&self, change: &PoolChange) {
        self.memory.pool_changed(change);
    }

    fn follows_pointers(&self) -> bool {
        true
    }
}

impl Client for Bounds {
    fn part(&self) -> Range<u64> {
        0..layout::LAUNCH_BYTES
    }

    fn start(&self) {
        spacing::start();
    }

    fn set_up(&'static self, cuda: &DeviceApi, api: &Sanitizer, context: u64, scratch: &mut Scratch) -> CallResult {
        let set_up = || {
            let ring = self.reports.rings.assign(context)?;
            api.load_patches(layout::PATCH, context)?;
            DeviceShadow::new(cuda, ring, scratch)
        };
        self.shadows.with(context, set_up, |_| ())
    }

    fn patches(&self, kernel: &Kernel) -> Vec<Patch> {
        let mut patches = vec![(Instruction::GlobalAccess, c"cutrace_global")];
        patches.extend(checks_async_copies(kernel).then_some((Instruction::AsyncCopy, c"cutrace_async_copy")));
        patches.extend((!kernel.is_from_library).then_some((Instruction::SharedAccess, c"cutrace_shared")));
        patches
    }

    fn misses_copies(&self, kernel: &Kernel) -> bool {
        let has_bulk_copies = kernel.module.code.as_ref().map(|code| code.has_bulk_copies(kernel.name.to_bytes()));
        !checks_async_copies(kernel) || has_bulk_copies.unwrap_or(kernel.is_from_library)
    }

    fn prepare(&self, cuda: &DeviceApi, launch: &CheckedLaunch, scratch: &mut Scratch) -> CallResult {
        let outcome = self.shadows.with_ready(launch.context, |it| it.prepare(cuda, launch, &self.memory, scratch));
        // Another thread may have ended the context.
        outcome.unwrap_or(Err(CallError { function: "cuLaunchKernel", status: Status::INVALID_VALUE }))
    }

    fn collect(&self, driver: Option<&Driver>) {
        if self.reports.rings.has_reports() {
            as_own_work(|| self.reports.collect(&self.memory, driver));
        }
    }

    fn set_warm(&self, is_warm: bool) {
        spacing::set_delaying(!is_warm);
    }

    fn all_given_unseen(&self) {
        self.memory.tell_all_written();
    }

    /// Work that is not checked counts as writing all that it is given.
    fn given_unseen(&self, words: &[u64], checked_in: Option<u64>) {
        let addresses = words.iter().filter(|word| is_among_allocations(**word));
        addresses.for_each(|&address| self.memory.tell(MemoryEvent::Given { address, checked_in }));
    }

    /// If the memory is the program's own allocation, its call's hook says so next.
    fn driver_allocated(&self, range: Range<u64>) {
        self.memory.tell(MemoryEvent::Foreign(range));
    }
}

impl Bounds {
    /// The status of an allocation or a free that the driver must not see.
    fn answer(&self, call: &CheckedCall) -> Option<Status> {
        match call.api.name {
            "cuMemAlloc" if call.argument(0) != 0 && allocations::is_spaced(call.argument(1)) => {
                let allocate = || allocations::allocate_spaced(call, call.argument(1), &self.held, &self.memory);
                let address = as_own_work(|| call.captures.without_any(allocate))??;
                // SAFETY: the first argument is for the result.
                unsafe { (call.argument(0) as *mut u64).write_unaligned(address) };
                PADDING_GIVEN.set(spacing::PADDING);
                Some(Status::SUCCESS)
            }
            "cuMemAllocAsync" | "cuMemAllocFromPoolAsync" if allocations::is_spaced(call.argument(1)) => {
                as_own_work(|| allocations::allocate_padded_on_stream(call))?;
                PADDING_GIVEN.set(spacing::PADDING);
                Some(Status::SUCCESS)
            }
            // The program has freed this allocation once already.
            "cuMemFree" | "cuMemFreeAsync" if self.held.has(|(address, _)| *address == call.argument(0)) => {
                Some(Status::INVALID_VALUE)
            }
            _ => None,
        }
    }
}

/// Moving tiles is nearly all that a library's matrix product does. The collector checks the extents of cuBLAS's operands
/// anyway, and its reads draw only notes.
fn checks_async_copies(kernel: &Kernel) -> bool {
    kernel.is_asked_for || !kernel.is_from_cublas
}
