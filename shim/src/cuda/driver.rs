//! The questions that the shim itself asks of a driver. None of them changes anything.

use super::device_api::DeviceApi;
use super::functions::{Exports, function};
use crate::os;
use cutrace_wire::api::{APIS, Api, Layer};
use cutrace_wire::message::Device;
use rustc_hash::FxHashMap;
use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

type GetName = unsafe extern "C" fn(*mut *const c_char, u64) -> u32;
type GetParamInfo = unsafe extern "C" fn(u64, usize, *mut usize, *mut usize) -> u32;

/// CUDA's limit on parameter bytes is also one on their number.
const MAX_PARAMETERS: usize = 4096;
/// The size of the driver's whole log.
const LOG_BYTES: usize = 25_600;

/// One loaded driver. Older ones lack most of these functions, and tracing goes on without.
pub struct Driver {
    pub device_api: DeviceApi,
    get_version: Option<unsafe extern "C" fn(*mut u32) -> u32>,
    get_device_name: Option<unsafe extern "C" fn(*mut u8, u32, u32) -> u32>,
    pub addresses: Range<usize>,
    exports: FxHashMap<usize, &'static Api>,
    get_current: Option<unsafe extern "C" fn(*mut u64) -> u32>,
    get_range: Option<unsafe extern "C" fn(*mut u64, *mut u64, u64) -> u32>,
    get_primary_state: Option<unsafe extern "C" fn(u32, *mut u32, *mut u32) -> u32>,
    get_device: Option<unsafe extern "C" fn(*mut u32) -> u32>,
    get_device_attribute: Option<unsafe extern "C" fn(*mut u32, u32, u32) -> u32>,
    get_pointer_attributes: Option<unsafe extern "C" fn(u32, *const u32, *const *mut u64, u64) -> u32>,
    get_host_flags: Option<unsafe extern "C" fn(*mut u32, u64) -> u32>,
    get_function_attribute: Option<unsafe extern "C" fn(*mut u32, u32, u64) -> u32>,
    get_kernel_attribute: Option<unsafe extern "C" fn(*mut u32, u32, u64, u32) -> u32>,
    /// For a `CUkernel`, then for a `CUfunction`.
    kernel_queries: [(Option<GetName>, Option<GetParamInfo>); 2],
    dump_log: Option<unsafe extern "C" fn(*mut u32, *mut u8, *mut usize, u32) -> u32>,
    log_position: AtomicU32,
}

/// What the driver takes an address for.
#[derive(Clone, Copy, PartialEq)]
pub enum MemoryKind {
    /// The driver does not know it: pageable host memory, or nothing at all.
    NotCuda,
    /// Host memory that the processor reads at full speed.
    Pinned,
    /// Anything that must not be read from here, managed memory included.
    DoNotRead,
}

#[derive(Default)]
pub struct KernelInfo {
    pub name: Vec<u8>,
    /// The offset and the size of each parameter.
    pub parameters: Vec<(usize, usize)>,
}

impl Driver {
    /// `library` gives the real function behind a name.
    ///
    /// # Safety
    /// It must be a CUDA driver, and must be loaded whenever the result is used.
    pub unsafe fn new(addresses: Range<usize>, library: Exports<'_>) -> Self {
        let exports = APIS.iter().filter(|api| api.layer == Layer::Driver);
        let exports = exports.filter_map(|api| Some((library(api.symbol)?, api))).collect();
        // SAFETY: the caller's promise, and each field has the documented type of its function.
        unsafe {
            Self {
                device_api: DeviceApi::of(library),
                get_version: function(library, "cuDriverGetVersion"),
                get_device_name: function(library, "cuDeviceGetName"),
                addresses,
                exports,
                get_current: function(library, "cuCtxGetCurrent"),
                get_range: function(library, "cuMemGetAddressRange_v2"),
                get_primary_state: function(library, "cuDevicePrimaryCtxGetState"),
                get_device: function(library, "cuCtxGetDevice"),
                get_device_attribute: function(library, "cuDeviceGetAttribute"),
                get_pointer_attributes: function(library, "cuPointerGetAttributes"),
                get_host_flags: function(library, "cuMemHostGetFlags"),
                get_function_attribute: function(library, "cuFuncGetAttribute"),
                get_kernel_attribute: function(library, "cuKernelGetAttribute"),
                kernel_queries: [
                    (function(library, "cuKernelGetName"), function(library, "cuKernelGetParamInfo")),
                    (function(library, "cuFuncGetName"), function(library, "cuFuncGetParamInfo")),
                ],
                dump_log: function(library, "cuLogsDumpToMemory"),
                log_position: AtomicU32::new(0),
            }
        }
    }

    /// The call whose function this driver exports at `address`.
    pub fn export_at(&self, address: usize) -> Option<&'static Api> {
        self.exports.get(&address).copied()
    }

    #[inline]
    pub fn current_context(&self) -> u64 {
        let mut context = 0;
        // SAFETY: the driver is loaded, since one of its calls is in progress, and the pointer is valid.
        self.get_current.map(|ask| unsafe { ask(&mut context) });
        context
    }

    #[cfg_attr(target_os = "linux", expect(dead_code, reason = "only Windows can start CUDA before the shim"))]
    pub fn is_initialized(&self) -> bool {
        // SAFETY: the driver is loaded and has started, and the pointer is valid.
        self.get_current.is_some_and(|ask| unsafe { ask(&mut 0) } == 0)
    }

    /// The bytes from `pointer` to the end of its allocation, or 0.
    pub fn bytes_from(&self, pointer: u64) -> u64 {
        let (mut base, mut size) = (0, 0);
        // SAFETY: as in `current_context`.
        self.get_range.map(|ask| unsafe { ask(&mut base, &mut size, pointer) });
        base.saturating_add(size).saturating_sub(pointer)
    }

    /// 0 only if the driver says that the context is gone. Counting retains would miss those that we cannot hook.
    pub fn primary_is_active(&self, device: u64) -> u64 {
        let mut active = 1;
        // SAFETY: as in `current_context`.
        self.get_primary_state.map(|ask| unsafe { ask(device as u32, &mut 0, &mut active) });
        active.into()
    }

    fn device_attribute(&self, attribute: u32, device: u32) -> u32 {
        let mut value = 0;
        // SAFETY: as in `current_context`.
        self.get_device_attribute.map(|ask| unsafe { ask(&mut value, attribute, device) });
        value
    }

    pub fn reads_pageable(&self, device: u64) -> u64 {
        const PAGEABLE_MEMORY_ACCESS: u32 = 88;
        self.device_attribute(PAGEABLE_MEMORY_ACCESS, device as u32).into()
    }

    pub fn uses_host_page_tables(&self, device: u32) -> bool {
        const PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES: u32 = 100;
        self.device_attribute(PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, device) != 0
    }

    /// As `cuDriverGetVersion` gives it, or 0.
    pub fn version(&self) -> u32 {
        let mut version = 0;
        // SAFETY: as in `current_context`.
        self.get_version.map(|ask| unsafe { ask(&mut version) });
        version
    }

    pub fn describe(&self, ordinal: u32) -> Device {
        const MAJOR_AND_MINOR: [u32; 2] = [75, 76];
        let mut name = [0; 256];
        // SAFETY: as in `current_context`. `name` has room for that many bytes.
        self.get_device_name.map(|ask| unsafe { ask(name.as_mut_ptr(), name.len() as u32 - 1, ordinal) });
        Device {
            ordinal,
            name: CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into(),
            capability: MAJOR_AND_MINOR.map(|attribute| self.device_attribute(attribute, ordinal)),
            driver_api: self.version(),
            driver: os::modules::release(self.addresses.start).unwrap_or_default(),
        }
    }

    pub fn memory_kind(&self, address: u64) -> MemoryKind {
        const MEMORY_TYPE_AND_IS_MANAGED: [u32; 2] = [2, 8];
        const HOST: u64 = 1;
        const WRITE_COMBINED: u32 = 4;
        let (mut memory, mut managed, mut flags) = (0, 0, 0);
        let answers = [&raw mut memory, &raw mut managed];
        // SAFETY: as in `current_context`. Each answer takes at most the eight bytes that it has.
        let status = unsafe {
            self.get_pointer_attributes
                .map(|ask| ask(2, MEMORY_TYPE_AND_IS_MANAGED.as_ptr(), answers.as_ptr(), address))
        };
        let mut is_cached = || {
            // SAFETY: as in `current_context`.
            self.get_host_flags.is_some_and(|ask| unsafe { ask(&mut flags, address) } == 0)
                && flags & WRITE_COMBINED == 0
        };
        match (status, memory, managed) {
            (Some(0), 0, 0) => MemoryKind::NotCuda,
            (Some(0), HOST, 0) if is_cached() => MemoryKind::Pinned,
            _ => MemoryKind::DoNotRead,
        }
    }

    /// The device in whose memory `address` is.
    pub fn device_of(&self, address: u64) -> Option<u32> {
        const MEMORY_TYPE_AND_DEVICE: [u32; 2] = [2, 9];
        const DEVICE: u64 = 2;
        let (mut memory, mut device) = (0, 0);
        let answers = [&raw mut memory, &raw mut device];
        // SAFETY: as in `memory_kind`.
        let status =
            unsafe { self.get_pointer_attributes?(2, MEMORY_TYPE_AND_DEVICE.as_ptr(), answers.as_ptr(), address) };
        (status == 0 && memory == DEVICE).then_some(device as u32)
    }

    pub fn current_device(&self) -> Option<u32> {
        let mut device = 0;
        // SAFETY: as in `current_context`.
        (unsafe { self.get_device?(&mut device) } == 0).then_some(device)
    }

    /// Whether `address` is in the memory of the current context's device.
    #[cfg_attr(windows, expect(dead_code, reason = "only Linux has --values"))]
    pub fn is_on_current_device(&self, address: u64) -> bool {
        self.device_of(address).is_some_and(|device| self.current_device() == Some(device))
    }

    /// The words of a `Part::Limits`.
    ///
    /// # Safety
    /// As for [`Self::kernel`].
    pub unsafe fn limits(&self, handle: u64) -> Option<[u64; 3]> {
        const THREADS_SHARED_AND_REGISTERS: [u32; 3] = [0, 8, 4];
        let attribute = |attribute| {
            let (mut value, mut device) = (0, 0);
            // SAFETY: the driver refuses a live handle of the other type with an error.
            let answered = unsafe {
                self.get_function_attribute?(&mut value, attribute, handle) == 0
                    || self.get_device?(&mut device) == 0
                        && self.get_kernel_attribute?(&mut value, attribute, handle, device) == 0
            };
            answered.then_some(value.into())
        };
        let [threads, shared, registers] = THREADS_SHARED_AND_REGISTERS.map(attribute);
        Some([threads?, shared?, registers?])
    }

    /// # Safety
    /// The driver must have just accepted `handle` as a kernel.
    pub unsafe fn kernel(&self, handle: u64) -> KernelInfo {
        let mut info = KernelInfo::default();
        for (get_name, get_parameter) in self.kernel_queries {
            let mut name = std::ptr::null();
            // SAFETY: the driver refuses a live handle of the other type with an error.
            if get_name.is_none_or(|ask| unsafe { ask(&mut name, handle) } != 0) || name.is_null() {
                continue;
            }
            // SAFETY: the driver keeps the string for as long as the kernel.
            info.name = unsafe { CStr::from_ptr(name) }.to_bytes().to_vec();
            let parameter = |index| {
                let (mut offset, mut size) = (0, 0);
                // SAFETY: the handle is of this query's type, and an index past the last parameter is an error.
                (unsafe { get_parameter?(handle, index, &mut offset, &mut size) } == 0).then_some((offset, size))
            };
            info.parameters = (0..MAX_PARAMETERS).map_while(parameter).collect();
            break;
        }
        info
    }

    /// What the driver has logged since this was last asked.
    pub fn new_log(&self) -> Vec<u8> {
        let Some(dump) = self.dump_log else { return Vec::new() };
        let (mut text, mut size, mut position) = (vec![0; LOG_BYTES], LOG_BYTES, self.log_position.load(Relaxed));
        // SAFETY: `text` has `size` bytes.
        let status = unsafe { dump(&mut position, text.as_mut_ptr(), &mut size, 0) };
        self.log_position.store(position, Relaxed);
        text.truncate(if status == 0 { size } else { 0 });
        text
    }
}
