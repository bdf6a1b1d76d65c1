//! Sends the calls of `librmm.so`'s allocating functions to wrappers, in each module that makes them.
//!
//! Exports could not do that, since the names hold RMM's version. Most of a memory resource is inlined into the module that
//! creates it, so that module's slots matter as much as the library's own.

use super::wrappers::{self, Pair};
use crate::os::modules::{self, Module};
use crate::os::sync::lock;
use crate::pools::output::are_pools_wanted;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

const NAMESPACE: &str = "_ZN3rmm";
const ALLOCATE_BUFFER: &str = "13device_buffer14allocate_asyncEm";

static IS_RECOGNIZED: AtomicBool = AtomicBool::new(false);
/// How many modules had ever been loaded when all were last dealt with.
static LOADS: AtomicU64 = AtomicU64::new(0);
static REVIEWED: Mutex<Reviewed> = Mutex::new(Reviewed { biases: Vec::new(), unloads: 0 });

/// The modules that have been dealt with, by where they are loaded.
struct Reviewed {
    biases: Vec<usize>,
    /// How many modules had been unloaded by then. After another unload, a new module may be in one of those places.
    unloads: u64,
}

/// A function of the library, and the wrapper that takes its place.
struct Replacement {
    name: String,
    real: usize,
    wrapper: usize,
}

pub fn is_recognized() -> bool {
    IS_RECOGNIZED.load(Relaxed)
}

pub fn attach_to_new_modules() {
    if modules::loads() == LOADS.load(Acquire) {
        return;
    }
    // The loader's lock keeps two threads from doing this at once.
    modules::with_all(|all| {
        let library = all.iter().find(|module| module.is_called(c"librmm.so")).filter(|_| are_pools_wanted());
        let replacements = library.and_then(replacements);
        IS_RECOGNIZED.store(replacements.is_some(), Relaxed);
        if replacements.is_none_or(|replacements| review(all, &replacements)) {
            LOADS.store(modules::loads(), Release);
        }
        Some(())
    });
}

/// A mangled name holds the types of the parameters. A pair of functions is wrapped only if both are found. Without the
/// pair of `device_buffer`, none is wrapped.
fn replacements(library: &Module<'_>) -> Option<Vec<Replacement>> {
    let namespace = library.references(&[NAMESPACE]).find_map(|it| it.name.strip_suffix(ALLOCATE_BUFFER))?;
    let find = |pair: &Pair, names: [&str; 2]| {
        let [allocate, free] = names.map(|name| format!("{namespace}{name}"));
        let reals = [library.export(&allocate)?, library.export(&free)?];
        let wrappers = pair.wrap(reals);
        Some([(allocate, 0), (free, 1)].map(|(name, at)| Replacement { name, real: reals[at], wrapper: wrappers[at] }))
    };
    let buffer = find(&wrappers::BUFFER, [ALLOCATE_BUFFER, "13device_buffer16deallocate_asyncEv"])?;
    // The name refers back to the namespace `detail` by its depth, which the version adds to.
    let detail = if namespace == NAMESPACE { "S1_" } else { "S2_" };
    let take = format!("2mr6detail25pool_memory_resource_impl19allocate_from_blockERKN{detail}5blockEm");
    let pool = [&take, "2mr6detail25pool_memory_resource_impl10free_blockEPvm"];
    let arena = [
        "2mr6detail26arena_memory_resource_impl8allocateEN4cuda3__410stream_refEmm",
        "2mr6detail26arena_memory_resource_impl10deallocateEN4cuda3__410stream_refEPvmm",
    ];
    let pairs = [Some(buffer), find(&wrappers::POOL, pool), find(&wrappers::ARENA, arena)];
    Some(pairs.into_iter().flatten().flatten().collect())
}

/// Returns whether every module has been dealt with.
fn review(all: &[Module<'_>], replacements: &[Replacement]) -> bool {
    let (mut reviewed, unloads) = (lock(&REVIEWED), modules::unloads());
    if reviewed.unloads != unloads {
        *reviewed = Reviewed { biases: Vec::new(), unloads };
    }
    let mut is_done = true;
    for module in all {
        if reviewed.biases.contains(&module.bias) {
            continue;
        }
        if !module.imports(NAMESPACE) || patch(module, replacements) {
            reviewed.biases.push(module.bias);
        } else {
            is_done = false;
        }
    }
    is_done
}

/// Returns false, and changes nothing, if another thread is still relocating the module.
fn patch(module: &Module<'_>, replacements: &[Replacement]) -> bool {
    let names: Vec<_> = replacements.iter().map(|it| it.name.as_str()).collect();
    let slots =
        module.references(&names).filter_map(|it| Some((replacements.iter().find(|to| to.name == it.name)?, it.slot)));
    let slots: Vec<_> = slots.collect();
    let is_ready = slots.iter().all(|&(to, slot)| {
        // SAFETY: the slot is a word of the module's data.
        let target = unsafe { (slot as *const usize).read() };
        // A slot of the PLT leads back into the module until its first call.
        target == to.real || target == to.wrapper || module.holds(target)
    });
    // SAFETY: each wrapper has the signature that its function's name gives.
    is_ready && slots.iter().all(|&(to, slot)| unsafe { module.replace_slot(slot, to.wrapper) })
}
