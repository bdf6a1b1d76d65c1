//! Patches the exported functions of CUDA's DLLs: at start-up, and later before each new one has run.
//!
//! That has to happen under the loader's lock. It calls nothing in the loader or in CUDA, and waits for nothing.

use crate::capture::binding::{self, Binding, Slot};
use crate::capture::kernels;
use crate::cuda::driver::Driver;
use crate::intercept::thunks;
use crate::os::modules::{self, Module};
use crate::os::sync::lock;
use crate::record::session;
use crate::record::shield::shielded;
use cutrace_wire::api::{Api, Layer};
use cutrace_wire::shared::HookFailure;
use retour::RawDetour;
use rustc_hash::FxHashMap;
use std::ffi::c_void;
use std::sync::Mutex;
use windows_sys::Win32::Foundation::UNICODE_STRING;

/// How the file names of CUDA's DLLs begin. Newer drivers keep the real functions in a second DLL.
const LIBRARIES: [&str; 6] = ["nvcuda.dll", "nvcuda64.dll", "cudart64_", "cublas64_", "cublaslt64_", "cusparse64_"];
const LOADED: u32 = 1;

/// The slots of DLLs that have been unloaded. They work until they are reused, since exit code may still call such a DLL.
static FREE: Mutex<Vec<Slot>> = Mutex::new(Vec::new());

#[repr(C)]
struct Notification {
    _flags: u32,
    _path: *const UNICODE_STRING,
    name: *const UNICODE_STRING,
    base: usize,
    size: u32,
}

type Callback = unsafe extern "system" fn(reason: u32, &Notification, *mut c_void);

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn LdrRegisterDllNotification(flags: u32, callback: Callback, context: usize, cookie: &mut usize) -> i32;
}

pub fn start() {
    let loaded = modules::all();
    // SAFETY: this library is never unloaded.
    if unsafe { LdrRegisterDllNotification(0, notice, 0, &mut 0) } != 0 {
        session::note_hook_failure(HookFailure::PatchFailed);
    }
    let is_wanted = |module: &&Module| is_cuda(&module.path().file_name().unwrap_or_default().to_string_lossy());
    if loaded.iter().filter(is_wanted).filter_map(patch).filter(|driver| driver.is_initialized()).count() > 0 {
        session::note_hook_failure(HookFailure::CudaBeforeStart);
    }
}

fn is_cuda(name: &str) -> bool {
    LIBRARIES.iter().any(|start| name.to_ascii_lowercase().starts_with(start))
}

unsafe extern "system" fn notice(reason: u32, about: &Notification, _: *mut c_void) {
    shielded(|| {
        // SAFETY: the loader passes a valid name.
        let name = unsafe { std::slice::from_raw_parts((*about.name).Buffer, usize::from((*about.name).Length) / 2) };
        match (reason == LOADED, is_cuda(&String::from_utf16_lossy(name))) {
            // SAFETY: the loader is waiting for us.
            (true, true) => _ = patch(&unsafe { Module::at(about.base) }),
            (true, false) => {}
            (false, was_patched) => {
                modules::count_unload();
                if was_patched {
                    forget(about.base..about.base + about.size as usize);
                }
            }
        }
    });
}

fn forget(addresses: std::ops::Range<usize>) {
    kernels::forget_all();
    let mut free = lock(&FREE);
    let gone = binding::all().filter(|(slot, binding)| addresses.contains(&binding.origin) && !free.contains(slot));
    let gone: Vec<_> = gone.map(|(slot, _)| slot).collect();
    free.extend(gone);
}

/// Makes a detour that is never undone, and returns it with the address that runs the original.
///
/// # Safety
/// Both must be functions of one signature.
pub unsafe fn prepare(function: usize, hook: usize) -> Option<(&'static RawDetour, usize)> {
    // SAFETY: the caller's promise.
    let detour = Box::leak(Box::new(unsafe { RawDetour::new(function as *const (), hook as *const ()) }.ok()?));
    Some((detour, std::ptr::from_ref(detour.trampoline()) as usize))
}

/// Returns the driver, if the module is one.
fn patch(module: &Module) -> Option<&'static Driver> {
    let exports: FxHashMap<&[u8], usize> = module.exports().collect();
    let (mut originals, mut prepared) = (FxHashMap::default(), Vec::new());
    for (api, origin) in module.exports().filter_map(|(name, address)| Some((Api::find(name)?, address))) {
        // A linker may give two names one function.
        if originals.contains_key(&origin) {
            continue;
        }
        let free = lock(&FREE).pop();
        let Some(slot) = free.or_else(Slot::reserve) else { break };
        // SAFETY: a thunk forwards whatever it is given.
        match unsafe { prepare(origin, thunks::address(slot)) } {
            Some((detour, original)) => {
                originals.insert(origin, original);
                prepared.push((api, origin, slot, detour));
            }
            None => session::note_hook_failure(HookFailure::PatchFailed),
        }
    }
    // Our own questions go past the patches.
    let original = |name: &str| exports.get(name.as_bytes()).map(|origin| *originals.get(origin).unwrap_or(origin));
    let is_driver = prepared.iter().any(|(api, ..)| api.layer == Layer::Driver);
    // SAFETY: the module exports driver functions, and is used only during calls to it.
    let driver = is_driver.then(|| &*Box::leak(Box::new(unsafe { Driver::new(module.addresses(), &original) })));
    for (api, origin, slot, detour) in prepared {
        slot.fill(Binding { origin, ..Binding::new(api, originals[&origin], || driver) });
        // SAFETY: the program has not run yet, or the module has not.
        if unsafe { detour.enable() }.is_err() {
            session::note_hook_failure(HookFailure::PatchFailed);
        }
    }
    driver
}
