//! Finds the words of an upload that may be pointers. Nothing else of a buffer's contents leaves the program.

use super::addresses::is_among_allocations;
use super::arguments::ArgumentReader;
use crate::cuda::driver::{Driver, MemoryKind};
use cutrace_wire::api::Role;
use cutrace_wire::record::upload::{MAX_BYTES, MAX_GAP_BYTES, MAX_POINTERS};
use cutrace_wire::record::{Builder, Part};

const MAX_GAP_WORDS: usize = MAX_GAP_BYTES as usize / 8;

/// Records nothing unless host memory was copied to an allocation. A `thorough` search ends only at `MAX_POINTERS`.
pub fn record(driver: &Driver, arguments: &mut ArgumentReader<'_>, builder: &mut Builder, thorough: bool) {
    let (max_gap, max_bytes) = if thorough { (usize::MAX / 2, u64::MAX) } else { (MAX_GAP_WORDS, MAX_BYTES) };
    let target = arguments.find(|role| matches!(role, Role::Dst(_)));
    let Some(target) = target.filter(|target| is_among_allocations(*target)) else { return };
    let Some(source) = arguments.find(|role| matches!(role, Role::Src(_))) else { return };
    let Some(size) = arguments.find(|role| role == Role::Bytes) else { return };
    // A pointer is aligned where it lands, whatever the source's alignment.
    let skipped = target.wrapping_neg() % 8;
    let mut bytes = &[][..];
    if size >= skipped + 8 {
        // The copy may have succeeded with a source that is not the host's, whatever the call claims.
        if driver.memory_kind(source) == MemoryKind::DoNotRead {
            return;
        }
        let Some(read) = arguments.memory.bytes(source + skipped, (size - skipped).min(max_bytes) as usize) else {
            return;
        };
        bytes = read;
    }
    let words = bytes.as_chunks().0;
    let part = builder.open_part(Part::Uploaded);
    let (mut at, mut end, mut found) = (0, words.len().min(max_gap), 0);
    while at < end && found < MAX_POINTERS {
        let word = u64::from_ne_bytes(words[at]);
        if is_among_allocations(word) {
            builder.extend([skipped + 8 * at as u64, word]);
            (end, found) = (words.len().min(at + 1 + max_gap), found + 1);
        }
        at += 1;
    }
    builder.close_part(part, (at == words.len() && size <= max_bytes).into());
}
