//! `--values`: sums up each tensor that a launch, a copy or a collective may have written.
//!
//! A kernel of ours follows the work on its stream, and writes a digest of each operand to a ring, which a thread of ours reads.
//! The host never waits for it.

mod batch;
mod blas;
mod collectives;
mod digests;
mod graph_queries;
mod graphs;
mod history;
mod kernels;
mod layout;
mod operands;
mod passing;
mod plans;
mod scanner;
mod scans;
mod tensors;
mod transfers;
mod xla;

use super::capture_range;
use super::check::Check;
use super::checked_call::{CallValues, CheckedCall, LibraryCall, SucceededCall};
use super::device::own_work::{IS_OWN_WORK, as_own_work};
use super::memory::calls::{event_of, touches_memory};
use super::memory::event::MemoryEvent;
use super::messages::send;
use crate::capture::call::Call;
use crate::cuda::driver::Driver;
use crate::cuda::functions::{CallError, CallResult, result_of};
use cutrace_wire::api::{Api, Effect, Kind, Layer, Memory, Role};
use cutrace_wire::checks::CheckId;
use cutrace_wire::message::Message;
use cutrace_wire::pool::PoolChange;
use cutrace_wire::status::Status;
use cutrace_wire::values::{ScannedWork, Unscanned};
use operands::{Place, Pointers, select, select_newly_typed, select_stale};
use passing::is_stream;
use scans::{Scans, Target, is_without_context};
use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use tensors::Backing;

/// The poller reads the rings while the program queues work. In case it falls behind, the program's thread does so this often.
const CALLS_BETWEEN_READS: u32 = 256;

thread_local! {
    static CALLS_SINCE_READ: Cell<u32> = const { Cell::new(0) };
}

#[derive(Default)]
pub struct Values {
    scans: Scans,
    plans: plans::Plans,
    blas: blas::Blas,
    collectives: collectives::Collectives,
    built_graphs: graphs::BuiltGraphs,
    xla: xla::XlaState,
    /// The program has written a buffer that has no type, outside a library. A framework's blocks have theirs from the start.
    has_untyped_data: AtomicBool,
    /// `CUDA_LAUNCH_BLOCKING` is set and nothing has faulted, so a launch that returns a fault has run.
    are_faults_prompt: AtomicBool,
    /// Work has been skipped outside the capture range, so some tensors may be stale.
    has_resumed: AtomicBool,
}

impl Check for Values {
    fn before_call(&'static self, call: &CheckedCall) -> Option<Status> {
        if IS_OWN_WORK.get() {
            return None;
        }
        as_own_work(|| {
            if let Err(error) = self.before(call).or_else(|error| excuse(call.driver, error)) {
                call.failures.report(CheckId::Values, error);
            }
            (call.api.effect == Effect::None).then(|| graph_queries::answer(call))?
        })
    }

    fn after_success(&'static self, call: &SucceededCall) -> CallResult {
        if IS_OWN_WORK.get() {
            return Ok(());
        }
        as_own_work(|| {
            let outcome = self.after(call).or_else(|error| {
                if call.api.effect == Effect::Launch && !error.status.is_sticky() {
                    self.note_unscanned(Unscanned::Refused);
                }
                excuse(call.driver, error)
            });
            let calls = if is_routine(call.api) { CALLS_SINCE_READ.get() + 1 } else { 0 };
            CALLS_SINCE_READ.set(calls % CALLS_BETWEEN_READS);
            if CALLS_SINCE_READ.get() == 0 {
                self.scans.digests.collect();
            }
            outcome
        })
    }

    fn before_skipped_work(&'static self, call: &CheckedCall) {
        // Setting up may wait for the device, so it is not left to the first work in the range. A failure comes up again there.
        let prepare = |()| match call.api.effect {
            _ if collectives::is_in_call() => Ok(()),
            // The scans in a graph of XLA's run whether or not they are wanted.
            Effect::LaunchGraph if let Some(thunk) = self.in_thunk() => thunk.before(call),
            Effect::Copy => self.scan_downloads(call, true),
            _ => self.scans.set_up(call.driver),
        };
        if !IS_OWN_WORK.get() {
            let _ = as_own_work(|| self.catch_up(call).and_then(prepare).or_else(|error| excuse(call.driver, error)));
        }
    }

    fn resume(&self) {
        self.scans.with_tensors(tensors::Tensors::forget_scans);
        self.has_resumed.store(true, Relaxed);
    }

    fn after_failure(&self, call: &CheckedCall, status: Status) {
        if !IS_OWN_WORK.get() {
            as_own_work(|| {
                self.scans.digests.collect();
                if status.is_sticky()
                    && self.are_faults_prompt.swap(false, Relaxed)
                    && call.api.effect == Effect::Launch
                {
                    self.announce_faulted_launch(call);
                }
            });
        }
    }

    fn before_library_call(&self, call: Call) {
        if IS_OWN_WORK.get() || call.api().layer == Layer::Sparse {
            return;
        }
        as_own_work(|| {
            if call.api().layer == Layer::Nccl {
                let stream = self.collectives.begin(&LibraryCall::before(call)?)?;
                return self.scans.release(stream).ok();
            }
            matches!(call.api().effect, Effect::Operation(_))
                .then(|| LibraryCall::before(call))?
                .map(|call| self.blas.begin(&call))
        });
    }

    fn after_library_call(&self, call: Call, status: Status) {
        match (call.api().layer, call.api().effect) {
            _ if IS_OWN_WORK.get() => {}
            (Layer::Nccl, effect) => {
                let has_launched = status.is_ok();
                let is_accepted = has_launched || status.0 == cutrace_wire::nccl::IN_PROGRESS;
                for collective in self.collectives.end(effect).iter().filter(|_| is_accepted) {
                    as_own_work(|| match self.in_thunk() {
                        Some(thunk) => {
                            has_launched.then(|| thunk.after_collective(collective)).map(|it| self.note_failure(it))
                        }
                        None => self.scan_collective(collective, has_launched),
                    });
                }
            }
            (Layer::Blas, Effect::Operation(_)) => {
                self.blas.end();
                self.in_thunk().inspect(|thunk| as_own_work(|| self.note_failure(thunk.after_blas_call())));
            }
            (Layer::Blas, Effect::Describe | Effect::Amend | Effect::Discard) if status.is_ok() => {
                // SAFETY: the call has succeeded.
                unsafe { LibraryCall::after_success(call) }.inspect(|call| self.blas.describe(call));
            }
            _ => {}
        }
    }

    fn pool_changed(&self, change: &PoolChange) {
        self.scans.with_tensors(|tensors| tensors.follow(change));
    }

    fn before_context_ends(&self, _: &CheckedCall, _: u64) {
        self.scans.digests.collect();
    }

    fn after_context_ended(&self, _: &Driver, context: u64) {
        self.plans.forget_all();
        self.scans.end_context(context);
    }

    fn before_exit(&self) {
        self.scans.digests.collect_before_exit();
    }
}

/// Drops a failure that the program's own call has caused, such as one on a stream that is dead or of another context.
fn excuse(driver: &Driver, error: CallError) -> CallResult {
    // The driver's log must not blame the program's next failure on ours.
    driver.new_log();
    let status = error.status;
    if status.is_about_capture() || is_without_context(status) || status == Status::INVALID_HANDLE {
        Ok(())
    } else {
        Err(error)
    }
}

impl Values {
    pub fn new() -> Self {
        let launches_block = std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1");
        Self { are_faults_prompt: launches_block.into(), ..Self::default() }
    }

    /// Queues the scans that have to come before `call`.
    fn catch_up(&self, call: &CheckedCall) -> CallResult {
        let only_asks = call.api.probe || call.api.query || call.api.effect == Effect::EditCapture;
        if self.scans.is_any_held_back()
            && !only_asks
            && let Some((_, stream)) = call.inputs().and_then(|values| values.find(is_stream))
        {
            self.scans.release(call.explicit_stream(stream))?;
        }
        passing::give_way(call, &self.scans, &self.plans)
    }

    fn before(&'static self, call: &CheckedCall) -> CallResult {
        self.catch_up(call)?;
        match call.api.effect {
            Effect::None => self.before_release(call),
            _ if collectives::is_in_call() => Ok(()),
            Effect::Launch | Effect::Copy | Effect::LaunchGraph | Effect::CopyGraph if crate::xla::is_compiling() => {
                self.scans.set_up(call.driver)
            }
            Effect::Launch | Effect::LaunchGraph | Effect::CopyGraph if let Some(thunk) = self.in_thunk() => {
                thunk.before(call)
            }
            Effect::Launch => self.look_before_launch(call),
            Effect::Copy => self.scan_downloads(call, false),
            // Once any of these is under way, the device may be waiting for the host, and setting up would wait for it.
            Effect::Memset
            | Effect::LaunchGraph
            | Effect::BeginCapture
            | Effect::ExternalWait
            | Effect::HostFunction => self.scans.set_up(call.driver),
            _ => Ok(()),
        }
    }

    fn after(&'static self, call: &SucceededCall) -> CallResult {
        match call.api.effect {
            Effect::None => {
                self.note_allocation(call);
                self.plans.follow(call);
                self.built_graphs.follow(call);
                self.xla.follow_destruction(call);
            }
            // What XLA's compiler launches in order to time it never reaches the program.
            _ if crate::xla::is_compiling() => {}
            _ if let Some(thunk) = self.in_thunk().filter(|_| !collectives::is_in_call()) => return thunk.after(call),
            Effect::AddNode | Effect::SetNode | Effect::CopyGraph => self.built_graphs.follow(call),
            _ if collectives::is_in_call() => {}
            Effect::Launch => return self.scan_launch(call),
            Effect::Copy | Effect::Memset => {
                return call.values().map_or(Ok(()), |values| self.scan_transfers(call, &values));
            }
            Effect::LaunchGraph if self.built_graphs.has(call.argument(0)) => {
                self.note_unscanned(Unscanned::BuiltGraph)
            }
            _ => {}
        }
        Ok(())
    }

    fn in_thunk(&self) -> Option<xla::InThunk<'_>> {
        let thunk = crate::xla::current().filter(|_| !crate::xla::is_compiling())?;
        Some(xla::InThunk { state: &self.xla, scans: &self.scans, kernels: &self.plans, thunk })
    }

    fn note_failure(&self, scan: CallResult) {
        if scan.is_err_and(|error| !error.status.is_sticky()) {
            self.note_unscanned(Unscanned::Refused);
        }
    }

    fn note_unscanned(&self, reason: Unscanned) {
        self.scans.with_tensors(tensors::Tensors::forget_scans);
        send(Message::NotScanned(reason));
    }

    fn target(&'static self, call: &CheckedCall, stream: u64) -> CallResult<Target> {
        let stream = call.explicit_stream(stream);
        let is_captured = call.captures.include(&call.driver.device_api, stream);
        Ok(Target::new(self.scans.current_scanner(call.driver)?, stream, is_captured, blas::is_in_call()))
    }

    /// Scans the buffers that the launch gives a type to, and the stale ones, so that the collector knows what was in them before.
    fn look_before_launch(&'static self, call: &CheckedCall) -> CallResult {
        self.scans.set_up(call.driver)?;
        // After a fault, the driver no longer describes a kernel.
        let has_resumed = self.has_resumed.load(Relaxed);
        let needs_plan = has_resumed || self.has_untyped_data.load(Relaxed) || self.are_faults_prompt.load(Relaxed);
        let Some(launch) = needs_plan.then(|| call.kernel_arguments()).flatten() else { return Ok(()) };
        let plan = self.plans.of_proposed(call.driver, launch.kernel);
        let Some(plan) = plan.filter(|plan| has_resumed || plan.declares_outputs || blas::is_in_call()) else {
            return Ok(());
        };
        let target = self.target(call, launch.stream)?;
        if target.place.is_captured {
            return Ok(());
        }
        let mut pointers = Pointers::from_iter(blas::current_operands());
        if !target.place.is_in_library {
            call.read_memory(|memory| plan.add_pointers(&launch, memory, &mut pointers));
        }
        if has_resumed {
            self.scans.scan(&target, |tensors| (ScannedWork::Look, select_stale(tensors, &pointers, &target.place)))?;
        }
        self.scans.scan(&target, |tensors| (ScannedWork::Look, select_newly_typed(tensors, &pointers, &target.place)))
    }

    fn scan_launch(&'static self, call: &SucceededCall) -> CallResult {
        let Some(launch) = call.accepted_kernel_arguments() else {
            send(Message::NotScanned(Unscanned::NoOperands));
            return Ok(());
        };
        // SAFETY: the launch has succeeded.
        let plan = unsafe { self.plans.of_accepted(call.driver, launch.kernel) };
        let (mut target, mut pointers) = (self.target(call, launch.stream)?, Pointers::new());
        pointers.extend(blas::current_operands());
        // SAFETY: the driver has just read the parameters.
        unsafe { call.read_arguments(|memory| plan.add_pointers(&launch, memory, &mut pointers)) };
        // This is an NCCL whose calls are not seen. The thread may have the other ranks' kernels yet to launch.
        let work = if plan.is_collective { ScannedWork::Collective } else { ScannedWork::Launch };
        target.place.room = if plan.is_collective { 0 } else { target.place.room };
        self.scans.scan(&target, |tensors| {
            (work, self.noting_untyped(select(tensors, &pointers, &target.place), &target.place))
        })
    }

    /// The launch has run, and has faulted before its scan could be queued.
    fn announce_faulted_launch(&self, call: &CheckedCall) -> Option<()> {
        let (launch, scanner) = (call.kernel_arguments()?, self.scans.scanner_of(call.driver.current_context())?);
        let plan = self.plans.of_proposed(call.driver, launch.kernel)?;
        let mut pointers = Pointers::from_iter(blas::current_operands());
        call.read_memory(|memory| plan.add_pointers(&launch, memory, &mut pointers))?;
        let mut target = Target::new(scanner, 0, false, blas::is_in_call());
        target.place.room = 0;
        self.scans.scan(&target, |tensors| (ScannedWork::Launch, select(tensors, &pointers, &target.place))).ok()
    }

    /// A download's scan goes first, so that its digest is there when the copy is.
    fn scan_downloads(&'static self, call: &CheckedCall, is_outside_range: bool) -> CallResult {
        let Some(values) = call.inputs() else { return Ok(()) };
        let (target, mut transfers) = (self.target(call, values.stream())?, transfers::transfers_of(call, &values));
        if is_outside_range {
            self.scans.with_tensors(|tensors| transfers.retain(|transfer| transfer.takes_result_of_range(tensors)));
        }
        if !transfers.iter().any(|transfer| transfer.is_to_host) {
            return Ok(());
        }
        self.scans.scan(&target, |tensors| {
            (ScannedWork::Download, transfers::select_downloads(tensors, &transfers, &target.place))
        })
    }

    fn scan_transfers(&'static self, call: &SucceededCall, values: &CallValues) -> CallResult {
        let transfers = transfers::transfers_of(call, values);
        if transfers.iter().all(|transfer| transfer.is_to_host) {
            return Ok(());
        }
        let target = self.target(call, values.stream())?;
        self.scans.scan(&target, |tensors| {
            let (work, selection) = transfers::select_others(tensors, &transfers, call.api.effect, &target.place);
            (work, self.noting_untyped(selection, &target.place))
        })
    }

    fn noting_untyped(&self, selection: operands::Selection, place: &Place) -> operands::Selection {
        if selection.has_untyped_data && !place.is_in_library {
            self.has_untyped_data.store(true, Relaxed);
        }
        selection
    }

    /// If NCCL launches later, on a thread of its own, the buffers are only listed. Their next reader scans them.
    fn scan_collective(&self, collective: &collectives::Collective, has_launched: bool) -> Option<()> {
        let collectives::Collective { stream, buffers } = collective;
        // One thread may drive several devices.
        let context =
            self.scans.with_tensors(|tensors| buffers.iter().find_map(|it| Some(tensors.find(it.address)?.context)))?;
        let scanner = self.scans.scanner_of(context)?;
        let (driver, cuda) = (scanner.driver, &scanner.driver.device_api);
        let scan = || {
            let is_captured = result_of(|status| cuda.get_capture_status(*stream, status))? != 0;
            if !is_captured && capture_range::is_closed() {
                return Ok(());
            }
            let mut target = Target::new(scanner, *stream, is_captured, false);
            target.place.room = if has_launched { target.place.room } else { 0 };
            self.scans.scan(&target, |tensors| (ScannedWork::Collective, select(tensors, buffers, &target.place)))
        };
        cuda.in_context(context, scan).or_else(|error| excuse(driver, error)).ok()
    }

    fn note_allocation(&self, call: &SucceededCall) -> Option<()> {
        let values = touches_memory(call).then(|| call.values())??;
        let (Role::Alloc(memory), _) = values.find(|role| matches!(role, Role::Alloc(_)))? else { return None };
        let stream = values.value(Role::Use(Kind::Stream)).map(|stream| call.stream_unless_captured(stream));
        let MemoryEvent::Allocated { range, owner, .. } = event_of(&values, stream == Some(None))? else { return None };
        let backing = match memory {
            Memory::Device => Backing::Plain,
            Memory::Mapped => Backing::Mapped,
            // A stream or a pool may be another device's.
            Memory::StreamOrdered if call.driver.is_on_current_device(range.start) => Backing::StreamOrdered(stream??),
            // The host writes managed memory unseen, and a scan would move its pages.
            _ => return None,
        };
        self.scans.with_tensors(|tensors| tensors.allocate(range, owner.context, backing));
        Some(())
    }

    /// Memory and code are forgotten before they go, since another thread may launch at any time.
    fn before_release(&self, call: &CheckedCall) -> CallResult {
        if [Kind::Module, Kind::Library].into_iter().any(|kind| call.api.has(Role::Destroy(kind))) {
            self.plans.forget_all();
        }
        let (size, stream) = match call.api.fields.first().map(|field| field.role) {
            Some(Role::Free(Memory::Device)) => (None, None),
            Some(Role::Free(Memory::Mapped)) => (Some(call.argument(1)), None),
            Some(Role::Free(Memory::StreamOrdered)) => (None, call.stream_unless_captured(call.argument(1))),
            _ => return Ok(()),
        };
        let Some((memory, context)) = self.scans.with_tensors(|tensors| tensors.free(call.argument(0), size)) else {
            return Ok(());
        };
        let Some(scanner) = self.scans.scanner_of(context) else { return Ok(()) };
        if stream.is_none() {
            scanner.wait_for_queuing();
        }
        if self.scans.batch.is_in(context) {
            self.scans.batch.queue(&self.scans.digests)?;
        }
        scanner.withdraw(&memory, stream)
    }
}

/// Whether the call neither tells the program how far the device has come, nor queues more than one scan.
fn is_routine(api: &Api) -> bool {
    match api.effect {
        Effect::Launch | Effect::Memset | Effect::RecordEvent | Effect::WaitEvent => true,
        Effect::Copy => api.name.starts_with("cuMemcpyDtoD"),
        Effect::None => !api.fields.iter().any(|field| matches!(field.role, Role::Free(_) | Role::Destroy(_))),
        _ => false,
    }
}
