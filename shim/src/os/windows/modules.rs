//! The loaded executable and libraries.

use super::unwind;
use crate::os::module_info::ModuleInfo;
use object::LittleEndian;
use object::pe::{IMAGE_DIRECTORY_ENTRY_EXPORT, ImageDosHeader, ImageNtHeaders64};
use object::read::pe::{DataDirectories, ExportTable, ExportTarget, ImageNtHeaders};
use std::ffi::OsString;
use std::ops::Range;
use std::os::windows::ffi::OsStringExt;
use std::path::PathBuf;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use windows_sys::Win32::System::Diagnostics::Debug::RtlPcToFileHeader;
use windows_sys::Win32::System::LibraryLoader::GetModuleFileNameW;
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

const HEADER_BYTES: usize = 4096;
const MAX_PATH_UNITS: usize = 1 << 15;
const MAX_MODULES_AT_START: usize = 4096;

static UNLOADS: AtomicU64 = AtomicU64::new(0);

/// A loaded module. Its tables are read directly, because `GetProcAddress` may start a library that is still being loaded.
pub struct Module {
    base: usize,
}

impl Module {
    /// # Safety
    /// A module must be loaded at `base` for as long as the result is used.
    pub unsafe fn at(base: usize) -> Self {
        Self { base }
    }

    fn bytes(&self, offset: usize, length: usize) -> &[u8] {
        // SAFETY: only the headers and what they point to are asked for, and the loader has relied on those.
        unsafe { std::slice::from_raw_parts((self.base + offset) as *const u8, length) }
    }

    fn headers(&self) -> Option<(&ImageNtHeaders64, DataDirectories<'_>)> {
        let page = self.bytes(0, HEADER_BYTES);
        ImageNtHeaders64::parse(page, &mut ImageDosHeader::parse(page).ok()?.nt_headers_offset().into()).ok()
    }

    pub fn addresses(&self) -> Range<usize> {
        let size = self.headers().map_or(0, |(headers, _)| headers.optional_header.size_of_image.get(LittleEndian));
        self.base..self.base + size as usize
    }

    /// The names and the addresses of what it exports, and does not just forward.
    pub fn exports(&self) -> impl Iterator<Item = (&[u8], usize)> {
        let table = self.headers().and_then(|(_, directories)| {
            let (start, size) = directories.get(IMAGE_DIRECTORY_ENTRY_EXPORT)?.address_range();
            ExportTable::parse(self.bytes(start as usize, size as usize), start).ok()
        });
        let all = table.and_then(|table| table.exports().ok()).unwrap_or_default();
        all.into_iter().filter_map(|export| match export.target {
            ExportTarget::Address(offset) => Some((export.name?, self.base + offset as usize)),
            _ => None,
        })
    }

    pub fn export(&self, name: &str) -> Option<usize> {
        self.exports().find(|(found, _)| *found == name.as_bytes()).map(|(_, address)| address)
    }

    pub fn exported_range(&self, name: &str) -> Option<Range<usize>> {
        self.export(name).and_then(unwind::function_around)
    }

    pub fn path(&self) -> PathBuf {
        let mut units = vec![0; MAX_PATH_UNITS];
        // SAFETY: `units` has that length.
        let length = unsafe { GetModuleFileNameW(self.base as _, units.as_mut_ptr(), units.len() as u32) };
        OsString::from_wide(&units[..length as usize]).into()
    }
}

/// All the loaded modules. This is only for start-up, when nothing unloads one.
pub fn all() -> Vec<Module> {
    let (mut bases, mut bytes) = (vec![0usize; MAX_MODULES_AT_START], 0);
    // SAFETY: `bases` has that size.
    unsafe {
        K32EnumProcessModules(GetCurrentProcess(), bases.as_mut_ptr().cast(), size_of_val(&*bases) as u32, &mut bytes)
    };
    bases.into_iter().take_while(|base| *base != 0).map(|base| Module { base }).collect()
}

/// `address` is that of code which is running or about to, so its module stays loaded.
pub fn with_module_at<T>(address: usize, work: impl FnOnce(&Module) -> T) -> Option<T> {
    // SAFETY: the address is only looked up.
    let base = unsafe { RtlPcToFileHeader(address as _, &mut ptr::null_mut()) } as usize;
    (base != 0).then(|| work(&Module { base }))
}

pub fn own_path() -> Option<PathBuf> {
    with_module_at((&raw const UNLOADS) as usize, Module::path)
}

pub fn describe(address: usize) -> Option<ModuleInfo> {
    with_module_at(address, |module| {
        let Range { start, end } = module.addresses();
        let path = module.path().to_string_lossy().replace('\\', "/").into();
        ModuleInfo { addresses: start as u64..end as u64, bias: start as u64, path }
    })
}

/// The driver's file name does not give its release here.
pub fn release(_address: usize) -> Option<String> {
    None
}

/// Changes whenever an address may have come to mean other code.
#[inline]
pub fn unloads() -> u64 {
    UNLOADS.load(Acquire)
}

pub fn count_unload() {
    UNLOADS.fetch_add(1, Release);
}
