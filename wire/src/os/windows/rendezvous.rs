//! Where traced processes find their collector: a named section of shared memory, one for each `cutrace run`.
//!
//! A process posts a [`Request`] there for each section that it wants the collector to map. Only the user who started the
//! run can open it.

use super::{Shared, check, own, wide};
use crate::FINGERPRINT;
use crate::shared::{Flag, Shareable};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::{io, ptr};
use windows_sys::Win32::Security::{
    ACL, ACL_REVISION, AddAccessAllowedAce, GetTokenInformation, InitializeAcl, InitializeSecurityDescriptor,
    SECURITY_ATTRIBUTES, SECURITY_DESCRIPTOR, SetSecurityDescriptorDacl, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::System::Memory::{FILE_MAP_ALL_ACCESS, FILE_MAP_WRITE, OpenFileMappingW};
use windows_sys::Win32::System::SystemServices::SECURITY_DESCRIPTOR_REVISION;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

const REQUESTS: usize = 1024;

#[repr(C)]
pub struct Rendezvous {
    /// The fingerprint stays first in every version, so that another build can read it.
    fingerprint: AtomicU64,
    pub collector_pid: AtomicU32,
    /// How many processes the library has started in.
    pub started: AtomicU32,
    /// The collector takes no more requests.
    pub closed: Flag,
    has_requests: AtomicU32,
    requests: [AtomicU64; REQUESTS],
}

// SAFETY: only integers behind atomics.
unsafe impl Shareable for Rendezvous {
    const HANDSHAKE: u8 = b'L';
}

/// Asks the collector to map a section: the `Control` of a process, or the ring of a thread.
#[derive(Clone, Copy)]
pub struct Request {
    pub pid: u32,
    pub handshake: u8,
    /// The section's handle in the collector's process. Handles have 26 bits, of which the lowest two are 0.
    pub handle: usize,
}

impl Rendezvous {
    /// Makes one under a fresh name, which lasts as long as the handle.
    pub fn create() -> io::Result<(Shared<Self>, OwnedHandle, String)> {
        // Each has room for the longest security identifier, and for what comes before it.
        let (mut user, mut list) = ([0u64; 16], [0u64; 16]);
        let (mut token, mut descriptor) = (ptr::null_mut(), SECURITY_DESCRIPTOR::default());
        let (descriptor, size, list) =
            ((&raw mut descriptor).cast(), size_of_val(&list) as u32, list.as_mut_ptr().cast::<ACL>());
        // SAFETY: each buffer is aligned and has the stated size, and all outlive the section's creation.
        unsafe {
            check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token))?;
            check(GetTokenInformation(own(token)?.as_raw_handle(), TokenUser, user.as_mut_ptr().cast(), size, &mut 0))?;
            check(InitializeAcl(list, size, ACL_REVISION))?;
            check(AddAccessAllowedAce(
                list,
                ACL_REVISION,
                FILE_MAP_ALL_ACCESS,
                (*user.as_ptr().cast::<TOKEN_USER>()).User.Sid,
            ))?;
            check(InitializeSecurityDescriptor(descriptor, SECURITY_DESCRIPTOR_REVISION))?;
            check(SetSecurityDescriptorDacl(descriptor, 1, list, 0))?;
        }
        let access = SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: descriptor,
            bInheritHandle: 0,
        };
        let name = format!("Local\\{}", crate::clock::new_session_name()?);
        let (rendezvous, section) = Shared::<Self>::create_as(Some((&wide(&name), &access)))?;
        rendezvous.fingerprint.store(FINGERPRINT, Relaxed);
        rendezvous.collector_pid.store(std::process::id(), Relaxed);
        Ok((rendezvous, section, name))
    }

    pub fn find(name: &str) -> io::Result<Shared<Self>> {
        // SAFETY: the name ends in 0, and the handle is new.
        let section = unsafe { own(OpenFileMappingW(FILE_MAP_WRITE, 0, wide(name).as_ptr())) }?;
        let rendezvous = Shared::<Self>::open(section.as_raw_handle() as usize).ok();
        let rendezvous = rendezvous.filter(|rendezvous| rendezvous.fingerprint.load(Relaxed) == FINGERPRINT);
        rendezvous.ok_or_else(|| io::Error::other("its collector is from another build"))
    }

    /// Returns false if there is no room for the request yet.
    pub fn post(&self, Request { pid, handshake, handle }: Request) -> bool {
        let packed = u64::from(pid) << 32 | (handle as u64 >> 2) << 8 | u64::from(handshake);
        let is_posted = self.requests.iter().any(|slot| slot.compare_exchange(0, packed, AcqRel, Relaxed).is_ok());
        self.has_requests.store(1, Release);
        is_posted
    }

    /// The requests come in no particular order.
    pub fn take_requests(&self) -> impl Iterator<Item = Request> {
        let slots = if self.has_requests.swap(0, AcqRel) == 0 { &[][..] } else { &self.requests };
        slots.iter().filter(|slot| slot.load(Acquire) != 0).map(|slot| slot.swap(0, AcqRel)).map(|packed| Request {
            pid: (packed >> 32) as u32,
            handshake: packed as u8,
            handle: (packed as u32 >> 8 << 2) as usize,
        })
    }
}
