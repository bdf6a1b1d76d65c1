//! Finds the vtable slots through which every block of a `BFCAllocator` is allocated and freed.
//!
//! A mangled name holds the types of the parameters, and a slot is patched only if it leads to the function of that name.

use super::wrappers::{self, Methods};
use crate::os::modules::{self, Module};
use crate::pools::output::are_pools_wanted;
use cutrace_wire::libraries::{Framework, LibraryRole};
use cutrace_wire::pool::Pool;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const VTABLE: &str = "_ZTVN3tsl12BFCAllocatorE";
/// The sizes that the allocator's vtable may have.
const VTABLE_BYTES: Range<usize> = 128..512;
/// The overload without attributes calls this one through the vtable.
const ALLOCATE: &str = "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE";
const DEALLOCATE: &str = "_ZN3tsl12BFCAllocator13DeallocateRawEPv";
const METHODS: [&str; 4] =
    [ALLOCATE, DEALLOCATE, "_ZNK3tsl12BFCAllocator13AllocatedSizeEPKv", "_ZNK3tsl12BFCAllocator13GetMemoryTypeEv"];

/// A bit for each pool of which some copy has been patched, and one for each of which some copy could not be.
static PATCHED: AtomicU32 = AtomicU32::new(0);
static FAILED: AtomicU32 = AtomicU32::new(0);

/// A copy of the allocator's code, and the words that lead to two of its functions.
struct Found {
    methods: Methods,
    allocate_slots: Vec<usize>,
    deallocate_slots: Vec<usize>,
}

pub fn is_patched(pool: Pool) -> bool {
    (PATCHED.load(Relaxed) & !FAILED.load(Relaxed)) >> pool as u32 & 1 == 1
}

/// Patches the library that holds `entry_point`, if that is a plugin for CUDA.
pub fn attach_to_plugin(entry_point: usize) {
    modules::with_module_at(entry_point, |module| {
        if LibraryRole::UsesPool.framework_of(&module.path().to_string_lossy()) == Some(Framework::Xla) {
            attach(module, Pool::Xla, find_in_symbol_table);
        }
    });
}

pub fn attach_to_tensorflow() {
    modules::with_all(|all| {
        let module = all.iter().find(|module| module.is_called(c"libtensorflow_framework.so.2"))?;
        attach(module, Pool::TensorFlow, find_in_relocations);
        Some(())
    });
}

/// The caller holds the loader's lock, which keeps two threads from doing this at once.
fn attach(module: &Module<'_>, pool: Pool, find: fn(&Module<'_>) -> Option<Found>) {
    if are_pools_wanted() && !wrappers::are_in(module) {
        let outcome =
            if find(module).and_then(|found| patch(module, pool, &found)).is_some() { &PATCHED } else { &FAILED };
        outcome.fetch_or(1 << pool as u32, Relaxed);
    }
}

/// # Safety
/// `slot` must be an aligned word of a loaded module.
unsafe fn target_of(slot: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (slot as *const usize).read() }
}

/// JAX's plugin exports none of the allocator. The names of its 700,000 symbols take 80 MB, so only two kinds are read:
/// those of symbols that may be a vtable, and then those of the functions in the allocator's.
fn find_in_symbol_table(module: &Module<'_>) -> Option<Found> {
    let may_be_vtable =
        |it: &Range<usize>| VTABLE_BYTES.contains(&it.len()) && it.start.is_multiple_of(8) && module.is_data(it.start);
    let [vtable] = module.symbols_where([VTABLE], may_be_vtable)?;
    // SAFETY: the vtable lies in the module.
    let slots: Vec<_> = vtable?.step_by(size_of::<usize>()).map(|slot| (slot, unsafe { target_of(slot) })).collect();
    let functions = module.symbols_where(METHODS, |it| slots.iter().any(|(_, target)| *target == it.start))?;
    let methods = Methods::new(functions.map(|function| Some(function?.start)))?;
    let slots_of = |function| slots.iter().filter(|(_, target)| *target == function).map(|(slot, _)| *slot).collect();
    Some(Found { methods, allocate_slots: slots_of(methods.allocate), deallocate_slots: slots_of(methods.deallocate) })
}

/// TensorFlow exports the functions, and has the loader put them into the vtable of each class that inherits them.
fn find_in_relocations(module: &Module<'_>) -> Option<Found> {
    let methods = Methods::new(METHODS.map(|name| module.export(name)))?;
    let mut found = Found { methods, allocate_slots: Vec::new(), deallocate_slots: Vec::new() };
    for reference in module.references(&[ALLOCATE, DEALLOCATE]) {
        let (function, slots) = match reference.name {
            ALLOCATE => (methods.allocate, &mut found.allocate_slots),
            DEALLOCATE => (methods.deallocate, &mut found.deallocate_slots),
            _ => continue,
        };
        // SAFETY: the slot is a word of the module's data.
        let target = unsafe { target_of(reference.slot) };
        // A slot of the PLT leads back into the module until its first call. Any other target is another library's copy.
        if target != function && !(reference.is_call && module.holds(target)) {
            return None;
        }
        slots.push(reference.slot);
    }
    Some(found)
}

/// Frees are patched first, and allocations only if that has worked, so no block is recorded whose free would be missed.
fn patch(module: &Module<'_>, pool: Pool, found: &Found) -> Option<()> {
    let (&witness, _) = found.allocate_slots.first().zip(found.deallocate_slots.first())?;
    let [allocate, deallocate] = wrappers::make(pool, found.methods, witness)?;
    let frees = found.deallocate_slots.iter().map(|slot| (*slot, found.methods.deallocate, deallocate));
    let changes = frees.chain(found.allocate_slots.iter().map(|slot| (*slot, found.methods.allocate, allocate)));
    // SAFETY: each wrapper has the signature that its function's name gives.
    unsafe {
        if changes.clone().all(|(slot, _, wrapper)| module.replace_slot(slot, wrapper)) {
            return Some(());
        }
        changes.rev().for_each(|(slot, function, _)| _ = module.replace_slot(slot, function));
    }
    None
}
