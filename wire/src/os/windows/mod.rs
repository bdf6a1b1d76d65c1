//! How the two sides meet on Windows.
//!
//! The collector makes a named section, the [`rendezvous`]. A process, and then each of its threads, makes an unnamed section,
//! gives the collector a handle to it and posts that handle's number there. Nothing is left behind when either is killed.

pub mod inject;
pub mod rendezvous;

use crate::shared::Shareable;
use std::ffi::OsStr;
use std::marker::PhantomData;
use std::ops::Deref;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::{io, ptr};
use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP_WRITE, MEMORY_MAPPED_VIEW_ADDRESS, MapViewOfFile, PAGE_READWRITE, UnmapViewOfFile,
};

const PAGE: usize = 4096;

/// A `T` in shared memory.
pub struct Shared<T> {
    address: usize,
    content: PhantomData<T>,
}

/// The system's last error, unless `result` says success.
pub fn check(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// `handle` must be null after a failure, or a new handle that nothing else closes.
pub unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: the caller's promise.
    check((!handle.is_null()).into()).map(|()| unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// `text` in UTF-16, with a 0 at its end.
pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

impl<T: Shareable> Shared<T> {
    /// Makes a zeroed `T`.
    pub fn create() -> io::Result<(Self, OwnedHandle)> {
        Self::create_as(None)
    }

    fn create_as(name: Option<(&[u16], &SECURITY_ATTRIBUTES)>) -> io::Result<(Self, OwnedHandle)> {
        let (name, access) =
            name.map_or((ptr::null(), ptr::null()), |(name, access)| (name.as_ptr(), ptr::from_ref(access)));
        // SAFETY: both pointers are null or valid, and the handle is new.
        let section = unsafe {
            own(CreateFileMappingW(INVALID_HANDLE_VALUE, access, PAGE_READWRITE, 0, size_of::<T>() as u32, name))
        }?;
        Ok((Self::open(section.as_raw_handle() as usize)?, section))
    }

    /// Maps the section that has this handle. Any other handle, or a section that is too small, is refused.
    pub fn open(section: usize) -> io::Result<Self> {
        // SAFETY: the system checks the handle and the size, and a section never shrinks.
        let address = unsafe { MapViewOfFile(section as HANDLE, FILE_MAP_WRITE, 0, 0, size_of::<T>()) }.Value as usize;
        check((address != 0).into()).map(|()| Self { address, content: PhantomData })
    }
}

impl<T> Shared<T> {
    /// Takes all the page faults now.
    pub fn populate(&self) {
        for offset in (0..size_of::<T>()).step_by(PAGE) {
            // SAFETY: it is inside the mapping, and the value is not used.
            unsafe { ((self.address + offset) as *const u8).read_volatile() };
        }
    }
}

impl<T: Shareable> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the mapping is page-aligned and as large as `T`, and `Shareable` allows any content.
        unsafe { &*(self.address as *const T) }
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        // SAFETY: no reference into the mapping outlives `self`.
        unsafe { UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: self.address as _ }) };
    }
}
