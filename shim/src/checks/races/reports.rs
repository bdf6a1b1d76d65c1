//! Turns the patches' reports into records.

use super::layout::{BY_SEVERAL_LANES, IN_SHARED, READER_COVERS_WRITER, Report, THREAD_BITS, WATCHED};
use crate::checks::instrument;
use crate::checks::instrument::selection::Kernel;
use cutrace_wire::race::{Race, RaceAccess, RaceAccessKind, RaceScope};

const WARP: u32 = 32;
/// From sm_90 on, the system has this much before a block's own shared memory.
const RESERVED_SHARED_BYTES: u64 = 1024;

/// `None` unless both accesses are known to be plain or atomic. `marks_scopes` says whether the patches could tell.
pub fn race_of(report: Report, marks_scopes: bool) -> Option<Race> {
    let Report { launch, address, pc, who, kind, widths, traits } = report;
    let [first, second] = pc.map(instrument::kernel_at);
    if first.as_ref().zip(second.as_ref()).is_some_and(|((one, _), (other, _))| one != other) {
        // The tags of two launches have happened to be equal.
        return None;
    }
    let offsets = [&first, &second].map(|place| place.as_ref().map(|(_, offset)| *offset));
    let kernel = second.or(first).map(|(kernel, _)| kernel);
    let (kernel, is_in_shared) = (kernel.as_deref(), traits & IN_SHARED != 0);
    if !marks_scopes && !offsets.iter().all(|offset| is_plain(kernel, *offset).unwrap_or(is_in_shared)) {
        return None;
    }
    let code = kernel.and_then(|kernel| kernel.module.code.as_deref());
    // CUDA does not promise that a shuffle orders the memory accesses of its lanes, but much correct code counts on it.
    if let (Some(kernel), Some(code), [Some(first), Some(second)]) = (kernel, code, offsets)
        && (1..WARP).contains(&(who[0] ^ who[1]))
        && code.ordering.may_shuffle_between(kernel.name.to_bytes(), first, second)
    {
        return None;
    }
    let has_reserve = is_in_shared && code.is_some_and(|code| code.architecture >= 90);
    let access = |at: usize| {
        use RaceAccessKind::{Atomic, Copy, Read, Write};
        Some(RaceAccess {
            kind: *[Read, Write, Atomic, Copy].get(kind[at] as usize)?,
            block: position(who[at] >> THREAD_BITS, widths[0], widths[1])?,
            thread: position(who[at] % (1 << THREAD_BITS), widths[2], widths[3])?,
            offset: offsets[at],
            is_volatile: None,
            lines: Vec::new(),
        })
    };
    Some(Race {
        launch,
        is_in_shared,
        address: if has_reserve { address.saturating_sub(RESERVED_SHARED_BYTES) } else { address },
        first: access(0)?,
        second: access(1)?,
        scope: match who[0] ^ who[1] {
            0 => RaceScope::Thread,
            1..WARP => RaceScope::Warp,
            differing if differing >> THREAD_BITS == 0 => RaceScope::Block,
            _ => RaceScope::Grid,
        },
        is_by_several_lanes: traits & BY_SEVERAL_LANES != 0,
        reader_covers_writer: traits & READER_COVERS_WRITER != 0,
        is_watched: traits & WATCHED != 0,
        kernel: kernel.map(|kernel| kernel.name.to_string_lossy().into()).unwrap_or_default(),
        is_from_library: kernel.is_some_and(|kernel| kernel.is_from_library),
        code: code.and_then(|code| code.send_lines()).unwrap_or(0),
    })
}

/// `None` if the machine code is not known.
fn is_plain(kernel: Option<&Kernel>, offset: Option<u64>) -> Option<bool> {
    Some(!kernel?.module.code.as_ref()?.ordering.is_strong(kernel?.name.to_bytes(), offset?))
}

fn position(number: u32, width: u32, height: u32) -> Option<[u32; 3]> {
    let rows = number.checked_div(width)?;
    Some([number % width, rows.checked_rem(height)?, rows / height])
}
