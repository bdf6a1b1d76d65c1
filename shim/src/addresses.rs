//! Tells CUDA's addresses from the host's.

use crate::capture::Capture;
use crate::driver::{Driver, Place};
use crate::os;
use cutrace_wire::api::{Role, Side};
use cutrace_wire::record::{Builder, Part};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const ADDRESS_BITS: u32 = 47;
/// Linux maps nothing below this.
const LOWEST_ADDRESS: u64 = 1 << 16;
/// The driver takes addresses from the system in blocks of 2 MiB.
const BLOCK_BITS: u32 = 21;
const REGION_BITS: u32 = 32;
const REMEMBERED_PAGES: usize = 1 << 14;

/// The regions, and the blocks in them, that have ever held an allocation. Only the pages that are used cost memory.
static REGIONS: [AtomicU64; 1 << (ADDRESS_BITS - REGION_BITS - 6)] = [const { AtomicU64::new(0) }; _];
static BLOCKS: [AtomicU64; 1 << (ADDRESS_BITS - BLOCK_BITS - 6)] = [const { AtomicU64::new(0) }; _];

#[inline(always)]
fn is_set(bits: &[AtomicU64], index: u64) -> bool {
    bits.get((index / 64) as usize).is_some_and(|word| word.load(Relaxed) >> (index % 64) & 1 == 1)
}

#[inline(always)]
pub fn is_among_allocations(address: u64) -> bool {
    is_set(&REGIONS, address >> REGION_BITS) && is_set(&BLOCKS, address >> BLOCK_BITS)
}

pub fn note_allocation(capture: &mut Capture<'_>) {
    let Some(start @ 1..) = capture.find(|role| matches!(role, Role::Alloc(_))) else { return };
    let mut value = |wanted| capture.find(|role| role == wanted).unwrap_or(0);
    let size = value(Role::Bytes).max(value(Role::Pitch(Side::Dst)).saturating_mul(value(Role::Height)));
    let last = start.saturating_add(size.saturating_sub(1)).min((1 << ADDRESS_BITS) - 1);
    for (bits, shift) in [(&BLOCKS[..], BLOCK_BITS), (&REGIONS[..], REGION_BITS)] {
        for index in start >> shift..=last >> shift {
            bits[(index / 64) as usize].fetch_or(1 << (index % 64), Relaxed);
        }
    }
}

/// The driver is asked first, because reading managed memory would migrate it.
fn is_ordinary_host_memory(driver: &Driver, address: u64) -> bool {
    address >= LOWEST_ADDRESS && driver.place(address) == Place::Foreign && os::is_readable(address & !7)
}

/// Says which operands of a refused copy are ordinary host memory.
pub fn record_host_operands(driver: &Driver, capture: &mut Capture<'_>, builder: &mut Builder) {
    let fields = capture.call.binding.api.fields.iter().enumerate();
    let operands = fields.filter(|(_, field)| matches!(field.role, Role::Src(_) | Role::Dst(_)));
    let mask = operands
        .filter(|(at, _)| is_ordinary_host_memory(driver, capture.field(*at)))
        .fold(0, |mask, (at, _)| mask | 1 << at);
    builder.part_words(Part::HostWords, 0, 8)[0] = mask;
}

/// One thread's earlier answers. A program passes the same values again and again.
pub struct HostPages {
    answers: FxHashMap<u64, bool>,
    usual: [Range<u64>; 2],
}

impl Default for HostPages {
    fn default() -> Self {
        Self { answers: FxHashMap::default(), usual: os::usual_addresses() }
    }
}

impl HostPages {
    /// A bit for each of the first 64 `words` that is an address in ordinary host memory.
    ///
    /// `whole` has a bit for each word that is a parameter by itself. The others, in structs, are often random bits, so
    /// they are looked into only where the system usually puts memory.
    #[inline(always)]
    pub fn mask(&mut self, driver: &Driver, words: impl Iterator<Item = u64>, whole: u64) -> u64 {
        let mut mask = 0;
        for (at, word) in (0..u64::BITS).zip(words) {
            let is_plausible = whole >> at & 1 == 1 || self.usual.iter().any(|range| range.contains(&word));
            if is_plausible && (LOWEST_ADDRESS..1 << ADDRESS_BITS).contains(&word) && !is_among_allocations(word) {
                mask |= u64::from(self.is_host(driver, word)) << at;
            }
        }
        mask
    }

    #[inline(never)]
    fn is_host(&mut self, driver: &Driver, address: u64) -> bool {
        if self.answers.len() == REMEMBERED_PAGES {
            self.answers.clear();
        }
        *self.answers.entry(address >> 12).or_insert_with(|| is_ordinary_host_memory(driver, address))
    }
}
