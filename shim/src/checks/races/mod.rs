//! `--races`: finds threads of one launch that use the same bytes with nothing to order them.
//!
//! The patches of `device/race.h` do all the work, and write what they find to a ring, which later calls read. This side says
//! how closely each kernel can be followed.

mod layout;
mod reports;

use super::check::Check;
use super::device::kernel::OwnKernel;
use super::device::own_work::as_own_work;
use super::device::per_context::PerContext;
use super::device::ring::Rings;
use super::device::scratch::Scratch;
use super::instrument::client::{CheckedLaunch, Client};
use super::instrument::ordering::Fence;
use super::instrument::sanitizer::{Instruction, Patch, Sanitizer};
use super::instrument::selection::Kernel;
use super::messages::send;
use crate::cuda::device_api::DeviceApi;
use crate::cuda::driver::Driver;
use crate::cuda::functions::{CallError, CallResult};
use crate::record::settings;
use cutrace_wire::checks::CheckId;
use cutrace_wire::kernel_check::LaunchCoverage;
use cutrace_wire::message::Message;
use cutrace_wire::race::RaceCoverage;
use cutrace_wire::status::Status;
use layout::{Begin, MOMENTARY, REPORTS, Report, SAMPLED, WATCH_BLOCKS, WATCH_THREADS};
use std::ops::Range;
use std::sync::OnceLock;

const ACCESSES: [Patch; 3] = [
    (Instruction::GlobalAccess, c"cutrace_races_global"),
    (Instruction::SharedAccess, c"cutrace_races_shared"),
    (Instruction::MatrixAccess, c"cutrace_races_matrices"),
];

/// Shuffles get no patch. With one, a kernel built with `-G` faults at its first shuffle.
const ORDERING: [Patch; 15] = [
    (Instruction::Exit, c"cutrace_races_exit"),
    (Instruction::BarrierArrival, c"cutrace_races_arrive"),
    (Instruction::BarrierRelease, c"cutrace_races_leave"),
    (Instruction::SyncWarp, c"cutrace_races_warp"),
    (Instruction::MemoryBarrier, c"cutrace_races_mbarrier"),
    (Instruction::AsyncCopy, c"cutrace_races_copy"),
    (Instruction::CommitCopies, c"cutrace_races_commit"),
    (Instruction::WaitForCopies, c"cutrace_races_wait"),
    (Instruction::CopiesArrival, c"cutrace_races_copies_arrive"),
    (Instruction::BulkLoad, c"cutrace_races_bulk_load"),
    (Instruction::TileLoad, c"cutrace_races_tile_load"),
    (Instruction::BulkCopyInShared, c"cutrace_races_bulk_shared"),
    (Instruction::AsyncStore, c"cutrace_races_async_store"),
    (Instruction::AsyncReduction, c"cutrace_races_async_store"),
    (Instruction::TensorCoreArrival, c"cutrace_races_copies_arrive"),
];

/// What this release of the Sanitizer API can show.
#[derive(Clone, Copy, Default)]
struct Abilities {
    /// From 12.8 on, it has a patch for each way to pass a barrier but `bar.arrive`.
    sees_barriers: bool,
    /// From 13.5 on, it is known to say which accesses are volatile or have a scope.
    marks_scopes: bool,
    /// From 13.5 on, it is known to patch `bar.arrive`.
    sees_arrivals: bool,
}

pub struct Races {
    abilities: OnceLock<Abilities>,
    /// The user has given a pattern, so the libraries' kernels that match it are followed like any other.
    has_pattern: bool,
    contexts: PerContext<(OwnKernel, Begin)>,
    rings: Rings<Report, REPORTS>,
}

impl Races {
    pub fn new() -> Self {
        let has_pattern = settings::kernel_options().pattern(CheckId::Races).is_some();
        Self { abilities: OnceLock::new(), has_pattern, contexts: PerContext::default(), rings: Rings::default() }
    }

    fn abilities(&self) -> Abilities {
        self.abilities.get().copied().unwrap_or_default()
    }

    /// Following a matrix product's shared memory costs far more than the product, and only NVIDIA could mend a race there.
    /// What the user's operands can cause is in global memory.
    fn is_sampled(&self, kernel: &Kernel) -> bool {
        kernel.module.is_from_library && !self.has_pattern
    }
}

impl Check for Races {
    fn after_context_ended(&self, _: &Driver, context: u64) {
        self.contexts.remove(context);
        self.rings.release(context);
    }
}

impl Client for Races {
    fn part(&self) -> Range<u64> {
        layout::PART
    }

    fn start(&self, api: &Sanitizer) {
        let is_new = api.is_at_least_13_5();
        // This class came with the same release as the patches for barriers.
        let sees_barriers = api.has_class("MemcpyAsyncBarrierGenerator");
        self.abilities.get_or_init(|| Abilities { sees_barriers, marks_scopes: is_new, sees_arrivals: is_new });
    }

    fn set_up(&'static self, cuda: &DeviceApi, api: &Sanitizer, context: u64, scratch: &mut Scratch) -> CallResult {
        let set_up = || {
            let ring = self.rings.assign(context)?;
            api.load_patches(layout::PATCH, context)?;
            ring.register(cuda)?;
            let kernel = OwnKernel::load(cuda, layout::BEGIN, c"cutrace_races_begin")?;
            let (history, ring) = (scratch.take(cuda, layout::HISTORY_BYTES)?, ring.device_address(cuda)?);
            if !self.abilities().marks_scopes {
                send(Message::VolatileUnmarked);
            }
            Ok((kernel, Begin { launch: 0, history, ring, number: 0 }))
        };
        self.contexts.with(context, set_up, |_| ())
    }

    fn patches(&self, kernel: &Kernel) -> Vec<Patch> {
        if self.is_sampled(kernel) { ACCESSES[..1].into() } else { [&ACCESSES[..], &ORDERING].concat() }
    }

    fn misses_copies(&self, _: &Kernel) -> bool {
        false
    }

    fn marks(&self, kernel: &Kernel, has_outside_order: bool) -> u8 {
        let (name, abilities) = (kernel.name.to_bytes(), self.abilities());
        let ordering = kernel.module.code.as_ref().filter(|_| !has_outside_order).map(|code| &code.ordering);
        let by_fence = match ordering.map_or(Fence::Unknown, |it| it.fence_of(name)) {
            Fence::Unknown => WATCH_THREADS | WATCH_BLOCKS | MOMENTARY,
            Fence::Device => WATCH_THREADS | WATCH_BLOCKS,
            Fence::Block => WATCH_THREADS,
            Fence::None if !abilities.sees_arrivals && ordering.is_some_and(|it| it.arrives(name)) => WATCH_THREADS,
            Fence::None => 0,
        };
        match self.is_sampled(kernel) {
            true => by_fence | WATCH_THREADS | MOMENTARY | SAMPLED,
            false if abilities.sees_barriers => by_fence,
            false => by_fence | WATCH_THREADS | MOMENTARY,
        }
    }

    fn prepare(&self, cuda: &DeviceApi, launch: &CheckedLaunch, _: &mut Scratch) -> CallResult {
        let outcome = self.contexts.with_ready(launch.context, |(kernel, begin)| {
            let begin = Begin { launch: launch.part, number: launch.number, ..*begin };
            // SAFETY: the kernel has this one parameter.
            unsafe { kernel.launch(cuda, 1, 1, launch.stream, &begin) }
        });
        // Another thread may have ended the context.
        outcome.unwrap_or(Err(CallError { function: "cuLaunchKernel", status: Status::INVALID_VALUE }))
    }

    fn collect(&self, _: Option<&Driver>) {
        if self.rings.has_reports() {
            let race_of = |report| reports::race_of(report, self.abilities().marks_scopes).map(Box::new);
            let send_race = |report| race_of(report).into_iter().for_each(|race| send(Message::Race(race)));
            if as_own_work(|| self.rings.drain(send_race)) {
                send(Message::RacesLost);
            }
        }
    }

    fn count(&self, coverage: LaunchCoverage, marks: u8, kernels: u32) {
        let coverage = match marks {
            _ if !coverage.is_checked() => RaceCoverage::Unchecked(coverage),
            _ if marks & SAMPLED != 0 => RaceCoverage::Sampled,
            _ if marks & WATCH_THREADS != 0 => RaceCoverage::Watched,
            _ => RaceCoverage::Modelled,
        };
        send(Message::RacesSought(coverage, kernels));
    }
}
