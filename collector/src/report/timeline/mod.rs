//! The timeline: lanes for threads and streams, memory in use, object lifetimes, NVTX ranges and findings.

mod calls;
mod canvas;
mod chrome;
mod memory;
mod messages;
mod protobuf;
mod ranges;
mod sheet;
mod streams;

use super::Policy;
use crate::analysis::{Results, replay};
use crate::event::Time;
use crate::model::{Change, Observer, Scene};
use anyhow::Result;
use bytesize::ByteSize;
use canvas::{Canvas, Lane, Shape};
use serde_json::json;
use sheet::{Numbers, Sheet};
use std::io::Write;
use std::ops::Range;
use std::path::Path;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Chrome's Trace Event JSON
    Json,
    /// Perfetto's protobuf
    Perfetto,
}

pub struct Options<'a> {
    pub format: Format,
    pub limit: Option<ByteSize>,
    /// Counted from the start of the earliest trace.
    pub window: Range<Time>,
    pub policy: &'a Policy,
}

impl Format {
    pub fn suffix(self) -> &'static str {
        match self {
            Self::Json => ".trace.json",
            Self::Perfetto => ".pftrace",
        }
    }

    pub fn of(path: &Path) -> Self {
        if path.extension().is_some_and(|extension| extension == "pftrace") { Self::Perfetto } else { Self::Json }
    }

    /// Well below what a browser can open.
    fn default_limit(self) -> ByteSize {
        ByteSize::mb(if self == Self::Json { 200 } else { 400 })
    }
}

/// Writes one timeline for `traces`, each with its analysis. Returns a notice if it had to stop short.
pub fn write(traces: &[(&Path, &Results)], options: &Options<'_>, out: &mut dyn Write) -> Result<Option<String>> {
    let limit = options.limit.unwrap_or(options.format.default_limit());
    let mut canvas = Canvas::new(out, options.format, limit.as_u64());
    let mut numbers = Numbers::above(traces.iter().flat_map(|(_, run)| run.catalog.system_ids()));
    let start = traces.iter().map(|(_, run)| run.catalog.session.start_unix_ns).min().unwrap_or(0);
    let mut stopped_at = None;
    for (at, (path, run)) in traces.iter().enumerate() {
        canvas.share_among(traces.len() - at);
        let sheet = Sheet::new(
            &mut canvas,
            &mut numbers,
            run,
            run.catalog.session.start_unix_ns - start,
            options.window.clone(),
        );
        let mut painter = Painter {
            reached: sheet.shifted(0).max(sheet.window.start),
            sheet,
            calls: Default::default(),
            streams: Default::default(),
            memory: Default::default(),
            ranges: Default::default(),
        };
        painter.calls.mark_findings(&mut painter.sheet, options.policy);
        replay(path, Some("writing the timeline"), &mut painter, |painter| {
            painter.sheet.canvas.is_full || painter.sheet.canvas.result.is_err()
        })?;
        stopped_at = stopped_at.into_iter().chain(painter.sheet.canvas.is_full.then_some(painter.reached)).min();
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
        canvas.add(Shape::Banner, "", "timeline truncated", (Lane::default(), time), json!({ "why": notice }));
        canvas.commit_promised(0);
        notice
    });
    canvas.finish(notice.is_some())?;
    Ok(notice)
}

/// The notice has to fit in what the canvas keeps back.
const MAX_PATH_SHOWN: usize = 256;

struct Painter<'a, 'b> {
    sheet: Sheet<'a, 'b>,
    /// The end of the latest call that is in the timeline.
    reached: Time,
    calls: calls::Calls,
    streams: streams::Streams,
    memory: memory::Memory,
    ranges: ranges::Ranges,
}

impl Observer for Painter<'_, '_> {
    fn observe(&mut self, time: Time, change: &Change, scene: Scene<'_>) {
        let (sheet, process) = (&mut self.sheet, scene.id);
        let time = sheet.shifted(time);
        self.memory.advance(sheet, time);
        match change {
            Change::Finished(nest) => {
                let is_drawn = self.calls.draw(sheet, nest);
                self.reached = self.reached.max(if is_drawn { time } else { 0 });
                self.streams.follow(sheet, nest, is_drawn, scene, &mut self.calls.kernels);
            }
            Change::Timed(timed) => self.streams.take_times(sheet, process, timed),
            Change::Annotated(annotation, _) => self.ranges.follow(sheet, process, annotation),
            Change::Born(object) if object.class.needs_release() => self.memory.born(sheet, process, time, object),
            Change::Gone(object) => self.memory.gone(sheet, process, time, object),
            Change::Ended(_) => {
                self.streams.end_process(sheet, process);
                self.ranges.end_process(sheet, process, time);
                self.memory.end_process(sheet, process, time);
            }
            Change::Born(_) | Change::Recalled(_) | Change::Noticed(_) => {}
        }
    }
}
