//! `cutrace status`: what one live run is doing.

use super::finish::{Finding, Place, Policy};
use crate::analysis::{BusyStream, ProcessState, Results};
use crate::event::{Ending, Membership, Rendezvous, Time};
use crate::model::{NcclCall, StreamId};
use crate::report::document::report::{Process, Report};
use crate::text::{self, counted, printable, seconds};
use serde::Serialize;

/// How many of the places that hold most memory are shown for each device.
const HOLDERS_SHOWN: usize = 3;
/// Only the first processes to end are shown, since they are the likeliest causes of a hang.
const ENDED_SHOWN: usize = 8;
const ID_DIGITS_SHOWN: usize = 6;

/// The collector sends this to `cutrace status`, which prints `text` and writes the rest as JSON.
#[derive(Serialize)]
pub struct RunStatus {
    collector_pid: u32,
    program_pid: u32,
    time_ns: Time,
    calls: u64,
    processes: Vec<ProcessStatus>,
    ended: Vec<Process>,
    findings: Vec<Finding>,
    text: String,
}

#[derive(Serialize)]
struct ProcessStatus {
    pid: u32,
    rank: Option<u32>,
    executable: String,
    threads: Vec<Waiting>,
    streams: Vec<Stream>,
    communicators: Vec<Communicator>,
    memory: Vec<Holder>,
}

#[derive(Serialize)]
struct Waiting {
    elapsed_ns: Time,
    #[serde(flatten)]
    place: Place,
}

#[derive(Serialize)]
struct Stream {
    stream: String,
    launches: u64,
    is_certain: bool,
    kernel: Option<String>,
    nccl_operation: Option<String>,
    #[serde(flatten)]
    oldest: Waiting,
}

#[derive(Serialize)]
struct Communicator {
    id: String,
    rank: u32,
    size: u32,
    latest: Option<Collective>,
}

#[derive(Serialize)]
struct Collective {
    number: u64,
    operation: String,
    #[serde(flatten)]
    called: Waiting,
}

#[derive(Serialize)]
struct Holder {
    device: u32,
    bytes: u64,
    #[serde(flatten)]
    place: Place,
}

fn location(place: &Place) -> String {
    place.labelled(&place.stack.location())
}

impl Stream {
    fn new(stream: &BusyStream, oldest: Waiting, run: &Results) -> Self {
        let name = match stream.id {
            Some(StreamId::Made(handle, _)) => format!("stream {handle:#x}"),
            Some(StreamId::Default(..)) => "the default stream".into(),
            None => "a destroyed or unknown stream".into(),
        };
        let kernel = Some(run.catalog.kernel_name(stream.kernel)).filter(|name| !name.is_empty());
        let nccl_operation = stream.nccl_call.map(|call| call.to_string());
        Self { stream: name, launches: stream.launches, is_certain: stream.is_certain, kernel, nccl_operation, oldest }
    }

    fn work(&self) -> String {
        let what = self.kernel.as_ref().map_or(self.oldest.place.call.into(), |name| format!("kernel `{name}`"));
        let what = self.nccl_operation.as_ref().map_or(what, |operation| format!("NCCL's {operation},"));
        format!("{what} from {}", location(&self.oldest.place))
    }
}

impl Communicator {
    fn line(&self) -> String {
        let latest =
            self.latest.as_ref().map_or("has had no collective".into(), |Collective { number, operation, called }| {
                let (number, call) = (text::number(*number), called.place.call);
                format!("is at collective {number}, {operation}, by {call} from {}", location(&called.place))
            });
        format!("communicator {} of {} {latest}", &self.id[..ID_DIGITS_SHOWN], counted(self.size.into(), "rank"))
    }
}

impl ProcessStatus {
    fn new(state: &ProcessState, now: Time, run: &Results) -> Option<Self> {
        let process = run.catalog.process(state.id)?;
        let since = |site| Waiting { place: Place::new(run, site), elapsed_ns: now.saturating_sub(site.time) };
        let memory = state.holders.iter().flat_map(|&(device, ref holders)| {
            let shown = holders.iter().take(HOLDERS_SHOWN);
            shown.map(move |holder| Holder { device, bytes: holder.bytes, place: Place::new(run, holder.site) })
        });
        let collective = |call: NcclCall| match call.meeting.rendezvous {
            Rendezvous::Collective(number) => {
                Some(Collective { number, operation: call.operation.to_string(), called: since(call.site) })
            }
            _ => None,
        };
        let communicators = state.communicators.iter().map(|&(Membership { communicator, rank, size }, latest)| {
            Communicator { id: format!("{communicator:016x}"), rank, size, latest: latest.and_then(collective) }
        });
        let oldest = |stream: &BusyStream| since(stream.nccl_call.map_or(stream.oldest, |call| call.site));
        Some(Self {
            pid: process.pid,
            rank: run.catalog.rank(state.id),
            executable: process.executable.clone(),
            threads: state.calls.iter().copied().map(since).collect(),
            streams: state.streams.iter().map(|stream| Stream::new(stream, oldest(stream), run)).collect(),
            communicators: communicators.collect(),
            memory: memory.collect(),
        })
    }

    /// Processes are shown together if this is equal: they are in the same calls, and their streams and communicators
    /// are at the same work.
    fn likeness(&self) -> (&str, Vec<String>) {
        let calls = self.threads.iter().map(|thread| format!("{} {}", thread.place.call, location(&thread.place)));
        let collectives = self.communicators.iter().filter_map(|communicator| communicator.latest.as_ref());
        let collectives =
            collectives.map(|it| format!("{} {} {}", it.number, it.operation, location(&it.called.place)));
        let mut lines: Vec<_> = calls.chain(self.streams.iter().map(Stream::work)).chain(collectives).collect();
        lines.sort();
        (&self.executable, lines)
    }

    fn lines(&self) -> Vec<String> {
        let threads = self.threads.iter().map(|Waiting { elapsed_ns, place }| {
            format!(
                "thread {} has been in {} for {}, from {}",
                place.tid,
                place.call,
                seconds(*elapsed_ns),
                location(place)
            )
        });
        let streams = self.streams.iter().map(|stream| {
            let state = if stream.is_certain { "unfinished" } else { "not waited for" };
            let (launches, age) = (counted(stream.launches, "launch"), seconds(stream.oldest.elapsed_ns));
            format!("{} has {launches} {state}; the oldest is {}, {age} ago", stream.stream, stream.work())
        });
        let memory = self.memory.iter().map(|Holder { device, bytes, place }| {
            format!("{} of device {device} is held from {}", text::size(*bytes), location(place))
        });
        let idle = self.threads.is_empty().then(|| "no thread is in a CUDA call".into());
        idle.into_iter()
            .chain(threads)
            .chain(streams)
            .chain(self.communicators.iter().map(Communicator::line))
            .chain(memory)
            .collect()
    }
}

/// Such as `ranks 0-3`, or `process 7`.
fn title(alike: &[&ProcessStatus]) -> String {
    let ranks: Option<Vec<u32>> = alike.iter().map(|process| process.rank).collect();
    let nouns = if ranks.is_some() { ["rank", "ranks"] } else { ["process", "processes"] };
    let shown = (ranks.is_some() || alike.len() > 1).then(|| format!(", as seen in process {}", alike[0].pid));
    let mut numbers = ranks.unwrap_or_else(|| alike.iter().map(|process| process.pid).collect());
    numbers.sort_unstable();
    numbers.dedup();
    let noun = nouns[usize::from(numbers.len() > 1)];
    format!(
        "{noun} {} ({}){}",
        text::ranges(&numbers),
        text::file_name(&alike[0].executable),
        shown.unwrap_or_default()
    )
}

fn render(processes: &[ProcessStatus]) -> Vec<String> {
    let mut groups: Vec<(_, Vec<&ProcessStatus>)> = Vec::new();
    for process in processes {
        let likeness = process.likeness();
        match groups.iter_mut().find(|(known, _)| *known == likeness) {
            Some((_, alike)) => alike.push(process),
            None => groups.push((likeness, vec![process])),
        }
    }
    let indented = |alike: &[&ProcessStatus]| alike[0].lines().into_iter().map(|line| format!("  {line}"));
    groups.iter().flat_map(|(_, alike)| [title(alike)].into_iter().chain(indented(alike))).collect()
}

/// The ranks that have ended, and the other processes that have failed, each with a line that says how.
fn ended(run: &Results) -> (Vec<Process>, Vec<String>) {
    let mut ended = Vec::from_iter(run.totals.endings.iter().filter_map(|&(id, ending)| {
        let process = Process::new(run, id, ending)?;
        let how = match ending {
            Ending::Killed(signal) => format!("died of {signal}"),
            Ending::Vanished => "died without exiting".into(),
            Ending::Exited(code) if code != 0 || process.rank.is_some() => format!("exited with code {code}"),
            _ => return None,
        };
        let line = format!("{} {how}", process.title());
        Some((process, line))
    }));
    // A rank's workers have its rank too, and many of them may have come and gone.
    ended.sort_by_key(|(process, _)| process.exit_code == Some(0));
    let (processes, mut lines): (Vec<_>, Vec<_>) = ended.into_iter().unzip();
    if lines.len() > ENDED_SHOWN {
        lines.truncate(ENDED_SHOWN);
        lines.push(format!("and {} ended", counted((processes.len() - ENDED_SHOWN) as u64, "more process")));
    }
    (processes, lines)
}

impl RunStatus {
    pub fn new(program_pid: u32, now: Time, states: &[ProcessState], run: &Results, policy: &Policy) -> Self {
        let processes: Vec<_> = states.iter().filter_map(|state| ProcessStatus::new(state, now, run)).collect();
        let (report, collector_pid) = (Report::new(std::slice::from_ref(run), policy), std::process::id());
        let heading = format!("cutrace {collector_pid}, after {}: {}", seconds(now), report.counts());
        let (ended, endings) = ended(run);
        let lines = [heading].into_iter().chain(endings).chain(render(&processes));
        let text =
            lines.map(|line| format!("{}\n", printable(&line))).collect::<String>() + "\n" + &report.render_findings();
        Self {
            collector_pid,
            program_pid,
            time_ns: now,
            calls: report.summary.calls,
            processes,
            ended,
            findings: report.findings,
            text,
        }
    }
}
