//! Announces scans and queues them, in any context.

use super::batch::Batch;
use super::digests::Digests;
use super::layout::MANY_OPERANDS;
use super::operands::{Place, Selection};
use super::scanner::{Prepared, Scanner};
use super::tensors::Tensors;
use crate::checks::device::per_context::PerContext;
use crate::checks::launch::StreamKey;
use crate::checks::messages::send;
use crate::cuda::driver::Driver;
use crate::cuda::functions::{CallError, CallResult, result_of};
use crate::os::sync::with_brief_lock;
use cutrace_wire::message::Message;
use cutrace_wire::status::Status;
use cutrace_wire::values::{Scan, ScannedWork, Unscanned};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

#[derive(Default)]
pub struct Scans {
    pub digests: Digests,
    pub batch: Batch,
    tensors: Mutex<Tensors>,
    set_ups: PerContext<()>,
    /// Those of `set_ups` that have succeeded. Finding one here needs no system call.
    scanners: Mutex<Vec<Arc<Scanner>>>,
    /// The context that was set up last, until it ends. It spares most calls the lock of `scanners`.
    ready_context: AtomicU64,
    last_number: AtomicU64,
    /// A program may ask a capture for its latest node, in order to change that node later. So the scan that follows
    /// captured work waits here, until the next call that acts on its stream.
    held_back: Mutex<Vec<(StreamKey, Arc<Scanner>, Prepared)>>,
    is_any_held_back: AtomicBool,
}

/// Where a scan is to run.
pub struct Target {
    pub scanner: Arc<Scanner>,
    pub place: Place,
}

impl Target {
    pub fn new(scanner: Arc<Scanner>, stream: u64, is_captured: bool, is_in_library: bool) -> Self {
        // A captured scan is exactly one node.
        let (context, device, room) =
            (scanner.context, scanner.device, if is_captured { MANY_OPERANDS } else { usize::MAX });
        Self { scanner, place: Place { context, device, stream, is_captured, is_in_library, room } }
    }
}

impl Scans {
    /// Pools wait for this lock while they hold their own, so `work` must not call CUDA.
    pub fn with_tensors<T>(&self, work: impl FnOnce(&mut Tensors) -> T) -> T {
        with_brief_lock(&self.tensors, work)
    }

    pub fn scanner_of(&self, context: u64) -> Option<Arc<Scanner>> {
        with_brief_lock(&self.scanners, |scanners| scanners.iter().find(|scanner| scanner.context == context).cloned())
    }

    /// Makes sure that the current context has its scanner.
    pub fn set_up(&'static self, driver: &'static Driver) -> CallResult {
        let context = driver.current_context();
        if context != 0 && context == self.ready_context.load(Relaxed) {
            return Ok(());
        }
        self.current_scanner(driver).map(drop)
    }

    /// The scanner of the current context, which is set up if need be.
    pub fn current_scanner(&'static self, driver: &'static Driver) -> CallResult<Arc<Scanner>> {
        let (context, cuda) = (driver.current_context(), &driver.device_api);
        if let Some(scanner) = self.scanner_of(context) {
            return Ok(scanner);
        }
        // The handle of a context that has been reset stays current, and may come back to life.
        result_of(|device| cuda.get_device(device))?;
        let set_up = || {
            let ring = self.digests.rings.assign(context)?;
            let scanner = Arc::new(cuda.in_relaxed_capture_mode(|| Scanner::new(driver, context, ring))?);
            with_brief_lock(&self.scanners, |scanners| scanners.push(scanner));
            self.ready_context.store(context, Relaxed);
            self.digests.start_poller();
            Ok(())
        };
        let outcome = self.set_ups.with(context, set_up, |()| ());
        if outcome.is_err_and(|error| is_without_context(error.status)) {
            self.set_ups.remove(context);
        }
        outcome?;
        self.scanner_of(context).ok_or(CallError { function: "cuCtxGetCurrent", status: Status::CONTEXT_IS_DESTROYED })
    }

    pub fn end_context(&self, context: u64) {
        let _ = self.ready_context.compare_exchange(context, 0, Relaxed, Relaxed);
        self.digests.collect();
        self.with_tensors(|tensors| tensors.end_context(context));
        with_brief_lock(&self.scanners, |scanners| scanners.retain(|scanner| scanner.context != context));
        with_brief_lock(&self.held_back, |held| held.retain(|(_, scanner, _)| scanner.context != context));
        self.batch.end_context(context);
        self.set_ups.remove(context);
        self.digests.rings.release(context);
    }

    /// Tells the collector of the operands that `choose` gives, and queues their scan. The target's context must be current.
    pub fn scan(&self, target: &Target, choose: impl FnOnce(&mut Tensors) -> (ScannedWork, Selection)) -> CallResult {
        let Target { scanner, place: Place { stream, is_captured, .. } } = target;
        scanner.while_queuing(|| {
            let (work, mut selection) = self.with_tensors(choose);
            let number = self.next_number();
            let prepared = scanner.prepare(number, *stream, *is_captured, &mut selection);
            if !selection.observations.is_empty() {
                self.digests.observe(number, selection.observations);
            }
            if !selection.operands.is_empty() {
                send(Message::Scanning(Scan { number, work, is_captured: *is_captured, operands: selection.operands }));
            } else if work == ScannedWork::Launch {
                send(Message::NotScanned(Unscanned::NoOperands));
            }
            if *is_captured && work != ScannedWork::Download {
                with_brief_lock(&self.held_back, |held| {
                    held.push((StreamKey::of(*stream), Arc::clone(scanner), prepared));
                    self.is_any_held_back.store(true, Relaxed);
                });
                return Ok(());
            }
            let follows_work = matches!(work, ScannedWork::Launch | ScannedWork::Copy | ScannedWork::Memset);
            self.batch.add(scanner, &prepared, follows_work && !selection.is_open_to_other_streams, &self.digests)
        })
    }

    pub fn next_number(&self) -> u64 {
        self.last_number.fetch_add(1, Relaxed) + 1
    }

    pub fn is_any_held_back(&self) -> bool {
        self.is_any_held_back.load(Relaxed)
    }

    /// Adds the scans that have been held back to the capture on `stream`.
    pub fn release(&self, stream: u64) -> CallResult {
        let key = StreamKey::of(stream);
        let due: Vec<_> = with_brief_lock(&self.held_back, |held| {
            let due = held.extract_if(.., |(other, ..)| *other == key).collect();
            self.is_any_held_back.store(!held.is_empty(), Relaxed);
            due
        });
        due.into_iter().try_for_each(|(_, scanner, prepared)| {
            const ACTIVE: u32 = 1;
            let cuda = &scanner.driver.device_api;
            // The capture may have failed or ended meanwhile.
            cuda.in_context(scanner.context, || match result_of(|status| cuda.get_capture_status(stream, status)) {
                Ok(ACTIVE) => scanner.queue(&prepared),
                _ => Ok(()),
            })
        })
    }
}

/// Such a failure is about the program's call, and says nothing about whether scans can work.
pub fn is_without_context(status: Status) -> bool {
    [Status::INVALID_CONTEXT, Status::CONTEXT_IS_DESTROYED, Status::NOT_INITIALIZED, Status::DEINITIALIZED]
        .contains(&status)
}
