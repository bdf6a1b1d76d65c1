//! Reads the rule for one frame from `.pdata` and `.xdata`.

use crate::arch::unwind_rule::{UnwindRule, UnwindStep};
use pe_unwind_info::x86_64::{Register, RuntimeFunction, UnwindInfo, UnwindInfoTrailer, UnwindOperation};
use std::ops::Range;
use std::ptr;
use windows_sys::Win32::System::Diagnostics::Debug::RtlLookupFunctionEntry;

/// The base of the code at `address`, and its entry. That lasts for as long as the code.
fn find_entry(address: u64) -> Option<(usize, &'static RuntimeFunction)> {
    let mut base = 0;
    // SAFETY: the address is only looked up, and both types describe the same three numbers.
    let entry =
        unsafe { RtlLookupFunctionEntry(address, &mut base, ptr::null_mut()).cast::<RuntimeFunction>().as_ref() };
    Some((base as usize, entry?))
}

pub fn function_around(address: usize) -> Option<Range<usize>> {
    let (base, entry) = find_entry(address as u64)?;
    Some(base + entry.begin_address.get() as usize..base + entry.end_address.get() as usize)
}

fn info(base: usize, entry: &RuntimeFunction) -> Option<UnwindInfo<'static>> {
    const IS_CHAINED: u8 = 4 << 3;
    let start = (base + entry.unwind_info_address.get() as usize) as *const u8;
    // SAFETY: a header of four bytes counts the codes after it, which are padded to an even number before a chained entry.
    UnwindInfo::parse(unsafe {
        let chained = if *start & IS_CHAINED == 0 { 0 } else { size_of::<RuntimeFunction>() };
        std::slice::from_raw_parts(start, 4 + 2 * usize::from(*start.add(2)).next_multiple_of(2) + chained)
    })
}

pub fn step(return_address: u64) -> UnwindStep {
    find_entry(return_address).map_or(UnwindStep::Last, |(base, entry)| {
        rule(base, entry, return_address - base as u64 - u64::from(entry.begin_address.get()))
            .map_or(UnwindStep::Unusual, UnwindStep::Simple)
    })
}

/// Undoes the prologue, of which `done` bytes have run, on paper.
fn rule(base: usize, entry: &RuntimeFunction, mut done: u64) -> Option<UnwindRule> {
    // Both count from the stack pointer, or once `from_frame_pointer` is set from that.
    let (mut top, mut saved, mut from_frame_pointer) = (0, None, false);
    let mut next = Some(info(base, entry)?);
    while let Some(current) = next {
        if current.frame_register().is_some_and(|register| !matches!(register, Register::RBP)) {
            return None;
        }
        for (_, operation) in current.unwind_operations().filter(|(end, _)| u64::from(*end) <= done) {
            match operation {
                UnwindOperation::PopNonVolatile(register) => {
                    saved = matches!(register, Register::RBP).then_some(top).or(saved);
                    top += 8;
                }
                UnwindOperation::UnStackAlloc(bytes) => top += i64::from(bytes),
                UnwindOperation::RestoreSPFromFP => {
                    (top, from_frame_pointer) = (-i64::from(current.frame_register_offset()), true)
                }
                UnwindOperation::ReadNonVolatile(Register::RBP, offset) => {
                    const ANY_BASE: u64 = 1 << 32;
                    saved = Some(current.resolve_offset(|_| ANY_BASE, offset) as i64 - ANY_BASE as i64);
                }
                UnwindOperation::PopMachineFrame { .. } => return None,
                _ => {}
            }
        }
        (next, done) = match current.trailer() {
            Some(UnwindInfoTrailer::ChainedUnwindInfo { chained }) => (Some(info(base, chained)?), u64::MAX),
            _ => (None, done),
        };
    }
    top += 8;
    Some(UnwindRule {
        offset: top.try_into().ok()?,
        from_frame_pointer,
        saved_frame_pointer: saved.map(|slot| (slot - top) as i32),
        return_slot: -8,
    })
}
