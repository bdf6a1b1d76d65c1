//! The driver functions with which the checks act on the device. Nothing else may call them.

#![cfg_attr(windows, allow(dead_code, reason = "only Linux has --kernels and --values"))]

use super::functions::{CallResult, functions};
use std::ffi::{c_char, c_void};

/// A `CUmemLocation` of type 1.
#[repr(C)]
pub struct OnDevice(u32, u32);

/// A `CUmemAllocationProp` for plain memory.
#[repr(C)]
pub struct Properties([u32; 2], OnDevice, [u64; 2]);

/// A `CUmemAccessDesc`.
#[repr(C)]
pub struct Access(OnDevice, u32);

impl Properties {
    pub fn on(device: u32) -> Self {
        Self([1, 0], OnDevice(1, device), [0; 2])
    }
}

impl Access {
    pub fn new(device: u32, allowed: bool) -> Self {
        Self(OnDevice(1, device), if allowed { 3 } else { 0 })
    }
}

functions! {
    DeviceApi:
    get_device = cuCtxGetDevice(device: &mut u32);
    get_green_context = cuStreamGetGreenCtx(stream: u64, green: &mut u64);
    retain_primary = cuDevicePrimaryCtxRetain(context: &mut u64, device: u32);
    release_primary = cuDevicePrimaryCtxRelease_v2(device: u32);
    push_context = cuCtxPushCurrent_v2(context: u64);
    pop_context = cuCtxPopCurrent_v2(context: &mut u64);
    wait_for_device = cuCtxSynchronize();
    create_stream = cuStreamCreate(stream: &mut u64, flags: u32);
    get_stream_flags = cuStreamGetFlags(stream: u64, flags: &mut u32);
    wait_for_stream = cuStreamSynchronize(stream: u64);
    create_event = cuEventCreate(event: &mut u64, flags: u32);
    record_context = cuCtxRecordEvent(context: u64, event: u64);
    query_event = cuEventQuery(event: u64);
    destroy_event = cuEventDestroy_v2(event: u64);
    get_capture_status = cuStreamIsCapturing(stream: u64, status: &mut u32);
    exchange_capture_mode = cuThreadExchangeStreamCaptureMode(mode: &mut u32);
    register = [unsafe] cuMemHostRegister_v2(host: usize, size: usize, flags: u32);
    get_device_address = cuMemHostGetDevicePointer_v2(address: &mut u64, host: usize, flags: u32);
    write_value = cuStreamWriteValue32_v2(stream: u64, address: u64, value: u32, flags: u32);
    launch_host_function = [unsafe] cuLaunchHostFunc(stream: u64, function: unsafe extern "C" fn(*mut c_void), data: usize);
    upload = [unsafe] cuMemcpyHtoDAsync_v2(target: u64, source: usize, size: usize, stream: u64);
    download = [unsafe] cuMemcpyDtoHAsync_v2(target: usize, source: u64, size: usize, stream: u64);
    get_granularity = cuMemGetAllocationGranularity(granularity: &mut u64, properties: &Properties, option: u32);
    reserve = cuMemAddressReserve(address: &mut u64, size: u64, alignment: u64, wanted: u64, flags: u64);
    unreserve = cuMemAddressFree(address: u64, size: u64);
    create_memory = cuMemCreate(handle: &mut u64, size: u64, properties: &Properties, flags: u64);
    release_memory = cuMemRelease(handle: u64);
    map = cuMemMap(address: u64, size: u64, offset: u64, handle: u64, flags: u64);
    unmap = cuMemUnmap(address: u64, size: u64);
    set_access = [unsafe] cuMemSetAccess(address: u64, size: u64, access: &Access, count: usize);
    allocate = cuMemAlloc_v2(address: &mut u64, size: u64);
    free = cuMemFree_v2(address: u64);
    fill = cuMemsetD8Async(address: u64, value: u8, size: u64, stream: u64);
    load_module = [unsafe] cuModuleLoadData(module: &mut u64, image: usize);
    get_function = [unsafe] cuModuleGetFunction(function: &mut u64, module: u64, name: *const c_char);
    get_kernels_function = cuKernelGetFunction(function: &mut u64, kernel: u64);
    get_module = cuFuncGetModule(module: &mut u64, function: u64);
    get_function_attribute = cuFuncGetAttribute(value: &mut u32, attribute: u32, function: u64);
    launch = [unsafe] cuLaunchKernel(
        function: u64, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32, stream: u64, parameters: *const usize, extra: usize
    );
    get_nodes = [unsafe] cuGraphGetNodes(graph: u64, nodes: *mut u64, count: &mut usize);
    get_edges = [unsafe] cuGraphGetEdges_v2(graph: u64, from: *mut u64, to: *mut u64, data: *mut u64, count: &mut usize);
    get_node_type = cuGraphNodeGetType(node: u64, kind: &mut u32);
    get_kernel_node = cuGraphKernelNodeGetParams_v2(node: u64, parameters: &mut [u64; 9]);
    add_kernel_node = [unsafe] cuGraphAddKernelNode_v2(node: &mut u64, graph: u64, after: *const u64, count: usize, kernel: &[u64; 9]);
    set_kernel_node = [unsafe] cuGraphKernelNodeSetParams_v2(node: u64, kernel: &[u64; 9]);
    set_executable_kernel_node = [unsafe] cuGraphExecKernelNodeSetParams_v2(executable: u64, node: u64, kernel: &[u64; 9]);
    add_edges = [unsafe] cuGraphAddDependencies(graph: u64, from: &u64, to: &u64, count: usize);
    set_core_option = [unsafe] cuCoredumpSetAttributeGlobal(option: u32, value: usize, size: &mut usize);
}

impl DeviceApi {
    pub fn in_context<T>(&self, context: u64, work: impl FnOnce() -> CallResult<T>) -> CallResult<T> {
        self.push_context(context)?;
        let result = work();
        self.pop_context(&mut 0).and(result)
    }

    /// Runs `work` so that it cannot spoil a capture on another stream.
    pub fn in_relaxed_capture_mode<T>(&self, work: impl FnOnce() -> CallResult<T>) -> CallResult<T> {
        const RELAXED: u32 = 2;
        let mut mode = RELAXED;
        self.exchange_capture_mode(&mut mode)?;
        let result = work();
        self.exchange_capture_mode(&mut mode).and(result)
    }
}
