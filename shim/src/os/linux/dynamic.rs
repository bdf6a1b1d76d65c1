//! Reads a loaded module's dynamic section.
//!
//! `dlsym` could answer the same questions only with a handle, and `dlopen` on a library that was loaded as a
//! dependency runs its constructors again if it is called after its destructors.

use super::modules::Module;
use crate::arch::machine_code::{ADDRESS_RELOCATIONS, IMPORT_RELOCATIONS};
use libc::{Elf64_Sym, PT_DYNAMIC};
use object::NativeEndian;
use object::elf::{self, DynamicTag, Verdaux, Verdef};
use std::ffi::CStr;

/// A word of a module's data that the loader fills with a symbol's address.
pub struct Reference<'a> {
    pub name: &'a str,
    pub slot: usize,
    pub is_weak: bool,
    pub is_variable: bool,
    /// The module only calls through it.
    pub is_call: bool,
    /// The module calls through it, and may also take the address from it.
    pub is_import: bool,
}

// The loader has relied on each table that is read here, and the module stays loaded for as long as `Module` lives.
impl Module<'_> {
    fn entries(&self, tag: DynamicTag) -> impl Iterator<Item = usize> {
        let all = self.headers.iter().find(|header| header.p_type == PT_DYNAMIC).map_or(&[][..], |header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize) as *const [u64; 2];
            // SAFETY: see above.
            unsafe { std::slice::from_raw_parts(start, header.p_memsz as usize / 16) }
        });
        all.iter()
            .take_while(|entry| entry[0] != elf::DT_NULL.0 as u64)
            .filter(move |entry| entry[0] == tag.0 as u64)
            .map(|entry| entry[1] as usize)
    }

    /// The loader adds the bias to some entries and not to others.
    fn table<T>(&self, tag: DynamicTag) -> Option<*const T> {
        let address = self.entries(tag).next()?;
        Some(if self.holds(address) { address } else { address.wrapping_add(self.bias) } as *const T)
    }

    fn string(&self, offset: usize) -> Option<&CStr> {
        // SAFETY: see above.
        Some(unsafe { CStr::from_ptr(self.table::<libc::c_char>(elf::DT_STRTAB)?.add(offset)) })
    }

    pub fn needed(&self) -> impl Iterator<Item = &CStr> {
        self.entries(elf::DT_NEEDED).filter_map(|offset| self.string(offset))
    }

    /// Whether `name` occurs in its dynamic string table, even as a part of a longer name. That table names the libraries
    /// that it needs, and the symbols that it imports or exports.
    pub fn imports(&self, name: &str) -> bool {
        self.table(elf::DT_STRTAB).zip(self.entries(elf::DT_STRSZ).next()).is_some_and(|(start, size)| {
            // SAFETY: see above.
            memchr::memmem::find(unsafe { std::slice::from_raw_parts(start, size) }, name.as_bytes()).is_some()
        })
    }

    /// Whether this is the module that an entry of [`Self::needed`] names.
    pub fn is_called(&self, name: &CStr) -> bool {
        self.name == name
            || self.name.to_bytes().rsplit(|byte| *byte == b'/').next() == Some(name.to_bytes())
            || self.entries(elf::DT_SONAME).any(|offset| self.string(offset) == Some(name))
    }

    /// The last symbol version that it defines, such as `libcudart.so.13`.
    pub fn version(&self) -> Option<&CStr> {
        let mut definition = self.table::<Verdef<NativeEndian>>(elf::DT_VERDEF)?;
        // SAFETY: see above.
        let name = unsafe {
            while let next @ 1.. = (*definition).vd_next.get(NativeEndian) {
                definition = definition.byte_add(next as usize);
            }
            let first = definition.byte_add((*definition).vd_aux.get(NativeEndian) as usize);
            (*first.cast::<Verdaux<NativeEndian>>()).vda_name.get(NativeEndian)
        };
        self.string(name as usize)
    }

    /// The address of the function that it exports as `name`.
    pub fn export(&self, name: &str) -> Option<usize> {
        self.exported_range(name).map(|function| function.start)
    }

    pub fn exported_range(&self, name: &str) -> Option<std::ops::Range<usize>> {
        self.exported(name, elf::STT_FUNC.0)
    }

    pub fn exported_variable(&self, name: &str) -> Option<usize> {
        self.exported_object(name).map(|variable| variable.start)
    }

    pub fn exported_object(&self, name: &str) -> Option<std::ops::Range<usize>> {
        self.exported(name, elf::STT_OBJECT.0)
    }

    /// Where it keeps the address of the function `name`, in order to call it.
    pub fn import_slots(&self, name: &str) -> Vec<usize> {
        self.references(&[name]).filter(|it| it.is_import && it.name == name).map(|reference| reference.slot).collect()
    }

    /// A relocation is an offset, a symbol's index above the relocation's type, and an addend.
    fn relocations(&self, table: DynamicTag, size: DynamicTag) -> &[[usize; 3]] {
        // SAFETY: see above.
        let whole = |(start, size)| unsafe { std::slice::from_raw_parts(start, size / size_of::<[usize; 3]>()) };
        self.table(table).zip(self.entries(size).next()).map_or(&[], whole)
    }

    /// Its references to the symbols whose names start with one of `prefixes`.
    pub fn references(&self, prefixes: &[&str]) -> impl Iterator<Item = Reference<'_>> {
        let tables = self.table::<Elf64_Sym>(elf::DT_SYMTAB).zip(self.table::<u8>(elf::DT_STRTAB));
        // Most relocations are relative ones, which have no symbol and come first.
        let relative = self.entries(elf::DT_RELACOUNT).next().unwrap_or(0);
        let data = self.relocations(elf::DT_RELA, elf::DT_RELASZ).iter().skip(relative).map(|it| (it, false));
        let calls = self.relocations(elf::DT_JMPREL, elf::DT_PLTRELSZ).iter().map(|it| (it, true));
        data.chain(calls).filter_map(move |(&[offset, info, addend], is_call)| {
            let (symbols, strings) = tables.filter(|_| addend == 0 && ADDRESS_RELOCATIONS.contains(&(info as u32)))?;
            // SAFETY: see above. A name is read no further than it agrees with a prefix, which has no 0.
            let (symbol, name) = unsafe {
                let symbol = &*symbols.add(info >> 32);
                let name = strings.add(symbol.st_name as usize);
                prefixes.iter().find(|prefix| prefix.bytes().enumerate().all(|(at, byte)| *name.add(at) == byte))?;
                (symbol, CStr::from_ptr(name.cast()).to_str().ok()?)
            };
            let slot = Some(self.bias.wrapping_add(offset)).filter(|slot| slot % 8 == 0 && self.is_data(*slot))?;
            let (is_weak, is_variable) =
                (symbol.st_info >> 4 == elf::STB_WEAK.0, symbol.st_info & 0xf == elf::STT_OBJECT.0);
            let is_import = IMPORT_RELOCATIONS.contains(&(info as u32));
            Some(Reference { name, slot, is_weak, is_variable, is_call, is_import })
        })
    }

    fn exported(&self, name: &str, kind: u8) -> Option<std::ops::Range<usize>> {
        let symbols = self.table::<Elf64_Sym>(elf::DT_SYMTAB)?;
        self.candidates(name.as_bytes()).into_iter().find_map(|index| {
            // SAFETY: see above.
            let symbol = unsafe { &*symbols.add(index) };
            let named = self.string(symbol.st_name as usize)?.to_bytes() == name.as_bytes();
            let start = self.bias.wrapping_add(symbol.st_value as usize);
            (named && symbol.st_shndx != elf::SHN_UNDEF.0 && symbol.st_info & 0xf == kind)
                .then(|| start..start + symbol.st_size as usize)
        })
    }

    /// The symbols in the hash chain for `name`.
    fn candidates(&self, name: &[u8]) -> Vec<usize> {
        // SAFETY: see above.
        let reader = |table: *const u32| move |at: usize| unsafe { *table.add(at) } as usize;
        let chain = |first: Option<usize>, next: &dyn Fn(usize) -> Option<usize>| {
            std::iter::successors(first, |index| next(*index)).collect()
        };
        if let Some(word) = self.table(elf::DT_GNU_HASH).map(reader).filter(|word| word(0) > 0) {
            let (count, first_hashed, buckets) = (word(0), word(1), 4 + 2 * word(2));
            let first =
                Some(word(buckets + elf::gnu_hash(name) as usize % count)).filter(|at| *at >= first_hashed.max(1));
            chain(first, &|index| (word(buckets + count + index - first_hashed) & 1 == 0).then_some(index + 1))
        } else if let Some(word) = self.table(elf::DT_HASH).map(reader).filter(|word| word(0) > 0) {
            let link = |at| Some(word(at)).filter(|index| *index != 0);
            chain(link(2 + elf::hash(name) as usize % word(0)), &|index| link(2 + word(0) + index))
        } else {
            Vec::new()
        }
    }
}
