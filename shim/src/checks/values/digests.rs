//! Reads the scans' reports from the rings, and sends each scan's digests once it has them all.

use super::history::Observation;
use super::layout::{FEW_OPERANDS, REPORTS, Report};
use crate::checks::device::ring::Rings;
use crate::checks::messages::send;
use crate::os::sync::{lock, with_brief_lock};
use crate::os::thread::{pause, with_signals_blocked};
use crate::record::shield::shielded;
use cutrace_wire::message::Message;
use cutrace_wire::values::Digest;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// While reports keep coming, the poller looks this often, so that a call that waits for the device finds few left to read.
const SHORTEST_INTERVAL: Duration = Duration::from_micros(500);
/// A device takes many times as long to fill a ring.
const LONGEST_INTERVAL: Duration = Duration::from_millis(10);
/// How long an exiting process waits for the reports that have come to be read.
const LONGEST_LAST_READ: Duration = Duration::from_secs(2);

/// One of the scans that share a kernel, which reports under the number of the first.
pub struct Part {
    pub number: u64,
    pub operands: usize,
}

pub type Parts = SmallVec<[Part; FEW_OPERANDS]>;

#[derive(Default)]
pub struct Digests {
    pub rings: Rings<Report, REPORTS>,
    /// The scans of which only some operands have reported. The lock makes its holder the only reader.
    partial: Mutex<FxHashMap<u64, Vec<Option<Digest>>>>,
    /// A report may have left its ring, and not have been sent yet.
    is_reading: AtomicBool,
    observations: Mutex<FxHashMap<u64, Vec<Observation>>>,
    parts: Mutex<FxHashMap<u64, Parts>>,
    poller: OnceLock<Option<Thread>>,
}

impl Digests {
    /// Starts the thread that reads the rings. That spares the program's threads, which may also make no call for long.
    pub fn start_poller(&'static self) {
        let poll = || {
            let mut interval = LONGEST_INTERVAL;
            loop {
                thread::park_timeout(interval);
                interval = LONGEST_INTERVAL.min(2 * interval);
                if self.rings.has_reports() {
                    shielded(|| self.read_all());
                    interval = SHORTEST_INTERVAL;
                }
            }
        };
        self.poller.get_or_init(|| {
            let started = with_signals_blocked(|| thread::Builder::new().name("cutrace".into()).spawn(poll));
            Some(started.ok()?.thread().clone())
        });
    }

    /// Has the digests of the scan with this number compared with the earlier ones of the same tensors.
    pub fn observe(&self, number: u64, observations: Vec<Observation>) {
        with_brief_lock(&self.observations, |waiting| waiting.insert(number, observations));
    }

    /// Has the digests that come under this number dealt out to `parts`, in their order.
    pub fn expect_parts(&self, number: u64, parts: Parts) {
        with_brief_lock(&self.parts, |expected| expected.insert(number, parts));
    }

    /// When this returns, all that has been reported has been sent, by this thread or another.
    #[inline]
    pub fn collect(&self) {
        if self.is_any_unsent() {
            self.read_all();
        }
    }

    /// The same for a signal handler, which leaves the work to the poller.
    pub fn collect_before_exit(&self) {
        let Some(Some(poller)) = self.poller.get() else { return };
        let start = Instant::now();
        while self.is_any_unsent() && start.elapsed() < LONGEST_LAST_READ {
            poller.unpark();
            pause();
        }
    }

    fn is_any_unsent(&self) -> bool {
        self.rings.has_reports() || self.is_reading.load(SeqCst)
    }

    fn read_all(&self) {
        let mut partial = lock(&self.partial);
        self.is_reading.store(true, SeqCst);
        let has_lost_any = self.rings.drain(|report| {
            let Some(digests) = assemble(&mut partial, &report) else { return };
            let number = report.scan;
            let parts = with_brief_lock(&self.parts, |expected| expected.remove(&number));
            let parts = parts.unwrap_or_else(|| smallvec![Part { number, operands: digests.len() }]);
            let mut rest = digests.into_iter();
            for Part { number, operands } in parts {
                let digests = Vec::from_iter(rest.by_ref().take(operands));
                let observations = with_brief_lock(&self.observations, |waiting| waiting.remove(&number));
                observations.into_iter().flatten().for_each(|observation| observation.conclude(&digests));
                send(Message::Digested(number, digests));
            }
        });
        if has_lost_any {
            // `parts` is kept, since the digests of a shared kernel must never be taken for those of one scan.
            partial.clear();
            with_brief_lock(&self.observations, FxHashMap::clear);
            send(Message::DigestsLost);
        }
        self.is_reading.store(false, SeqCst);
    }
}

/// Returns the digests of the report's scan, if this was the last that it lacked.
fn assemble(partial: &mut FxHashMap<u64, Vec<Option<Digest>>>, report: &Report) -> Option<Vec<Digest>> {
    let (number, count) = (report.scan, report.count as usize);
    if count == 1 {
        return Some(vec![report.digest()]);
    }
    let digests = partial.entry(number).or_insert_with(|| vec![None; count]);
    *digests.get_mut(report.index as usize)? = Some(report.digest());
    if digests.iter().any(Option::is_none) {
        return None;
    }
    partial.remove(&number)?.into_iter().collect()
}
