//! The threads' tracks: calls, findings, and the arrows between calls.

use super::entry::EntryKind;
use super::run_timeline::RunTimeline;
use crate::event::{Catalog, ThreadId, Time, status_name};
use crate::model::{Call, CallSite, CallTree, Outcome, Step};
use crate::report::arguments::{KernelNames, Value, arguments};
use crate::report::finish::{Policy, final_severity};
use cutrace_wire::api::Layer;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::ser::Serializer;
use serde_json::json;

type Key = (ThreadId, Time);

#[derive(Default)]
pub struct Calls {
    pub kernels: KernelNames,
    ends: FxHashMap<Key, End>,
}

/// A call at one end of arrows between findings and their related calls.
#[derive(Default)]
struct End {
    others: Vec<CallSite>,
    is_drawn: bool,
}

struct SliceArguments<'a> {
    call: &'a Call,
    catalog: &'a Catalog,
    kernel: &'a str,
    operator: &'a str,
    place: &'a str,
}

impl Serialize for SliceArguments<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let result = match self.call.outcome {
            Outcome::Returned(status) => status_name(self.call.api.layer, status),
            other => other.describe(self.call.api.layer).into(),
        };
        let texts =
            [("kernel_name", self.kernel), ("operator", self.operator), ("result", &result), ("from", self.place)];
        let texts =
            texts.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| (name, Value::Text(text)));
        serializer.collect_map(arguments(self.call, self.catalog).chain(texts))
    }
}

fn key(site: CallSite) -> Key {
    (site.thread, site.time)
}

/// Marks a launch that made NaNs or infinities. One in a graph is marked `now`, when its digests have come.
pub fn mark_origin(timeline: &mut RunTimeline<'_, '_>, step: &Step, now: Time) {
    let time = if step.replay.is_some() { now } else { timeline.shifted(step.site.time).saturating_add(1) };
    if timeline.shows(time, time) {
        let results = step.tensors.iter().filter(|tensor| tensor.is_written());
        let results = Vec::from_iter(results.map(|tensor| tensor.describe(tensor.after))).join("; ");
        let args = json!({ "results": results, "from": *timeline.place(step.site.stack) });
        let position = (timeline.thread(step.site.thread), time);
        timeline.file.add(EntryKind::Instant, "values", "origin of a NaN or an infinity", position, args);
        timeline.file.commit();
    }
}

impl Calls {
    /// Findings come first, so that they are there even if the calls around them do not fit.
    pub fn mark_findings(&mut self, timeline: &mut RunTimeline<'_, '_>, policy: &Policy) {
        for finding in timeline.run.findings.in_order() {
            let time = timeline.shifted(finding.site.time);
            let severity = final_severity(finding, &timeline.run.catalog, policy);
            let Some(severity) = severity.filter(|_| timeline.shows(time, time)) else {
                continue;
            };
            let args = json!({ "message": finding.message, "count": finding.count, "from": *timeline.place(finding.site.stack) });
            // The mark is just inside its call, so that viewers nest it under that call.
            let position = (timeline.thread(finding.site.thread), time.saturating_add(1));
            timeline.file.add(
                EntryKind::Instant,
                "finding",
                &format!("{}[{}]", severity.name(), finding.rule.id),
                position,
                args,
            );
            timeline.file.commit();
            for related in finding.related_sites().filter(|related| key(*related) != key(finding.site)) {
                self.ends.entry(key(related)).or_default().others.push(finding.site);
                self.ends.entry(key(finding.site)).or_default().others.push(related);
            }
        }
    }

    /// Draws a call with the calls inside it, and returns whether it is in the timeline.
    pub fn draw(&mut self, timeline: &mut RunTimeline<'_, '_>, tree: &CallTree) -> bool {
        if !timeline.shows_in(tree.process, timeline.shifted(tree.site.time), timeline.shifted(tree.root().end)) {
            return false;
        }
        let (track, catalog, place) =
            (timeline.thread(tree.site.thread), &timeline.run.catalog, timeline.place(tree.site.stack));
        let operator = timeline.operator(tree.site.stack).unwrap_or_default();
        let launched = tree.calls.iter().find_map(Call::parameters).filter(|_| tree.launches() == 1);
        for (at, call) in tree.calls.iter().enumerate() {
            let kernel = call
                .parameters()
                .or(launched.filter(|_| at == 0))
                .map_or("", |(id, _)| self.kernels.short(catalog, id));
            let [operator, place] = [&operator, &place].map(|text| if at == 0 { text } else { "" });
            let args = SliceArguments { call, catalog, kernel, operator, place };
            let category = match call.api.layer {
                Layer::Driver => "driver",
                Layer::Runtime => "runtime",
                Layer::Blas | Layer::Sparse | Layer::Nccl | Layer::Profiler => "library",
            };
            timeline.file.add(
                EntryKind::Slice(timeline.shifted(call.end)),
                category,
                call.api.name,
                (track, timeline.shifted(call.begin)),
                args,
            );
        }
        if !timeline.file.commit() {
            return false;
        }
        let records = tree.calls.iter().filter_map(|call| call.streams.awaited_record);
        let mut arrows: Vec<_> = records
            .filter(|record| {
                let time = timeline.shifted(record.time);
                timeline.shows_in(tree.process, time, time)
            })
            .map(|record| ("wait", record))
            .collect();
        if let Some(End { others, is_drawn }) = self.ends.get_mut(&key(tree.site)) {
            *is_drawn = true;
            let others = std::mem::take(others).into_iter();
            arrows.extend(others.filter(|other| self.ends[&key(*other)].is_drawn).map(|other| ("related", other)));
        }
        for (category, other) in arrows {
            let ends = [other, tree.site].map(|site| (timeline.thread(site.thread), timeline.shifted(site.time)));
            timeline.file.arrow(category, ends);
            timeline.file.commit();
        }
        true
    }
}
