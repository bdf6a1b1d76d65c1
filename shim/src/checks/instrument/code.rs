//! What the checks need from a module's device code. The driver shows that only while it loads the module.

use crate::capture::thread_state::ThreadState;
use crate::os::{self, sync::lock};
use cutrace_wire::kernel_check::MAX_CODE_BYTES;
use object::{Object, ObjectSection};
use rustc_hash::FxHashSet;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const INSTRUCTION_BYTES: usize = 16;
/// The lowest 12 bits of the instructions that `cp.async.bulk` and `cp.reduce.async.bulk` become, with and without a
/// tensor map. They are the same for sm_90, sm_100 and sm_120.
const BULK_COPIES: [u16; 5] = [0x3b5, 0x3b6, 0x3ba, 0x3bb, 0x5b4];

pub struct Code {
    /// Ids count from 1.
    id: u64,
    /// The whole cubin, if it has line information.
    with_lines: Option<Vec<u8>>,
    /// The threads that have sent the cubin to the collector.
    senders: Mutex<FxHashSet<u32>>,
    /// The names of the kernels that have bulk copies.
    bulk_copiers: FxHashSet<Vec<u8>>,
}

impl Code {
    pub fn read(cubin: &[u8]) -> Option<Self> {
        static READ: AtomicU64 = AtomicU64::new(0);
        let file = object::File::parse(cubin).ok()?;
        let is_bulk_copy = |instruction: &[u8; INSTRUCTION_BYTES]| {
            BULK_COPIES.contains(&(u16::from_le_bytes([instruction[0], instruction[1]]) & 0xfff))
        };
        let bulk_copiers = file.sections().filter_map(|section| {
            let kernel = section.name_bytes().ok()?.strip_prefix(b".text.")?;
            section.data().ok()?.as_chunks().0.iter().any(is_bulk_copy).then(|| kernel.into())
        });
        let has_lines = cubin.len() <= MAX_CODE_BYTES && file.section_by_name(".debug_line").is_some();
        let id = READ.fetch_add(1, Relaxed) + 1;
        Some(Self {
            id,
            with_lines: has_lines.then(|| cubin.into()),
            senders: Mutex::default(),
            bulk_copiers: bulk_copiers.collect(),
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

    pub fn has_bulk_copies(&self, kernel: &[u8]) -> bool {
        self.bulk_copiers.contains(kernel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cubin_shows_its_bulk_copies_and_its_lines() {
        let cubin = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/recorded/lines.cubin")).unwrap();
        let code = Code::read(&cubin).unwrap();
        assert_eq!([&b"store_in_bulk"[..], b"poke"].map(|kernel| code.has_bulk_copies(kernel)), [true, false]);
        assert_eq!(code.with_lines, Some(cubin));
        assert!(Code::read(b".entry poke()").is_none());
    }
}
