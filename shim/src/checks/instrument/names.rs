//! The names of kernels, for a driver before CUDA 12.3, which cannot tell them. Each handle was once asked for by name.

use crate::checks::checked_call::SucceededCall;
use rustc_hash::FxHashMap;

const FIRST_WITH_NAMES: u32 = 12_030;
const LONGEST_NAME: usize = 1 << 16;

#[derive(Default)]
pub struct Names(FxHashMap<u64, Vec<u8>>);

impl Names {
    pub fn is_needed(driver_version: u32) -> bool {
        driver_version < FIRST_WITH_NAMES
    }

    /// A handle that is used again gets its new name in the same way.
    pub fn follow(&mut self, call: &SucceededCall) {
        let name = match call.api.name {
            "cuModuleGetFunction" | "cuLibraryGetKernel" => {
                call.read_memory(|memory| memory.c_string(call.argument(2), LONGEST_NAME).to_vec())
            }
            "cuKernelGetFunction" => self.of(call.argument(1)),
            _ => return,
        };
        self.0.extend(call.read_memory(|memory| memory.word(call.argument(0))).flatten().zip(name));
    }

    pub fn of(&self, handle: u64) -> Option<Vec<u8>> {
        self.0.get(&handle).cloned()
    }
}
