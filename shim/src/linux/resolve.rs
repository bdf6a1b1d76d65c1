//! Finds the function that a caller of an exported hook would have reached without us.

use super::loader;
use super::modules::{self, Module};
use crate::binding::{self, Binding, Slot};
use crate::driver::{Driver, exported};
use crate::local::shielded;
use cutrace_wire::api::{Api, ApiId};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

const SITES: usize = 8192;
const PROBES: usize = 4;

/// Callers: a page of code in the upper 48 bits, and a slot in the lower 16. A page belongs to one module.
static KNOWN: [AtomicU64; SITES] = [const { AtomicU64::new(0) }; SITES];

fn page(address: usize) -> u64 {
    address as u64 >> 12
}

fn probes(id: ApiId, page: u64) -> &'static [AtomicU64] {
    let hash = (page ^ u64::from(id.0) << 40).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
    &KNOWN[hash as usize * PROBES % SITES..][..PROBES]
}

#[inline]
fn recall(id: ApiId, page: u64) -> Option<(Slot, &'static Binding)> {
    let entries = probes(id, page).iter().map(|entry| entry.load(Acquire)).filter(|entry| entry >> 16 == page);
    let mut bindings = entries.filter_map(|entry| Some((Slot(entry as u16), Slot(entry as u16).binding()?)));
    bindings.find(|(_, binding)| binding.plan.id == id)
}

fn remember(id: ApiId, page: u64, slot: Slot) {
    let entries = probes(id, page);
    let entry = entries.iter().find(|entry| entry.load(Acquire) == 0).unwrap_or(&entries[page as usize % PROBES]);
    entry.store(page << 16 | u64::from(slot.0), Release);
}

/// The binding for a call to an exported hook from `caller`.
#[inline]
pub fn export(id: ApiId, caller: usize) -> Option<&'static Binding> {
    recall(id, page(caller)).map(|(_, binding)| binding).or_else(|| shielded(|| learn(id, caller)))
}

#[cold]
fn learn(id: ApiId, caller: usize) -> Option<&'static Binding> {
    // The answer is the same for a whole module, so it is also kept under the module's first page.
    let first_page = page(modules::with_module_at(caller, |module| module.addresses().start).unwrap_or(caller));
    let slot = match recall(id, first_page) {
        Some((slot, _)) => slot,
        None => {
            let api = id.get()?;
            // After a tail call or through a function pointer, the caller is not the module that was linked to CUDA.
            let anywhere = || modules::with_all(|all| all.iter().find_map(|module| definition(module, api)));
            let target = in_scope(api, caller).or_else(anywhere)?;
            let Some(slot) = binding::bind(api, target, || driver_at(target)) else {
                return Some(Box::leak(Box::new(Binding::new(api, target, || driver_at(target)))));
            };
            remember(id, first_page, slot);
            slot
        }
    };
    remember(id, page(caller), slot);
    slot.binding()
}

/// The driver that has a function at `address`.
pub fn driver_at(address: usize) -> Option<&'static Driver> {
    let mut known = binding::all().filter_map(|(_, binding)| binding.driver);
    known.find(|driver| driver.addresses.contains(&address)).or_else(|| {
        // The library is closed again at once, so that the program can still unload it.
        let (library, addresses) = modules::reopen(address)?;
        Some(Box::leak(Box::new(Driver::new(addresses, &|symbol| exported(&library, symbol)))))
    })
}

/// Called when a library has been unloaded.
pub fn forget_sites() {
    for entry in KNOWN.iter().filter(|entry| entry.load(Acquire) != 0) {
        entry.store(0, Release);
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
