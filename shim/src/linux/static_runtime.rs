//! Patches the functions of a runtime that was linked statically, which is what plain `nvcc` does, and those of a
//! static cuBLAS or cuSPARSE.
//!
//! This runs only in the library's constructor. `retour` maps memory with `MAP_FIXED` and rewrites code in place, so it
//! is safe only while there is no other thread. A stripped or late-loaded runtime is traced at the driver layer.

use super::modules;
use crate::binding::{Binding, Slot};
use crate::{session, thunks};
use cutrace_wire::api::{Api, Layer};
use cutrace_wire::shared::Gap;
use memmap2::Mmap;
use object::NativeEndian;
use object::elf::{FileHeader64, SHT_SYMTAB, STB_LOCAL, STT_FUNC, STV_DEFAULT};
use object::read::elf::{FileHeader, Sym};
use retour::RawDetour;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

pub fn patch_all() {
    let found = modules::with_all(|all| {
        Some(all.iter().filter(|module| !module.is_ours()).filter_map(runtime_functions).flatten().collect::<Vec<_>>())
    });
    let mut functions = found.unwrap_or_default();
    // It only jumps to `cudaLaunchKernel`, so a second patch would cost every launch and show nothing.
    functions.retain(|(api, _)| !api.symbol.starts_with("__cudaLaunchKernel"));
    if functions.is_empty() {
        return;
    }
    if !std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1) {
        return session::note_gap(Gap::ThreadsBeforeStart);
    }
    functions.sort_by_key(|(_, address)| *address);
    functions.dedup_by_key(|(_, address)| *address);
    for (api, address) in functions {
        if patch(api, address).is_none() {
            session::note_gap(Gap::PatchFailed);
        }
    }
}

/// The runtime functions in a module that our exports cannot stand in for.
pub fn runtime_functions(module: &modules::Module<'_>) -> Option<Vec<(&'static Api, usize)>> {
    let executable = module.name.is_empty();
    let file =
        File::open(if executable { module.path() } else { OsStr::from_bytes(module.name.to_bytes()).into() }).ok()?;
    // SAFETY: the loader has the same file mapped, so a change to it would already break the program.
    let data = unsafe { Mmap::map(&file) }.ok()?;
    let sections = FileHeader64::<NativeEndian>::parse(&*data).ok()?.sections(NativeEndian, &*data).ok()?;
    let symbols = sections.symbols(NativeEndian, &*data, SHT_SYMTAB).ok()?;
    let functions = symbols.iter().filter(|symbol| {
        let hidden = executable || symbol.st_bind() == STB_LOCAL || symbol.st_visibility() != STV_DEFAULT;
        symbol.st_type() == STT_FUNC && !symbol.is_undefined(NativeEndian) && hidden
    });
    let functions = functions.filter_map(|symbol| {
        let name = symbol.name(NativeEndian, symbols.strings()).ok()?;
        let api = [&b"cu"[..], b"__cuda"].iter().any(|prefix| name.starts_with(prefix)).then(|| Api::find(name))??;
        (api.layer != Layer::Driver).then(|| (api, module.bias.wrapping_add(symbol.st_value(NativeEndian) as usize)))
    });
    Some(functions.collect())
}

fn patch(api: &'static Api, address: usize) -> Option<()> {
    let slot = Slot::reserve()?;
    // SAFETY: `address` is a function of the table's signature, and no other thread exists to be running it.
    unsafe {
        let detour =
            Box::leak(Box::new(RawDetour::new(address as *const (), thunks::address(slot) as *const ()).ok()?));
        slot.fill(Binding::new(api, std::ptr::from_ref(detour.trampoline()) as usize, || None));
        detour.enable().ok()
    }
}
