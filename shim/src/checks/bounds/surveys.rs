//! What `--kernels` does about one launch's tensor maps, before and after its kernel.

use super::device_shadow::DeviceShadow;
use super::layout::{FIRST_SURVEY_PLACE, MAP_BYTES, OUTER_AXES, Rows, Step, Survey};
use super::patches::{Abilities, checks_bulk_copies};
use super::tensor_maps::{self, Extent, MAP_ALIGNMENT, TensorMap};
use crate::checks::instrument::client::CheckedLaunch;
use crate::checks::instrument::code::Copies;
use crate::checks::instrument::selection::Kernel;
use crate::checks::memory::map::{MemoryMap, State};
use crate::checks::messages::send;
use crate::cuda::device_api::DeviceApi;
use crate::cuda::functions::CallResult;
use cutrace_wire::kernel_check::{AccessKind, BadAccess, Problem};
use cutrace_wire::message::Message;

/// Maps in memory are sought behind this many of a kernel's pointers, and this many behind each. A kernel that makes its
/// own has a set for each block, and they are usually alike.
const MOST_POINTERS: usize = 16;
const MOST_MAPS_IN_MEMORY: u64 = 64;
/// A row that is shorter has no room for a tracer.
const TRACER_BYTES: u64 = 16;

#[derive(Default)]
pub struct Surveys {
    stores_tiles: bool,
    /// The maps whose tiles are loaded with no patch to see it.
    unseen: Vec<Rows>,
    /// The maps whose rows the tensor cores may sum over.
    traced: Vec<Rows>,
    /// Memory that may hold more maps, one in each row.
    holders: Vec<Rows>,
    /// What the maps cover and should not. These lack the launch's number.
    outside: Vec<BadAccess>,
}

/// Where a checked launch has been queued.
#[derive(Clone, Copy)]
pub struct Queued {
    pub context: u64,
    pub number: u64,
    stream: u64,
    part: u64,
}

impl From<&CheckedLaunch<'_>> for Queued {
    fn from(&CheckedLaunch { context, number, stream, part, .. }: &CheckedLaunch) -> Self {
        Self { context, number, stream, part }
    }
}

/// Whether there is anything to learn from the kernel's maps that its patches do not show.
pub fn are_needed(kernel: &Kernel, abilities: Abilities) -> bool {
    let for_loads = !abilities.tile_loads || kernel.has(Copies::SUMS_OF_ROWS);
    checks_bulk_copies(kernel) && (kernel.has(Copies::TILE_STORES) || kernel.has(Copies::TILE_LOADS) && for_loads)
}

impl Surveys {
    /// `maps` and `addresses` are those among the launch's parameters.
    pub fn plan<M>(
        kernel: &Kernel,
        abilities: Abilities,
        maps: &[TensorMap],
        addresses: impl Iterator<Item = u64>,
        memory: &MemoryMap<M>,
    ) -> Self {
        let mut plan = Self { stores_tiles: kernel.may_store_tiles(), ..Self::default() };
        let has_unseen_loads = kernel.has(Copies::TILE_LOADS) && !abilities.tile_loads;
        let has_unseen_tiles = has_unseen_loads || plan.stores_tiles;
        for &TensorMap { rows, has_halves } in maps {
            match tensor_maps::extent(&rows, memory) {
                Extent::Inside if kernel.has(Copies::TILE_LOADS) => {
                    let may_be_summed = has_halves && kernel.has(Copies::SUMS_OF_ROWS);
                    plan.unseen.extend(has_unseen_loads.then_some(rows));
                    plan.traced.extend((may_be_summed && rows.row_bytes >= TRACER_BYTES).then_some(rows));
                }
                Extent::Outside(bytes) if has_unseen_tiles => plan.outside.push(BadAccess {
                    launch: 0,
                    problem: Problem::Stray,
                    kind: AccessKind::TensorMap,
                    address: bytes.start,
                    size: (bytes.end - bytes.start).try_into().unwrap_or(u32::MAX),
                    block: [0; 3],
                    thread: [0; 3],
                    kernel: kernel.name.to_string_lossy().into(),
                    offset: 0,
                    is_from_library: kernel.is_from_library,
                    code: 0,
                    lines: Vec::new(),
                }),
                _ => {}
            }
        }
        if has_unseen_tiles && !kernel.is_from_library {
            let others = addresses.filter(|address| maps.iter().all(|map| map.rows.start != *address));
            plan.holders.extend(others.filter_map(|address| room_for_maps(address, memory)).take(MOST_POINTERS));
        }
        plan
    }

    /// `number` gives that of the launch, and is not called unless there is something to report.
    pub fn report_outside(self, number: impl FnOnce() -> u64) {
        let Some(launch) = (!self.outside.is_empty()).then(number) else { return };
        self.outside.into_iter().for_each(|access| send(Message::BadAccess(Box::new(BadAccess { launch, ..access }))));
    }

    pub fn queue_before(&self, cuda: &DeviceApi, shadow: &DeviceShadow, launch: Queued) -> CallResult {
        self.queue(cuda, shadow, launch, steps(&self.traced, &[Step::SeekEdge, Step::AddTracer]))
    }

    /// Tracers are removed even after a launch that has failed.
    pub fn queue_after(&self, cuda: &DeviceApi, shadow: &DeviceShadow, launch: Queued, has_run: bool) -> CallResult {
        let removal = steps(&self.traced, &[Step::RemoveTracers]).take(1);
        let contents = steps(&self.unseen, &[Step::SeekContents, Step::JudgeContents]);
        let searches = contents.chain(steps(&self.holders, &[Step::SeekMaps])).filter(|_| has_run);
        self.queue(cuda, shadow, launch, removal.chain(searches))
    }

    fn queue(
        &self,
        cuda: &DeviceApi,
        shadow: &DeviceShadow,
        Queued { stream, part: launch, .. }: Queued,
        steps: impl Iterator<Item = (Rows, Step)>,
    ) -> CallResult {
        let may_be_stored = self.stores_tiles.into();
        steps.zip((1..).map(|number| number * FIRST_SURVEY_PLACE)).try_for_each(|((rows, step), place)| {
            shadow.queue_survey(cuda, stream, &Survey { launch, rows, place, may_be_stored, step })
        })
    }
}

fn steps(all: &[Rows], for_each: &'static [Step]) -> impl Iterator<Item = (Rows, Step)> {
    all.iter().flat_map(|rows| for_each.iter().map(|step| (*rows, *step)))
}

fn room_for_maps<M>(start: u64, memory: &MemoryMap<M>) -> Option<Rows> {
    let State::Live { range, .. } = memory.states.get(&start)? else { return None };
    let mut rows = Rows { start, row_bytes: MAP_BYTES, strides: [MAP_BYTES; OUTER_AXES], counts: [1; OUTER_AXES] };
    rows.counts[0] = ((range.end - start) / MAP_BYTES).min(MOST_MAPS_IN_MEMORY) as u32;
    (rows.counts[0] > 0 && start.is_multiple_of(MAP_ALIGNMENT as u64)).then_some(rows)
}
