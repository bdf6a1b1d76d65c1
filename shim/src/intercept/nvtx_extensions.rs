//! Fills in the table of NVTX's memory extension and the start of its payload extension's, and leaves the rest switched off.

use crate::pools::nvtx;
use crate::xla::payload;

/// The start of an `nvtxExtModuleInfo_t`.
#[repr(C)]
struct Extension {
    _nvtx_version: u16,
    size: u16,
    id: u16,
    version: u16,
    table_count: usize,
    tables: *const Table,
}

/// An `nvtxExtModuleSegment_t`.
#[repr(C)]
struct Table {
    _id: usize,
    slot_count: usize,
    slots: *mut *const (),
}

/// Returning 0 makes NVTX turn that one extension's functions into no-ops, as it does without a tool.
///
/// # Safety
/// Only NVTX may call this.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtxExtension(extension: Option<&Extension>) -> i32 {
    let is_whole = |it: &&Extension| usize::from(it.size) >= size_of::<Extension>() && it.table_count > 0;
    let Some(extension) = extension.filter(is_whole) else { return 0 };
    let functions: &[_] = match (extension.id, extension.version >> 8) {
        (nvtx::MODULE_ID, nvtx::MAJOR_VERSION) if crate::pools::are_pools_wanted() => &nvtx::functions(),
        (payload::MODULE_ID, payload::MAJOR_VERSION) => &[payload::register_schema as *const ()],
        _ => return 0,
    };
    // SAFETY: NVTX's own header has made the table, with that many slots.
    unsafe {
        let Table { slot_count, slots, .. } = *extension.tables;
        for (at, function) in functions.iter().copied().take(slot_count).enumerate() {
            slots.add(at).write(function);
        }
    }
    1
}
