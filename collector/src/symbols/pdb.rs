//! The PDB file of one Windows module.

use crate::event::Symbol;
use crate::os::portable_path;
use crate::text::demangle;
use object::CodeView;
use pdb_addr2line::pdb::PDB;
use pdb_addr2line::{Context, ContextPdbData, TypeFormatterFlags};
use std::fs::File;
use std::path::{Path, PathBuf};

pub struct Pdb(Context<'static, 'static>);

impl Pdb {
    /// Looks for a PDB file from the same build, beside the module and where the linker wrote it. The file stays open
    /// for the rest of the run.
    pub fn open(module: &Path, link: &CodeView<'_>) -> Option<Self> {
        let written = PathBuf::from(portable_path(&String::from_utf8_lossy(link.path())));
        let beside = module.with_file_name(written.file_name()?);
        let pdb = [beside, written].into_iter().filter(|path| path.is_file()).find_map(|path| {
            let mut pdb = PDB::open(File::open(path).ok()?).ok()?;
            (pdb.pdb_information().ok()?.guid.to_bytes_le() == link.guid()).then_some(pdb)
        })?;
        let data = Box::leak(Box::new(ContextPdbData::try_from_pdb(pdb).ok()?));
        let name_only = TypeFormatterFlags::default() | TypeFormatterFlags::NO_ARGUMENTS;
        data.make_context_with_formatter_flags(name_only).ok().map(Self)
    }

    /// The functions and lines at an offset in the module, with the innermost inlined function first.
    pub fn resolve(&self, offset: u64) -> Option<Vec<Symbol>> {
        let frames = self.0.find_frames(offset.try_into().ok()?).ok()??.frames.into_iter();
        let symbols = frames.map(|frame| Symbol {
            function: frame.function.as_deref().map(demangle),
            file: frame.file.as_deref().map(portable_path),
            line: frame.line,
        });
        Some(symbols.collect())
    }
}
