//! Finds the functions of a statically linked runtime, cuBLAS, cuSPARSE or NCCL in a module's symbol table.

use super::modules;
use cutrace_wire::api::{Api, Layer};
use memmap2::Mmap;
use object::NativeEndian;
use object::elf::{FileHeader64, SHT_SYMTAB, STB_LOCAL, STT_FUNC, STV_DEFAULT};
use object::read::elf::{FileHeader, Sym};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

/// The runtime functions in a module that our exports cannot replace.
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
        let api = [&b"cu"[..], b"__cuda", b"nccl"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
            .then(|| Api::find(name))??;
        (api.layer != Layer::Driver).then(|| (api, module.bias.wrapping_add(symbol.st_value(NativeEndian) as usize)))
    });
    Some(functions.collect())
}
