//! Tells when a pool fails because its free memory is in pieces, and which lines keep it so.

use crate::frameworks;
use crate::model::{Class, MemoryCategory, ProcessView};
use crate::rules::support::holders::{Holder, Holders};
use cutrace_wire::api::Memory;
use cutrace_wire::pool::Refusal;

pub struct Fragmentation {
    /// The free bytes in segments that cannot be given back, since each has a live block.
    pub pinned: u64,
    pub segments: u64,
    /// The lines that allocated those blocks. The `bytes` of each are the free bytes that it pins, and its site is the
    /// allocation that pins the most.
    pub pins: Vec<Holder>,
    /// So much is pinned that this, rather than what the program holds, is why the request failed.
    pub is_main_cause: bool,
    /// Giving a segment back would not make room for a larger one.
    pub is_size_fixed: bool,
}

/// `None` if too little is pinned to matter. Mapped segments are left out if the pool can unmap their free parts.
pub fn fragmentation(refusal: &Refusal, category: MemoryCategory, view: ProcessView<'_>) -> Option<Fragmentation> {
    let (objects, is_size_fixed) = (&view.process.objects, frameworks::of_pool(refusal.pool).is_pool_size_fixed);
    let segments = objects.held().filter(|it| {
        let is_here = match (it.class, category) {
            (Class::Memory(Memory::Mapped), MemoryCategory::Device(device)) => {
                is_size_fixed && it.device.unwrap_or(0) == device
            }
            (class, _) => class == Class::Memory(Memory::Device) && it.category() == Some(category),
        };
        it.segment_of == Some(refusal.pool) && is_here
    });
    let mut pins = Holders::new(objects.live_blocks().any(|block| view.catalog.has_python(block.created_by.stack)));
    let (mut reserved, mut pinned, mut count) = (0u64, 0u64, 0);
    for segment in segments {
        let blocks = objects.blocks.live_in(segment.address..segment.end()).map(|id| view.object(id));
        let blocks: Vec<_> = blocks.filter(|block| block.block_category().is_some()).collect();
        let sizes = blocks.iter().filter_map(|it| it.block).map(|block| block.pool_size);
        let free = sizes.fold(segment.size, u64::saturating_sub);
        reserved = reserved.saturating_add(segment.size);
        if free > 0 && !blocks.is_empty() {
            blocks.iter().for_each(|block| pins.add(block, free / blocks.len() as u64, view));
            (pinned, count) = (pinned.saturating_add(free), count + 1);
        }
    }
    if is_size_fixed && pinned < refusal.size {
        return None;
    }
    // The device may have had room for a part of the request, so less than all of it may be enough.
    let is_much = pinned >= reserved / 4 && pinned >= refusal.size / 2;
    (count > 0 && (is_much || pinned >= refusal.size && pinned >= reserved / 20)).then(|| Fragmentation {
        pinned,
        segments: count,
        is_size_fixed,
        pins: pins.largest_first(),
        is_main_cause: is_much && (pinned >= refusal.size || pinned >= reserved / 2),
    })
}
