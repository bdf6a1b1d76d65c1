//! Tells CUDA's addresses from the host's.

use crate::capture::Capture;
use crate::driver::{Driver, Place};
use crate::os;
use cutrace_wire::api::{Role, Side};
use cutrace_wire::record::{Builder, Part};
use rustc_hash::FxHashMap;
use std::hint::select_unpredictable;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const ADDRESS_BITS: u32 = 47;
/// Linux maps nothing below this.
const LOWEST_ADDRESS: u64 = 1 << 16;
/// The driver takes addresses from the system in blocks of 2 MiB.
const BLOCK_BITS: u32 = 21;
const REGION_BITS: u32 = 32;
const REMEMBERED_PAGES: usize = 1 << 14;

/// What is known about a block, in two bits.
#[derive(Clone, Copy, PartialEq)]
enum Block {
    Unknown,
    /// It has held an allocation at some time.
    Allocated,
    /// The first address in it that was looked into is ordinary host memory, or is something else.
    Host,
    Other,
}

/// A bit for each region that has held an allocation. It keeps random words from touching all of [`BLOCKS`], where only
/// the pages that are used cost memory.
static REGIONS: [AtomicU64; 1 << (ADDRESS_BITS - REGION_BITS - 6)] = [const { AtomicU64::new(0) }; _];
static BLOCKS: [AtomicU64; 1 << (ADDRESS_BITS - BLOCK_BITS - 5)] = [const { AtomicU64::new(0) }; _];

impl Block {
    #[inline(always)]
    fn locate(address: u64) -> (&'static AtomicU64, u64) {
        let index = address >> BLOCK_BITS;
        (&BLOCKS[(index / 32) as usize % BLOCKS.len()], index % 32 * 2)
    }

    #[inline(always)]
    fn at(address: u64) -> Self {
        let (word, shift) = Self::locate(address);
        match word.load(Relaxed) >> shift & 3 {
            0 => Self::Unknown,
            1 => Self::Allocated,
            2 => Self::Host,
            _ => Self::Other,
        }
    }

    /// Only an allocation replaces what was known.
    fn note_at(self, address: u64) {
        let (word, shift) = Self::locate(address);
        let _ = word.fetch_update(Relaxed, Relaxed, |bits| {
            let is_news = self == Self::Allocated || bits >> shift & 3 == Self::Unknown as u64;
            is_news.then_some(bits & !(3 << shift) | (self as u64) << shift)
        });
    }
}

#[inline(always)]
pub fn is_among_allocations(address: u64) -> bool {
    let region = address >> REGION_BITS;
    REGIONS.get((region / 64) as usize).is_some_and(|word| word.load(Relaxed) >> (region % 64) & 1 == 1)
        && Block::at(address) == Block::Allocated
}

pub fn note_allocation(capture: &mut Capture<'_>) {
    let Some(start @ 1..) = capture.find(|role| matches!(role, Role::Alloc(_))) else { return };
    let mut value = |wanted| capture.find(|role| role == wanted).unwrap_or(0);
    let size = value(Role::Bytes).max(value(Role::Pitch(Side::Dst)).saturating_mul(value(Role::Height)));
    let last = start.saturating_add(size.saturating_sub(1)).min((1 << ADDRESS_BITS) - 1);
    for block in start >> BLOCK_BITS..=last >> BLOCK_BITS {
        Block::Allocated.note_at(block << BLOCK_BITS);
    }
    for region in start >> REGION_BITS..=last >> REGION_BITS {
        REGIONS[(region / 64) as usize].fetch_or(1 << (region % 64), Relaxed);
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

/// Finds the host addresses among one thread's kernel parameters.
pub struct HostWords {
    /// The start and the length of each range where the system usually puts memory.
    usual: [(u64, u64); 2],
    /// Earlier answers. A program passes the same values again and again.
    pages: FxHashMap<u64, bool>,
}

impl Default for HostWords {
    fn default() -> Self {
        let usual = os::usual_addresses().map(|range| {
            let (start, end) = (range.start.max(LOWEST_ADDRESS), range.end.min(1 << ADDRESS_BITS));
            (start, end.saturating_sub(start))
        });
        Self { usual, pages: FxHashMap::default() }
    }
}

impl HostWords {
    /// A bit for each of the first 64 `words` that is an address in ordinary host memory. `whole` has a bit for each word
    /// that is a parameter by itself, and `members` for each that lies in a struct.
    #[inline(always)]
    pub fn find(&mut self, driver: &Driver, words: &[u64], whole: u64, members: u64) -> u64 {
        let mut found = if members == 0 { 0 } else { self.find_members(driver, words, members) };
        for at in ones(whole) {
            let Some(&word) = words.get(at) else { break };
            if (LOWEST_ADDRESS..1 << ADDRESS_BITS).contains(&word) && !is_among_allocations(word) {
                found |= u64::from(self.is_host(driver, word)) << at;
            }
        }
        found
    }

    /// Half of a framework's structs is left over from the stack. So members are looked into only where the system usually
    /// puts memory, one answer serves a whole block, and no branch depends on a word, since it would be mispredicted.
    #[inline(never)]
    fn find_members(&self, driver: &Driver, words: &[u64], members: u64) -> u64 {
        let (mut host, mut unknown) = (0, 0);
        for &word in words[..words.len().min(64)].iter().rev() {
            let [low, high] = self.usual.map(|(start, length)| word.wrapping_sub(start) < length);
            let block = Block::at(select_unpredictable(low | high, word, 0));
            let block = select_unpredictable(low | high, block, Block::Other);
            host = host << 1 | u64::from(block == Block::Host);
            unknown = unknown << 1 | u64::from(block == Block::Unknown);
        }
        for at in ones(unknown & members) {
            let is_host = is_ordinary_host_memory(driver, words[at]);
            if is_host { Block::Host } else { Block::Other }.note_at(words[at]);
            host |= u64::from(is_host) << at;
        }
        host & members
    }

    #[inline(never)]
    fn is_host(&mut self, driver: &Driver, address: u64) -> bool {
        if self.pages.len() == REMEMBERED_PAGES {
            self.pages.clear();
        }
        *self.pages.entry(address >> 12).or_insert_with(|| is_ordinary_host_memory(driver, address))
    }
}

/// The positions of the bits that are set.
#[inline(always)]
fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(at)
    })
}
