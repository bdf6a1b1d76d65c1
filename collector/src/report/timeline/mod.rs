//! The timeline: a lane for each thread, memory in use, object lifetimes and findings.

mod chrome;

use super::arguments::{KernelNames, Value, arguments};
use super::frames::Stack;
use crate::analysis::{Results, replay};
use crate::event::{Catalog, ProcessId, StackId, ThreadId, Time, status_name};
use crate::model::{Call, Change, Class, Nest, Object, Observer, Outcome, Scene, Step};
use crate::rules::{Finding, Severity};
use crate::text::shorten;
use anyhow::Result;
use bytesize::ByteSize;
use chrome::{Chrome, Entry, microseconds};
use cutrace_wire::api::{Kind, Layer, Memory};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde::ser::Serializer;
use serde_json::json;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

/// Enough for the entry that ends a lifetime.
const LIFETIME_END_BYTES: u64 = 256;

pub struct Options {
    pub limit: ByteSize,
    pub with_notes: bool,
}

/// Writes one timeline for `traces`, each with its analysis. Returns a notice if it had to stop short.
pub fn write(traces: &[(&Path, &Results)], options: &Options, out: impl Write) -> Result<Option<String>> {
    let mut chrome = Chrome::new(out, options.limit.as_u64());
    let start = traces.iter().map(|(_, run)| run.catalog.session.start_unix_ns).min().unwrap_or(0);
    let (mut reached, mut lifetimes) = (0, 0);
    for (path, run) in traces {
        let mut painter = Painter::new(&mut chrome, &run.catalog, run.catalog.session.start_unix_ns - start, lifetimes);
        // Findings come first, so that they are there even if the calls around them are not.
        let shown = run
            .findings
            .in_order()
            .into_iter()
            .filter(|finding| options.with_notes || finding.severity != Severity::Note);
        shown.for_each(|finding| painter.marker(finding));
        replay(path, &mut painter, |painter| painter.chrome.is_full || painter.chrome.result.is_err())?;
        (reached, lifetimes) = (painter.reached.max(reached), painter.lifetimes);
    }
    let notice = chrome.is_full.then(|| {
        let (limit, seconds) = (options.limit.display().si(), reached as f64 / 1e9);
        format!(
            "the timeline stops at its limit of {limit}, {seconds:.3} s into the run; the trace file has every call"
        )
    });
    if let Some(notice) = &notice {
        chrome
            .add(&Entry { s: "g", ..Entry::new("i", "timeline truncated", (0, 0), reached, json!({ "why": notice })) });
        chrome.commit_promised(0);
    }
    chrome.finish()?;
    Ok(notice)
}

#[derive(Default, Serialize)]
struct InUse {
    device: u64,
    pinned: u64,
    managed: u64,
}

impl InUse {
    fn of(&mut self, class: Class) -> Option<&mut u64> {
        match class {
            Class::Memory(Memory::Device | Memory::StreamOrdered) => Some(&mut self.device),
            Class::Handle(Kind::Physical | Kind::Array | Kind::MipmappedArray) => Some(&mut self.device),
            Class::Memory(Memory::Pinned | Memory::Registered) => Some(&mut self.pinned),
            Class::Memory(Memory::Managed) => Some(&mut self.managed),
            _ => None,
        }
    }
}

struct Painter<'a, W> {
    chrome: &'a mut Chrome<W>,
    /// From an earlier pass, since symbols come later in a trace than the calls that need them.
    catalog: &'a Catalog,
    /// How much later than the earliest trace this one began.
    offset: Time,
    reached: Time,
    lifetimes: u64,
    named: FxHashSet<ThreadId>,
    in_use: FxHashMap<ProcessId, InUse>,
    /// The id and the name of each lifetime that has begun and not ended.
    open: BTreeMap<(ProcessId, Step), (u64, &'static str)>,
    kernels: KernelNames,
    places: FxHashMap<Option<StackId>, String>,
}

struct SliceArguments<'a> {
    call: &'a Call,
    catalog: &'a Catalog,
    kernel: &'a str,
    place: &'a str,
}

impl Serialize for SliceArguments<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let result = match self.call.outcome {
            Outcome::Returned(status) => status_name(self.call.api.layer, status),
            other => other.describe(self.call.api.layer).into(),
        };
        let texts = [("kernel_name", self.kernel), ("result", &result), ("from", self.place)];
        let texts =
            texts.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| (name, Value::Text(text)));
        serializer.collect_map(arguments(self.call, self.catalog).chain(texts))
    }
}

fn place<'a>(places: &'a mut FxHashMap<Option<StackId>, String>, catalog: &Catalog, stack: Option<StackId>) -> &'a str {
    places.entry(stack).or_insert_with(|| Stack::of(catalog, stack).lead().map(ToString::to_string).unwrap_or_default())
}

impl<'a, W: Write> Painter<'a, W> {
    fn new(chrome: &'a mut Chrome<W>, catalog: &'a Catalog, offset: Time, lifetimes: u64) -> Self {
        let (named, in_use, open, kernels, places) = Default::default();
        Self { chrome, catalog, offset, reached: offset, lifetimes, named, in_use, open, kernels, places }
    }

    fn shifted(&self, time: Time) -> Time {
        time.saturating_add(self.offset)
    }

    fn process_lane(&self, id: ProcessId) -> (u32, u32) {
        self.catalog.process(id).map_or((0, 0), |process| (process.pid, process.pid))
    }

    /// A thread's lane, named the first time that it is used.
    fn lane(&mut self, id: ThreadId) -> (u32, u32) {
        let lane = self.catalog.pid_and_tid(id);
        if self.named.insert(id)
            && let Some(thread) = self.catalog.thread(id)
            && let Some(process) = self.catalog.process(thread.process)
        {
            let program = process.executable.rsplit('/').next();
            self.chrome.add(&Entry::new("M", "process_name", lane, 0, json!({ "name": program })));
            self.chrome.add(&Entry::new("M", "thread_name", lane, 0, json!({ "name": thread.name })));
        }
        lane
    }

    fn marker(&mut self, finding: &Finding) {
        let (lane, name) =
            (self.lane(finding.site.thread), format!("{}[{}]", finding.severity.name(), finding.rule.id));
        let from = place(&mut self.places, self.catalog, finding.site.stack);
        let args = json!({ "message": finding.message, "count": finding.count, "from": from });
        // Just inside its call, so that viewers nest it there.
        let entry = Entry::new("i", &name, lane, self.shifted(finding.site.time).saturating_add(1), args);
        self.chrome.add(&Entry { cat: "finding", s: "t", ..entry });
        self.chrome.commit(0);
    }

    fn slices(&mut self, nest: &Nest) {
        let (lane, catalog, offset) = (self.lane(nest.site.thread), self.catalog, self.offset);
        let launched = nest.calls.iter().find_map(Call::parameters).filter(|_| nest.launches() == 1);
        for (at, call) in nest.calls.iter().enumerate() {
            let kernel = call.parameters().or(launched.filter(|_| at == 0));
            let kernel = kernel.map(|(id, _)| shorten(self.kernels.get(catalog, id))).unwrap_or_default();
            let place = if at == 0 { place(&mut self.places, catalog, nest.site.stack) } else { "" };
            let args = SliceArguments { call, catalog, kernel: &kernel, place };
            let cat = match call.api.layer {
                Layer::Driver => "driver",
                Layer::Runtime => "runtime",
                Layer::Blas | Layer::Sparse => "library",
            };
            let entry = Entry::new("X", call.api.name, lane, call.begin.saturating_add(offset), args);
            self.chrome.add(&Entry { cat, dur: Some(microseconds(call.end.saturating_sub(call.begin))), ..entry });
        }
        if self.chrome.commit(0) {
            self.reached = self.reached.max(self.shifted(nest.root().end));
        }
    }

    fn count(&mut self, id: ProcessId, time: Time, object: &Object, change: fn(u64, u64) -> u64) {
        let (lane, in_use) = (self.process_lane(id), self.in_use.entry(id).or_default());
        if let Some(total) = in_use.of(object.class) {
            *total = change(*total, object.size);
            self.chrome.add(&Entry::new("C", "bytes in use", lane, time, &in_use));
            self.chrome.commit(0);
        }
    }

    fn begin_lifetime(&mut self, id: ProcessId, time: Time, object: &Object) {
        let (lane, name) = (self.process_lane(id), object.class.noun());
        let from = place(&mut self.places, self.catalog, object.birth.stack);
        let address = Value::Hex(object.address);
        let args =
            json!({ "address": address, "bytes": object.size, "created_by": object.birth.api.name, "from": from });
        self.lifetimes += 1;
        self.chrome.add(&Entry {
            cat: "lifetime",
            id: Some(self.lifetimes),
            ..Entry::new("b", name, lane, time, args)
        });
        if self.chrome.commit(LIFETIME_END_BYTES) {
            self.open.insert((id, object.born), (self.lifetimes, name));
        }
    }

    fn end_lifetime(&mut self, key: (ProcessId, Step), time: Time, ended_by: &str) {
        if let Some((id, name)) = self.open.remove(&key) {
            let entry = Entry::new("e", name, self.process_lane(key.0), time, json!({ "ended_by": ended_by }));
            self.chrome.add(&Entry { cat: "lifetime", id: Some(id), ..entry });
            self.chrome.commit_promised(LIFETIME_END_BYTES);
        }
    }
}

impl<W: Write> Observer for Painter<'_, W> {
    fn observe(&mut self, time: Time, change: &Change, scene: Scene<'_>) {
        let time = self.shifted(time);
        match change {
            Change::Finished(nest) => self.slices(nest),
            Change::Born(object) if object.class.needs_release() => {
                self.begin_lifetime(scene.id, time, object);
                self.count(scene.id, time, object, u64::saturating_add);
            }
            Change::Born(_) | Change::Recalled(_) | Change::Noticed(_) => {}
            Change::Gone(object) => {
                let ended_by = object.death().map_or("lost records", |death| death.site.api.name);
                self.end_lifetime((scene.id, object.born), time, ended_by);
                self.count(scene.id, time, object, u64::saturating_sub);
            }
            Change::Ended(_) => {
                let alive = self.open.range((scene.id, Step(0))..=(scene.id, Step(u64::MAX)));
                for key in alive.map(|(key, _)| *key).collect::<Vec<_>>() {
                    self.end_lifetime(key, time, "nothing: still alive");
                }
            }
        }
    }
}
