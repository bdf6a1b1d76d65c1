//! Finds the function that a caller of an exported hook would have reached without us.

use super::modules::{self, Module};
use super::{loader, shielded};
use crate::binding::{self, Binding, Slot};
use cutrace_wire::api::{Api, ApiId};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

const SITES: usize = 8192;
const PROBES: usize = 4;

/// Call sites: the return address in the upper 48 bits, and a slot in the lower 16.
static KNOWN: [AtomicU64; SITES] = [const { AtomicU64::new(0) }; SITES];

fn probes(id: ApiId, caller: usize) -> &'static [AtomicU64] {
    let hash = (caller ^ usize::from(id.0) << 48).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
    &KNOWN[hash * PROBES % SITES..][..PROBES]
}

/// The binding for a call to an exported hook from `caller`.
#[inline]
pub fn export(id: ApiId, caller: usize) -> Option<&'static Binding> {
    let entries = probes(id, caller).iter().map(|entry| entry.load(Acquire));
    let mut bindings =
        entries.filter(|entry| entry >> 16 == caller as u64).filter_map(|entry| Slot(entry as u16).binding());
    bindings.find(|binding| binding.plan.id == id).or_else(|| learn(id, caller))
}

#[cold]
fn learn(id: ApiId, caller: usize) -> Option<&'static Binding> {
    shielded(|| {
        let api = id.get()?;
        // After a tail call or through a function pointer, the caller is not the module that was linked to CUDA.
        let anywhere = || modules::with_all(|all| all.iter().find_map(|module| definition(module, api)));
        let target = in_scope(api, caller).or_else(anywhere)?;
        let Some(slot) = binding::bind(api, target) else {
            return Some(&*Box::leak(Box::new(Binding::new(api, target))));
        };
        let entries = probes(id, caller);
        let entry = entries.iter().find(|entry| entry.load(Acquire) == 0).unwrap_or(&entries[caller % PROBES]);
        entry.store((caller as u64) << 16 | u64::from(slot.0), Release);
        slot.binding()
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
