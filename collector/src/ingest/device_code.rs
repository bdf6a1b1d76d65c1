//! The cubins that one thread has sent, in which its kernels' bad accesses and races get their lines.

use crate::symbols::device_code::{is_volatile, lines_in_kernel};
use cutrace_wire::kernel_check::{MAX_CODE_BYTES, SourceLine};
use cutrace_wire::message::Message;
use rustc_hash::FxHashMap;

/// The limit for all cubins together. Those that come later are dropped, and their kernels get no lines.
const MAX_BYTES: usize = 4 * MAX_CODE_BYTES;
const MAX_PLACES: usize = 1 << 14;

#[derive(Default)]
pub struct DeviceCode {
    cubins: FxHashMap<u64, Vec<u8>>,
    bytes: usize,
    /// The instructions that have been looked up, each by its cubin, its kernel and its offset.
    sources: FxHashMap<(u64, String, u64), Source>,
}

struct Source {
    lines: Vec<SourceLine>,
    is_volatile: Option<bool>,
}

impl DeviceCode {
    pub fn append(&mut self, id: u64, piece: &[u8]) {
        if self.bytes < MAX_BYTES {
            self.bytes += piece.len() + size_of::<Vec<u8>>();
            self.cubins.entry(id).or_default().extend(piece);
        }
    }

    /// Fills in what only the cubin knows about the instructions that a message names.
    pub fn add_source(&mut self, message: &mut Message) {
        match message {
            Message::BadAccess(access) => {
                if let Some(source) = self.source(access.code, &access.kernel, access.offset) {
                    access.lines.clone_from(&source.lines);
                }
            }
            Message::Race(race) => {
                for access in [&mut race.first, &mut race.second] {
                    if let Some(source) = access.offset.and_then(|offset| self.source(race.code, &race.kernel, offset))
                    {
                        (access.lines, access.is_volatile) = (source.lines.clone(), source.is_volatile);
                    }
                }
            }
            _ => {}
        }
    }

    fn source(&mut self, code: u64, kernel: &str, offset: u64) -> Option<&Source> {
        let cubin = self.cubins.get(&code)?;
        if self.sources.len() == MAX_PLACES {
            self.sources.clear();
        }
        Some(self.sources.entry((code, kernel.into(), offset)).or_insert_with(|| {
            let symbols = lines_in_kernel(cubin, kernel, offset).into_iter().flatten();
            let lines = symbols.filter_map(|symbol| Some(SourceLine { file: symbol.file?, line: symbol.line? }));
            Source { lines: lines.collect(), is_volatile: is_volatile(cubin, kernel, offset) }
        }))
    }
}
