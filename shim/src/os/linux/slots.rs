//! Finds and replaces function pointers in a loaded module: in its vtables, and in its table of imports.

use super::modules::Module;
use super::page_size::page_size;
use memmap2::Mmap;
use object::NativeEndian;
use object::elf::{FileHeader64, SHT_SYMTAB};
use object::read::elf::{FileHeader, Sym};
use std::fs::File;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Release;

impl Module<'_> {
    /// Where each of `names` is, by the symbol table in the module's file. That also has what it does not export.
    pub fn symbols<const N: usize>(&self, names: [&str; N]) -> Option<[Option<Range<usize>>; N]> {
        self.symbols_where(names, |_| true)
    }

    /// The same among the symbols whose addresses `may_be_wanted` accepts. The names of the others are not read.
    pub fn symbols_where<const N: usize>(
        &self,
        names: [&str; N],
        may_be_wanted: impl Fn(&Range<usize>) -> bool,
    ) -> Option<[Option<Range<usize>>; N]> {
        let file = File::open(self.path()).ok()?;
        // SAFETY: the loader has the same file mapped, so a change to it would already break the program.
        let data = unsafe { Mmap::map(&file) }.ok()?;
        let sections = FileHeader64::<NativeEndian>::parse(&*data).ok()?.sections(NativeEndian, &*data).ok()?;
        let symbols = sections.symbols(NativeEndian, &*data, SHT_SYMTAB).ok()?;
        let mut found = [const { None }; N];
        for symbol in symbols.iter().filter(|symbol| !symbol.is_undefined(NativeEndian)) {
            let start = self.bias.wrapping_add(symbol.st_value(NativeEndian) as usize);
            let end = start.wrapping_add(symbol.st_size(NativeEndian) as usize);
            if may_be_wanted(&(start..end))
                && let Ok(name) = symbol.name(NativeEndian, symbols.strings())
                && let Some(at) = names.iter().position(|wanted| wanted.as_bytes() == name)
            {
                // The file may have been replaced since it was loaded.
                found[at] = Some(start..end).filter(|_| self.holds(start) && self.holds(end.wrapping_sub(1)));
            }
        }
        Some(found)
    }

    /// Stores `function` in `slot`, and returns whether it could. A thread that calls through the slot meanwhile gets
    /// either the old function or the new one.
    ///
    /// # Safety
    /// `slot` must be a function pointer in this module's data, and `function` must be fit to take its place.
    pub unsafe fn replace_slot(&self, slot: usize, function: usize) -> bool {
        let size = page_size();
        let page = slot & !(size - 1);
        // The loader makes the whole pages of this segment read-only once it has relocated them.
        let is_read_only = self.headers.iter().filter(|header| header.p_type == libc::PT_GNU_RELRO).any(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            (start & !(size - 1)..(start + header.p_memsz as usize) & !(size - 1)).contains(&page)
        });
        // SAFETY: the caller's promise. The page ends with the protection that it had.
        unsafe {
            if libc::mprotect(page as _, size, libc::PROT_READ | libc::PROT_WRITE) != 0 {
                return false;
            }
            AtomicUsize::from_ptr(slot as *mut usize).store(function, Release);
            if is_read_only {
                libc::mprotect(page as _, size, libc::PROT_READ);
            }
        }
        true
    }
}
