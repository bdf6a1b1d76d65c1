//! Exports the two functions through which PyTorch's allocators tell its profiler of their blocks.

use super::hidden::Hidden;
use crate::pools::pytorch::linux::{self as pytorch, Device, REPORT_OUT_OF_MEMORY, REPORT_USAGE};
use std::mem::transmute;

#[unsafe(export_name = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE")]
#[unsafe(link_section = ".text$hot")]
unsafe extern "C-unwind" fn report_usage(address: u64, bytes: i64, allocated: u64, reserved: u64, device: Device) {
    static REAL: Hidden = Hidden::new(REPORT_USAGE);
    type Function = unsafe extern "C-unwind" fn(u64, i64, u64, u64, Device);
    pytorch::on_usage(address, bytes, device);
    if let Some(real) = REAL.get() {
        // SAFETY: these are the caller's own arguments to that function.
        unsafe { transmute::<usize, Function>(real)(address, bytes, allocated, reserved, device) }
    }
}

#[unsafe(export_name = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE")]
unsafe extern "C-unwind" fn report_out_of_memory(bytes: u64, allocated: u64, reserved: u64, device: Device) {
    static REAL: Hidden = Hidden::new(REPORT_OUT_OF_MEMORY);
    type Function = unsafe extern "C-unwind" fn(u64, u64, u64, Device);
    pytorch::on_out_of_memory(bytes, allocated, reserved, device);
    if let Some(real) = REAL.get() {
        // SAFETY: as above.
        unsafe { transmute::<usize, Function>(real)(bytes, allocated, reserved, device) }
    }
}
