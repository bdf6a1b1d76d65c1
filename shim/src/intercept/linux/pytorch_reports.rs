//! Exports the two functions through which PyTorch's allocators tell its profiler of their blocks.

use crate::os::modules;
use crate::pools::pytorch::linux::{self as pytorch, Device, REPORT_OUT_OF_MEMORY, REPORT_USAGE};
use crate::record::shield::shielded;
use std::mem::transmute;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// The function that an export hides. `dlsym` would miss it in a library that was loaded with `RTLD_LOCAL`.
struct Hidden {
    name: &'static str,
    address: AtomicUsize,
    /// How many libraries had been unloaded when it was found.
    unloads: AtomicU64,
}

impl Hidden {
    const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicUsize::new(0), unloads: AtomicU64::new(u64::MAX) }
    }

    #[inline(always)]
    fn get(&self) -> Option<usize> {
        if self.unloads.load(Acquire) == modules::unloads() { Some(self.address.load(Relaxed)) } else { self.find() }
    }

    #[cold]
    #[inline(never)]
    fn find(&self) -> Option<usize> {
        let unloads = modules::unloads();
        let address = shielded(|| {
            modules::with_all(|all| {
                all.iter().skip_while(|module| !module.is_ours()).skip(1).find_map(|module| module.export(self.name))
            })
        })??;
        self.address.store(address, Relaxed);
        self.unloads.store(unloads, Release);
        Some(address)
    }
}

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
