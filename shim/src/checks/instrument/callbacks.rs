//! What the Sanitizer API calls, from inside the driver.

use super::code::Code;
use super::counts;
use super::sanitizer::{
    CONDITIONAL_NODE, DEVICE_MEMORY_ALLOCATED, HOST_MEMORY_ALLOCATED, KERNEL_NODE, LAUNCH_BEGINS, LaunchData,
    MODULE_LOADED, MODULE_UNLOADING, MemoryData, ModuleData, NODE_BEGINS, NodeData,
};
use super::shared_state::{CURRENT, CurrentCall, SharedState};
use crate::checks::device::kernel::OwnKernel;
use crate::checks::device::own_work::IS_OWN_WORK;
use crate::record::shield::shielded;
use cutrace_wire::kernel_check::LaunchCoverage;
use std::sync::atomic::Ordering::Relaxed;

/// # Safety
/// `state` must be a `SharedState` that lasts, and `details` what the Sanitizer API gives for this callback.
pub unsafe extern "C" fn on_event(state: usize, domain: u32, id: u32, details: usize) {
    if (domain, id) == LAUNCH_BEGINS && CURRENT.get().is_unpatched {
        return;
    }
    // SAFETY: the caller's promise.
    shielded(|| unsafe {
        let state = &*(state as *const SharedState);
        match (domain, id) {
            MODULE_LOADED => {
                let &ModuleData { module, size, cubin, .. } = &*(details as *const ModuleData);
                let code = (!cubin.is_null()).then(|| Code::read(std::slice::from_raw_parts(cubin, size)));
                state.selection().load_module(module, code.flatten());
            }
            MODULE_UNLOADING => {
                state.selection().unload_module((*(details as *const ModuleData)).module);
                state.past_sample.clear();
            }
            DEVICE_MEMORY_ALLOCATED | HOST_MEMORY_ALLOCATED => {
                let &MemoryData { address, size } = &*(details as *const MemoryData);
                state.clients().for_each(|client| client.driver_allocated(address..address.saturating_add(size)));
            }
            LAUNCH_BEGINS if !IS_OWN_WORK.get() => begin_launch(state, &*(details as *const LaunchData)),
            NODE_BEGINS if (*(details as *const NodeData)).node_type == KERNEL_NODE => {
                begin_node(state, &(*(details as *const NodeData)).launch);
            }
            NODE_BEGINS if (*(details as *const NodeData)).node_type == CONDITIONAL_NODE => {
                CurrentCall::update(|current| current.may_loop = true);
            }
            _ => {}
        }
    });
}

fn begin_launch(state: &SharedState, launch: &LaunchData) {
    let CurrentCall { launch_data, module, outlook, marks, .. } = CURRENT.get();
    let marks = marks.of(launch.is_in_cluster());
    let data = if module == Some(launch.module) && launch_data != 0 { launch_data | u64::from(marks) } else { 0 };
    if state.sanitizer.arm(launch, data).is_ok()
        && data != 0
        && let Some(coverage) = outlook
    {
        counts::add(coverage, marks);
    }
}

fn begin_node(state: &SharedState, launch: &LaunchData) {
    let CurrentCall { launch_data, outlook, context, .. } = CURRENT.get();
    let mut selection = state.selection();
    // A node of a green context is known under the primary one.
    let known = [launch.context, context].iter().find_map(|it| selection.kernel(*it, launch.function)).cloned();
    if known.is_none() && OwnKernel::is_one(launch.function) {
        return;
    }
    // An upload of a graph has no outlook, and runs nothing.
    let kernel = known.filter(|_| outlook.is_some());
    let marks = kernel.as_ref().map_or(0, |kernel| kernel.marks.of(launch.is_in_cluster() || CURRENT.get().may_loop));
    let mut coverage = match kernel.map(|kernel| (selection.choose(&kernel, launch.shape), kernel)) {
        Some((coverage, _)) if !coverage.is_checked() => coverage,
        // A node on another GPU could not reach the launch's data.
        Some((coverage, kernel)) if kernel.module.is_patched.load(Relaxed) && kernel.module.context == context => {
            outlook.filter(|obstacle| !obstacle.is_checked()).unwrap_or(coverage)
        }
        _ => LaunchCoverage::NotPatched,
    };
    if !selection.is_warm() {
        state.past_sample.clear();
    }
    drop(selection);
    let data = if coverage.is_checked() { launch_data | u64::from(marks) } else { 0 };
    if state.sanitizer.arm(launch, data).is_err() && coverage.is_checked() {
        coverage = LaunchCoverage::NotPatched;
    }
    counts::add(coverage, marks);
}
