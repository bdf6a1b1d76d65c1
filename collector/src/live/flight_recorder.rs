//! `--keep`: begins each segment of the trace with a rundown, so that the segments before it can be dropped.

use crate::analysis::{Analysis, save_summary};
use crate::event::rundown::{SavedFinding, SavedSummary};
use crate::event::{Event, Time};
use crate::report::{saved_notices, say};
use crate::trace::{Limits, TraceFile, Writer};
use rustc_hash::FxHashMap;
use std::io;

/// The trace holds two segments, and the file that will replace it holds the second of them again.
const SEGMENTS_ON_DISK: usize = 3;

pub struct FlightRecorder {
    /// A segment ends with the chunk that brings it to this size.
    segment_bytes: usize,
    /// What the trace has been told in the current segment. `None` in the first, which needs nothing.
    saved: Option<(SavedSummary, FxHashMap<u64, SavedFinding>)>,
    has_told_of_failure: bool,
}

impl FlightRecorder {
    /// A recorder that keeps the trace within `size` bytes, and the limits that its writer must have.
    pub fn new(size: u64) -> (Self, Limits) {
        let share = usize::try_from(size).unwrap_or(usize::MAX) / SEGMENTS_ON_DISK;
        let chunk_bytes = Limits::default().chunk_bytes.min(share / 8);
        let recorder = Self { segment_bytes: share - chunk_bytes, saved: None, has_told_of_failure: false };
        (recorder, Limits { segment_bytes: usize::MAX, chunk_bytes })
    }

    /// `analysis` must have had just the events that `writer` has had.
    #[inline]
    pub fn rotate_if_due(
        &mut self,
        now: Time,
        writer: &mut Writer<TraceFile>,
        analysis: &mut Analysis,
    ) -> io::Result<()> {
        if writer.segment_bytes() < self.segment_bytes { Ok(()) } else { self.rotate(now, writer, analysis) }
    }

    #[cold]
    fn rotate(&mut self, now: Time, writer: &mut Writer<TraceFile>, analysis: &mut Analysis) -> io::Result<()> {
        if let Some(error) = writer.end_segment()?.failure()
            && !std::mem::replace(&mut self.has_told_of_failure, true)
        {
            say(&format!("cannot write the trace: {error}; --keep starts it again as soon as it can"));
        }
        writer.file().rotate();
        writer.push(now, &Event::RundownBegins)?;
        self.saved = Some(Default::default());
        // The objects may take what the findings leave of half a segment. The rest is for calls.
        self.write_results(now, writer, analysis, self.segment_bytes / 3)?;
        for (process, state) in analysis.rundown() {
            if writer.segment_bytes() >= self.segment_bytes / 2 {
                writer.push(now, &Event::RundownCut)?;
                break;
            }
            writer.push(now, &Event::State(process, Box::new(state)))?;
        }
        writer.flush()?;
        writer.file().resume();
        Ok(())
    }

    /// Brings the trace's findings and totals up to date. After a failed write, that takes a new segment.
    pub fn save_results(
        &mut self,
        now: Time,
        writer: &mut Writer<TraceFile>,
        analysis: &mut Analysis,
    ) -> io::Result<()> {
        self.write_results(now, writer, analysis, self.segment_bytes)?;
        writer.flush()?;
        if writer.file().failure().is_some() {
            self.rotate(now, writer, analysis)
        } else {
            self.rotate_if_due(now, writer, analysis)
        }
    }

    /// Writes what has changed, until the segment has `most_bytes`. Errors come first.
    fn write_results(
        &mut self,
        now: Time,
        writer: &mut Writer<TraceFile>,
        analysis: &mut Analysis,
        most_bytes: usize,
    ) -> io::Result<()> {
        let Some((saved_summary, saved_findings)) = &mut self.saved else { return Ok(()) };
        let mismatched = analysis.mismatched();
        analysis.results_so_far(|run| {
            let summary = save_summary(run, saved_notices(run), mismatched);
            if summary != *saved_summary {
                writer.push(now, &Event::Summary(Box::new(summary.clone())))?;
                *saved_summary = summary;
            }
            let mut findings = run.findings.in_order();
            findings.sort_by_key(|finding| finding.severity);
            for finding in findings.into_iter().map(|finding| finding.save(&run.ranges)) {
                let is_saved = saved_findings.get(&finding.id) == Some(&finding);
                if !is_saved && writer.segment_bytes() < most_bytes {
                    writer.push(now, &Event::Finding(Box::new(finding.clone())))?;
                }
                // A finding counts as saved even if the rundown had no room for it, or it would fill the rest of the
                // segment at the next flush.
                saved_findings.insert(finding.id, finding);
            }
            Ok(())
        })
    }
}
