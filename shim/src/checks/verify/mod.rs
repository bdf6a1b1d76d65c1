//! `--verify`: keeps a [`Shadow`] of the memory that no kernel has been given, and compares read-backs with it.
//!
//! An asynchronous copy is looked at from a host function that is queued right behind it. The program cannot learn that
//! the copy has finished before that has run, so the buffer is still as the copy found it or left it. Until then, its
//! target is protected from [`early_access`].

pub mod early_access;
mod shadow;

use super::check::Check;
use super::checked_call::{CallValues, CheckedCall, SucceededCall};
use super::messages::{send, send_call_info};
use crate::capture::addresses::is_among_allocations;
use crate::capture::platform;
use crate::cuda::device_api::DeviceApi;
use crate::cuda::driver::{Driver, MemoryKind};
use crate::cuda::functions::CallResult;
use crate::os;
use crate::os::sync::lock;
use crate::record::shield::shielded;
use cutrace_wire::api::{Effect, Kind, Memory, Role, Side};
use cutrace_wire::checks::CheckId;
use cutrace_wire::message::{CallInfo, Comparison, Message};
use cutrace_wire::region::Region;
use cutrace_wire::settings::Settings;
use cutrace_wire::status::Status;
use cutrace_wire::watch::Watch;
use rangemap::RangeMap;
use shadow::{Content, Pieces, Shadow, Snapshot};
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use xxhash_rust::xxh3::Xxh3Default;

type Job = Box<dyn FnOnce()>;

pub struct Verify {
    limit: u64,
    state: Mutex<State>,
    copies: AtomicU64,
    was_full: AtomicBool,
    /// The program's host functions that may yet run. One that is ahead of a copy may rightly touch its target.
    host_functions: AtomicU64,
}

#[derive(Default)]
struct State {
    /// The allocations worth a shadow, each with its first address and its context.
    watched: RangeMap<u64, (u64, u64)>,
    shadow: Shadow,
}

/// One side of a transfer.
#[derive(Clone, Copy)]
struct Operand {
    region: Region,
    memory: MemoryKind,
}

/// # Safety
/// `range` must be host memory that a copy is using, and the result must not outlive the copy.
unsafe fn host_bytes(range: Range<u64>) -> &'static [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(range.start as *const u8, (range.end - range.start) as usize) }
}

/// The runs of a region of host memory that a copy is using, unless the program has unmapped it.
fn host_runs(region: Region) -> Option<impl Iterator<Item = &'static [u8]> + Clone> {
    early_access::release(region.start..region.end);
    if ![region.start, region.end - 1].into_iter().all(|address| os::is_readable(address & !7)) {
        return None;
    }
    // SAFETY: this runs inside the copy's call, or in a host function that the copy's stream is waiting for.
    Some(region.runs(region)?.map(|(run, _)| unsafe { host_bytes(run) }))
}

fn checksum<'a>(runs: impl Iterator<Item = &'a [u8]>) -> u64 {
    let mut hasher = Xxh3Default::new();
    for run in runs {
        hasher.update(run);
    }
    hasher.digest()
}

impl State {
    fn unwatch(&mut self, address: u64) {
        if let Some(range) = self.watched.get_key_value(&address).map(|(range, _)| range.clone()) {
            self.shadow.forget(range.clone());
            self.watched.remove(range);
        }
    }

    /// `contents` gives the pieces for each run of `target`, from the address of the same run of `source`.
    fn write(&mut self, target: Region, source: Region, mut contents: impl FnMut(&Shadow, Range<u64>, u64) -> Pieces) {
        let Some(runs) = target.runs(source).filter(|_| self.watched.contains_key(&target.start)) else {
            return self.shadow.forget(target.start..target.end);
        };
        for (run, from) in runs {
            let pieces = contents(&self.shadow, run.clone(), from);
            self.shadow.forget(run);
            for (range, content) in pieces {
                self.shadow.set(range, content);
            }
        }
    }
}

impl Check for Verify {
    fn before_call(&self, call: &CheckedCall) -> Option<Status> {
        let frees_pinned = [Memory::Pinned, Memory::Registered].iter().any(|kind| call.api.has(Role::Free(*kind)));
        if frees_pinned || call.api.effect == Effect::HostFunction || is_host_node(call) {
            self.host_functions.fetch_add((!frees_pinned).into(), Relaxed);
            let released = early_access::release_all();
            // A free waits for the copies, so the host has no time to touch their targets.
            (0..if frees_pinned { 0 } else { released }).for_each(|_| send(Message::ReadBack(Watch::CutShort)));
        }
        None
    }

    /// After a fault, no copy will run.
    fn after_failure(&self, _: &CheckedCall, status: Status) {
        if status.is_sticky() {
            early_access::release_all();
        }
    }

    fn before_context_ends(&self, _: &CheckedCall, _: u64) {
        early_access::release_all();
    }

    fn after_success(&'static self, call: &SucceededCall) -> CallResult {
        let manages_memory =
            || call.api.fields.iter().any(|field| matches!(field.role, Role::Alloc(_) | Role::Free(_)));
        match call.api.effect {
            Effect::Copy | Effect::Memset => {
                if let Some(stream) = call.running_stream()
                    && let Some(values) = call.values()
                {
                    self.transfer(&values, stream)?;
                }
            }
            // One in a graph may run at any time.
            Effect::HostFunction if let Some(stream) = call.running_stream() => {
                let count_down = || _ = self.host_functions.fetch_sub(1, Release);
                run_later(&call.driver.device_api, stream, Box::new(count_down))?;
            }
            Effect::None
                if manages_memory()
                    && let Some(values) = call.values() =>
            {
                self.follow_memory(&values)
            }
            _ => {}
        }
        Ok(())
    }

    fn resume(&self) {
        lock(&self.state).shadow = Shadow::default();
    }

    fn follows_pointers(&self) -> bool {
        true
    }

    /// Drops the shadows of the allocations that a kernel's parameters point into.
    fn kernel_parameters(&self, parameters: &[u64]) {
        let mut state = lock(&self.state);
        for word in parameters.iter().filter(|word| is_among_allocations(**word)) {
            state.unwatch(*word);
        }
    }

    fn after_context_ended(&self, _: &Driver, context: u64) {
        let mut state = lock(&self.state);
        let owned = state.watched.iter().filter(|(_, (_, owner))| *owner == context).map(|(range, _)| range.start);
        for address in owned.collect::<Vec<_>>() {
            state.unwatch(address);
        }
    }
}

impl Verify {
    pub fn new(settings: &Settings) -> Self {
        let limit = settings.limit(CheckId::Verify);
        Self {
            limit,
            state: Mutex::default(),
            copies: AtomicU64::new(0),
            was_full: AtomicBool::new(false),
            host_functions: AtomicU64::new(0),
        }
    }

    /// Follows an allocation or a free.
    fn follow_memory(&self, call: &CallValues) {
        let Some((role, address)) = call.find(|role| matches!(role, Role::Alloc(_) | Role::Free(_))) else { return };
        let value = |role| call.value(role).unwrap_or(0);
        let size = value(Role::Bytes).max(value(Role::Pitch(Side::Dst)).saturating_mul(value(Role::Height)));
        let (range, mut state) = (address..address.saturating_add(size), lock(&self.state));
        state.unwatch(address);
        if matches!(role, Role::Alloc(Memory::Device | Memory::StreamOrdered)) && !range.is_empty() {
            state.shadow.forget(range.clone());
            state.watched.insert(range, (address, call.driver.current_context()));
        }
    }

    /// Follows a copy or a memset that has been queued on `stream`, or has run.
    fn transfer(&self, call: &CallValues, stream: u64) -> CallResult {
        let has_attributes = call.api.has(Role::SourceOrder) || call.api.has(Role::Pointer);
        if !call.api.lists.is_empty() || has_attributes {
            // A batch has no order of its own, and a copy with attributes is a batch of one.
            lock(&self.state).shadow = Shadow::default();
            return Ok(());
        }
        let end = |side| {
            let is_operand = |role| matches!((role, side), (Role::Src(_), Side::Src) | (Role::Dst(_), Side::Dst));
            let region = Region::of(|role| call.value(role), side, call.find(is_operand)?.1);
            (region.bytes() > 0).then(|| Operand { region, memory: call.driver.memory_kind(region.start) })
        };
        let (source, target) = (end(Side::Src), end(Side::Dst));
        let on_host = |end: Option<Operand>| end.filter(|end| end.memory != MemoryKind::DoNotRead);
        let is_pending = |end: Operand| end.memory == MemoryKind::Pinned && call.api.has(Role::Use(Kind::Stream));
        let (job, is_pending) = match (on_host(source), on_host(target)) {
            (Some(_), Some(_)) => return Ok(()),
            (Some(source), None) => {
                let snapshot = target.and_then(|target| self.upload(source.region, target.region));
                (is_pending(source).then(|| self.watch_source(source.region, snapshot)).flatten(), true)
            }
            (None, Some(target)) => {
                let (copy, job) = self.read_back(source.map(|source| source.region), target.region);
                if is_pending(target) {
                    self.watch_target(copy, target.region);
                    let queued = run_later(&call.driver.device_api, stream, job);
                    return queued.inspect_err(|_| _ = early_access::release(target.region.start..target.region.end));
                }
                (Some(job), false)
            }
            (None, None) => {
                if let Some(target) = &target {
                    self.write_on_device(call, source.map(|source| source.region), target.region);
                }
                return Ok(());
            }
        };
        match job {
            Some(job) if is_pending => return run_later(&call.driver.device_api, stream, job),
            Some(job) => job(),
            None => {}
        }
        Ok(())
    }

    fn watch_target(&self, copy: u64, target: Region) {
        send(Message::ReadBack(if target.has_gaps() {
            Watch::HasGaps
        } else if self.host_functions.load(Acquire) != 0 {
            Watch::BehindHostFunction
        } else if platform::shares_page_tables() {
            Watch::Refused
        } else {
            early_access::protect(copy, target.start..target.end)
        }));
    }

    fn write_on_device(&self, call: &CallValues, source: Option<Region>, target: Region) {
        let fill = call.value(Role::Uint).filter(|_| call.api.effect == Effect::Memset).map(|value| {
            Content::Fill(match call.value(Role::ElementSize) {
                Some(4) => value as u32,
                Some(2) => u32::from(value as u16) * 0x0001_0001,
                _ => u32::from(value as u8) * 0x0101_0101,
            })
        });
        // What a copy onto itself leaves is not defined.
        let source = source.filter(|source| source.overlaps(&target) == Some(false));
        lock(&self.state).write(target, source.unwrap_or(target), |shadow, run, from| {
            let distance = run.start.wrapping_sub(from);
            let moved = |(range, content): (Range<u64>, Content)| {
                (range.start.wrapping_add(distance)..range.end.wrapping_add(distance), content.moved(distance))
            };
            match source {
                Some(_) => shadow.pieces(from..from + (run.end - run.start)).into_iter().map(moved).collect(),
                None => fill.iter().map(|fill| (run.clone(), fill.clone())).collect(),
            }
        });
    }

    fn upload(&self, source: Region, target: Region) -> Option<Arc<Snapshot>> {
        let is_watched = lock(&self.state).watched.contains_key(&target.start);
        let runs = is_watched.then(|| host_runs(source)).flatten();
        let snapshot = runs.clone().and_then(|runs| Snapshot::take(runs, self.limit));
        if runs.is_some() && snapshot.is_none() && !self.was_full.swap(true, Relaxed) {
            send(Message::ShadowFull);
        }
        let mut taken = 0;
        lock(&self.state).write(target, source, |_, run, _| {
            let origin = run.start.wrapping_sub(taken);
            taken += run.end - run.start;
            snapshot.iter().map(|snapshot| (run.clone(), Content::Bytes(snapshot.clone(), origin))).collect()
        });
        snapshot
    }

    fn announce(&self) -> u64 {
        let number = self.copies.fetch_add(1, Relaxed);
        send_call_info(CallInfo::Awaits(number));
        number
    }

    fn watch_source(&self, source: Region, snapshot: Option<Arc<Snapshot>>) -> Option<Job> {
        let at_call = match &snapshot {
            Some(snapshot) => checksum([snapshot.bytes.as_slice()].into_iter()),
            None => checksum(host_runs(source)?),
        };
        let number = self.announce();
        Some(Box::new(move || {
            let changed = host_runs(source).map(checksum) != Some(at_call);
            if let Some(snapshot) = &snapshot {
                snapshot.is_spoiled.store(changed, Relaxed);
            }
            send(Message::Compared(number, Comparison::Source { changed }));
        }))
    }

    /// Returns the copy's number too.
    fn read_back(&self, source: Option<Region>, target: Region) -> (u64, Job) {
        let state = lock(&self.state);
        let runs = source.and_then(|source| source.runs(target)).into_iter().flatten();
        let expected: Vec<_> =
            runs.map(|(run, host)| (host.wrapping_sub(run.start), state.shadow.pieces(run))).collect();
        let number = self.announce();
        let job = move || {
            let Some(runs) = host_runs(target) else { return };
            let (checksum, mut bytes_known, mut difference) = (checksum(runs), 0, None);
            for (to_host, pieces) in expected {
                for (range, content) in pieces {
                    // SAFETY: this is a part of the runs that were just summed.
                    let found =
                        unsafe { host_bytes(range.start.wrapping_add(to_host)..range.end.wrapping_add(to_host)) };
                    bytes_known += content.compare(range.start, found, &mut difference);
                }
            }
            send(Message::Compared(number, Comparison::ReadBack { checksum, bytes_known, difference }));
        };
        (number, Box::new(job))
    }
}

/// The calls that add any kind of node are taken to add this kind.
fn is_host_node(call: &CheckedCall) -> bool {
    ["cuGraphAddHostNode", "cuGraphAddNode"].contains(&call.api.name)
}

fn run_later(cuda: &DeviceApi, stream: u64, job: Job) -> CallResult {
    unsafe extern "C" fn run(job: *mut c_void) {
        // SAFETY: this is the box from below, and the driver calls a host function once.
        shielded(*unsafe { Box::from_raw(job.cast::<Job>()) });
    }
    let job = Box::into_raw(Box::new(job));
    // SAFETY: `run` takes this box. If the driver refuses it, it is still ours.
    unsafe { cuda.launch_host_function(stream, run, job as usize).inspect_err(|_| drop(Box::from_raw(job))) }
}
