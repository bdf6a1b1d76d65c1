//! The writing end of one thread's ring, and what happens when it is full.

use super::session::{LONGEST_WAIT, Session};
use crate::os::Shared;
use cutrace_wire::ring::Writer;
use cutrace_wire::shared::ThreadRing;
use std::iter::empty;
use std::time::Duration;

/// A thread that has written this much takes its ring's page faults in one go. A short-lived one never pays for them.
const BUSY_AFTER_WORDS: u64 = 4096;

pub struct Channel {
    session: &'static Session,
    /// `None` if the thread could not get a ring. Its records are then counted as lost.
    thread_ring: Option<Shared<ThreadRing>>,
    writer: Writer,
    /// How many words may be written before the slow path has to run.
    slow_from: u64,
    /// The last record was dropped, so the next one does not wait either.
    dropping: bool,
    /// A record has got through after a loss, and [`Self::take_loss`] has not said so yet.
    recovered: bool,
}

impl Channel {
    pub fn open(session: &'static Session) -> Self {
        let (thread_ring, writer) = (session.open_ring().ok(), Writer::default());
        Self { session, thread_ring, writer, slow_from: BUSY_AFTER_WORDS, dropping: false, recovered: false }
    }

    /// Writes the record made of `head` and `rest` straight into the ring. Returns false, and writes nothing, if the ring is
    /// full or the slow path of [`Self::send`] is due.
    #[inline(always)]
    pub fn try_send(&mut self, head: &[u64], rest: impl ExactSizeIterator<Item = u64>) -> bool {
        self.writer.words_written() < self.slow_from
            && self.thread_ring.as_ref().is_some_and(|thread_ring| self.writer.try_push(thread_ring.ring(), head, rest))
    }

    #[unsafe(link_section = ".text$hot")]
    pub fn send(&mut self, record: &[u64]) {
        if !self.try_send(record, empty()) {
            self.send_slowly(record);
        }
    }

    #[cold]
    fn send_slowly(&mut self, record: &[u64]) {
        if self.slow_from == BUSY_AFTER_WORDS {
            self.thread_ring.iter().for_each(Shared::populate);
        }
        let patience = if self.dropping { Duration::ZERO } else { LONGEST_WAIT };
        let sent = self.thread_ring.as_ref().is_some_and(|thread_ring| {
            self.session.wait_for_collector(patience, || self.writer.try_push(thread_ring.ring(), record, empty()))
        });
        if !sent {
            self.session.count_lost_record();
        }
        self.recovered |= self.dropping && sent;
        self.dropping = !sent;
        self.slow_from = if sent { u64::MAX } else { 0 };
    }

    /// Whether records get through again after some were lost. True once for each such time.
    #[inline]
    pub fn take_loss(&mut self) -> bool {
        self.recovered && std::mem::take(&mut self.recovered)
    }

    /// Tells the collector that no more records will come.
    pub fn finish(&self) {
        // A forked child leaves its parent's ring alone.
        if let Some(thread_ring) = self.thread_ring.as_ref().filter(|_| self.session.is_current()) {
            thread_ring.finished.raise();
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.finish();
    }
}
