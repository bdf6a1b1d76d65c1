//! The symbols and the DWARF of one ELF file.

use crate::event::Symbol;
use crate::text::demangle;
use addr2line::Loader;
use memmap2::Mmap;
use object::{Object, ObjectSymbol, SymbolKind};
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

const DEBUG_ROOT: &str = "/usr/lib/debug";

pub struct Symbolizer {
    data: Mmap,
    /// Each function's addresses and where its name is in `data`, sorted by address.
    functions: Vec<(Range<u64>, Range<usize>)>,
    dwarf: Option<Loader>,
}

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
    // Unpacking the C library's takes longer than all the rest of a short run, and no finding is about its lines.
    let is_c_library = path.file_name().is_some_and(|name| name == "libc.so.6");
    let separate = (!file.has_debug_symbols() && !is_c_library).then(|| separate_debug_file(path, &file)).flatten();
    Some(separate.unwrap_or((path.into(), data)))
}

impl Symbolizer {
    pub fn open(path: &Path) -> Option<Self> {
        let (path, data) = debug_file(path)?;
        let file = object::File::parse(&*data).ok()?;
        let symbols = if file.symbol_table().is_some() { file.symbols() } else { file.dynamic_symbols() };
        let functions =
            symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0).filter_map(|symbol| {
                let name = symbol.name_bytes().ok()?;
                let start = name.as_ptr().addr().checked_sub(data.as_ptr().addr())?;
                Some((symbol.address()..symbol.address().saturating_add(symbol.size()), start..start + name.len()))
            });
        let mut functions: Vec<_> = functions.collect();
        functions.sort_unstable_by_key(|(addresses, _)| addresses.start);
        let dwarf = file.has_debug_symbols().then(|| Loader::new(&path).ok()).flatten();
        tracing::debug!(?path, functions = functions.len(), dwarf = dwarf.is_some(), "read symbols");
        Some(Self { data, functions, dwarf })
    }

    fn function(&self, address: u64) -> Option<String> {
        let after = self.functions.partition_point(|(addresses, _)| addresses.start <= address);
        let (_, name) = self.functions[..after].last().filter(|(addresses, _)| addresses.contains(&address))?;
        Some(demangle(&String::from_utf8_lossy(self.data.get(name.clone())?)))
    }

    /// Innermost inlined function first.
    pub fn resolve(&self, address: u64) -> Vec<Symbol> {
        let mut symbols = Vec::new();
        if let Some(mut frames) = self.dwarf.as_ref().and_then(|dwarf| dwarf.find_frames(address).ok()) {
            while let Ok(Some(frame)) = frames.next() {
                symbols.push(Symbol {
                    function: frame.function.as_ref().and_then(|name| name.raw_name().ok()).map(|name| demangle(&name)),
                    file: frame.location.as_ref().and_then(|location| location.file).map(Into::into),
                    line: frame.location.as_ref().and_then(|location| location.line),
                });
            }
        }
        match symbols.last_mut() {
            Some(outermost) => outermost.function = outermost.function.take().or_else(|| self.function(address)),
            None => {
                symbols.extend(self.function(address).map(|name| Symbol { function: Some(name), ..Symbol::default() }))
            }
        }
        symbols
    }
}
