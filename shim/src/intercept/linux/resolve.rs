//! Finds the function that a caller of an exported hook would have reached without us.

use crate::capture::binding::{self, Binding, Slot};
use crate::cuda::driver::Driver;
use crate::cuda::functions::exported;
use crate::os::loader;
use crate::os::modules::{self, Module};
use cutrace_wire::api::{APIS, Api, ApiId};
use cutrace_wire::untraced::NEWEST_CUDA;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// An aligned stretch of this size lies in one mapping, whatever the size of the system's pages.
const SMALLEST_PAGE: usize = 4096;

/// Where one module's calls to one export go.
#[repr(align(64))]
pub struct Route {
    pub callers: Range<usize>,
    binding: &'static Binding,
    /// A copy of the binding's target, where the assembly of `cudaGetDevice` can reach it.
    pub target: usize,
    pub earlier: Option<&'static Route>,
}

/// The latest route of each export. None is ever freed, since another thread may be following it.
pub static ROUTES: [AtomicPtr<Route>; APIS.len()] = [const { AtomicPtr::new(ptr::null_mut()) }; _];

#[inline(always)]
fn latest_route(id: ApiId) -> Option<&'static Route> {
    // SAFETY: an entry is null, or a box that is never freed.
    unsafe { ROUTES.get(usize::from(id.0))?.load(Acquire).as_ref() }
}

/// The binding for a call to an exported hook from `caller`, if [`learn`] has found it before.
#[inline(always)]
pub fn recall(id: ApiId, caller: usize) -> Option<&'static Binding> {
    let mut route = latest_route(id)?;
    while !route.callers.contains(&caller) {
        route = route.earlier?;
    }
    Some(route.binding)
}

pub fn learn(id: ApiId, caller: usize) -> Option<&'static Binding> {
    let api = id.get()?;
    // After a tail call or through a function pointer, the caller is not the module that was linked to CUDA.
    let anywhere = || modules::with_all(|all| all.iter().find_map(|module| definition(module, api)));
    let target = in_scope(api, caller).or_else(anywhere)?;
    let binding = match bind(api, target) {
        Some(slot) => slot.binding()?,
        None => Box::leak(Box::new(Binding::new(api, target, || driver_at(target)))),
    };
    crate::pools::SOURCES.iter().for_each(|source| source.attach(caller));
    // Generated code is in no module, so the page around it stands for one.
    let start = caller - caller % SMALLEST_PAGE;
    let page = start..start + SMALLEST_PAGE;
    let callers = modules::with_module_at(caller, |module| module.addresses()).unwrap_or(page);
    let earlier = latest_route(id);
    let route = Box::into_raw(Box::new(Route { callers, binding, target, earlier }));
    // If another thread has added a route or forgotten them all meanwhile, this one is learned again.
    let expected = earlier.map_or(ptr::null(), ptr::from_ref).cast_mut();
    let _ = ROUTES[usize::from(id.0)].compare_exchange(expected, route, Release, Relaxed);
    Some(binding)
}

/// The slot whose hook records `api` and then calls `target`.
pub fn bind(api: &'static Api, target: usize) -> Option<Slot> {
    binding::bind(api, target, || driver_at(target))
}

/// Whether `address` is in a driver of a later CUDA release than the table knows.
pub fn is_in_newer_driver(address: usize) -> bool {
    // Other libraries have names like the driver's, such as cuFile's `cuFileRead`.
    let Some(Some(get_version)) = modules::with_module_at(address, |module| module.export("cuDriverGetVersion")) else {
        return false;
    };
    let mut version = 0;
    // SAFETY: that is its signature, and it works before `cuInit`.
    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(&mut u32) -> u32>(get_version)(&mut version) };
    version > NEWEST_CUDA
}

/// The driver that has a function at `address`.
fn driver_at(address: usize) -> Option<&'static Driver> {
    let mut known = binding::all().filter_map(|(_, binding)| binding.driver);
    known.find(|driver| driver.addresses.contains(&address)).or_else(|| {
        // The library is closed again at once, so that the program can still unload it.
        let (library, addresses) = modules::reopen(address)?;
        // SAFETY: the library exports a driver function, and is used only during calls to it.
        Some(Box::leak(Box::new(unsafe { Driver::new(addresses, &|symbol| exported(&library, symbol)) })))
    })
}

/// Called when a library has been unloaded.
pub fn forget_routes() {
    for route in ROUTES.iter().filter(|route| !route.load(Acquire).is_null()) {
        route.store(ptr::null_mut(), Release);
    }
}

fn definition(module: &Module<'_>, api: &Api) -> Option<usize> {
    module.export(api.symbol).filter(|_| !module.is_ours())
}

/// Follows the loader's order: the global scope, unless that has another version, then the caller's dependencies.
pub fn in_scope(api: &Api, caller: usize) -> Option<usize> {
    let global = loader::next_definition(api.symbol);
    modules::with_all(|all| {
        let at = |address| all.iter().find(|module| module.holds(address));
        let linked = at(caller).and_then(|caller| {
            dependencies(caller, all).into_iter().find_map(|module| Some((definition(module, api)?, module.version())))
        });
        let global_version = global.and_then(at).and_then(Module::version);
        match linked {
            Some((address, version)) if global_version.is_some() && version != global_version => Some(address),
            _ => global.or(linked.map(|(address, _)| address)),
        }
    })
}

/// Everything that `root` needs, breadth first.
fn dependencies<'a>(root: &'a Module<'a>, all: &'a [Module<'a>]) -> Vec<&'a Module<'a>> {
    let mut found = vec![root];
    let mut next = 0;
    while let Some(&module) = found.get(next) {
        for name in module.needed() {
            if !found.iter().any(|known| known.is_called(name)) {
                found.extend(all.iter().find(|candidate| candidate.is_called(name)));
            }
        }
        next += 1;
    }
    // A module that defines the function and still calls our export is a wrapper that asked for the next definition.
    found.split_off(1)
}
