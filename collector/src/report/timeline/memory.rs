//! The objects' lifetimes, and the counters of memory in use.

use super::canvas::{NoArgs, Shape};
use super::sheet::Sheet;
use crate::event::{ProcessId, Time};
use crate::model::{Class, Object, Step, Tally};
use crate::report::arguments::Value;
use cutrace_wire::api::Kind;
use serde_json::json;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Enough for the entry that ends a lifetime.
const LIFETIME_END_BYTES: u64 = 256;

#[derive(Default)]
pub struct Memory {
    in_use: BTreeMap<(ProcessId, Tally), u64>,
    /// Each live object, and its span if that has begun.
    alive: BTreeMap<(ProcessId, Step), (Rc<Object>, Option<u64>)>,
    window_has_begun: bool,
}

impl Memory {
    /// Comes before each change. When the window begins, it draws what was there already.
    pub fn advance(&mut self, sheet: &mut Sheet<'_, '_>, time: Time) {
        if !self.window_has_begun && time >= sheet.window.start {
            self.window_has_begun = true;
            let start = sheet.window.start;
            for (&(process, tally), &bytes) in &self.in_use {
                draw_count(sheet, process, start, tally, bytes);
            }
            for (&(process, _), (object, span)) in &mut self.alive {
                *span = begin_span(sheet, process, start, object);
            }
        }
    }

    pub fn born(&mut self, sheet: &mut Sheet<'_, '_>, process: ProcessId, time: Time, object: &Rc<Object>) {
        // A runtime loads these by the hundred, and their rows would bury the rest.
        if matches!(object.class, Class::Handle(Kind::Library | Kind::Module | Kind::Function)) {
            return;
        }
        let span = sheet.shows(time, time).then(|| begin_span(sheet, process, time, object)).flatten();
        self.alive.insert((process, object.born), (object.clone(), span));
        self.count(sheet, process, time, object, u64::saturating_add);
    }

    pub fn gone(&mut self, sheet: &mut Sheet<'_, '_>, process: ProcessId, time: Time, object: &Object) {
        self.end(
            sheet,
            (process, object.born),
            time,
            object.death().map_or("lost records", |death| death.site.api.name),
        );
        self.count(sheet, process, time, object, u64::saturating_sub);
    }

    pub fn end_process(&mut self, sheet: &mut Sheet<'_, '_>, process: ProcessId, time: Time) {
        let alive: Vec<_> =
            self.alive.range((process, Step(0))..=(process, Step(u64::MAX))).map(|(key, _)| *key).collect();
        for key in alive {
            self.end(sheet, key, time, STILL_ALIVE);
        }
        self.in_use.retain(|(owner, _), _| *owner != process);
    }

    fn count(
        &mut self,
        sheet: &mut Sheet<'_, '_>,
        process: ProcessId,
        time: Time,
        object: &Object,
        change: fn(u64, u64) -> u64,
    ) {
        if let Some(tally) = object.tally() {
            let bytes = self.in_use.entry((process, tally)).or_default();
            *bytes = change(*bytes, object.size);
            if sheet.shows(time, time) {
                draw_count(sheet, process, time, tally, *bytes);
            }
        }
    }

    fn end(&mut self, sheet: &mut Sheet<'_, '_>, key: (ProcessId, Step), time: Time, ended_by: &str) {
        if let Some((object, Some(span))) = self.alive.remove(&key) {
            let (time, ended_by) =
                if time > sheet.window.end { (sheet.window.end, STILL_ALIVE) } else { (time, ended_by) };
            let spot = (sheet.process(key.0), time);
            sheet.canvas.add(Shape::End(span), "lifetime", object.class.noun(), spot, json!({ "ended_by": ended_by }));
            sheet.canvas.commit_promised(LIFETIME_END_BYTES);
        }
    }
}

const STILL_ALIVE: &str = "nothing: still alive";

fn draw_count(sheet: &mut Sheet<'_, '_>, process: ProcessId, time: Time, tally: Tally, bytes: u64) {
    let spot = (sheet.process(process), time);
    sheet.canvas.add(Shape::Counter(bytes), "", &format!("{tally} memory"), spot, NoArgs {});
    sheet.canvas.commit(0);
}

fn begin_span(sheet: &mut Sheet<'_, '_>, process: ProcessId, time: Time, object: &Object) -> Option<u64> {
    let (spot, from, span) = ((sheet.process(process), time), sheet.place(object.birth.stack), sheet.canvas.new_id());
    let args = json!({ "address": Value::Hex(object.address), "bytes": object.size, "created_by": object.birth.api.name, "from": *from });
    sheet.canvas.add(Shape::Begin(span), "lifetime", object.class.noun(), spot, args);
    sheet.canvas.commit(LIFETIME_END_BYTES).then_some(span)
}
