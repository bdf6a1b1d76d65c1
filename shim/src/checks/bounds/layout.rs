//! The structs and numbers of `device/shadow.h`, which explains them.

use crate::checks::device::kernel::Image;
use crate::checks::device::ring::Stamped;

pub const GRANULE: u64 = 64;
pub const PAGE_BITS: u32 = 21;
pub const TABLE_BITS: u32 = 13;
/// The words of one page.
pub const SHADOW_PAGE_BYTES: u64 = (1 << PAGE_BITS) / GRANULE * 8;
/// This check's part of a launch's data is large enough for a `Launch`.
pub const LAUNCH_BYTES: u64 = 1024;
pub const REPORTS: usize = 1 << 15;
pub const CHANGES: usize = 32;

pub const READS: u32 = 1;
pub const WRITES: u32 = 2;

pub const UNWRITTEN_READ: u32 = 2;
pub const UNTRACKED_ACCESS: u32 = 3;
pub const STRAY_SHARED_ACCESS: u32 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(u64)]
pub enum Action {
    #[default]
    Untrack,
    Forbid,
    AllowUnwritten,
    AllowWritten,
    MarkWritten,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Change {
    pub start: u64,
    pub end: u64,
    pub version: u64,
    pub action: Action,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Header {
    pub pages: u64,
    pub reports: u64,
    pub reported: u64,
    pub number: u64,
    pub version: u64,
    pub written_until: u64,
    pub shared_end: u64,
}

#[repr(C)]
pub struct Update {
    pub launch: u64,
    pub header: Header,
    pub count: u64,
    pub changes: [Change; CHANGES],
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Report {
    pub launch: u64,
    pub pc: u64,
    pub address: u64,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    pub size: u32,
    pub flags: u32,
    pub problem: u32,
}

const _: () = assert!(size_of::<Stamped<Report>>() == 64);

pub static PATCH: &Image<[u8]> = &Image(*include_bytes!("../../../device/patch.fatbin"));
pub static UPDATE: &Image<[u8]> = &Image(*include_bytes!("../../../device/update.fatbin"));
