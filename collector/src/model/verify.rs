//! Which of the comparisons that `--verify` makes in the program can be trusted.
//!
//! The shim compares read-backs with what copies and memsets wrote, in the order of their calls. That is what memory
//! must hold only if nothing else could reach it, and if the device ran them in that order.

use super::calls::{Call, CallEnv};
use super::contents::Contents;
use super::in_flight::InFlight;
use super::objects::{Object, ObjectId, Objects};
use super::observations::{Corruption, DeviceReport};
use super::order::{Position, StreamOrder};
use super::races::AccessHistory;
use super::site::{CallSite, Seq};
use super::work::Work;
use cutrace_wire::api::{Effect, Side};
use cutrace_wire::message::{CallInfo, Comparison, Difference};
use cutrace_wire::region::Region;
use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// The most copies that wait for their comparison, which never comes after a fault.
const MAX_WAITING: usize = 1 << 16;

/// The last time that some bytes were known to be right.
#[derive(Clone, Copy, Debug)]
struct Checkpoint {
    site: CallSite,
    seq: Seq,
    /// How many launches the process had made, if all of them were ordered before the checkpoint.
    launches: Option<u64>,
    /// The last copy that has moved them since.
    copied: Option<CallSite>,
}

impl PartialEq for Checkpoint {
    fn eq(&self, other: &Self) -> bool {
        (self.seq, self.copied.map(|site| site.time)) == (other.seq, other.copied.map(|site| site.time))
    }
}

impl Eq for Checkpoint {}

type Checkpoints = Vec<(Range<u64>, Checkpoint)>;

/// A copy that the shim will compare.
enum Compared {
    /// A copy from the host, with its pinned source. `None` if the source is pageable, or work ahead of the copy may
    /// write it.
    Upload(Option<Object>),
    /// A copy from the device, with its source and what is known of the part that is read.
    ReadBack(Option<(Object, Checkpoints)>),
}

/// The rest of the model, which the verifier only reads.
#[derive(Clone, Copy)]
pub struct VerifierInputs<'a> {
    pub objects: &'a Objects,
    pub order: &'a StreamOrder,
    pub contents: &'a Contents,
    pub history: &'a AccessHistory,
    pub in_flight: &'a InFlight,
}

#[derive(Default)]
pub struct Verifier {
    /// The parts of each allocation whose contents are known.
    checkpoints: FxHashMap<ObjectId, RangeMap<u64, Checkpoint>>,
    /// A copy and its comparison come in either order. Both are known by the number that the shim gave them.
    copies: BTreeMap<u64, (Checkpoint, Compared)>,
    comparisons: BTreeMap<u64, Comparison>,
    /// The latest copies to the host. A touch of a target may be recorded just after its comparison.
    downloads: BTreeMap<u64, CallSite>,
}

impl Verifier {
    pub fn remove(&mut self, id: ObjectId) {
        self.checkpoints.remove(&id);
    }

    /// Follows a copy or a memset that has been queued at `position`.
    pub fn transfer(
        &mut self,
        work: &Work,
        call: &Call,
        position: Position,
        env: &CallEnv<'_>,
        inputs: VerifierInputs<'_>,
    ) -> Option<DeviceReport> {
        let VerifierInputs { objects, order, contents, in_flight, .. } = inputs;
        let launches = order.all_precede(in_flight.latest(), position).then_some(in_flight.total());
        let now = Checkpoint { site: env.site, seq: env.seq, launches, copied: None };
        let [source, target] = [Side::Src, Side::Dst]
            .map(|side| work.side(side).next().map(|(access, region)| (access.live_object(objects), region)));
        if let Some((Some(object), region)) = target
            && contents.is_private(object)
        {
            let known = match source {
                Some((Some(from), source)) if !is_on_host(Some(from)) => {
                    self.copied(from, source, region, env.site, contents)
                }
                None if call.api.effect == Effect::Copy => Vec::new(),
                _ => region.runs(region).into_iter().flatten().map(|(run, _)| (run, now)).collect(),
            };
            let checkpoints = self.checkpoints.entry(object.id).or_default();
            checkpoints.remove(region.start..region.end);
            checkpoints.extend(known.into_iter().filter(|(range, _)| !range.is_empty()));
        }
        let number = call.find_info(|info| if let CallInfo::Awaits(number) = info { Some(number) } else { None })?;
        let copy = match source {
            Some((object, region)) if is_on_host(object) && target.is_none_or(|(object, _)| !is_on_host(object)) => {
                Compared::Upload(object.filter(|object| !may_yet_write(object.id, region, position, inputs)).copied())
            }
            _ => Compared::ReadBack(source.and_then(|(object, region)| {
                let (object, runs) = (object?, region.runs(region)?.filter(|(run, _)| !run.is_empty()));
                Some((*object, runs.flat_map(|(run, _)| self.known(object, run, contents)).collect()))
            })),
        };
        if let Compared::ReadBack(_) = copy {
            keep(&mut self.downloads, number, env.site);
        }
        let Some(comparison) = self.comparisons.remove(&number) else {
            keep(&mut self.copies, number, (now, copy));
            return None;
        };
        self.conclude(now, copy, &comparison, inputs)
    }

    /// The host has touched the target of a copy, at `site`.
    pub fn touched_early(&self, copy: u64, site: CallSite) -> Option<DeviceReport> {
        Some(DeviceReport::EarlyAccess { site, copy: *self.downloads.get(&copy)? })
    }

    pub fn compared(&mut self, number: u64, result: &Comparison, inputs: VerifierInputs<'_>) -> Option<DeviceReport> {
        let Some((queued, copy)) = self.copies.remove(&number) else {
            keep(&mut self.comparisons, number, result.clone());
            return None;
        };
        self.conclude(queued, copy, result, inputs)
    }

    fn conclude(
        &mut self,
        queued: Checkpoint,
        copy: Compared,
        comparison: &Comparison,
        inputs: VerifierInputs<'_>,
    ) -> Option<DeviceReport> {
        let site = queued.site;
        match (copy, comparison) {
            (Compared::Upload(Some(object)), Comparison::Source { changed: true }) => {
                let transfers_raced = inputs.history.last_transfer_race >= queued.seq;
                Some(DeviceReport::SourceChanged { site, object, transfers_raced })
            }
            (Compared::ReadBack(source), Comparison::ReadBack { checksum, bytes_known, difference }) => {
                let corruption = source.and_then(|(object, known)| match difference {
                    Some(difference) => corruption(object, &known, difference, inputs).map(Box::new),
                    None => {
                        self.confirm(object.id, known, *bytes_known, queued);
                        None
                    }
                });
                Some(DeviceReport::ReadBack { site, checksum: *checksum, corruption })
            }
            _ => None,
        }
    }

    fn known(&self, object: &Object, range: Range<u64>, contents: &Contents) -> Checkpoints {
        let is_trusted = contents.is_private(object) && !contents.is_graph_target(object.id);
        let Some(checkpoints) = self.checkpoints.get(&object.id).filter(|_| is_trusted) else { return Vec::new() };
        let known = checkpoints.overlapping(&range);
        known.map(|(piece, checkpoint)| (piece.start.max(range.start)..piece.end.min(range.end), *checkpoint)).collect()
    }

    /// What is known of `target` once `source` of `from` has been copied to it.
    fn copied(
        &self,
        from: &Object,
        source: Region,
        target: Region,
        site: CallSite,
        contents: &Contents,
    ) -> Checkpoints {
        let pieces = target.runs(source).into_iter().flatten().flat_map(|(run, start)| {
            let moved = move |address: u64| (address - start).saturating_add(run.start);
            let known = self.known(from, start..start.saturating_add(run.end - run.start), contents);
            known.into_iter().map(move |(range, known)| {
                (moved(range.start)..moved(range.end), Checkpoint { copied: Some(site), ..known })
            })
        });
        pieces.collect()
    }

    /// A read-back has found `known` right. What has been written since it was queued keeps its own checkpoint.
    fn confirm(&mut self, id: ObjectId, known: Checkpoints, bytes_compared: u64, now: Checkpoint) {
        let Some(checkpoints) = self.checkpoints.get_mut(&id) else { return };
        if known.iter().map(|(range, _)| range.end - range.start).fold(0, u64::saturating_add) > bytes_compared {
            return;
        }
        for (range, old) in known {
            if !range.is_empty()
                && checkpoints.gaps(&range).next().is_none()
                && checkpoints.overlapping(&range).all(|(_, current)| *current == old)
            {
                checkpoints.insert(range, now);
            }
        }
    }
}

fn is_on_host(object: Option<&Object>) -> bool {
    object.is_none_or(|object| object.class.is_host_memory())
}

/// Whether work that is already queued may write this part of a pinned buffer.
fn may_yet_write(id: ObjectId, region: Region, position: Position, inputs: VerifierInputs<'_>) -> bool {
    let VerifierInputs { order, contents, history, in_flight, .. } = inputs;
    let is_written = history.accesses(id).iter().any(|access| {
        access.writes
            && !order.is_finished(access.position)
            && access.region().is_none_or(|other| other.overlaps(&region) != Some(false))
    });
    // A kernel can launch a graph, whose copies the trace then does not see run.
    let is_reachable = contents.is_exposed(id)
        || contents.is_graph_target(id)
        || contents.last_unknown_arguments > inputs.objects[id].created_seq;
    let is_in_reach = is_reachable && !order.is_all_finished(in_flight.latest());
    is_written || is_in_reach || order.has_unfinished_signal() || order.clock(position).has_unseen_order
}

fn corruption(
    object: Object,
    known: &Checkpoints,
    difference: &Difference,
    inputs: VerifierInputs<'_>,
) -> Option<Corruption> {
    let (_, checkpoint) = known.iter().find(|(range, _)| range.contains(&difference.first.start))?;
    let last_unseen = inputs.contents.last_unseen_access.max(inputs.history.last_transfer_race);
    Some(Corruption {
        object,
        difference: difference.clone(),
        last_right: checkpoint.site,
        copied: checkpoint.copied,
        kernel_ran: checkpoint.launches != Some(inputs.in_flight.total()),
        may_have_unseen_writer: last_unseen >= checkpoint.seq,
    })
}

fn keep<T>(waiting: &mut BTreeMap<u64, T>, number: u64, value: T) {
    if waiting.len() == MAX_WAITING {
        waiting.pop_first();
    }
    waiting.insert(number, value);
}
