//! Where PyTorch's kernels keep their tensors inside the structs that they take. Its wheels have no debug information.
//!
//! Everything else in those structs, and all of a `foreach` kernel's table, may be left over from earlier calls.

use crate::values::Usage;

/// How the mangled names of PyTorch's kernels begin.
pub const PYTORCH_KERNEL: &str = "_ZN2at6native";
/// How `std::array<char *, N>` and its forerunner `at::detail::Array<char *, N>` begin in a mangled name.
const POINTER_ARRAYS: [&str; 2] = ["St5arrayIPcLm", "5ArrayIPcLi"];
/// An `OffsetCalculator` has a count and 25 divisors, and then 25 strides for each tensor.
const CALCULATOR_BYTES: u32 = 4 + 25 * 12;
const STRIDES_BYTES: u32 = 25 * 4;
/// A `ReduceOp` ends with its source, two results, three buffers and two words of numbers.
const REDUCTION_TAIL_BYTES: u32 = 64;
/// The templates that begin with the address of a tensor's data.
const TENSOR_VIEWS: [&str; 2] = ["TensorInfo<", "PackedTensorAccessor<"];

/// The address of a tensor's first element, which the kernel reads or writes.
#[derive(Debug, PartialEq)]
pub struct TensorSlot {
    pub offset: u32,
    pub is_output: bool,
}

/// The tensors in one parameter of an elementwise kernel or a reduction, or nothing if its layout is not known.
/// `name` is the kernel's mangled name, and `size` is the parameter's.
pub fn tensor_slots(name: &str, parameter: usize, size: u32) -> Vec<TensorSlot> {
    let Some(rest) = name.strip_prefix(PYTORCH_KERNEL) else { return Vec::new() };
    let function = rest.split('I').next().unwrap_or(rest);
    let output_first = |start: u32, count: u32| {
        (0..count).map(|index| TensorSlot { offset: start + 8 * index, is_output: index == 0 }).collect()
    };
    match parameter {
        2 if function.contains("elementwise_kernel") && pointer_count(name).is_some_and(|count| size == 8 * count) => {
            output_first(0, size / 8)
        }
        // Strided tensors come in a lambda, which has captured a calculator, the pointers and a small functor.
        1 if function == "18elementwise_kernel" && name.contains("gpu_kernel_impl") => {
            let start = |count: u32| (CALCULATOR_BYTES + STRIDES_BYTES * count).next_multiple_of(8);
            let count = (1..=8).rfind(|count| start(*count) + 8 * count <= size);
            count.map(|count| output_first(start(count), count)).unwrap_or_default()
        }
        0 if function == "13reduce_kernel" && size > REDUCTION_TAIL_BYTES => {
            let source = size - REDUCTION_TAIL_BYTES;
            vec![TensorSlot { offset: source, is_output: false }, TensorSlot { offset: source + 8, is_output: true }]
        }
        _ => Vec::new(),
    }
}

/// The first parameter of a `foreach` kernel or a fused optimizer: some lists of addresses, the length of each tensor, and
/// then the tensor and the chunk that each block works on.
pub struct TensorTable {
    /// What the kernel does with each list.
    lists: Vec<Usage>,
    /// How many tensors a list has room for.
    capacity: usize,
    /// The offset of the blocks' tensors.
    blocks: usize,
}

#[derive(Debug, PartialEq)]
pub struct TableEntry {
    /// Where the tensor's address is.
    pub offset: usize,
    pub usage: Usage,
    /// The launch has no blocks left for the tensor's last chunks. The next launch has them.
    pub is_unfinished: bool,
}

impl TensorTable {
    const MAX_BLOCKS: usize = 320;
    const CHUNK_ELEMENTS: u64 = 65536;

    /// `None` unless the kernel's mangled name and the size of its first parameter agree on a known layout.
    pub fn of(name: &str, size: usize) -> Option<Self> {
        let rest = name.strip_prefix(PYTORCH_KERNEL)?.split_once("multi_tensor_apply_kernel")?.1;
        let (kind, arguments) = rest.split_once("MetadataI")?;
        let depth: usize = arguments.split_once("Li")?.1.split_once('E')?.0.parse().ok()?;
        let has_scalars = kind.ends_with("ScalarList");
        // The more lists a table has, the fewer tensors PyTorch puts in each, so that it fits in a kernel's parameters.
        let capacity = *[if has_scalars { 96 } else { 110 }, 64, 48, 36, 30].get(depth.checked_sub(1)?)?;
        // Each tensor may also have a scalar, or the address of its count of steps.
        let extras: &[usize] = if has_scalars {
            &[4, 8]
        } else if kind.contains("FusedOptimizer") {
            &[8]
        } else {
            &[0]
        };
        // Each block has a byte for its tensor and an `int` for its chunk. A table without scalars has one more word.
        let tail = 5 * Self::MAX_BLOCKS + if has_scalars { 0 } else { 8 };
        let blocks =
            extras.iter().map(|extra| capacity * (8 * depth + 8 + extra)).find(|blocks| blocks + tail == size)?;
        // Most functors' template arguments end with the depth, how many lists they read, and which one they write.
        let ends_functor =
            |&(read, written): &(usize, usize)| arguments.contains(&format!("Li{depth}ELi{read}ELi{written}EE"));
        let roles = (1..=depth).flat_map(|read| (0..depth).map(move |written| (read, written))).find(ends_functor);
        let usage = |list| match roles {
            Some((read, written)) if list == written && written >= read => Usage::Written,
            Some((read, written)) if list != written && list < read => Usage::Read,
            _ => Usage::Unknown,
        };
        Some(Self { lists: (0..depth).map(usage).collect(), capacity, blocks })
    }

    /// The entries that a launch of so many blocks uses. The others are left over.
    pub fn entries(&self, table: &[u8], blocks: u64) -> impl Iterator<Item = TableEntry> {
        let last_block = (blocks as usize).clamp(1, Self::MAX_BLOCKS) - 1;
        let number = |offset: usize, bytes: usize| {
            let bytes = table.get(offset..offset + bytes).unwrap_or_default();
            bytes.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
        };
        let last = (number(self.blocks + last_block, 1) as usize).min(self.capacity - 1);
        let chunks = number(self.blocks + Self::MAX_BLOCKS + 4 * last_block, 4) + 1;
        let length = number(8 * (self.lists.len() * self.capacity + last), 8);
        let goes_on = last_block + 1 == Self::MAX_BLOCKS && chunks * Self::CHUNK_ELEMENTS < length;
        self.lists.iter().enumerate().flat_map(move |(list, &usage)| {
            (0..=last).map(move |at| TableEntry {
                offset: 8 * (list * self.capacity + at),
                usage,
                is_unfinished: goes_on && at == last,
            })
        })
    }
}

/// If a parameter of this type begins with a tensor's address: whether the kernel can write that tensor.
pub(crate) fn is_writable_view(type_name: &str) -> Option<bool> {
    let (template, arguments) = type_name.split_at(type_name.find('<')? + 1);
    let is_view = ["at::", "torch::"].iter().any(|start| template.starts_with(start))
        && TENSOR_VIEWS.iter().any(|view| template.ends_with(view));
    is_view.then(|| !arguments.contains(" const"))
}

fn pointer_count(name: &str) -> Option<u32> {
    let (_, rest) = POINTER_ARRAYS.iter().find_map(|start| name.split_once(start))?;
    rest.split('E').next()?.parse::<u8>().ok().map(u32::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The offset of each tensor in the last parameter, and whether it is an output.
    fn slots(name: &str, sizes: &[u32]) -> Vec<(u32, bool)> {
        let last = sizes.len() - 1;
        let slots = tensor_slots(name, last, sizes[last]);
        slots.iter().map(|slot| (slot.offset, slot.is_output)).collect()
    }

    #[test]
    fn an_array_of_pointers_counts_only_if_its_size_agrees_with_the_name() {
        let name = "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_3AddESt5arrayIPcLm3EEEEviT0_T1_";
        assert_eq!(slots(name, &[4, 4, 24]), [(0, true), (8, false), (16, false)]);
        assert_eq!(slots(name, &[4, 4, 32]), []);
        assert_eq!(slots(&name.replace("2at6native", "2my6native"), &[4, 4, 24]), []);
    }

    #[test]
    fn strided_kernels_and_reductions_have_their_tensors_after_their_index_tables() {
        let strided = "_ZN2at6native18elementwise_kernelILi128ELi2EZNS0_22gpu_kernel_impl_nocastEEEviT1_";
        assert_eq!(slots(strided, &[4, 528]), [(504, true), (512, false)]);
        assert_eq!(slots("_ZN2at6native13reduce_kernelILi512ELi1EEEvT1_", &[1048]), [(984, false), (992, true)]);
        assert_eq!(slots("_ZN2at6native25multi_tensor_apply_kernelIEEvT_", &[3000]), []);
    }

    #[test]
    fn a_table_has_only_the_entries_that_its_blocks_use() {
        let name = "_ZN2at6native25multi_tensor_apply_kernelINS0_18TensorListMetadataILi2EEENS0_14UnaryOpFunctorIfLi2ELi1ELi1EEEEEvT_";
        let (mut bytes, blocks) = (vec![0; 3144], 64 * 24);
        bytes[blocks + 2] = 1;
        let entries = |bytes: &[u8], blocks| {
            let table = TensorTable::of(name, 3144).unwrap();
            Vec::from_iter(table.entries(bytes, blocks).map(|entry| (entry.offset, entry.usage, entry.is_unfinished)))
        };
        assert_eq!(entries(&bytes, 2), [(0, Usage::Read, false), (512, Usage::Written, false)]);
        assert_eq!(entries(&bytes, 3).len(), 4);
        // The first tensor has 2^24 elements, and the last block has its first chunk.
        bytes[1024 + 3] = 1;
        assert_eq!(entries(&bytes, 320), [(0, Usage::Read, true), (512, Usage::Written, true)]);
        assert!(TensorTable::of(name, 3152).is_none());
    }

    #[test]
    fn a_view_of_constants_is_not_writable() {
        assert_eq!(is_writable_view("at::cuda::detail::TensorInfo<float, int>"), Some(true));
        assert_eq!(is_writable_view("at::cuda::detail::TensorInfo<float const, int>"), Some(false));
        assert_eq!(is_writable_view("mine::TensorInfo<float>"), None);
    }
}
