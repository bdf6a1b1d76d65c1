//! The streams' tracks: when work ran, if CUPTI timed it, and otherwise only when it was queued.

use super::entry::{EntryKind, NoArgs, Track};
use super::run_timeline::RunTimeline;
use crate::event::{ProcessId, StackId, Time};
use crate::model::{CallTree, ProcessView, StreamId};
use crate::report::arguments::KernelNames;
use crate::report::stacks::GraphKernels;
use cutrace_wire::message::{Activity, Timed};
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::borrow::Cow;
use std::collections::BTreeMap;

/// How many calls of one process may wait for their times, and how many times for their calls.
const MAX_WAITING: usize = 1 << 20;
/// How many slices a row remembers, to tell whether it is free.
const MAX_REMEMBERED: usize = 1 << 14;
/// Each slice tries the rows of its stream in turn. No GPU runs this much at once, so only wrong times can need more.
const MAX_ROWS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Stream {
    /// A stream that a recorded call has used, with its device.
    Known(StreamId, Option<u32>),
    /// By CUPTI's numbers for the device and the stream, for work that no recorded call queued.
    Other(u32, u32),
}

#[derive(Clone, Copy)]
struct Submission {
    stream: Option<Stream>,
    call: &'static str,
    stack: Option<StackId>,
    /// Where the call is, if it is in the timeline.
    position: Option<(Track, Time)>,
}

/// The branches of a graph overlap, and so can a stream's own kernels, so a stream may need several rows.
struct Row {
    track: Track,
    /// The end of each slice, by its start.
    taken: BTreeMap<Time, Time>,
}

#[derive(Serialize)]
struct Arguments<'a> {
    device: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    from: &'a str,
}

#[derive(Default)]
pub struct Streams {
    rows: FxHashMap<(ProcessId, Stream), Vec<Row>>,
    /// The calls that have queued work, by CUPTI's correlation number.
    submissions: FxHashMap<ProcessId, BTreeMap<u32, Submission>>,
    /// The times that have come before their calls returned, by the same number.
    early: FxHashMap<ProcessId, BTreeMap<u32, Vec<Timed>>>,
    graph_kernels: GraphKernels,
}

fn title(timeline: &RunTimeline<'_, '_>, process: ProcessId, stream: Stream) -> String {
    let (name, device) = match stream {
        Stream::Other(device, number) => (format!("other work {number}"), Some(device)),
        Stream::Known(id, device) => match (timeline.run.totals.stream_names.get(&(process, id)), id) {
            (Some(name), _) => (name.clone(), device),
            (_, StreamId::Made(handle, _)) => (format!("stream {handle:#x}"), device),
            (_, StreamId::Default(_, Some(thread))) => {
                (format!("stream of thread {}", timeline.run.catalog.pid_and_tid(thread).1), device)
            }
            (_, StreamId::Default(_, None)) => ("default stream".into(), device),
        },
    };
    device.map_or(name.clone(), |device| format!("GPU {device}: {name}"))
}

/// Such as `aten::add: vectorized_elementwise_kernel<...>`. The operator comes first, since viewers cut long names short.
fn with_operator<'a>(timeline: &mut RunTimeline<'_, '_>, stack: Option<StackId>, name: &'a str) -> Cow<'a, str> {
    timeline.operator(stack).map_or(name.into(), |operator| format!("{operator}: {name}").into())
}

impl Streams {
    /// The stream's first row that is free from `begin` to `end`, or its last if it can have no more.
    fn track(
        &mut self,
        timeline: &mut RunTimeline<'_, '_>,
        process: ProcessId,
        stream: Stream,
        begin: Time,
        end: Time,
    ) -> Track {
        let rows = self.rows.entry((process, stream)).or_default();
        let is_free = |row: &Row| row.taken.range(..=end).next_back().is_none_or(|(_, until)| *until < begin);
        let at = rows.iter().position(is_free).or((rows.len() == MAX_ROWS).then_some(MAX_ROWS - 1));
        let at = at.unwrap_or_else(|| {
            let suffix = if rows.is_empty() { String::new() } else { format!(", row {}", rows.len() + 1) };
            rows.push(Row {
                track: timeline.new_track(process, &(title(timeline, process, stream) + &suffix)),
                taken: BTreeMap::new(),
            });
            rows.len() - 1
        });
        let Row { track, taken } = &mut rows[at];
        if taken.len() == MAX_REMEMBERED {
            taken.pop_first();
        }
        taken.insert(begin, end);
        *track
    }

    pub fn follow(
        &mut self,
        timeline: &mut RunTimeline<'_, '_>,
        tree: &CallTree,
        is_drawn: bool,
        view: ProcessView<'_>,
        kernels: &mut KernelNames,
    ) {
        for call in tree.calls.iter() {
            if let Some((kernel, _)) = call.parameters() {
                self.graph_kernels.add(&timeline.run.catalog, view.id, tree.site.stack, kernel);
            }
            let stream = call.streams.queued_on.map(|(id, context)| Stream::Known(id, view.process.device_of(context)));
            let time = timeline.shifted(call.begin);
            if let Some(stream) = stream
                && is_drawn
                && call.correlations().next().is_none()
            {
                let name = call.parameters().map_or(tree.site.api.name, |(id, _)| kernels.short(view.catalog, id));
                let track = self.track(timeline, view.id, stream, time, time);
                let name = with_operator(timeline, tree.site.stack, name);
                timeline.file.add(EntryKind::Instant, "submission", &name, (track, time), NoArgs {});
                timeline.file.commit();
            }
            for number in call.correlations() {
                let position = is_drawn.then(|| (timeline.thread(tree.site.thread), time));
                let submission = Submission { stream, call: tree.site.api.name, stack: tree.site.stack, position };
                let waiting = self.submissions.entry(view.id).or_default();
                if waiting.len() == MAX_WAITING {
                    waiting.pop_first();
                }
                waiting.insert(number, submission);
                for timed in self.early.get_mut(&view.id).and_then(|early| early.remove(&number)).unwrap_or_default() {
                    self.draw(timeline, view.id, &timed, Some(submission));
                }
            }
        }
    }

    pub fn take_times(&mut self, timeline: &mut RunTimeline<'_, '_>, process: ProcessId, timed: &Timed) {
        if let Some(submission) = self.submissions.get(&process).and_then(|waiting| waiting.get(&timed.correlation)) {
            return self.draw(timeline, process, timed, Some(*submission));
        }
        // Its call may not have returned yet.
        let early = self.early.entry(process).or_default();
        early.entry(timed.correlation).or_default().push(timed.clone());
        if early.len() > MAX_WAITING {
            for timed in early.pop_first().into_iter().flat_map(|(_, all)| all) {
                self.draw(timeline, process, &timed, None);
            }
        }
    }

    pub fn end_process(&mut self, timeline: &mut RunTimeline<'_, '_>, process: ProcessId) {
        self.submissions.remove(&process);
        let unclaimed = self.early.remove(&process).unwrap_or_default().into_values().flatten();
        for timed in unclaimed {
            self.draw(timeline, process, &timed, None);
        }
    }

    fn draw(
        &mut self,
        timeline: &mut RunTimeline<'_, '_>,
        process: ProcessId,
        timed: &Timed,
        submission: Option<Submission>,
    ) {
        let position = submission.and_then(|submission| submission.position);
        // The GPU's clock can be off by microseconds, and nothing runs before it is queued.
        let begin = timeline.shifted(timed.time.start).max(position.map_or(0, |(_, time)| time.saturating_add(1)));
        let end = begin.saturating_add(timed.time.end.saturating_sub(timed.time.start));
        // Work that was queued inside the capture range may run after it.
        let is_asked_for = begin <= timeline.asked.end && end >= timeline.asked.start;
        if !(position.is_some() && is_asked_for || timeline.shows_in(process, begin, end)) {
            return;
        }
        let call = submission.map(|submission| submission.call).filter(|call| call.contains("Mem"));
        let (category, name, bytes) = match timed.activity {
            Activity::Kernel(number) => ("kernel", timeline.run.catalog.timed_kernel(number), None),
            Activity::Copy(bytes) => ("copy", call.unwrap_or("copy"), Some(bytes)),
            Activity::Memset(bytes) => ("memset", call.unwrap_or("memset"), Some(bytes)),
        };
        let stream =
            submission.and_then(|submission| submission.stream).unwrap_or(Stream::Other(timed.device, timed.stream));
        let track = self.track(timeline, process, stream, begin, end);
        let stack = submission.and_then(|submission| submission.stack);
        let stack = self.graph_kernels.stack_of(&timeline.run.catalog, process, stack, name);
        let (from, name) = (timeline.place(stack), with_operator(timeline, stack, name));
        timeline.file.add(
            EntryKind::Slice(end),
            category,
            &name,
            (track, begin),
            Arguments { device: timed.device, bytes, from: &from },
        );
        if let Some(position) = position {
            timeline.file.arrow("queued", [position, (track, begin)]);
        }
        timeline.file.commit();
    }
}

#[cfg(test)]
mod tests {
    use crate::event::{Event, ThreadId, Time};
    use crate::report::Policy;
    use crate::report::timed_script::{MS, TimedScript};
    use crate::report::timeline::{Format, Options, write};
    use cutrace_wire::message::{Activity, Message, Timed};

    #[test]
    fn work_that_all_overlaps_is_drawn_on_a_bounded_number_of_rows() {
        let (mut script, mut out) = (TimedScript::new(&["gpu"]), Vec::new());
        let timed = Timed { activity: Activity::Memset(1), correlation: 1, device: 0, stream: 7, time: MS..2 * MS };
        (0..1000).for_each(|_| script.push(Event::Message(ThreadId(0), Message::Timed(timed.clone()))));
        let (file, results) = script.save();
        let options = Options { format: Format::Json, limit: None, window: 0..Time::MAX, policy: &Policy::default() };
        write(&[(file.path(), &results)], &options, &mut out).unwrap();
        let count = |text| str::from_utf8(&out).unwrap().matches(text).count();
        assert_eq!((count(r#""cat":"memset""#), count("other work 7")), (1000, super::MAX_ROWS));
    }
}
