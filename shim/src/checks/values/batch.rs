//! Lets several small scans share one kernel, since launching that costs more than running it.
//!
//! A scan waits here while the program queues work that leaves its tensors alone. `passing.rs` says which work that is.

use super::digests::{Digests, Part, Parts};
use super::layout::FEW_OPERANDS;
use super::scanner::{Prepared, Scanner};
use crate::checks::checked_call::PER_THREAD_STREAM;
use crate::cuda::driver::Driver;
use crate::cuda::functions::{CallResult, result_of};
use crate::os::sync::with_brief_lock;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

/// A larger scan is better off at once, while the device's cache still has its tensors.
const MAX_BYTES: u64 = 16 << 20;
const LEGACY_STREAM: u64 = 1;

/// The scans that wait. They are all for one stream, and those of other streams do not wait meanwhile.
#[derive(Default)]
pub struct Batch {
    /// It is held while the kernel is launched, which may block. So a thread first looks whether the batch concerns it.
    waiting: Mutex<Option<Waiting>>,
    /// Where they are to run. The stream is 0 while there are none.
    stream: AtomicU64,
    context: AtomicU64,
}

struct Waiting {
    scanner: Arc<Scanner>,
    joined: Prepared,
    parts: Parts,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.stream.load(Acquire) == 0
    }

    pub fn is_in(&self, context: u64) -> bool {
        !self.is_empty() && self.context.load(Relaxed) == context
    }

    /// `context` says which default stream is meant.
    pub fn is_on(&self, context: u64, stream: u64) -> bool {
        self.stream.load(Acquire) == stream.max(LEGACY_STREAM) && (stream > LEGACY_STREAM || self.is_in(context))
    }

    /// Whether `stream` and the batch's wait for each other, as the legacy stream and a blocking one do.
    pub fn is_tied_to(&self, driver: &Driver, context: u64, stream: u64) -> bool {
        const NON_BLOCKING: u32 = 1;
        let is_blocking = |stream| {
            stream == PER_THREAD_STREAM
                || !result_of(|flags| driver.device_api.get_stream_flags(stream, flags))
                    .is_ok_and(|flags| flags & NON_BLOCKING != 0)
        };
        match (self.stream.load(Acquire), stream.max(LEGACY_STREAM)) {
            (0, _) | (LEGACY_STREAM, LEGACY_STREAM) => false,
            (LEGACY_STREAM, other) => is_blocking(other),
            (own, LEGACY_STREAM) => self.is_in(context) && is_blocking(own),
            _ => false,
        }
    }

    /// Queues `scan` behind those that wait on its stream. If `may_wait`, that may be left to a later call.
    pub fn add(&self, scanner: &Arc<Scanner>, scan: &Prepared, may_wait: bool, digests: &Digests) -> CallResult {
        // Another thread could not launch into this one's own stream.
        let may_wait = may_wait && scan.stream != PER_THREAD_STREAM;
        let has_place = || self.is_on(scanner.context, scan.stream) || may_wait && self.is_empty();
        let join = |waiting: &mut Option<Waiting>| {
            if !has_place() {
                return None;
            }
            let is_full = waiting.as_ref().is_some_and(|it| it.joined.count() + scan.count() > FEW_OPERANDS);
            let made_room = if is_full { self.launch(waiting, digests) } else { Ok(()) };
            let Waiting { joined, parts, .. } = waiting.get_or_insert_with(|| {
                self.context.store(scanner.context, Relaxed);
                self.stream.store(scan.stream.max(LEGACY_STREAM), Release);
                Waiting { scanner: Arc::clone(scanner), joined: scan.without_operands(), parts: Parts::new() }
            });
            joined.append(scan);
            parts.push(Part { number: scan.number, operands: scan.count() });
            let is_due = !may_wait || joined.count() >= FEW_OPERANDS || joined.bytes() > MAX_BYTES;
            Some(made_room.and(if is_due { self.launch(waiting, digests) } else { Ok(()) }))
        };
        let joined = (scan.count() > 0 && has_place()).then(|| with_brief_lock(&self.waiting, join));
        joined.flatten().unwrap_or_else(|| scanner.queue(scan))
    }

    /// Afterwards, the scans that were waiting are on their stream.
    pub fn queue(&self, digests: &Digests) -> CallResult {
        with_brief_lock(&self.waiting, |waiting| self.launch(waiting, digests))
    }

    /// The same, if one of them reads a byte of `written`.
    pub fn queue_before_writing(&self, written: &[Range<u64>], digests: &Digests) -> CallResult {
        with_brief_lock(&self.waiting, |waiting| {
            let is_at_risk = waiting.as_ref().is_some_and(|it| written.iter().any(|memory| it.joined.reads(memory)));
            if is_at_risk { self.launch(waiting, digests) } else { Ok(()) }
        })
    }

    /// Drops the scans of a context that has ended.
    pub fn end_context(&self, context: u64) {
        if self.is_in(context) {
            with_brief_lock(&self.waiting, |waiting| {
                waiting.take_if(|it| it.scanner.context == context).inspect(|_| self.stream.store(0, Release))
            });
        }
    }

    fn launch(&self, waiting: &mut Option<Waiting>, digests: &Digests) -> CallResult {
        let Some(Waiting { scanner, joined, parts }) = waiting else { return Ok(()) };
        if parts.len() > 1 {
            digests.expect_parts(joined.number, std::mem::take(parts));
        }
        let outcome = if scanner.driver.current_context() == scanner.context {
            scanner.queue(joined)
        } else {
            scanner.driver.device_api.in_context(scanner.context, || scanner.queue(joined))
        };
        *waiting = None;
        self.stream.store(0, Release);
        outcome
    }
}
