//! What machine code shows about how its threads may order their accesses. The Sanitizer API has no patch for a fence.

use object::{Object, ObjectSection, ObjectSymbol, SymbolFlags};
use rustc_hash::FxHashMap;

const INSTRUCTION_BYTES: usize = 16;
// The lowest 12 bits of instructions. They are the same from sm_70 to sm_120.
const MEMBAR: u32 = 0x992;
const PROXY_FENCE: u32 = 0x3c6;
const SHUFFLES: [u32; 4] = [0x389, 0x589, 0x989, 0xf89];
const CLUSTER_ARRIVAL: u32 = 0x9c7;
/// The scope of the `MEMBAR.SC.VC` that `nvcc -G` puts before each barrier.
const DEBUGGERS_SCOPE: u32 = 5;
/// `BAR`, whose two operands may each be in a register.
const BARRIERS: [u32; 4] = [0x31d, 0x51d, 0x91d, 0xb1d];
/// `LDG`, `STG`, `LD` and `ST`, with and without a uniform register.
const LOADS_AND_STORES: [u32; 7] = [0x381, 0x981, 0x386, 0x986, 0x980, 0x385, 0x985];
/// The flag in a symbol's `st_other` that makes a function a kernel.
const ENTRY: u8 = 0x10;
/// The driver's functions that hand nothing from one thread to another.
const UNRELATED_FUNCTIONS: [&str; 3] = ["vprintf", "__assertfail", "cudaGraphSetConditional"];

/// The widest group of threads that a fence orders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fence {
    #[default]
    None,
    Block,
    Device,
    /// Threads may be ordered by code that cannot be seen or patched, or by the barrier of a cluster.
    Unknown,
}

#[derive(Default, PartialEq)]
struct Function {
    fence: Fence,
    /// It has a `bar.arrive`.
    arrives: bool,
    /// The offsets of its shuffles.
    shuffles: Vec<u64>,
    /// The offsets of the loads and stores that are volatile or have a scope, in order.
    strong: Vec<u64>,
}

pub struct Ordering {
    /// Only the functions that have any of those.
    functions: FxHashMap<Vec<u8>, Function>,
    /// Of the functions that any kernel may call.
    callees_fence: Fence,
    callees_arrive: bool,
    callees_shuffle: bool,
}

fn bits(instruction: u128, first: u32, count: u32) -> u32 {
    (instruction >> first) as u32 % (1 << count)
}

impl Function {
    fn read(code: &[u8], architecture: u32) -> Self {
        let instructions = code.as_chunks::<INSTRUCTION_BYTES>().0;
        let opcode =
            |at: usize| instructions.get(at).map(|bytes| u32::from(u16::from_le_bytes([bytes[0], bytes[1]]) & 0xfff));
        let mut function = Self::default();
        for (at, instruction) in instructions.iter().map(|bytes| u128::from_le_bytes(*bytes)).enumerate() {
            match bits(instruction, 0, 12) {
                CLUSTER_ARRIVAL if architecture >= 90 => function.fence = Fence::Unknown,
                MEMBAR if bits(instruction, 76, 3) == DEBUGGERS_SCOPE => {}
                MEMBAR if bits(instruction, 76, 3) != 0 => function.fence = function.fence.max(Fence::Device),
                // `fence.proxy.async` orders a thread's accesses only with asynchronous copies.
                MEMBAR if opcode(at + 1) == Some(PROXY_FENCE) => {}
                MEMBAR => function.fence = function.fence.max(Fence::Block),
                other if SHUFFLES.contains(&other) => function.shuffles.push((at * INSTRUCTION_BYTES) as u64),
                other if BARRIERS.contains(&other) => function.arrives |= bits(instruction, 77, 2) == 1,
                other if LOADS_AND_STORES.contains(&other) && is_strong(instruction, architecture) => {
                    function.strong.push((at * INSTRUCTION_BYTES) as u64);
                }
                _ => {}
            }
        }
        function
    }
}

fn is_strong(instruction: u128, architecture: u32) -> bool {
    const WEAK: u32 = 0;
    const CONSTANT: u32 = 4;
    if architecture < 80 { bits(instruction, 79, 2) > 1 } else { ![WEAK, CONSTANT].contains(&bits(instruction, 77, 4)) }
}

impl Ordering {
    pub fn read(cubin: &object::File, architecture: u32) -> Self {
        let functions = cubin.sections().filter_map(|section| {
            let name = section.name_bytes().ok()?.strip_prefix(b".text.")?;
            let function = Function::read(section.data().ok()?, architecture);
            (function != Function::default()).then(|| (name.into(), function))
        });
        let functions: FxHashMap<Vec<u8>, _> = functions.collect();
        let is_callee = |symbol: &object::Symbol| {
            matches!(symbol.flags(), SymbolFlags::Elf { st_info, st_other }
                if st_info.st_type() == object::elf::STT_FUNC && st_other.0 & ENTRY == 0)
        };
        let (mut callees_fence, mut callees_arrive, mut callees_shuffle) = (Fence::None, false, false);
        for symbol in cubin.symbols().filter(is_callee) {
            let name = symbol.name().unwrap_or_default();
            if let Some(function) = functions.get(name.as_bytes()) {
                callees_fence = callees_fence.max(function.fence);
                callees_arrive |= function.arrives;
                callees_shuffle |= !function.shuffles.is_empty();
            } else if symbol.is_undefined() && !UNRELATED_FUNCTIONS.contains(&name) {
                // `free` and `malloc`, for example, hand memory from one thread to another.
                callees_fence = Fence::Unknown;
            }
        }
        Self { functions, callees_fence, callees_arrive, callees_shuffle }
    }

    /// Whether a shuffle may run between the instructions at two offsets. If the second comes first, a loop may pass any.
    pub fn may_shuffle_between(&self, kernel: &[u8], first: u64, second: u64) -> bool {
        let mut shuffles = self.functions.get(kernel).into_iter().flat_map(|function| &function.shuffles);
        first != second && (self.callees_shuffle || shuffles.any(|at| second < first || (first..second).contains(at)))
    }

    /// Whether the kernel may arrive at a barrier without waiting for it.
    pub fn arrives(&self, kernel: &[u8]) -> bool {
        self.callees_arrive || self.functions.get(kernel).is_some_and(|function| function.arrives)
    }

    pub fn fence_of(&self, kernel: &[u8]) -> Fence {
        self.functions.get(kernel).map_or(Fence::None, |function| function.fence).max(self.callees_fence)
    }

    /// Whether the access at `offset` is volatile or has a scope. `LDS` and `STS` never show that.
    pub fn is_strong(&self, kernel: &[u8], offset: u64) -> bool {
        self.functions.get(kernel).is_some_and(|function| function.strong.binary_search(&offset).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, architecture: u32) -> Ordering {
        let cubin = std::fs::read(format!("{}/../tests/recorded/{name}.cubin", env!("CARGO_MANIFEST_DIR"))).unwrap();
        Ordering::read(&object::File::parse(&cubin[..]).unwrap(), architecture)
    }

    #[test]
    fn both_encodings_show_their_fences_and_their_strong_accesses() {
        for architecture in [75, 90] {
            let code = read(&format!("ordering-sm_{architecture}"), architecture);
            let fences =
                ["plain", "fences_proxy", "fences_block", "fences_device"].map(|it| code.fence_of(it.as_bytes()));
            assert_eq!(fences, [Fence::None, Fence::None, Fence::Block, Fence::Device]);
            let strong = |kernel: &str| (0..64).filter(|at| code.is_strong(kernel.as_bytes(), 16 * at)).count();
            assert_eq!(["plain", "volatile_global", "fences_device"].map(strong), [0, 2, 0]);
            assert_eq!([&b"waits"[..], b"arrives"].map(|kernel| code.arrives(kernel)), [false, true]);
        }
    }

    #[test]
    fn a_fence_in_a_function_counts_for_the_kernels_that_may_call_it() {
        assert_eq!(read("ordering-linked", 90).fence_of(b"calls"), Fence::Device);
    }
}
