//! The symbols and the debug information of one ELF or PE file.

use super::pdb::Pdb;
use crate::event::Symbol;
use crate::os::portable_path;
use crate::text::demangle;
use addr2line::Loader;
use memmap2::Mmap;
use object::{BinaryFormat, ExportTarget, Object, ObjectSection, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

const DEBUG_ROOT: &str = "/usr/lib/debug";

pub struct Symbolizer {
    data: Mmap,
    /// Each function's addresses and where its name is in `data`, sorted by address.
    functions: Vec<(Range<u64>, Range<usize>)>,
    dwarf: Option<Loader>,
    pdb: Option<Pdb>,
    /// What a PE file adds to every address in its symbols and its DWARF.
    base: u64,
}

#[expect(unsafe_code, reason = "a framework's libraries are too large to read whole")]
pub fn map(path: &Path) -> Option<Mmap> {
    // SAFETY: linkers and package managers replace a program's files instead of changing them in place.
    unsafe { Mmap::map(&File::open(path.is_file().then_some(path)?).ok()?) }.ok()
}

/// The file that a stripped module's debug information was moved to, if it is at hand and from the same build.
fn separate_debug_file(path: &Path, file: &object::File<'_>) -> Option<(PathBuf, Mmap)> {
    let id = file.build_id().ok().flatten();
    let by_id = id.and_then(|id| id.split_first()).map(|(first, rest)| {
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        PathBuf::from(format!("{DEBUG_ROOT}/.build-id/{first:02x}/{rest}.debug"))
    });
    let link = file.gnu_debuglink().ok().flatten().map(|(name, _)| crate::os::path_from_bytes(name));
    let by_link = link.zip(path.parent()).into_iter().flat_map(|(name, folder)| {
        let rooted = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").unwrap_or(folder));
        [folder.join(&name), folder.join(".debug").join(&name), rooted.join(&name)]
    });
    by_id.into_iter().chain(by_link).filter(|candidate| candidate != path).find_map(|candidate| {
        let data = map(&candidate)?;
        (object::File::parse(&*data).ok()?.build_id().ok()? == id).then_some((candidate, data))
    })
}

/// The file with the most to say about the module at `path`.
pub fn debug_file(path: &Path) -> Option<(PathBuf, Mmap)> {
    let data = map(path)?;
    let file = object::File::parse(&*data).ok()?;
    // Unpacking the C library's debug information takes longer than all the rest of a short run, and no finding is
    // about its lines.
    let is_c_library = path.file_name().is_some_and(|name| name == "libc.so.6");
    let separate = (!file.has_debug_symbols() && !is_c_library).then(|| separate_debug_file(path, &file)).flatten();
    Some(separate.unwrap_or((path.into(), data)))
}

type Function<'a> = (Range<u64>, &'a [u8]);

fn elf_functions<'a>(file: &object::File<'a>) -> Vec<Function<'a>> {
    let symbols = if file.symbol_table().is_some() { file.symbols() } else { file.dynamic_symbols() };
    let functions = symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0);
    functions
        .filter_map(|symbol| {
            Some((symbol.address()..symbol.address().saturating_add(symbol.size()), symbol.name_bytes().ok()?))
        })
        .collect()
}

/// A PE file's symbols have no sizes, but its unwind table has the extent of every function that makes a call.
fn pe_functions<'a>(file: &object::File<'a>) -> Vec<Function<'a>> {
    let exports = file.exports().into_iter().flatten().map_while(Result::ok).filter_map(|export| {
        let ExportTarget::Address { address } = export.target() else { return None };
        let Cow::Borrowed(name) = export.into_name().into_name()? else { return None };
        Some((address, name))
    });
    let symbols = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
    let symbols = symbols.filter_map(|symbol| Some((symbol.address(), symbol.name_bytes().ok()?)));
    let names: FxHashMap<u64, &[u8]> = exports.chain(symbols).collect();
    let table = file.section_by_name(".pdata").and_then(|section| section.data().ok()).unwrap_or_default();
    let address = |bytes: [u8; 4]| file.relative_address_base().wrapping_add(u32::from_le_bytes(bytes).into());
    let entries = table.as_chunks::<4>().0.as_chunks::<3>().0.iter();
    entries.filter_map(|&[start, end, _]| Some((address(start)..address(end), *names.get(&address(start))?))).collect()
}

impl Symbolizer {
    pub fn open(path: &Path) -> Option<Self> {
        let (path, data) = debug_file(path)?;
        let file = object::File::parse(&*data).ok()?;
        let functions = if file.format() == BinaryFormat::Pe { pe_functions(&file) } else { elf_functions(&file) };
        let functions = functions.into_iter().filter_map(|(addresses, name)| {
            let start = name.as_ptr().addr().checked_sub(data.as_ptr().addr())?;
            Some((addresses, start..start + name.len()))
        });
        let mut functions: Vec<_> = functions.collect();
        functions.sort_unstable_by_key(|(addresses, _)| addresses.start);
        let dwarf = file.has_debug_symbols().then(|| Loader::new(&path).ok()).flatten();
        let (pdb, base) =
            (file.pdb_info().ok().flatten().and_then(|link| Pdb::open(&path, &link)), file.relative_address_base());
        tracing::debug!(
            ?path,
            functions = functions.len(),
            dwarf = dwarf.is_some(),
            pdb = pdb.is_some(),
            "read symbols"
        );
        Some(Self { data, functions, dwarf, pdb, base })
    }

    fn function(&self, address: u64) -> Option<String> {
        let after = self.functions.partition_point(|(addresses, _)| addresses.start <= address);
        let (_, name) = self.functions[..after].last().filter(|(addresses, _)| addresses.contains(&address))?;
        Some(demangle(&String::from_utf8_lossy(self.data.get(name.clone())?)))
    }

    /// The functions and lines at an offset in the module, with the innermost inlined function first.
    pub fn resolve(&self, offset: u64) -> Vec<Symbol> {
        let address = offset.wrapping_add(self.base);
        let mut symbols = self.pdb.as_ref().and_then(|pdb| pdb.resolve(offset)).unwrap_or_default();
        if let Some(mut frames) =
            self.dwarf.as_ref().filter(|_| symbols.is_empty()).and_then(|dwarf| dwarf.find_frames(address).ok())
        {
            while let Ok(Some(frame)) = frames.next() {
                symbols.push(Symbol {
                    function: frame.function.as_ref().and_then(|name| name.raw_name().ok()).map(|name| demangle(&name)),
                    file: frame.location.as_ref().and_then(|location| location.file).map(portable_path),
                    line: frame.location.as_ref().and_then(|location| location.line),
                });
            }
        }
        match symbols.last_mut() {
            Some(outermost) => outermost.function = outermost.function.take().or_else(|| self.function(address)),
            None => {
                symbols.extend(self.function(address).map(|name| Symbol { function: Some(name), ..Symbol::default() }));
            }
        }
        symbols
    }
}
