//! A track of operators for each thread. An operator's slice reaches from its first CUDA call to its last, since the
//! trace has nothing of it before or after.

use super::entry::{EntryKind, Track};
use super::run_timeline::RunTimeline;
use crate::event::{ProcessId, StackId, ThreadId, Time};
use crate::model::CallTree;
use serde_json::json;
use std::collections::BTreeMap;
use std::rc::Rc;

/// The calls that one call of an operator has made so far.
struct Open {
    name: Rc<str>,
    place: Rc<str>,
    first_stack: Option<StackId>,
    begin: Time,
    end: Time,
}

#[derive(Default)]
pub struct OperatorTracks(BTreeMap<(ProcessId, ThreadId), (Option<Track>, Option<Open>)>);

impl OperatorTracks {
    pub fn follow(&mut self, timeline: &mut RunTimeline<'_, '_>, tree: &CallTree, is_drawn: bool) {
        let (site, key) = (tree.site, (tree.process, tree.site.thread));
        let next = is_drawn.then(|| timeline.operator(site.stack)).flatten().map(|name| Open {
            name,
            place: timeline.place(site.stack),
            first_stack: site.stack,
            begin: timeline.shifted(site.time),
            end: timeline.shifted(tree.root().end),
        });
        let (track, open) = self.0.entry(key).or_default();
        match (open, next) {
            // In a loop, the next call of the operator begins where the first stack comes again.
            (Some(open), Some(next))
                if (&open.name, &open.place) == (&next.name, &next.place) && open.first_stack != next.first_stack =>
            {
                open.end = next.end;
            }
            (open, next) => std::mem::replace(open, next).into_iter().for_each(|it| draw(timeline, key, track, &it)),
        }
    }

    pub fn end_process(&mut self, timeline: &mut RunTimeline<'_, '_>, process: ProcessId) {
        for (key, (mut track, open)) in self.0.extract_if(.., |key, _| key.0 == process) {
            if let Some(open) = open {
                draw(timeline, key, &mut track, &open);
            }
        }
    }
}

fn draw(
    timeline: &mut RunTimeline<'_, '_>,
    (process, thread): (ProcessId, ThreadId),
    track: &mut Option<Track>,
    open: &Open,
) {
    let track = *track.get_or_insert_with(|| {
        let thread = timeline.thread_title(process, timeline.run.catalog.pid_and_tid(thread).1);
        timeline.new_track(process, &format!("operators on {thread}"))
    });
    timeline.file.add(
        EntryKind::Slice(open.end),
        "operator",
        &open.name,
        (track, open.begin),
        json!({ "from": *open.place }),
    );
    timeline.file.commit();
}
