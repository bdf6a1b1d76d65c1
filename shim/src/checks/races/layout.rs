//! The structs and numbers of `device/race.h`, which explains them.

use crate::checks::device::kernel::{Image, image};
use crate::checks::device::ring::Stamped;
use std::ops::Range;

/// Where a launch's data has its `RaceLaunch`.
pub const PART: Range<u64> = 4096..4160;
/// This is enough for a `History`.
pub const HISTORY_BYTES: u64 = 139 << 20;
pub const REPORTS: usize = 1 << 14;
pub const THREAD_BITS: u32 = 10;

pub const WATCH_THREADS: u8 = 4;
pub const WATCH_BLOCKS: u8 = 8;
pub const SAMPLED: u8 = 16;
pub const MOMENTARY: u8 = 32;

pub const BY_SEVERAL_LANES: u32 = 1;
pub const READER_COVERS_WRITER: u32 = 2;
pub const IN_SHARED: u32 = 4;
pub const WATCHED: u32 = 8;

/// The parameter of `cutrace_races_begin`: the address of a `RaceLaunch`, and its first fields.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Begin {
    pub launch: u64,
    pub history: u64,
    pub ring: u64,
    pub number: u64,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Report {
    pub launch: u64,
    pub address: u64,
    pub pc: [u64; 2],
    pub who: [u32; 2],
    pub kind: [u32; 2],
    pub widths: [u32; 4],
    pub traits: u32,
}

const _: () = assert!(size_of::<Stamped<Report>>() == 72);

pub static PATCH: &Image<[u8]> = image!("race");
pub static BEGIN: &Image<[u8]> = image!("race_begin");
