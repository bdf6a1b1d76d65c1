//! What a report says about a run, other than its findings.

use super::activity::Activity;
use super::captured::Captured;
use super::segments::Segments;
use crate::event::{Ending, Event, Gap, ProcessId, Time};
use crate::model::shape::allocated_bytes;
use crate::model::{Bound, Call, CallSite, Change, Class, Outcome, ProcessView, StreamId};
use crate::rules::Whereabouts;
use cutrace_wire::api::{Layer, Memory};
use cutrace_wire::checks::CheckId;
use cutrace_wire::kernel_check::LaunchCoverage;
use cutrace_wire::message::{CallInfo, Message, UnguardedReason};
use cutrace_wire::pool::{Pool, UnseenReason};
use cutrace_wire::race::RaceCoverage;
use cutrace_wire::status::Status;
use cutrace_wire::values::Unscanned;
use cutrace_wire::watch::Watch;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Totals {
    pub calls: u64,
    pub activity: FxHashMap<ProcessId, Activity>,
    pub segments: Segments,
    pub launches: u64,
    pub captured: Captured,
    pub has_nccl_calls: bool,
    pub dropped: u64,
    pub duration: Time,
    pub endings: Vec<(ProcessId, Ending)>,
    pub gaps: BTreeSet<(ProcessId, Gap)>,
    pub(super) was_interrupted: bool,
    /// The calls that were cut off by the end of their process, other than those of idle threads at an ordinary exit.
    pub interrupted: Vec<(CallSite, Outcome)>,
    /// The allocations and bytes that `--guard` placed, or that it could not.
    pub guard: BTreeMap<Option<UnguardedReason>, (u64, u64)>,
    pub refused_export: bool,
    /// The function that each check was first refused by, and its answer.
    pub unavailable: BTreeMap<CheckId, (String, Status)>,
    /// The kernels that were launched under `--kernels`, by what became of them.
    pub kernels: BTreeMap<LaunchCoverage, u64>,
    pub lost_bad_accesses: bool,
    pub races: RaceTotals,
    pub values: ValueTotals,
    pub shadow_was_full: bool,
    /// The asynchronous copies into pinned memory under `--verify`, by what became of their targets.
    pub watches: BTreeMap<Watch, u64>,
    /// The driver's CUDA version, as `cuDriverGetVersion` gives it.
    pub driver_api: Option<u32>,
    pub profiler_was_held: bool,
    pub unseen_pools: BTreeSet<(Pool, UnseenReason)>,
    pub passed_bounds: BTreeSet<Bound>,
    /// Driver functions that are newer than the table of calls: those that a program got the address of, and those called.
    pub newer_obtained: BTreeSet<String>,
    pub newer_called: BTreeSet<String>,
    pub stream_names: FxHashMap<(ProcessId, StreamId), String>,
}

/// What `--races` has done.
#[derive(Default)]
pub struct RaceTotals {
    pub launches: BTreeMap<RaceCoverage, u64>,
    pub has_lost_reports: bool,
    pub has_old_sanitizer: bool,
}

/// What `--values` has done.
#[derive(Default)]
pub struct ValueTotals {
    pub scanned: u64,
    pub origins: u64,
    pub has_seen_types: bool,
    pub unscanned: BTreeMap<Unscanned, u64>,
    pub has_lost_digests: bool,
}

impl Totals {
    #[inline]
    pub(super) fn follow_event(&mut self, time: Time, event: &Event) {
        self.duration = self.duration.max(time);
        match *event {
            Event::Loss(_, records) => self.dropped = self.dropped.saturating_add(records),
            Event::Message(_, Message::ProfilerHeld) => self.profiler_was_held = true,
            Event::Message(_, Message::ReadBack(watch)) => *self.watches.entry(watch).or_default() += 1,
            Event::Message(_, Message::Device(ref device)) => self.driver_api = Some(device.driver_api),
            Event::Message(_, Message::ShadowFull) => self.shadow_was_full = true,
            Event::Message(_, Message::NewerFunctionObtained(ref name)) => _ = self.newer_obtained.insert(name.clone()),
            Event::Message(_, Message::NewerFunctionCalled(ref name)) => _ = self.newer_called.insert(name.clone()),
            Event::Message(_, Message::Unavailable(check, ref function, status)) => {
                self.unavailable.entry(check).or_insert((function.clone(), Status(status)));
            }
            Event::Message(_, Message::PoolUnseen(pool, reason)) => _ = self.unseen_pools.insert((pool, reason)),
            Event::Message(_, Message::KernelsLaunched(coverage, count)) => {
                *self.kernels.entry(coverage).or_default() += u64::from(count);
            }
            Event::Message(_, Message::RacesSought(coverage, count)) => {
                *self.races.launches.entry(coverage).or_default() += u64::from(count);
            }
            Event::Message(_, Message::RacesLost) => self.races.has_lost_reports = true,
            Event::Message(_, Message::VolatileUnmarked) => self.races.has_old_sanitizer = true,
            Event::Message(_, Message::BadAccessesLost) => self.lost_bad_accesses = true,
            Event::Message(_, Message::NotScanned(why)) => *self.values.unscanned.entry(why).or_default() += 1,
            Event::Message(_, Message::DigestsLost) => self.values.has_lost_digests = true,
            Event::Interrupt => self.was_interrupted = true,
            Event::Gap(process, gap) => _ = self.gaps.insert((process, gap)),
            _ => {}
        }
    }

    #[inline]
    pub(super) fn follow_change(&mut self, time: Time, change: &Change, view: ProcessView<'_>) {
        match change {
            Change::Finished(tree) => {
                self.calls += 1;
                for call in tree.calls.iter() {
                    self.count_guarded(call);
                }
                self.has_nccl_calls |= tree.site.api.layer == Layer::Nccl;
                self.launches += tree.launches();
                self.captured.count(tree, time);
                if let outcome @ Outcome::Interrupted(_) = tree.root().outcome {
                    self.interrupted.push((tree.site, outcome));
                }
            }
            Change::Digested { step, is_origin } => {
                self.values.scanned += 1;
                self.values.origins += u64::from(*is_origin);
                self.values.has_seen_types |= step.tensors.iter().any(|tensor| tensor.element.is_some());
            }
            Change::Annotated(annotation, Some(stream)) => {
                _ = self.stream_names.insert((view.id, *stream), annotation.text.clone());
            }
            Change::CaptureRange(changes) => self.captured.follow(view.id, time, *changes),
            Change::Ended(ending) => {
                self.endings.push((view.id, *ending));
                self.passed_bounds.extend(view.process.device.all_passed_bounds());
            }
            _ => {}
        }
        self.activity.entry(view.id).or_default().follow(time, change, view);
        self.segments.follow(change, view);
    }

    /// Where a process is: in the oldest of `calls`, which it has in progress, or else after its last work. A query
    /// does not count, since it never blocks.
    pub(super) fn whereabouts(&self, process: ProcessId, calls: impl Iterator<Item = CallSite>) -> Whereabouts {
        let call = calls.filter(|site| !site.api.name.ends_with("Query")).min_by_key(|site| site.time);
        Whereabouts { site: call.or_else(|| self.activity.get(&process)?.last_work), is_in_call: call.is_some() }
    }

    fn count_guarded(&mut self, call: &Call) {
        self.refused_export |= call.info.contains(&CallInfo::RefusedByGuard);
        let outcome = call.find_info(|info| match info {
            CallInfo::Guarded => Some(None),
            CallInfo::Unguarded(reason) if call.succeeded() => Some(Some(reason)),
            _ => None,
        });
        let Some(obstacle) = outcome else { return };
        let (allocations, bytes) = self.guard.entry(obstacle).or_default();
        *allocations += 1;
        *bytes = bytes.saturating_add(allocated_bytes(Class::Memory(Memory::Device), call));
    }
}
