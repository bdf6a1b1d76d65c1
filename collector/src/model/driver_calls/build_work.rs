//! Turns a launch, a copy or a memset into work, and follows what it does to the contents of memory.

use super::state::Device;
use crate::model::calls::{Call, CallEnv};
use crate::model::objects::{Object, Objects};
use crate::model::observations::Fact;
use crate::model::work::{Doubt, Doubts, Work};
use cutrace_wire::api::Side;
use cutrace_wire::record::upload;
use std::rc::Rc;

/// Whether work runs once, as it is queued, or whenever its graph is launched.
#[derive(Clone, Copy, PartialEq)]
pub enum Runs {
    Now,
    InGraph,
}

pub fn build_work(
    device: &mut Device,
    call: &Call,
    context: u64,
    runs: Runs,
    objects: &Objects,
    env: &CallEnv<'_>,
) -> Rc<Work> {
    let work =
        device.kernels.launch(call, context, objects, env, |id| device.contents.expose(id)).unwrap_or_else(|| {
            let work = Work::transfer(call, env.site, objects, |id| device.contents.is_fresh(id));
            move_contents(device, &work, call, runs, objects, env);
            work
        });
    note_unseen_pointers(device, &work, env);
    Rc::new(work)
}

/// A kernel may get pointers that the trace does not show, both when it is put in a graph and each time that it runs.
pub fn note_unseen_pointers(device: &mut Device, work: &Work, env: &CallEnv<'_>) {
    if work.has_unknown_arguments {
        device.contents.last_unknown_arguments = env.seq;
    }
    if work.has_unknown_arguments || device.has_managed_variables && work.kernel.is_some() {
        device.contents.last_unseen_access = env.seq;
    }
}

fn move_contents(device: &mut Device, work: &Work, call: &Call, runs: Runs, objects: &Objects, env: &CallEnv<'_>) {
    let uploaded = call.uploaded();
    for [_, value] in uploaded.map_or(&[][..], |(words, _)| words) {
        if let Some(target) = objects.memory(*value) {
            device.contents.expose(target.id);
            device.contents.last_pointer_upload = env.seq;
        }
    }
    let mut sources = work.side(Side::Src);
    for (target, region) in work.side(Side::Dst) {
        let source = sources.next();
        let from = source.and_then(|(source, region)| Some((&objects[source.object?], region)));
        let to = target.live_object(objects);
        if let Some((from, _)) = from.filter(|_| runs == Runs::Now && to.is_none_or(|to| to.class.is_host_memory())) {
            check_written(device, from, env);
        }
        let (Some(to), contents) = (to, &mut device.contents) else { continue };
        if region.end > objects[to.allocation()].end() {
            contents.distrust_padding(to.allocation());
        }
        let knows_pointers = match (uploaded, from) {
            _ if runs == Runs::InGraph => {
                contents.add_graph_write(to.id);
                source.is_none()
            }
            (Some((words, is_whole)), _) => {
                contents.upload(to, &region, words, objects, (env.site, env.seq));
                if !is_whole && stopped_among_pointers(words) {
                    contents.pointers.mark_cut(to.id);
                }
                is_whole
            }
            (None, Some((from, source))) => {
                contents.copy((to, &region), (from, &source));
                true
            }
            (None, None) => {
                contents.overwrite(to.id, &region);
                source.is_none()
            }
        };
        if !knows_pointers {
            contents.lose_track_of_pointers(to.id);
        }
        contents.pointers.note_transfer(to.id);
    }
}

/// Whether the shim's search of an upload ended at one of its bounds, and not because the pointers had ended.
fn stopped_among_pointers(words: &[[u64; 2]]) -> bool {
    let is_near_end =
        |[offset, _]: &[u64; 2]| (upload::MAX_BYTES - upload::MAX_GAP_BYTES..upload::MAX_BYTES).contains(offset);
    words.len() >= upload::MAX_POINTERS || words.last().is_some_and(is_near_end)
}

/// Observes a copy to the host that reads `object` though nothing has written it.
fn check_written(device: &mut Device, object: &Object, env: &CallEnv<'_>) {
    let contents = &device.contents;
    if contents.is_private(object) && !contents.is_written(object.id) && !env.by_library() {
        let doubts = Doubts::NONE.with_if(contents.last_unseen_access > object.created_seq, Doubt::UnseenAccess);
        device.observations.add(env.site, doubts, Fact::Unwritten { object: *object });
    }
}
