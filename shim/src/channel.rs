//! The writing end of one thread's ring, and what happens when it is full.

use crate::os::Shared;
use crate::os::session::Session;
use cutrace_wire::ring::Writer;
use cutrace_wire::shared::Lane;
use std::time::Duration;

/// A collector that is alive but frees no room for this long is stuck, on a disk perhaps.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// A thread that has written this much takes its ring's page faults in one go. A short-lived one never pays for them.
const BUSY_AFTER_WORDS: u64 = 4096;

pub struct Channel {
    session: &'static Session,
    /// Missing if the thread could not get a ring. Its records are then counted as lost.
    lane: Option<Shared<Lane>>,
    writer: Writer,
    populate_at: u64,
    /// The last record was dropped, so the next one does not wait either.
    dropping: bool,
    recovered: bool,
}

impl Channel {
    pub fn open(session: &'static Session) -> Self {
        let (lane, writer) = (session.open_lane().ok(), Writer::default());
        Self { session, lane, writer, populate_at: BUSY_AFTER_WORDS, dropping: false, recovered: false }
    }

    #[inline]
    pub fn send(&mut self, record: &[u64]) {
        if self.dropping || !self.lane.as_ref().is_some_and(|lane| self.writer.try_push(lane.ring(), record)) {
            self.send_slowly(record);
        }
        if self.writer.words_written() > self.populate_at {
            self.populate_at = u64::MAX;
            self.lane.iter().for_each(Shared::populate);
        }
    }

    #[cold]
    fn send_slowly(&mut self, record: &[u64]) {
        let patience = if self.dropping { Duration::ZERO } else { LONGEST_WAIT };
        let sent = self.lane.as_ref().is_some_and(|lane| {
            self.session.wait_for_collector(patience, || self.writer.try_push(lane.ring(), record))
        });
        if !sent {
            self.session.count_lost_record();
        }
        self.recovered |= self.dropping && sent;
        self.dropping = !sent;
    }

    /// Whether records get through again after some were lost. True once for each such time.
    #[inline]
    pub fn take_loss(&mut self) -> bool {
        std::mem::take(&mut self.recovered)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // A forked child leaves its parent's ring alone.
        if let Some(lane) = self.lane.as_ref().filter(|_| self.session.is_current()) {
            lane.finished.raise();
        }
    }
}
