//! What the checks need from a module's device code. The driver shows that only while it loads the module.

use super::ordering::Ordering;
use crate::capture::thread_state::ThreadState;
use crate::os::{self, sync::lock};
use cutrace_wire::kernel_check::MAX_CODE_BYTES;
use object::{FileFlags, Object, ObjectSection};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const INSTRUCTION_BYTES: usize = 16;
const AMPERE: u32 = 80;
const HOPPER: u32 = 90;

/// A set of the kinds of asynchronous copy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Copies(u8);

impl Copies {
    /// Those without a tensor map.
    pub const BULK: Self = Self(1);
    pub const TILE_LOADS: Self = Self(2);
    /// Loads through a tensor map that are not of a plain tile, such as im2col.
    pub const GATHERED_LOADS: Self = Self(4);
    pub const TILE_STORES: Self = Self(8);
    /// Not a copy, but what tiles are loaded for: a `wgmma` that sums over the rows of its second operand.
    pub const SUMS_OF_ROWS: Self = Self(16);
    /// A `cp.async` that reads all of its length, and fills none of it with zeroes.
    pub const UNFILLED: Self = Self(32);

    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn has(self, any_of: Self) -> bool {
        self.0 & any_of.0 != 0
    }

    /// The opcodes are the same for sm_90, sm_100 and sm_120.
    fn of(instruction: &[u8; INSTRUCTION_BYTES], architecture: u32) -> Self {
        let instruction = u128::from_le_bytes(*instruction);
        let is_plain_tile = instruction >> 82 & 7 == 0;
        match instruction & 0xfff {
            0xfae if architecture >= AMPERE && instruction >> 82 & 1 == 0 => Self::UNFILLED,
            // Earlier architectures may use the other opcodes for something else.
            _ if architecture < HOPPER => Self::default(),
            0x3ba | 0x3bb => Self::BULK,
            0x3b4 | 0x5b4 if is_plain_tile => Self::TILE_LOADS,
            0x3b4 | 0x5b4 => Self::GATHERED_LOADS,
            0x3b5 | 0x3b6 => Self::TILE_STORES,
            0x9f0 | 0xdf0 if instruction >> 62 & 1 == 1 => Self::SUMS_OF_ROWS,
            _ => Self::default(),
        }
    }
}

pub struct Code {
    /// 90 for sm_90.
    pub architecture: u32,
    pub ordering: Ordering,
    /// Ids count from 1.
    id: u64,
    /// The whole cubin, if it has line information.
    with_lines: Option<Vec<u8>>,
    /// The threads that have sent the cubin to the collector.
    senders: Mutex<FxHashSet<u32>>,
    /// By the name of each function that has any: the copies, each with its offset.
    copies: FxHashMap<Vec<u8>, Vec<(u32, Copies)>>,
    /// Those of the functions that are not kernels. Any kernel may call them.
    in_callees: Copies,
}

impl Code {
    pub fn read(cubin: &[u8]) -> Option<Self> {
        static READ: AtomicU64 = AtomicU64::new(0);
        let file = object::File::parse(cubin).ok()?;
        let architecture = architecture(&file);
        let copies = file.sections().filter_map(|section| {
            let kernel = section.name_bytes().ok()?.strip_prefix(b".text.")?;
            let all = (0..).step_by(INSTRUCTION_BYTES).zip(
                section.data().ok()?.as_chunks().0.iter().map(|instruction| Copies::of(instruction, architecture)),
            );
            let copies: Vec<_> = all.filter(|(_, kind)| *kind != Copies::default()).collect();
            (!copies.is_empty()).then(|| (kernel.into(), copies))
        });
        let copies: FxHashMap<Vec<u8>, _> = copies.collect();
        // Only a kernel has a bank of constants for its parameters.
        let kernels = file.sections().filter_map(|section| section.name_bytes().ok()?.strip_prefix(b".nv.constant0."));
        let kernels: FxHashSet<&[u8]> = kernels.collect();
        let in_callees = union(copies.iter().filter(|(name, _)| !kernels.contains(&name[..])).map(|(_, all)| all));
        let has_lines = cubin.len() <= MAX_CODE_BYTES && file.section_by_name(".debug_line").is_some();
        let id = READ.fetch_add(1, Relaxed) + 1;
        Some(Self {
            architecture,
            ordering: Ordering::read(&file, architecture),
            id,
            with_lines: has_lines.then(|| cubin.into()),
            senders: Mutex::default(),
            copies,
            in_callees,
        })
    }

    /// Makes sure that the collector has the code's lines before this thread's next message. Returns the code's id.
    pub fn send_lines(&self) -> Option<u64> {
        let cubin = self.with_lines.as_ref()?;
        if lock(&self.senders).insert(os::thread::id()) {
            ThreadState::get().with_recorder(false, |recorder| recorder.device_code(self.id, cubin));
        }
        Some(self.id)
    }

    pub fn copies_of(&self, kernel: &[u8]) -> Copies {
        union(self.copies.get(kernel)).or(self.in_callees)
    }

    pub fn all_copies(&self) -> Copies {
        union(self.copies.values())
    }

    /// Whether the instruction at `offset` in the kernel is of this kind.
    pub fn is_at(&self, kind: Copies, kernel: &[u8], offset: u64) -> bool {
        self.copies.get(kernel).into_iter().flatten().any(|(at, found)| u64::from(*at) == offset && found.has(kind))
    }
}

fn union<'a>(functions: impl IntoIterator<Item = &'a Vec<(u32, Copies)>>) -> Copies {
    functions.into_iter().flatten().map(|(_, kind)| *kind).fold(Copies::default(), Copies::or)
}

/// 90 for sm_90.
fn architecture(cubin: &object::File) -> u32 {
    match cubin.flags() {
        FileFlags::Elf { abi_version: ..8, e_flags, .. } => e_flags.0 & 0xff,
        FileFlags::Elf { e_flags, .. } => e_flags.0 >> 8 & 0xff,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_copy_is_told_from_the_others() {
        let cubin = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/recorded/copiers.cubin")).unwrap();
        let code = Code::read(&cubin).unwrap();
        for (kernel, expected) in [
            ("copy_async", Copies::UNFILLED),
            ("copy_async_filled", Copies::default()),
            ("copy_bulk", Copies::BULK),
            ("copy_tile", Copies::TILE_LOADS),
            ("copy_tile_to_cluster", Copies::TILE_LOADS),
            ("copy_columns", Copies::GATHERED_LOADS),
            ("copy_tile_out", Copies::TILE_STORES),
            ("copy_and_sum_rows", Copies::TILE_LOADS.or(Copies::SUMS_OF_ROWS)),
            ("copy_and_sum_columns", Copies::TILE_LOADS),
        ] {
            assert_eq!(code.copies_of(kernel.as_bytes()), expected, "{kernel}");
        }
    }

    #[test]
    fn a_cubin_shows_its_bulk_copies_and_its_lines() {
        let cubin = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/recorded/lines.cubin")).unwrap();
        let code = Code::read(&cubin).unwrap();
        assert_eq!(
            [&b"store_in_bulk"[..], b"poke"].map(|kernel| code.copies_of(kernel).has(Copies::BULK)),
            [true, false]
        );
        assert_eq!(code.with_lines, Some(cubin));
        assert!(Code::read(b".entry poke()").is_none());
    }
}
