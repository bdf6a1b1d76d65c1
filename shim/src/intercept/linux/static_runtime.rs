//! Patches the functions of a runtime that was linked statically, which is what plain `nvcc` does, and those of a
//! static cuBLAS, cuSPARSE or NCCL.
//!
//! This runs only in the library's constructor. A patch rewrites code in place, so it is safe only while there is no
//! other thread. A stripped or late-loaded runtime is traced at the driver layer.

use super::stripped_runtime;
use crate::arch::detour::Detours;
use crate::capture::binding::{Binding, Slot};
use crate::intercept::thunks;
use crate::os::modules;
use crate::os::static_functions::runtime_functions;
use crate::record::session;
use cutrace_wire::api::{Api, Layer};
use cutrace_wire::shared::HookFailure;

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
    // `__cudaLaunchKernel` only jumps to `cudaLaunchKernel`, so a second patch would cost every launch and show nothing.
    functions.retain(|(api, _)| !api.symbol.starts_with("__cudaLaunchKernel"));
    if functions.is_empty() {
        return;
    }
    if !std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1) {
        return session::note_hook_failure(HookFailure::ThreadsBeforeStart);
    }
    functions.sort_by_key(|(_, address)| *address);
    functions.dedup_by_key(|(_, address)| *address);
    let mut detours = Detours::default();
    for (api, address) in functions {
        if patch(&mut detours, api, address).is_none() {
            session::note_hook_failure(HookFailure::PatchFailed);
        }
    }
}

fn patch(detours: &mut Detours, api: &'static Api, address: usize) -> Option<()> {
    let slot = Slot::reserve()?;
    let bind = |trampoline| slot.fill(Binding { origin: address, ..Binding::new(api, trampoline, || None) });
    // SAFETY: `address` is a function of the table's signature, and no other thread exists to be running it.
    unsafe { detours.install(address, thunks::address(slot), bind) }
}
