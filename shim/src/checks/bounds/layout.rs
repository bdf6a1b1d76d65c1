//! The structs and numbers of `device/shadow.h` and `device/copies.h`, which explain them.

use crate::checks::device::kernel::{Image, image};
use crate::checks::device::ring::Stamped;

pub const GRANULE: u64 = 64;
pub const PAGE_BITS: u32 = 21;
pub const TABLE_BITS: u32 = 13;
/// The words of one page.
pub const SHADOW_PAGE_BYTES: u64 = (1 << PAGE_BITS) / GRANULE * 8;
/// This check's part of a launch's data is large enough for a `Launch`.
pub const LAUNCH_BYTES: u64 = 2048;
pub const REPORTS: usize = 1 << 15;
pub const CHANGES: usize = 32;
pub const KNOWN_COPIES: u64 = 1 << 15;
pub const OUTER_AXES: usize = 4;
pub const MAP_BYTES: u64 = 128;

pub const READS: u32 = 1;
pub const WRITES: u32 = 2;

pub const UNWRITTEN_READ: u32 = 2;
pub const UNTRACKED_ACCESS: u32 = 3;
pub const STRAY_SHARED_ACCESS: u32 = 4;
pub const MISALIGNED_ACCESS: u32 = 5;
pub const MISALIGNED_SHARED_ACCESS: u32 = 6;
pub const UNWRITTEN_IN_TILE: u32 = 7;
pub const UNWRITTEN_IN_RESULT: u32 = 8;
pub const UNWRITTEN_IN_PRODUCT: u32 = 9;
pub const STRAY_UNLESS_FILLED: u32 = 10;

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
    pub known_copies: u64,
    pub number: u64,
    pub version: u64,
    pub written_until: u64,
    pub shared_bytes: u64,
}

#[repr(C)]
pub struct Update {
    pub launch: u64,
    pub header: Header,
    pub count: u64,
    pub changes: [Change; CHANGES],
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Step {
    SeekContents,
    JudgeContents,
    SeekEdge,
    AddTracer,
    RemoveTracers,
    SeekMaps,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Rows {
    pub start: u64,
    pub row_bytes: u64,
    pub strides: [u64; OUTER_AXES],
    pub counts: [u32; OUTER_AXES],
}

impl Rows {
    pub fn count(&self) -> u64 {
        self.counts.iter().fold(1, |rows, count| u64::saturating_mul(rows, (*count).into()))
    }
}

#[repr(C)]
pub struct Survey {
    pub launch: u64,
    pub rows: Rows,
    pub place: u64,
    pub may_be_stored: u32,
    pub step: Step,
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

/// A survey's reports have this and the next multiples of 16 for their place in the code. No code is there.
pub const FIRST_SURVEY_PLACE: u64 = 16;
pub const LAST_SURVEY_PLACE: u64 = 1 << 16;

pub static PATCH: &Image<[u8]> = image!("patch");
pub static UPDATE: &Image<[u8]> = image!("update");
