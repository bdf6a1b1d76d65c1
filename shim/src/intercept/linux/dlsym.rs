//! Wraps `dlsym`, to hand out hooks, and `dlclose`, to forget what was known about unloaded code.
//!
//! `dlopen` is left alone: a wrapper would become its caller, and the real caller's `RUNPATH` would be lost.

use super::{references, resolve};
use crate::arch::exports::define_dlsym;
use crate::intercept::{newer_functions, thunks};
use crate::os::loader::{Dlsym, clear_error, hidden_function, look_up_next, next_definition};
use crate::os::modules::{self, Module};
use crate::pools;
use crate::record::shield::shielded;
use crate::record::{session, settings};
use cutrace_wire::api::{Api, Effect, Layer};
use cutrace_wire::libraries::LibraryRole;
use libc::{RTLD_DEFAULT, RTLD_NEXT, c_char, c_int, c_void};
use std::ffi::CStr;
use std::mem::transmute;
use std::sync::atomic::AtomicUsize;

/// What the exported `dlsym` is to do. Its assembly takes the two words in this order.
#[repr(C)]
struct Decision {
    answer: usize,
    /// If not 0, the function to jump to instead of answering.
    jump_to: usize,
}

unsafe extern "C" fn decide(handle: *mut c_void, name: *const c_char, caller: usize) -> Decision {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let next = hidden_function(&NEXT, c"dlsym");
    // SAFETY: `dlsym` takes a C string.
    let name = unsafe { name.as_ref().map(|first| CStr::from_ptr(first)) }.unwrap_or_default();
    let api = Api::find(name.to_bytes());
    let unknown = name.to_str().ok().filter(|name| api.is_none() && newer_functions::is_unknown_driver_name(name));
    let (is_cuda_name, has_handle) =
        (api.is_some() || unknown.is_some(), handle != RTLD_NEXT && handle != RTLD_DEFAULT);
    // A sanitizer's runtime makes such lookups to fill in its wrappers, and crashes if we call one of those meanwhile.
    // Whoever asks for the next definition of a CUDA function is a wrapper too: it finds our export, or came through it.
    if handle == RTLD_NEXT || !has_handle && !is_cuda_name {
        return Decision { answer: 0, jump_to: next };
    }
    let answer = shielded(|| {
        // SAFETY: these are the program's own arguments to that function.
        let find = || unsafe { transmute::<usize, Dlsym>(next)(handle, name.as_ptr()) };
        if has_handle {
            references::review_new_modules();
            if let Some(wrapper) = pools::SOURCES.iter().find_map(|source| source.attach_at_lookup(name, &find)) {
                return Some(wrapper);
            }
        }
        if !is_cuda_name || modules::is_ours(caller) {
            return None;
        }
        let found = find();
        let Some(api) = api else {
            let name = unknown.filter(|_| resolve::is_in_newer_driver(found))?;
            let thunk = newer_functions::watch(name, found);
            clear_error();
            return Some(thunk);
        };
        let real = match found {
            0 => return Some(0),
            _ if !modules::is_ours(found) => Some(found),
            _ if handle == RTLD_DEFAULT => resolve::in_scope(api, caller),
            _ => next_definition(api.symbol),
        };
        // Our export must not pass for CUDA where there is none. Looking again fails, and sets `dlerror`.
        let Some(real) = real else { return Some(look_up_next(name)) };
        let slot = if is_internal_query(api, caller) { None } else { resolve::bind(api, real) };
        let hook = slot.map_or(real, thunks::address);
        clear_error();
        Some(pools::watch_host_functions(api, caller, hook))
    });
    answer.flatten().map_or(Decision { answer: 0, jump_to: next }, |answer| Decision { answer, jump_to: 0 })
}

/// Whether `api` is a query of the driver that needs no hook for the code at `caller`. PyTorch makes several for each launch.
/// The failure of such a query in a framework or in NVIDIA's libraries is an answer to them, and never the user's mistake.
fn is_internal_query(api: &Api, caller: usize) -> bool {
    let settings = || session::existing().map(|session| session.settings).or_else(settings::at_load);
    let is_library = |module: &Module<'_>| {
        [LibraryRole::Nvidia, LibraryRole::OwnCalls].iter().any(|role| role.fits(&module.path().to_string_lossy()))
    };
    // `cuGetProcAddress` is such a query too, but the runtime inside cuBLAS gets all its other hooks through it.
    (api.query && api.probe && api.layer == Layer::Driver && api.effect != Effect::Lookup)
        && settings().is_some_and(|settings| !settings.needs_answers())
        && modules::with_module_at(caller, is_library) == Some(true)
}

// It jumps to the real function instead of calling it, since `RTLD_NEXT` and `RTLD_DEFAULT` depend on the caller.
define_dlsym!(decide);

/// A library's destructors run inside it, and the thread may be cancelled there.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn dlclose(handle: *mut c_void) -> c_int {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    type Dlclose = unsafe extern "C-unwind" fn(*mut c_void) -> c_int;
    // SAFETY: this is the program's own argument to that function.
    let result = unsafe { transmute::<usize, Dlclose>(hidden_function(&NEXT, c"dlclose"))(handle) };
    if modules::count_unloads() {
        resolve::forget_routes();
    }
    result
}
