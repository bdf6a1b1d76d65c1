//! The advice's content. Serialized, it is a part of what `stats --json` writes.

use super::lines::{CostlyLine, LEAST_SHARE, costly_lines, judged_time};
use super::rules::Waste;
use super::steady::{Steady, Usage};
use crate::analysis::Results;
use crate::event::Time;
use crate::model::ProcessView;
use crate::report::finish::Place;
use crate::report::stacks::{Frame, Operation, Sources, Stack};
use crate::report::timing::{process_name, slowing_check};
use crate::text::{counted, duration};
use cutrace_wire::checks::CheckId;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

const SHORTEST_RUN: Time = 100_000_000;
const FEWEST_ROUNDS: u64 = 10;

const WITHOUT_GPU_TIMES: &str =
    "Without GPU times, the GPU is known to be idle only after a wait, so losses may be missing or too low.";
const HOW_TO_GET_TIMES: &str = "Record with --gpu to get those, launch-bound lines, and how busy each GPU was.";
const WHY_NO_TIMES: &str = "--gpu timed too little of this run; `cutrace report` says why.";

#[derive(Default, Serialize)]
pub struct Advice {
    /// The largest loss is first.
    #[serde(rename = "advice")]
    pub(super) rows: Vec<Row>,
    #[serde(rename = "advice_notes")]
    pub(super) notes: Vec<String>,
    pub(super) devices: Vec<DeviceUse>,
}

#[derive(Serialize)]
pub(super) struct Row {
    #[serde(skip)]
    pub waste: Waste,
    rule: &'static str,
    pub count: u64,
    #[serde(rename = "seconds_lost", serialize_with = "as_seconds")]
    pub lost: Time,
    #[serde(rename = "steady_seconds", serialize_with = "as_seconds")]
    pub steady: Time,
    /// How many lines share the loss.
    pub lines: usize,
    #[serde(flatten)]
    pub place: Place,
    pub after: Option<Place>,
    /// The processes that lose time here. The one that has lost most is first, and the figures are its own.
    pub processes: Vec<String>,
    pub help: &'static str,
}

#[derive(Serialize)]
pub(super) struct DeviceUse {
    pub process: String,
    pub device: u32,
    pub busy_ns: Time,
    pub steady_ns: Time,
}

pub struct JudgedProcess {
    name: String,
    rows: Result<Vec<Row>, Refusal>,
    devices: Vec<DeviceUse>,
    steady: Time,
    /// What to do about it, if most of the steady part has no GPU times.
    lacks_gpu_times: Option<&'static str>,
}

/// Why a process gets no advice.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Refusal {
    Slowed(&'static str),
    LostRecords,
    Uneven,
    Short,
}

fn as_seconds<S: serde::Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(*time as f64 / 1e9)
}

impl Refusal {
    fn of(steady: &Steady, run: &Results, view: ProcessView<'_>) -> Option<Self> {
        match slowing_check(&run.catalog) {
            Some(check) => Some(Self::Slowed(check.name())),
            None if view.process.history_lost => Some(Self::LostRecords),
            None if steady.rounds >= 2 * FEWEST_ROUNDS && steady.steady_rounds < steady.rounds / 2 => {
                Some(Self::Uneven)
            }
            None => (steady.steady_rounds < FEWEST_ROUNDS || judged_time(steady) < SHORTEST_RUN).then_some(Self::Short),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Slowed(check) => format!("--{check} changes where the time goes. Record without it."),
            Self::LostRecords => "records were lost, so the gaps between calls are not known.".into(),
            Self::Uneven => "the run is too uneven to judge, since most of its launches repeat no earlier one. Let it \
                loop for longer."
                .into(),
            Self::Short => format!(
                "the run is too short to judge. Let it repeat its launches for {} or more, and at least {FEWEST_ROUNDS} times.",
                duration(SHORTEST_RUN)
            ),
        }
    }
}

impl Row {
    fn new(run: &Results, line: CostlyLine, steady: Time, process: &str) -> Self {
        let (rule, site) = (line.blame.waste.rule(), line.blame.caller.site);
        let mut place = Place { stack: line.stack, ..Place::new(run, site) };
        let mut sources = Sources::default();
        let mut operation =
            |stack| Operation::with_source_nodes(&Stack::of(&run.catalog, stack), &mut sources).describe();
        if line.members.iter().any(|member| operation(member.caller.site.stack) != place.operation.describe()) {
            place.operation = Operation::default();
        }
        Self {
            waste: line.blame.waste,
            rule: rule.id,
            count: line.calls,
            lost: line.lost,
            steady,
            lines: line.lines,
            place,
            after: line.blame.after.map(|after| after.place(run)),
            processes: vec![process.into()],
            help: run.catalog.framework(site.stack).and_then(|facts| facts.help(rule.fix)).unwrap_or(rule.help),
        }
    }
}

impl JudgedProcess {
    /// `None` for a process that has launched nothing in the window.
    pub(super) fn new(run: &Results, view: ProcessView<'_>, steady: Steady) -> Option<Self> {
        let (name, time) = (process_name(&run.catalog, view.id), judged_time(&steady));
        let rows = Refusal::of(&steady, run, view).map_or(Ok(()), Err).map(|()| {
            costly_lines(&steady, &run.catalog).into_iter().map(|line| Row::new(run, line, time, &name)).collect()
        });
        let Usage { time: timed, busy } = steady.timed;
        let used = |(device, busy): (u32, Time)| DeviceUse {
            process: name.clone(),
            device,
            busy_ns: busy.min(timed),
            steady_ns: timed,
        };
        let mut devices = Vec::from_iter(busy.into_iter().filter(|_| rows.is_ok() && timed > 0).map(used));
        devices.sort_by_key(|it| it.device);
        let remedy = if run.catalog.session.has(CheckId::Gpu) { WHY_NO_TIMES } else { HOW_TO_GET_TIMES };
        let lacks_gpu_times = (timed < time / 2).then_some(remedy);
        (steady.rounds > 0).then_some(Self { name, rows, devices, steady: time, lacks_gpu_times })
    }
}

/// Processes run side by side, so a line costs the job what it costs the process that loses most.
fn merged(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by_key(|row| Reverse(row.lost));
    let (mut positions, mut merged) = (BTreeMap::new(), Vec::<Row>::new());
    for mut row in rows {
        let line = (row.waste, row.place.stack.lead().map(Frame::to_line), row.lines > 1);
        let at = *positions.entry(line).or_insert(merged.len());
        match merged.get_mut(at) {
            Some(known) => known.processes.append(&mut row.processes),
            None => merged.push(row),
        }
    }
    merged
}

impl Advice {
    pub fn new(processes: Vec<JudgedProcess>) -> Self {
        let (mut advice, mut refused, count) = (Self::default(), BTreeMap::<_, Vec<_>>::new(), processes.len());
        let (mut longest, mut lacks_gpu_times) = (None, None);
        for JudgedProcess { name, rows, devices, steady, lacks_gpu_times: lacks } in processes {
            match rows {
                Ok(rows) => {
                    advice.rows.extend(rows);
                    advice.devices.extend(devices);
                    (longest, lacks_gpu_times) = (longest.max(Some(steady)), lacks_gpu_times.or(lacks));
                }
                Err(refusal) => refused.entry(refusal).or_default().push(name),
            }
        }
        advice.rows = merged(advice.rows);
        if count == 0 {
            advice.notes.push(format!("No advice: {}", Refusal::Short.describe()));
        }
        if let Some(steady) = longest.filter(|_| advice.rows.is_empty()) {
            let steady = duration(steady);
            advice.notes.push(format!("No advice: no line wastes {LEAST_SHARE}% of the run's steady {steady}."));
        }
        for (refusal, names) in refused {
            let whom = match &names[..] {
                _ if names.len() == count => String::new(),
                [name] => format!(" for {name}"),
                _ => format!(" for {}", counted(names.len() as u64, "process")),
            };
            advice.notes.push(format!("No advice{whom}: {}", refusal.describe()));
        }
        advice
            .notes
            .extend(lacks_gpu_times.into_iter().flat_map(|remedy| [WITHOUT_GPU_TIMES, remedy]).map(String::from));
        advice
    }
}
