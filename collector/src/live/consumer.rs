//! The thread that takes a live run's events, checks them and writes them to the trace file.

use super::catch_up::Progress;
use super::questions::Answerer;
use super::store::Store;
use super::supervisor::{Mismatches, Supervisor};
use crate::analysis::{Analysis, Results};
use crate::event::batch::{Batch, EventCache};
use crate::rules;
use crate::trace::{RecordCache, TraceFile};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// A collector that is killed loses the events of at most this long.
const FLUSH_EVERY: Duration = Duration::from_secs(1);

/// Runs until no more batches can come. The second result is the trace file, if it was written.
pub fn check_and_store(
    batches: &Receiver<Batch>,
    options: rules::Options,
    file: TraceFile,
    progress: &Progress,
    supervisor: &Supervisor<'_>,
    mut answerer: Answerer<'_>,
) -> (Results, io::Result<File>) {
    let (mut analysis, mut store) = (Analysis::new(options), Store::new(file));
    let (mut watchdog, mut mismatches) = (supervisor.watchdog(), Mismatches::default());
    let mut findings_seen = 0;
    let mut cache = EventCache::<RecordCache>::default();
    let mut flush_at = Instant::now() + FLUSH_EVERY;
    loop {
        let mut batch = match batches.recv_deadline(flush_at) {
            Err(RecvTimeoutError::Disconnected) => break,
            received => received.unwrap_or_default(),
        };
        progress.records_checked.fetch_add(batch.items.len() as u64, Relaxed);
        cache.unpack(&mut batch, |time, event, record| {
            analysis.apply(time, event);
            store.push(time, event, record, &mut analysis);
        });
        if let Some((time, probes)) = batch.probes {
            let stalls = watchdog.as_mut().map_or(Vec::new(), |it| it.check(time, &probes, analysis.model()));
            for stall in &stalls {
                analysis.apply(time, stall);
                store.push(time, stall, None, &mut analysis);
            }
            if !stalls.is_empty() {
                store.flush(&mut analysis);
                supervisor.announce_hangs(time, &mut analysis);
            }
            supervisor.answer_status_requests(time, &probes, &mut analysis);
        }
        if let Some(barrier) = batch.barrier {
            answerer.pass(barrier, &mut analysis);
        }
        if Instant::now() >= flush_at {
            store.flush(&mut analysis);
            supervisor.announce_mismatches(&mut mismatches, &mut analysis);
            supervisor.announce_bad_values(&mut findings_seen, &mut analysis);
            flush_at = Instant::now() + FLUSH_EVERY;
        }
    }
    analysis.end();
    let stored = store.finish(&mut analysis);
    (analysis.finish(), stored)
}
