//! What `--kernels` does about a launch's tensor maps, before and after its kernel.

use super::device_shadow::DeviceShadow;
use super::layout::{FIRST_SURVEY_PLACE, Rows, Step, Survey};
use super::patches::{Abilities, checks_bulk_copies};
use super::tensor_maps::{self, Extent, TensorMap};
use crate::checks::instrument::client::CheckedLaunch;
use crate::checks::instrument::code::Copies;
use crate::checks::instrument::selection::Kernel;
use crate::checks::memory::map::MemoryMap;
use crate::checks::messages::send;
use crate::cuda::device_api::DeviceApi;
use crate::cuda::functions::CallResult;
use cutrace_wire::kernel_check::{AccessKind, BadAccess, Problem};
use cutrace_wire::message::Message;
use std::ops::Range;

pub struct FollowUp {
    pub context: u64,
    stream: u64,
    number: u64,
    part: u64,
    stores_tiles: bool,
    is_from_library: bool,
    kernel: String,
    /// The maps whose tiles are loaded with no patch to see it.
    surveyed: Vec<Rows>,
    /// The maps whose rows the tensor cores may sum over.
    traced: Vec<Rows>,
    /// The bytes that maps cover and should not.
    outside: Vec<Range<u64>>,
}

/// Whether there is anything to learn from the kernel's maps that its patches do not show.
pub fn is_needed(kernel: &Kernel, abilities: Abilities) -> bool {
    let for_loads = !abilities.tile_loads || kernel.has(Copies::SUMS_OF_ROWS);
    checks_bulk_copies(kernel) && (kernel.has(Copies::TILE_STORES) || kernel.has(Copies::TILE_LOADS) && for_loads)
}

impl FollowUp {
    pub fn new<M>(
        &CheckedLaunch { context, stream, number, part, .. }: &CheckedLaunch,
        kernel: &Kernel,
        abilities: Abilities,
        maps: &[TensorMap],
        memory: &MemoryMap<M>,
    ) -> Self {
        let (mut surveyed, mut traced, mut outside) = (Vec::new(), Vec::new(), Vec::new());
        let has_unseen_loads = kernel.has(Copies::TILE_LOADS) && !abilities.tile_loads;
        for &TensorMap { rows, has_halves } in maps {
            match tensor_maps::extent(&rows, memory) {
                Extent::Inside if kernel.has(Copies::TILE_LOADS) => {
                    surveyed.extend(has_unseen_loads.then_some(rows));
                    traced.extend(
                        (has_halves && rows.row_bytes >= 16 && kernel.has(Copies::SUMS_OF_ROWS)).then_some(rows),
                    );
                }
                Extent::Outside(bytes) if has_unseen_loads || kernel.may_store_tiles() => outside.push(bytes),
                _ => {}
            }
        }
        Self {
            context,
            stream,
            number,
            part,
            stores_tiles: kernel.may_store_tiles(),
            is_from_library: kernel.is_from_library,
            kernel: kernel.name.to_string_lossy().into(),
            surveyed,
            traced,
            outside,
        }
    }

    pub fn report_outside(&self) {
        for bytes in &self.outside {
            send(Message::BadAccess(Box::new(BadAccess {
                launch: self.number,
                problem: Problem::Stray,
                kind: AccessKind::TensorMap,
                address: bytes.start,
                size: (bytes.end - bytes.start).try_into().unwrap_or(u32::MAX),
                block: [0; 3],
                thread: [0; 3],
                kernel: self.kernel.clone(),
                offset: 0,
                is_from_library: self.is_from_library,
                code: 0,
                lines: Vec::new(),
            })));
        }
    }

    pub fn queue_before(&self, cuda: &DeviceApi, shadow: &DeviceShadow) -> CallResult {
        self.queue(cuda, shadow, &self.traced, &[Step::SeekEdge, Step::AddTracer])
    }

    /// It must follow even a launch that has failed.
    pub fn queue_clean_up(&self, cuda: &DeviceApi, shadow: &DeviceShadow) -> CallResult {
        self.queue(cuda, shadow, self.traced.first().map_or(&[], std::slice::from_ref), &[Step::RemoveTracers])
    }

    pub fn queue_after(&self, cuda: &DeviceApi, shadow: &DeviceShadow) -> CallResult {
        self.queue(cuda, shadow, &self.surveyed, &[Step::SeekContents, Step::JudgeContents])
    }

    fn queue(&self, cuda: &DeviceApi, shadow: &DeviceShadow, maps: &[Rows], steps: &[Step]) -> CallResult {
        let (launch, may_be_stored) = (self.part, self.stores_tiles.into());
        for (&rows, place) in maps.iter().zip((1..).map(|number| number * FIRST_SURVEY_PLACE)) {
            for &step in steps {
                shadow.queue_survey(cuda, self.stream, &Survey { launch, rows, place, may_be_stored, step })?;
            }
        }
        Ok(())
    }
}
