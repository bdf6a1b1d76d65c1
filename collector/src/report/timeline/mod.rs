//! The timeline: tracks for threads and streams, memory in use, object lifetimes, NVTX ranges and findings.

mod calls;
mod chrome;
mod entry;
mod file;
mod format;
mod memory;
mod messages;
mod operators;
mod pools;
mod protobuf;
mod ranges;
mod run_timeline;
mod streams;

pub use format::Format;

use super::finish::Policy;
use crate::analysis::{Results, replay};
use crate::event::Time;
use crate::model::{Change, Observer, ProcessView};
use crate::report::document::notices::kept_part;
use anyhow::Result;
use bytesize::ByteSize;
use entry::{EntryKind, Track};
use file::TimelineFile;
use run_timeline::{RunTimeline, TrackIds};
use serde_json::json;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

/// The notice of a full timeline names the trace, and has to fit in what the file keeps back for it.
const MAX_PATH_SHOWN: usize = 256;

pub struct Options<'a> {
    pub format: Format,
    pub limit: Option<ByteSize>,
    /// The part of the run to draw, counted from the start of the earliest trace.
    pub window: Range<Time>,
    pub policy: &'a Policy,
}

/// Writes one timeline for `traces`, each with its analysis. Returns a notice if it had to stop short.
pub fn write(traces: &[(&Path, &Results)], options: &Options<'_>, out: &mut dyn Write) -> Result<Option<String>> {
    let limit = options.limit.unwrap_or(options.format.default_limit());
    let mut file = TimelineFile::new(out, options.format, limit.as_u64());
    let mut ids = TrackIds::above(traces.iter().flat_map(|(_, run)| run.catalog.system_ids()));
    let start = traces.iter().map(|(_, run)| run.catalog.session.start_unix_ns).min().unwrap_or(0);
    let mut stopped_at = None;
    for (at, (path, run)) in traces.iter().enumerate() {
        file.share_among(traces.len() - at);
        let timeline = RunTimeline::new(
            &mut file,
            &mut ids,
            run,
            run.catalog.session.start_unix_ns - start,
            options.window.clone(),
        );
        let mut converter = Converter {
            reached: timeline.shifted(0).max(timeline.window.start),
            pools: pools::Pools::new(&timeline),
            timeline,
            calls: Default::default(),
            operators: Default::default(),
            streams: Default::default(),
            memory: Default::default(),
            ranges: Default::default(),
        };
        if let Some((kept, why)) = run.kept.as_ref().zip(kept_part(run)) {
            let (start, file) =
                ((Track::default(), converter.timeline.shifted(kept.from)), &mut converter.timeline.file);
            file.add(EntryKind::GlobalInstant, "", "kept part begins", start, json!({ "why": why }));
            file.commit();
        }
        converter.calls.mark_findings(&mut converter.timeline, options.policy);
        replay(path, Some("writing the timeline"), &mut converter, |converter| {
            converter.timeline.file.is_full || converter.timeline.file.result.is_err()
        })?;
        stopped_at = stopped_at.into_iter().chain(converter.timeline.file.is_full.then_some(converter.reached)).min();
    }
    let notice = stopped_at.map(|time| {
        // Rounded down, so that the rest leaves no gap.
        let seconds = format!("{}.{:06}", time / 1_000_000_000, time % 1_000_000_000 / 1000);
        let trace = if let [(path, _)] = traces { path.to_string_lossy() } else { "TRACE...".into() };
        let trace = shlex::try_quote(&trace).ok().filter(|quoted| quoted.len() < MAX_PATH_SHOWN).unwrap_or("TRACE".into());
        let notice = format!(
            "the timeline stops at its limit of {}, {seconds} s into the run; for the rest: cutrace timeline {trace} --from {seconds} -o rest.pftrace",
            limit.display().si()
        );
        file.add(EntryKind::GlobalInstant, "", "timeline truncated", (Track::default(), time), json!({ "why": notice }));
        file.commit_promised(0);
        notice
    });
    file.finish(notice.is_some())?;
    Ok(notice)
}

/// Turns one trace into entries of the timeline, as it is replayed.
struct Converter<'a, 'b> {
    timeline: RunTimeline<'a, 'b>,
    /// The end of the latest call that is in the timeline.
    reached: Time,
    calls: calls::Calls,
    operators: operators::OperatorTracks,
    streams: streams::Streams,
    memory: memory::Memory,
    pools: pools::Pools,
    ranges: ranges::Ranges,
}

impl Observer for Converter<'_, '_> {
    fn observe(&mut self, time: Time, change: &Change, view: ProcessView<'_>) {
        let (timeline, process) = (&mut self.timeline, view.id);
        let time = timeline.shifted(time);
        self.memory.advance(timeline, time);
        self.pools.advance(timeline, time);
        match change {
            Change::Finished(tree) => {
                let is_drawn = self.calls.draw(timeline, tree);
                self.reached = self.reached.max(if is_drawn { time } else { 0 });
                self.operators.follow(timeline, tree, is_drawn);
                self.streams.follow(timeline, tree, is_drawn, view, &mut self.calls.kernels);
            }
            Change::Timed(timed) => self.streams.take_times(timeline, process, timed),
            Change::Annotated(annotation, _) => self.ranges.follow(timeline, process, annotation),
            Change::Created(id) => {
                let object = view.object(*id);
                self.pools.count(timeline, process, time, object, u64::saturating_add);
                if object.class.needs_release() && object.block.is_none() {
                    self.memory.created(timeline, process, time, object);
                }
            }
            Change::Gone(id) => {
                let object = view.object(*id);
                self.pools.count(timeline, process, time, object, u64::saturating_sub);
                if object.block.is_none() {
                    self.memory.gone(timeline, process, time, object);
                }
            }
            Change::Ended(_) => {
                self.operators.end_process(timeline, process);
                self.streams.end_process(timeline, process);
                self.ranges.end_process(timeline, process, time);
                self.memory.end_process(timeline, process, time);
                self.pools.end_process(timeline, process);
            }
            Change::Digested { step, is_origin: true } => calls::mark_origin(timeline, step, time),
            Change::CaptureRange(_)
            | Change::Digested { .. }
            | Change::Observed(..)
            | Change::Reported(_)
            | Change::Communicator(_) => {}
        }
    }
}
