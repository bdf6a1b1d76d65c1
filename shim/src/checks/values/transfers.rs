//! The operands of copies and memsets.

use super::operands::{Place, Pointer, Selection, Source, add_download, select};
use super::tensors::{Declared, Tensors};
use crate::checks::checked_call::{CallValues, CheckedCall};
use crate::cuda::driver::MemoryKind;
use crate::os::memory_reader::MemoryReader;
use cutrace_wire::api::{Effect, Role, Side, Space};
use cutrace_wire::record::MAX_LIST_ELEMENTS;
use cutrace_wire::region::Region;
use cutrace_wire::values::{ScannedWork, Usage};
use std::ops::Range;

/// One copy or memset. A side is `None` if it is the host's memory or an array, or if there is none.
pub struct Transfer {
    pub source: Option<Region>,
    pub target: Option<Region>,
    pub is_to_host: bool,
}

impl Transfer {
    /// From the first byte that it writes on the device to the last.
    pub fn written(&self) -> Option<Range<u64>> {
        self.target.map(|target| target.start..target.end)
    }

    /// Whether it is the first download, outside the capture range, of a tensor that was scanned inside. A program often
    /// reads a step's loss just after the step.
    pub fn takes_result_of_range(&self, tensors: &mut Tensors) -> bool {
        let found = self.source.filter(|_| self.is_to_host).and_then(|source| tensors.find(source.start));
        found.is_some_and(|found| std::mem::take(&mut found.tensor.is_scanned))
    }
}

/// What a call copies or sets. That is one transfer, unless it is a batch.
pub fn transfers_of(call: &CheckedCall, values: &CallValues) -> Vec<Transfer> {
    let is_host = |(space, address)| match space {
        Space::Any => call.driver.memory_kind(address) != MemoryKind::DoNotRead,
        _ => space == Space::Host,
    };
    let side = |wanted| {
        values.all().find_map(|(role, address)| match (role, wanted) {
            (Role::Src(space), Side::Src) | (Role::Dst(space), Side::Dst) => Some((space, address)),
            _ => None,
        })
    };
    if call.api.effect == Effect::Copy && !call.api.lists.is_empty() {
        let batch = call.read_memory(|memory| read_batch(values, memory)).flatten().unwrap_or_default();
        let transfer = |[target, source, bytes]: [u64; 3]| Transfer {
            source: Some(Region::linear(source, bytes)),
            target: Some(Region::linear(target, bytes)),
            is_to_host: is_host((Space::Any, target)),
        };
        return batch.into_iter().map(transfer).collect();
    }
    let region = |wanted| {
        let (_, address) = side(wanted).filter(|(space, _)| *space != Space::Host)?;
        Some(Region::of(|role| values.value(role), wanted, address)).filter(|region| region.bytes() > 0)
    };
    vec![Transfer {
        source: region(Side::Src),
        target: region(Side::Dst),
        is_to_host: side(Side::Dst).is_some_and(is_host),
    }]
}

/// The target, the source and the size of each copy in a `cuMemcpyBatchAsync`.
fn read_batch(values: &CallValues, memory: &mut MemoryReader) -> Option<Vec<[u64; 3]>> {
    let [targets, sources, sizes] = ["dsts", "srcs", "sizes"].map(|name| values.named(name));
    let copy = |index: u64| {
        let mut element = |list: Option<u64>| memory.word(list?.wrapping_add(8 * index));
        Some([element(targets)?, element(sources)?, element(sizes)?])
    };
    (0..values.named("count")?.min(MAX_LIST_ELEMENTS as u64)).map(copy).collect()
}

/// What is scanned before the transfers run.
pub fn select_downloads(tensors: &mut Tensors, transfers: &[Transfer], place: &Place) -> Selection {
    let mut selection = Selection::default();
    for source in transfers.iter().filter(|it| it.is_to_host).filter_map(|it| it.source.filter(|it| it.bytes() > 0)) {
        add_download(&mut selection, tensors, source.start..source.end, source.has_gaps(), place);
    }
    selection
}

/// What is scanned after they have run.
pub fn select_others(
    tensors: &mut Tensors,
    transfers: &[Transfer],
    effect: Effect,
    place: &Place,
) -> (ScannedWork, Selection) {
    let (mut pointers, mut work) =
        (Vec::new(), if effect == Effect::Memset { ScannedWork::Memset } else { ScannedWork::Upload });
    for Transfer { source, target, .. } in transfers.iter().filter(|it| !it.is_to_host) {
        let pointer = |region: Region, usage| Pointer::new(region.start, usage, Source::Transfer(region.bytes()));
        let mut declared = Declared::Nothing;
        if let Some(source) = *source
            && let Some(from) = tensors.find(source.start)
        {
            work = ScannedWork::Copy;
            pointers.push(pointer(source, Usage::Read));
            // A buffer that a copy fills has the type of its source.
            let element = from.tensor.element().filter(|_| !source.has_gaps());
            let is_filled =
                |target: Region| tensors.find(target.start).is_some_and(|to| to.tensor.bytes == source.bytes());
            declared = element.filter(|_| target.is_some_and(is_filled)).map_or(declared, Declared::Numbers);
        }
        pointers.extend(target.map(|target| Pointer { declared, ..pointer(target, Usage::Written) }));
    }
    (work, select(tensors, &pointers, place))
}
