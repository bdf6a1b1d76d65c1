//! Patches the functions of a runtime that was linked statically, which is what plain `nvcc` does, and those of a
//! static cuBLAS, cuSPARSE or NCCL.
//!
//! This runs only in the library's constructor. `retour` maps memory with `MAP_FIXED` and rewrites code in place, so it
//! is safe only while there is no other thread. A stripped or late-loaded runtime is traced at the driver layer.

use super::stripped_runtime;
use crate::capture::binding::{Binding, Slot};
use crate::intercept::thunks;
use crate::os::modules;
use crate::os::static_functions::runtime_functions;
use crate::record::session;
use cutrace_wire::api::{Api, Layer};
use cutrace_wire::shared::HookFailure;
use retour::RawDetour;

pub fn patch_all() {
    let found = modules::with_all(|all| {
        let others = all.iter().filter(|module| !module.is_ours());
        let found: Vec<_> = others.filter_map(runtime_functions).flatten().collect();
        let executable = all.first()?;
        if !found.iter().any(|(api, address)| api.layer == Layer::Runtime && executable.holds(*address)) {
            stripped_runtime::suspect(executable);
        }
        Some(found)
    });
    let mut functions = found.unwrap_or_default();
    // It only jumps to `cudaLaunchKernel`, so a second patch would cost every launch and show nothing.
    functions.retain(|(api, _)| !api.symbol.starts_with("__cudaLaunchKernel"));
    if functions.is_empty() {
        return;
    }
    if !std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1) {
        return session::note_hook_failure(HookFailure::ThreadsBeforeStart);
    }
    functions.sort_by_key(|(_, address)| *address);
    functions.dedup_by_key(|(_, address)| *address);
    for (api, address) in functions {
        if !patch(api, address) {
            session::note_hook_failure(HookFailure::PatchFailed);
        }
    }
}

fn patch(api: &'static Api, address: usize) -> bool {
    let Some(slot) = Slot::reserve() else { return false };
    // SAFETY: `address` is a function of the table's signature, and no other thread exists to be running it.
    unsafe {
        let Ok(detour) = RawDetour::new(address as *const (), thunks::address(slot) as *const ()) else { return false };
        let detour = Box::leak(Box::new(detour));
        let trampoline = std::ptr::from_ref(detour.trampoline()) as usize;
        slot.fill(Binding { origin: address, ..Binding::new(api, trampoline, || None) });
        detour.enable().is_ok()
    }
}
