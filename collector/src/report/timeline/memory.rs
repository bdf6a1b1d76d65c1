//! The objects' lifetimes, and the counters of memory in use.

use super::entry::{EntryKind, NoArgs};
use super::run_timeline::RunTimeline;
use crate::event::{ProcessId, Time};
use crate::model::{Class, MemoryCategory, Object, Seq};
use crate::report::arguments::Value;
use cutrace_wire::api::Kind;
use serde_json::json;
use std::collections::BTreeMap;

/// The room that is set aside for the entry that ends a lifetime, so that a full timeline has no span without an end.
const LIFETIME_END_BYTES: u64 = 256;
const STILL_ALIVE: &str = "nothing: still alive";

#[derive(Default)]
pub struct Memory {
    in_use: BTreeMap<(ProcessId, MemoryCategory), u64>,
    /// Each live object that is drawn or may yet be, and its span if that has begun.
    alive: BTreeMap<(ProcessId, Seq), (Object, Option<u64>)>,
    window_has_begun: bool,
}

impl Memory {
    /// Call this before each change. When the window begins, it draws the objects that were alive already.
    pub fn advance(&mut self, timeline: &mut RunTimeline<'_, '_>, time: Time) {
        if !self.window_has_begun && time >= timeline.window.start {
            self.window_has_begun = true;
            let start = timeline.window.start;
            for (&(process, category), &bytes) in &self.in_use {
                draw_count(timeline, process, start, category, bytes);
            }
            for (&(process, _), (object, span)) in &mut self.alive {
                *span = begin_span(timeline, process, start, object);
            }
        }
    }

    pub fn created(&mut self, timeline: &mut RunTimeline<'_, '_>, process: ProcessId, time: Time, object: &Object) {
        // A runtime loads these by the hundred, and their rows would bury the rest.
        if matches!(object.class, Class::Handle(Kind::Library | Kind::Module | Kind::Function)) {
            return;
        }
        let span = timeline.shows(time, time).then(|| begin_span(timeline, process, time, object)).flatten();
        if span.is_some() || !self.window_has_begun {
            self.alive.insert((process, object.created_seq), (*object, span));
        }
        self.count(timeline, process, time, object, u64::saturating_add);
    }

    pub fn gone(&mut self, timeline: &mut RunTimeline<'_, '_>, process: ProcessId, time: Time, object: &Object) {
        self.end(
            timeline,
            (process, object.created_seq),
            time,
            object.release.map_or("lost records", |release| release.site.api.name),
        );
        self.count(timeline, process, time, object, u64::saturating_sub);
    }

    pub fn end_process(&mut self, timeline: &mut RunTimeline<'_, '_>, process: ProcessId, time: Time) {
        let alive: Vec<_> =
            self.alive.range((process, Seq(0))..=(process, Seq(u64::MAX))).map(|(key, _)| *key).collect();
        for key in alive {
            self.end(timeline, key, time, STILL_ALIVE);
        }
        self.in_use.retain(|(owner, _), _| *owner != process);
    }

    fn count(
        &mut self,
        timeline: &mut RunTimeline<'_, '_>,
        process: ProcessId,
        time: Time,
        object: &Object,
        change: fn(u64, u64) -> u64,
    ) {
        if let Some(category) = object.category() {
            let bytes = self.in_use.entry((process, category)).or_default();
            *bytes = change(*bytes, object.size);
            if timeline.shows(time, time) {
                draw_count(timeline, process, time, category, *bytes);
            }
        }
    }

    fn end(&mut self, timeline: &mut RunTimeline<'_, '_>, key: (ProcessId, Seq), time: Time, ended_by: &str) {
        if let Some((object, Some(span))) = self.alive.remove(&key) {
            let (time, ended_by) =
                if time > timeline.window.end { (timeline.window.end, STILL_ALIVE) } else { (time, ended_by) };
            let position = (timeline.process(key.0), time);
            timeline.file.add(
                EntryKind::End(span),
                "lifetime",
                object.class.noun(),
                position,
                json!({ "ended_by": ended_by }),
            );
            timeline.file.commit_promised(LIFETIME_END_BYTES);
        }
    }
}

fn draw_count(
    timeline: &mut RunTimeline<'_, '_>,
    process: ProcessId,
    time: Time,
    category: MemoryCategory,
    bytes: u64,
) {
    let position = (timeline.process(process), time);
    timeline.file.add(EntryKind::Counter(bytes), "", &format!("{category} memory"), position, NoArgs {});
    timeline.file.commit();
}

fn begin_span(timeline: &mut RunTimeline<'_, '_>, process: ProcessId, time: Time, object: &Object) -> Option<u64> {
    let (position, from, span) =
        ((timeline.process(process), time), timeline.place(object.created_by.stack), timeline.file.new_id());
    let args = json!({ "address": Value::Hex(object.address), "bytes": object.size, "created_by": object.created_by.api.name, "from": *from });
    timeline.file.add(EntryKind::Begin(span), "lifetime", object.class.noun(), position, args);
    timeline.file.commit_and_promise(LIFETIME_END_BYTES).then_some(span)
}
