//! Tells CUDA's addresses from the host's.

use crate::arch::ADDRESS_BITS;
use crate::cuda::driver::{Driver, MemoryKind};
use crate::os;
use rustc_hash::FxHashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Linux maps nothing below this.
const LOWEST_ADDRESS: u64 = 1 << 16;
/// The driver takes addresses from the system in blocks of 2 MiB.
const BLOCK_BITS: u32 = 21;
const REGION_BITS: u32 = 32;
const REMEMBERED_PAGES: usize = 1 << 14;

/// What is known about the addresses in one block, in two bits.
#[derive(Clone, Copy, PartialEq)]
enum AddressClass {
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

impl AddressClass {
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

/// It has no branch. Whatever is no address at all is looked up in one place.
#[inline(always)]
fn is_in_allocated_region(address: u64) -> bool {
    let region = address >> REGION_BITS;
    let (index, last) = ((region / 64) as usize, REGIONS.len() - 1);
    (index <= last) & (REGIONS[index.min(last)].load(Relaxed) >> (region % 64) & 1 == 1)
}

#[inline(always)]
pub fn is_among_allocations(address: u64) -> bool {
    is_in_allocated_region(address) && AddressClass::at(address) == AddressClass::Allocated
}

/// Gives `found` the place and the value of each word in `bytes` that is among the allocations. Few words of a struct
/// are, and a branch on each would be mispredicted.
#[cfg_attr(windows, allow(dead_code, reason = "only Linux has --values"))]
pub fn find_among_allocations(bytes: &[u8], mut found: impl FnMut(usize, u64)) {
    for (piece, words) in bytes.as_chunks().0.chunks(64).enumerate() {
        let is_near = |word: &[u8; 8]| is_in_allocated_region(u64::from_ne_bytes(*word));
        for at in ones(words.iter().rev().fold(0, |mask, word| mask << 1 | u64::from(is_near(word)))) {
            let address = u64::from_ne_bytes(words[at]);
            if AddressClass::at(address) == AddressClass::Allocated {
                found(64 * piece + at, address);
            }
        }
    }
}

pub fn note_allocated_range(start: u64, size: u64) {
    let last = start.saturating_add(size.saturating_sub(1)).min((1 << ADDRESS_BITS) - 1);
    for block in start >> BLOCK_BITS..=last >> BLOCK_BITS {
        AddressClass::Allocated.note_at(block << BLOCK_BITS);
    }
    for region in start >> REGION_BITS..=last >> REGION_BITS {
        REGIONS[(region / 64) as usize].fetch_or(1 << (region % 64), Relaxed);
    }
}

/// The driver is asked first, because reading managed memory would migrate it.
pub fn is_ordinary_host_memory(driver: &Driver, address: u64) -> bool {
    address >= LOWEST_ADDRESS && driver.memory_kind(address) == MemoryKind::NotCuda && os::is_readable(address & !7)
}

/// Finds the host addresses among one thread's kernel parameters.
pub struct HostPointerFinder {
    /// The start and the length of each range where the system usually puts memory.
    usual: [(u64, u64); 2],
    /// Earlier answers. A program passes the same values again and again.
    pages: FxHashMap<u64, bool>,
}

impl Default for HostPointerFinder {
    fn default() -> Self {
        let usual = os::usual_addresses().map(|range| {
            let (start, end) = (range.start.max(LOWEST_ADDRESS), range.end.min(1 << ADDRESS_BITS));
            (start, end.saturating_sub(start))
        });
        Self { usual, pages: FxHashMap::default() }
    }
}

impl HostPointerFinder {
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
    /// puts memory, one answer serves a whole block, and no branch depends on one word, since it would be mispredicted.
    #[inline(never)]
    #[unsafe(link_section = ".text$hot")]
    fn find_members(&self, driver: &Driver, words: &[u64], members: u64) -> u64 {
        let is_usual =
            |word: u64| self.usual.iter().fold(false, |any, (at, length)| any | (word.wrapping_sub(*at) < *length));
        let usual = words.iter().take(64).rev().fold(0, |mask, word| mask << 1 | u64::from(is_usual(*word)));
        let (mut host, mut unknown) = (0, 0);
        for at in ones(usual & members) {
            let block = AddressClass::at(words[at]);
            host |= u64::from(block == AddressClass::Host) << at;
            unknown |= u64::from(block == AddressClass::Unknown) << at;
        }
        for at in ones(unknown) {
            let is_host = is_ordinary_host_memory(driver, words[at]);
            if is_host { AddressClass::Host } else { AddressClass::Other }.note_at(words[at]);
            host |= u64::from(is_host) << at;
        }
        host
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

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCK: u64 = 1 << BLOCK_BITS;

    // The tables are global, so each test has addresses of its own.

    #[test]
    fn an_allocation_marks_the_blocks_that_it_touches_and_no_others() {
        // It crosses from one region into the next.
        let boundary = 0x100 << REGION_BITS;
        note_allocated_range(boundary - 8, BLOCK + 8);
        let marked = [boundary - BLOCK - 1, boundary - BLOCK, boundary + BLOCK - 1, boundary + BLOCK];
        assert_eq!(marked.map(is_among_allocations), [false, true, true, false]);
        assert!(!is_among_allocations(boundary | 1 << ADDRESS_BITS));
        assert!(!is_among_allocations(u64::MAX));
    }

    #[test]
    fn the_addresses_in_a_long_struct_are_found_in_their_places() {
        let device = 0x500 << REGION_BITS;
        note_allocated_range(device, 8);
        let mut words = [u64::MAX; 130];
        (words[0], words[1], words[2], words[64]) = (device, device + BLOCK, device | 1 << ADDRESS_BITS, device + 4);
        words[129] = device;
        let (bytes, mut found) = (words.map(u64::to_ne_bytes).concat(), Vec::new());
        find_among_allocations(&bytes[..bytes.len() - 1], |at, address| found.push((at, address)));
        assert_eq!(found, [(0, device), (64, device + 4)]);
    }

    #[test]
    fn only_an_allocation_changes_the_class_of_an_address() {
        let address = 0x200 << REGION_BITS;
        AddressClass::Host.note_at(address);
        AddressClass::Other.note_at(address);
        assert!(AddressClass::at(address) == AddressClass::Host);
        note_allocated_range(address, 1);
        AddressClass::Host.note_at(address);
        assert!(AddressClass::at(address) == AddressClass::Allocated);
        assert!(AddressClass::at(address + BLOCK) == AddressClass::Unknown);
    }

    #[test]
    fn host_pointers_are_told_from_device_pointers_and_numbers() {
        /// Like the driver for an address that it does not know, this succeeds and leaves the answers 0.
        extern "C" fn get_attributes(_: u32, _: *const u32, _: *const *mut u64, _: u64) -> u32 {
            0
        }
        let exports = |name: &str| (name == "cuPointerGetAttributes").then_some(get_attributes as *const () as usize);
        // SAFETY: the one function has the driver's signature.
        let driver = unsafe { Driver::new(0..0, &exports) };
        let (on_host, device, unmapped) = (0u64, 0x300 << REGION_BITS, 0x400 << REGION_BITS);
        note_allocated_range(device, 8);
        let words = [42, (&raw const on_host) as u64, device, unmapped, u64::MAX];
        let mut finder = HostPointerFinder::default();
        assert_eq!(finder.find(&driver, &words, 0b11111, 0), 0b10);
        assert_eq!(finder.find(&driver, &words, 0b11101, 0), 0);
    }
}
