//! Where PyTorch's kernels keep their tensors inside the structs that they take. Its wheels have no debug information.
//!
//! Everything else in those structs, and all of a `foreach` kernel's table, may be left over from earlier calls.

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
    fn a_view_of_constants_is_not_writable() {
        assert_eq!(is_writable_view("at::cuda::detail::TensorInfo<float, int>"), Some(true));
        assert_eq!(is_writable_view("at::cuda::detail::TensorInfo<float const, int>"), Some(false));
        assert_eq!(is_writable_view("mine::TensorInfo<float>"), None);
    }
}
